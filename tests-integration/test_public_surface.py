"""The names, signatures and flags that programs may rely on are those of `public-surface.txt`.

A change may add to that file, but must leave every call that it allows working.
To print it anew, run this file.
"""

import doctest
import importlib
import inspect
from pathlib import Path

import click
import pytest
import torch

import rietrans
from rietrans._cli import main
from rietrans_paper import prepare

MODULES = [
    *(f"rietrans{part}" for part in ("", ".nn", ".linalg", ".testing", ".plugins", ".extend")),
    *(f"rietrans_{part}" for part in ("hyperbolic", "spd", "grassmann", "sphere", "lab")),
    "rietrans_correlation",
    "rietrans_rotation",
    "rietrans_lab.training",
    "rietrans_lab.signals",
    "rietrans_lab.edges",
    *(f"rietrans_paper.{part}" for part in ("hyperbolic", "spd", "grassmann", "skeleton")),
    "rietrans_paper.prepare",
]

TORCHS = set(dir(torch.nn.Module)) - {"forward"}
# Whether a built-in class is made with one of these is not promised.
TOOLS = rietrans.nn.Layer, rietrans.extend.StagedManifold


class Named(str):
    __repr__ = str.__str__


def signature(function):
    """Without annotations and addresses, which differ between versions of Python."""
    parameters = []
    for p in inspect.signature(function).parameters.values():
        named = p.default is not p.empty and callable(p.default)
        default = Named(p.default.__name__) if named else p.default
        if p.name != "self" and not p.name.startswith("_"):
            parameters.append(p.replace(annotation=p.empty, default=default))
    return str(inspect.Signature(parameters))


def ours(item):
    return (getattr(item, "__module__", None) or "").startswith("rietrans")


def declared(cls):
    bases = filter(ours, cls.__mro__)
    return {name for base in bases for name in (*vars(base), *inspect.get_annotations(base))}


def members(cls):
    """Those that no public base class already shows."""
    names = declared(cls) - TORCHS - {"forward_points"}
    names = names.difference(*(declared(b) for b in cls.__mro__[1:] if b in PUBLIC.values()))
    for name in sorted(name for name in names if not name.startswith("_")):
        member = inspect.getattr_static(cls, name, None)
        member = member.__func__ if isinstance(member, staticmethod) else member
        if inspect.isfunction(member):
            yield name + signature(member)
        elif not type(member).__module__.startswith("sklearn"):
            yield name


def described(name, item):
    if inspect.isclass(item):
        bases = [b.__name__ for b in item.__mro__[1:] if b in PUBLIC.values() and b not in TOOLS]
        # For the class itself, early releases of Python 3.11 report an inherited `__new__`.
        takes = signature(item.__init__) if ours(item.__init__) else ""
        takes = signature(item) if issubclass(item, tuple) else takes
        yield f"{name}{takes}{f' is a {bases[0]}' if bases else ''}"
        yield from (f"    .{member}" for member in members(item))
    else:
        yield name + (signature(item) if inspect.isfunction(item) else "")


def flags(name, command):
    yield f"$ {name}"
    for p in command.params:
        words = " ".join(p.opts + p.secondary_opts)
        choices = sorted(p.type.choices) if isinstance(p.type, click.Choice) else []
        yield f"    {words} {'|'.join(choices)}".rstrip()


PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(importlib.import_module, MODULES)
    for name in sorted(module.__all__)
}


def surface():
    for name, item in PUBLIC.items():
        yield from described(name, item)
    yield from (f"geometry {name}" for name in rietrans.manifolds())
    yield from flags("rietrans", main)
    for name in main.list_commands(None):
        yield from flags(f"rietrans {name}", main.get_command(None, name))
    yield from flags("python -m rietrans_paper.prepare", prepare._main)


DOCUMENTED = [n for n, item in PUBLIC.items() if ours(item) and callable(item)]


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_docstring_is_complete_and_its_example_runs(name, tmp_path, monkeypatch, request):
    item, text = PUBLIC[name], PUBLIC[name].__doc__ or ""
    if "import geoopt" in text:
        request.getfixturevalue("geoopt")
    is_class = inspect.isclass(item)
    function = item.__init__ if is_class else item
    if ours(function) and signature(function) != "()":
        assert "Args:" in text
    if is_class and issubclass(item, torch.nn.Module) and not inspect.isabstract(item):
        assert "Shape:" in text or item in TOOLS
    monkeypatch.chdir(tmp_path)
    names = {"torch": torch, "rietrans": rietrans, "__name__": "__main__"}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert (failed, "Examples:" in text, tried > 0) == (0, True, True)


def test_the_public_surface_is_the_recorded_one():
    recorded = Path(__file__).with_name("public-surface.txt").read_text(encoding="utf-8")
    assert list(surface()) == recorded.splitlines()


if __name__ == "__main__":
    print(*surface(), sep="\n")
