"""Turns an experiment's recipe, a TOML file, into the settings of each cell of its table."""

import functools
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

EXPERIMENTS = ("hnn", "rresnet", "nhgcn", "spdnn", "spdconvnet", "grnn")

Table = dict[str, Any]

_SETTINGS = {"task", "path", "network", "data", "model", "training"}
_SHARED = _SETTINGS | {"candidates"}


@dataclass(frozen=True)
class Cell:
    """One method on one data set."""

    experiment: str
    dataset: str
    method: str
    settings: Table
    candidates: list[Table]
    """Changes to the settings, among which the validation score chooses."""
    paper: float | None
    """The paper's figure as a fraction, if it has one for this data."""


def merged(*tables: Table) -> Table:
    """Later tables override earlier ones, key by key and at every depth."""

    def merge(under: Table, over: Table) -> Table:
        both = [
            k for k, v in over.items() if isinstance(v, dict) and isinstance(under.get(k), dict)
        ]
        return under | over | {key: merge(under[key], over[key]) for key in both}

    return functools.reduce(merge, tables, {})


def _known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"unknown {kind} {unknown[0]!r}; choose from {', '.join(sorted(known))}")


def _table(where: str, value: Any, keys: Iterable[str] | None = None) -> Table:
    _expect(where, value, dict, "a table")
    _known(f"key in {where}:", value, value if keys is None else keys)
    return dict(value)


def _expect(where: str, value: object, kind: type | tuple[type, ...], noun: str) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"in the recipe, {where} must be {noun}, got {value!r}")


def _check(settings: Table) -> None:
    for key in ("task", "path", "network"):
        _expect(key, settings[key], str, "a string")
    for key in ("data", "model", "training"):
        _table(key, settings[key])
    for key, value in settings["training"].items():
        if key in ("epochs", "patience", "batch_size"):
            _expect(f"training.{key}", value, int, "a whole number")
        elif key == "gains":
            for name, gain in _table("training.gains", value).items():
                _expect(f"training.gains.{name}", gain, (int, float), "a number")
        else:
            _expect(f"training.{key}", value, (int, float), "a number")


class Experiment:
    """A built-in recipe, with a user's additions laid over it."""

    def __init__(self, name: str, additions: Path | None = None) -> None:
        own = resources.files(__package__) / "recipes" / f"{name}.toml"
        recipe = tomllib.loads(own.read_text("utf-8"))
        if additions:
            try:
                recipe = merged(recipe, tomllib.loads(additions.read_text("utf-8-sig")))
            except ValueError as error:
                raise ValueError(f"{additions} is not valid TOML: {error}") from None
        self.name = name
        self._recipe = _table("the top level", recipe, _SHARED | {"datasets", "methods"})
        self.datasets, self.methods = (_table(key, recipe[key]) for key in ("datasets", "methods"))
        for key, method in self.methods.items():
            _table(f"methods.{key}", method, _SHARED | {"like"})
        for key, dataset in self.datasets.items():
            _table(f"datasets.{key}", dataset, _SHARED | {"methods", "paper", "optional"})
            for part in ("methods", "paper"):
                _table(f"datasets.{key}.{part}", dataset.get(part, {}), self.methods)
            for method, special in dataset.get("methods", {}).items():
                _table(f"datasets.{key}.methods.{method}", special, _SHARED)

    def cells(self, datasets: Iterable[str], methods: Iterable[str]) -> list[Cell]:
        _known("data set", datasets, self.datasets)
        _known("method", methods, self.methods)
        return [self._cell(dataset, method) for dataset in datasets for method in methods]

    def _lineage(self, method: str) -> list[str]:
        """The method, after those that it is `like`."""
        names = [method]
        while (like := self.methods[names[0]].get("like")) is not None:
            _known("method", [like], self.methods)
            if like in names:
                raise ValueError(f"in the recipe, the method {like!r} is `like` itself")
            names.insert(0, like)
        return names

    def _cell(self, dataset: str, method: str) -> Cell:
        own = self.datasets[dataset]
        layers = [{"path": dataset, "data": {}, "model": {}, "candidates": []}, self._recipe, own]
        for name in self._lineage(method):
            layers += [self.methods[name], own.get("methods", {}).get(name, {})]
        whole, paper = merged(*layers), own.get("paper", {}).get(method)
        _expect(f"paper.{method}", paper or 0, (int, float), "a number")
        _expect("candidates", whole["candidates"], list, "a list")
        candidates = [_table("a candidate", c, _SETTINGS) for c in whole["candidates"]] or [{}]
        settings = {key: whole[key] for key in sorted(_SETTINGS)}
        for candidate in candidates:
            _check(merged(settings, candidate))
        return Cell(
            self.name, dataset, method, settings, candidates, paper and round(paper / 100, 6)
        )
