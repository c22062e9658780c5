"""The folder of `--out`: checkpoints while a run lasts, and its results when it ends."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rietrans_lab._files import read_json, write_json
from rietrans_lab._saved_model import DESCRIPTION, TENSORS

METRICS = "metrics.json"
CURVES, CONFUSION = "learning-curves.png", "confusion-matrix.png"
DISK, COORDINATES = "embedding.png", "embedding.csv"
# In the order of publication. The description comes last, since it makes the folder a model.
RESULTS = (CURVES, CONFUSION, DISK, COORDINATES, METRICS, TENSORS, DESCRIPTION)


class RunFolder:
    """An earlier run's results stay as they are until the new ones are complete."""

    def __init__(self, path: Path, run: dict[str, Any]) -> None:
        """`run` holds the data's digest and the options, which a resumed run must share."""
        self.path, self._run = path, run
        self._work = path / "unfinished"
        self._record = self._work / "run.json"

    def claim(self, resume: bool, overwrite: bool) -> dict[str, Any] | None:
        """Make ready for training; or give the metrics, if there is nothing left to resume."""
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file; --out takes a folder")
        if self._record.exists() and resume:
            self._check_same(read_json(self._record))
            return None
        if resume and not overwrite and (self.path / METRICS).exists():
            metrics = read_json(self.path / METRICS)
            self._check_same(metrics.get("run", {}))
            if (self.path / DESCRIPTION).exists():
                return metrics
        if self._record.exists() and not overwrite:
            raise ValueError(
                f"{self.path} holds an unfinished run; go on with --resume, or start again with "
                "--overwrite"
            )
        if not overwrite and (taken := [n for n in RESULTS if (self.path / n).exists()]):
            raise ValueError(
                f"{self.path} already holds {taken[-1]}; choose another folder, or replace that "
                "run with --overwrite"
            )
        self.discard()
        self._work.mkdir(parents=True, exist_ok=True)
        write_json(self._record, self._run)
        return None

    def _check_same(self, earlier: dict[str, Any]) -> None:
        for name, value in self._run.items():
            if (before := earlier.get(name)) != value:
                given = " and ".join(before) if isinstance(before, list) else before
                option = f"--{name.replace('_', '-')} {'unset' if before is None else given}"
                raise ValueError(
                    f"the run in {self.path} had {'other data' if name == 'data' else option}; "
                    "repeat its command to resume it, or start again with --overwrite alone"
                )

    def checkpoint(self, name: str) -> Path:
        return self._work / f"{quote(name, safe='')}.checkpoint"

    @contextlib.contextmanager
    def publishing(self) -> Iterator[Path]:
        """A place for the results, from which they move into the folder once all are written."""
        yield self._work
        for name in RESULTS:
            if (self._work / name).exists():
                (self._work / name).replace(self.path / name)
            else:
                (self.path / name).unlink(missing_ok=True)
        self.discard()

    def discard(self) -> None:
        """Remove the checkpoints, and nothing else that may lie among them."""
        ours = [*self._work.glob("*.checkpoint"), *self._work.glob(".*.part")]
        for path in (*ours, *(self._work / name for name in RESULTS), self._record):
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._work.rmdir()
