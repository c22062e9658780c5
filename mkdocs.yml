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
  features: [navigation.sections, navigation.prune, navigation.footer, content.code.copy]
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
            # Named tuples and torch's own constructors have no signature in the sources.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            separate_signature: true
            show_bases: false
            members_order: source
nav:
  - Quick start: index.md
  - Tutorials:
      - tutorials/first-network.md
      - tutorials/signals.md
      - tutorials/hierarchy.md
      - glossary.md
  - Using it:
      - choosing.md
      - layers.md
      - attention.md
      - geometries.md
      - examples.md
      - estimator.md
      - signals.md
      - hierarchies.md
      - training.md
      - files.md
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
      - fast-plugins.md
      - architecture.md
  - Releases:
      - changelog.md
      - promises.md
# docs/hooks.py adds the reference.
