"""Identifies the code that a cell runs, so that a kept result is that code's."""

import ast
import contextlib
import functools
import importlib.util
import pkgutil
import re
import sys
from importlib import metadata
from pathlib import Path

import torch

from rietrans_lab.files import digest
from rietrans_paper._reproduce.recipes import Cell, merged

_owners = functools.cache(metadata.packages_distributions)


@functools.cache
def _imported_by(source: bytes) -> set[str]:
    """The top-level modules, also those that a function imports."""
    names = set()
    with contextlib.suppress(SyntaxError):  # such a file can't have run
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def _files(module: str) -> list[Path]:
    if module == "__main__" or (spec := importlib.util.find_spec(module)) is None:
        return []
    folders = spec.submodule_search_locations or ()
    files = [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))]
    return files or [Path(spec.origin or "")] * spec.has_location


def _is_installed(module: str) -> bool:
    """As a library, and not as sources that someone is editing."""
    spec = importlib.util.find_spec(module) if module in _owners() else None
    return spec is not None and "-packages" in (spec.origin or "-packages")


def _named_modules(cell: Cell) -> frozenset[str]:
    """They are imported now, so that a later edit can't come between their digest and a run."""
    modules = set()
    for candidate in cell.candidates:
        settings = merged(cell.settings, candidate)
        for name in map(str, filter(None, (settings["network"], settings["model"].get("layer")))):
            with contextlib.suppress(Exception):  # the cell's run reports it
                pkgutil.resolve_name(name)
                modules.add(re.split("[.:]", name)[0])
    return frozenset(modules)


def _code_of(named: frozenset[str]) -> dict[str, str]:
    plugins = {entry.module.partition(".")[0] for entry in metadata.entry_points(group="rietrans")}
    code = {"torch": str(torch.__version__)}
    waiting = plugins | named
    while waiting := waiting - code.keys():
        module = waiting.pop()
        if module not in named | plugins and _is_installed(module):
            code[module] = " ".join(sorted(set(map(metadata.version, _owners()[module]))))
            continue
        sources = [path.read_bytes() for path in _files(module)]
        code[module] = digest(digest([source]) for source in sources)
        if module not in plugins:
            waiting.update(*map(_imported_by, sources))
    return code


def codes_of(cells: list[Cell]) -> list[dict[str, str]]:
    """For each cell, by top-level module, a digest of its sources or a library's version.

    It covers RieTrans, its plugins, torch, and all that the recipe's own modules import.
    """
    return list(map(functools.cache(_code_of), map(_named_modules, cells)))
