site_name: RieTrans
strict: true
use_directory_urls: false
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [site.css]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions: [pymdownx.superfences, tables, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [packages/*/src]
          options:
            show_source: false
            show_root_heading: true
            merge_init_into_class: true
            members_order: __all__
            filters: ["!^_", "!^(operators|arithmetic|stage|stage_coords|respond)$"]
nav:
  - Quick start: index.md
  - Using it:
      - choosing.md
      - layers.md
      - geometries.md
      - examples.md
      - estimator.md
      - training.md
      - pytorch.md
      - migrating.md
      - geoopt.md
  - Figures:
      - accuracy.md
      - performance.md
      - gpu.md
      - paper.md
  - Extending it:
      - plugins.md
      - architecture.md
  - promises.md
  - api.md
