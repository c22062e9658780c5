"""Keeps each finished run in a JSON file of its own."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

from rietrans_lab.files import atomic_write, digest
from rietrans_paper._reproduce.recipe_file import Table
from rietrans_paper._reproduce.recipes import Cell


@dataclasses.dataclass(frozen=True)
class Run:
    validation: float
    test: float
    parameters: int
    epochs: int
    seconds_per_epoch: float
    cpu_seconds_per_epoch: float
    peak_mib: float
    code_unknown: bool = False
    """Whether it was stored without a record of its code."""


def kept(
    folder: Path, cell: Cell, inputs: Table, code: dict[str, str], compute: Callable[[], Run]
) -> Run:
    """The stored run with exactly these `inputs` and this `code`, or else a new one, stored."""
    path, without_code = (
        folder / cell.experiment / cell.dataset / f"{cell.method}-{_key(content)}.json"
        for content in (inputs | {"code": code}, inputs)
    )
    if path.exists():
        return _read(path)
    if without_code.exists():
        return dataclasses.replace(_read(without_code), code_unknown=True)
    path.parent.mkdir(parents=True, exist_ok=True)  # first, so that a bad folder costs no run
    run = compute()
    with atomic_write(path) as file:
        content = {"inputs": inputs, "code": code, "run": vars(run)}
        file.write(json.dumps(content, indent=2).encode())
    return run


def _key(content: Table) -> str:
    return digest([json.dumps(content, sort_keys=True)])[:16]


def _read(path: Path) -> Run:
    try:
        return Run(**json.loads(path.read_bytes())["run"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error}); delete it to run it again") from None
