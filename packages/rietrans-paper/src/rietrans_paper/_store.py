"""Keeps each finished run in a JSON file of its own."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from rietrans_paper._files import replacing
from rietrans_paper._recipe_file import Table
from rietrans_paper._recipes import Cell


@dataclasses.dataclass(frozen=True)
class Run:
    validation: float
    test: float
    parameters: int
    epochs: int
    seconds_per_epoch: float
    cpu_seconds_per_epoch: float
    peak_mib: float


def kept(folder: Path, cell: Cell, inputs: Table, compute: Callable[[], Run]) -> Run:
    """The stored run with exactly these `inputs`, or else a new one, which is stored."""
    key = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]
    path = folder / cell.experiment / cell.dataset / f"{cell.method}-{key}.json"
    if path.exists():
        try:
            return Run(**json.loads(path.read_bytes())["run"])
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged ({error}); delete it to run it again") from None
    path.parent.mkdir(parents=True, exist_ok=True)  # first, so that a bad folder costs no run
    run = compute()
    with replacing(path) as file:
        file.write(
            json.dumps({"inputs": inputs, "run": dataclasses.asdict(run)}, indent=2).encode()
        )
    return run
