"""The examples in the docstrings run: today's, and those that each release showed."""

import doctest
import importlib
import inspect
import re
import textwrap
from collections import defaultdict
from pathlib import Path

import pytest
import torch

import rietrans

_INDEX = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
MODULES = [*re.findall(r"(?m)^\| `(\S+)` \|", _INDEX), "rietrans_paper.prepare"]


def ours(item):
    return (getattr(item, "__module__", None) or "").startswith("rietrans")


PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(importlib.import_module, MODULES)
    for name in sorted(module.__all__)
}


DOCUMENTED = [n for n, item in PUBLIC.items() if ours(item) and callable(item)]


def example_of(name):
    return textwrap.dedent(inspect.getdoc(PUBLIC[name]).partition("Examples:\n")[2]).strip()


RELEASED = defaultdict(set)
for path in Path(__file__).parent.glob("manual-*/reference.txt"):
    _parts = re.split(r"(?m)^## (\S+)\n", path.read_text(encoding="utf-8"))
    for name, text in zip(_parts[1::2], _parts[2::2], strict=True):
        RELEASED[name].add(text.strip())


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_docstring_is_complete(name):
    item, text = PUBLIC[name], PUBLIC[name].__doc__ or ""
    is_class = inspect.isclass(item)
    function = item.__init__ if is_class else item
    if ours(function):
        arguments = inspect.signature(function).parameters
        assert "Args:" in text or all(a == "self" or a.startswith("_") for a in arguments)
    if is_class and issubclass(item, torch.nn.Module) and not inspect.isabstract(item):
        assert "Shape:" in text or item is rietrans.extend.StagedManifold
    assert "Examples:" in text


@pytest.mark.parametrize("name", sorted({*DOCUMENTED, *RELEASED}))
def test_its_example_and_the_released_ones_run(name, tmp_path, monkeypatch, request):
    for number, text in enumerate({example_of(name), *RELEASED[name]}):
        if "import geoopt" in text:
            request.getfixturevalue("geoopt")
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        names = {"torch": torch, "rietrans": rietrans, "__name__": "__main__"}
        example = doctest.DocTestParser().get_doctest(text, names, name, None, None)
        failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
        assert (failed, tried > 0) == (0, True)
