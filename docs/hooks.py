"""For `nox -s docs`: the README as the first page, the reference pages, and formulas as MathML."""

import re
from collections import Counter
from pathlib import Path

import griffe
from latex2mathml.converter import convert
from mkdocs.structure.files import File
from mkdocs.utils import get_relative_url
from pymdownx.slugs import slugify

ROOT = Path(__file__).parents[1]
MODULES = re.findall(r"(?m)^\| `(\S+)` \|", (ROOT / "docs/api.md").read_text(encoding="utf-8"))
HIDDEN = re.compile("_|[gs]et_extra_state|named_modules")

_loader = griffe.GriffeLoader(search_paths=sorted(ROOT.glob("packages/*/src")))
for _package in dict.fromkeys(module.partition(".")[0] for module in MODULES):
    _loader.load(_package)
PUBLIC = {
    f"{module}.{name}": item
    for module in MODULES
    for name in sorted(map(str, _loader.modules_collection[module].exports))
    if not (item := _loader.modules_collection[module][name]).is_module
}
CLASSES = {item.canonical_path: name for name, item in PUBLIC.items() if item.is_class}


def _page(name):
    """A class has its own, and a function is on its module's."""
    if name in MODULES or PUBLIC[name].is_class:
        return f"reference/{name}.md"
    return f"reference/{name.rpartition('.')[0]}.md#{name}"


def _links():
    """From each way of writing a public name that is not ambiguous, such as `nn.Linear`."""
    endings = [(n.split(".", k)[-1], n) for n in PUBLIC for k in range(n.count(".") + 1)]
    counts = Counter(ending for ending, _ in endings)
    # A bare function's name, such as `response`, is often just a word or a method.
    clear = {
        e: n for e, n in endings if counts[e] == 1 and (e[0].isupper() or re.search("[._]", e))
    }
    return {ending: _page(name) for ending, name in (clear | {m: m for m in MODULES}).items()}


LINKS = _links()


def _class_page(name):
    """With the members of its private bases, and a link to a public one."""
    item, members, inherits = PUBLIC[name], {}, ""
    for base in [item, *item.mro()]:
        if base is not item and base.canonical_path in CLASSES:
            inherits = f"It also has the members of `{CLASSES[base.canonical_path]}`."
            break
        members |= {n: None for n, m in base.members.items() if m.docstring and not HIDDEN.match(n)}
    options = (
        f"      members: {list(members)}\n      inherited_members: true\n      heading_level: 1"
    )
    terms = "[The glossary](../glossary.md) has the terms."
    return f"::: {name}\n    options:\n{options}\n\n{inherits} {terms}"


def _names_in(module):
    return [name for name in PUBLIC if name.rpartition(".")[0] == module]


def _module_page(module):
    text = f"::: {module}\n    options:\n      members: false\n      heading_level: 1\n\n"
    if classes := [name for name in _names_in(module) if PUBLIC[name].is_class]:
        text += "| Class | |\n| --- | --- |\n"
    for name in classes:
        text += f"| [`{PUBLIC[name].name}`]({name}.md) | {PUBLIC[name].docstring.lines[0]} |\n"
    return text + "".join(f"\n::: {name}\n" for name in _names_in(module) if name not in classes)


def on_config(config):
    def section(module):
        classes = [name for name in _names_in(module) if PUBLIC[name].is_class]
        return {
            module: [{"Overview": _page(module)}, *({PUBLIC[n].name: _page(n)} for n in classes)]
        }

    config.mdx_configs["toc"]["slugify"] = slugify(case="lower")  # as GitHub makes its anchors
    config.nav.append({"Reference": [{"Modules": "api.md"}, *map(section, MODULES)]})


def on_files(files, config):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    # Its links start one folder above the pages.
    readme = re.sub(r"\]\((?!https?:)", "](../", readme).replace("](../docs/", "](")
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    pages = {"index.md": readme, "changelog.md": changelog}
    pages |= {_page(module): _module_page(module) for module in MODULES}
    pages |= {_page(name): _class_page(name) for name in CLASSES.values()}
    for path, text in pages.items():
        files.append(File.generated(config, path, content=text))
    return files


def on_page_markdown(markdown, page, **_):
    if "/" not in page.file.src_uri:  # the site doesn't hold the rest of the repository
        markdown = markdown.replace("](../CHANGELOG.md", "](changelog.md")
        markdown = re.sub(r"\[([^]]*)\]\(\.\./[^)]*\)", r"\1", markdown)
    return re.sub(
        r"```math\n(.*?)\n```",
        lambda match: f"<p>{convert(match[1], display='block')}</p>",
        markdown,
        flags=re.DOTALL,
    )


def on_page_content(html, page, **_):
    def linked(match):
        if (target := LINKS.get(match[2], page.file.src_uri)) == page.file.src_uri:
            return match[0]
        path, mark, anchor = target.replace(".md", ".html").partition("#")
        return f'<a href="{get_relative_url(path, page.url)}{mark}{anchor}">{match[0]}</a>'

    # Links, headings and blocks of code are matched only to be passed over.
    return re.sub(r"(?s)<(a|autoref|h\d|pre)\b.*?</\1>|<code>([\w.]+)</code>", linked, html)
