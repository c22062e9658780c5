"""The folder of `--out`: checkpoints while a run lasts, and its results when it ends."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import filelock

from rietrans_lab._formats.run_files import (
    DESCRIPTION,
    DETAILS,
    EVERY_RUNS,
    METRICS,
    RESULTS,
    read_json,
    write_json,
)
from rietrans_lab.files import first_among
from rietrans_lab.training._checkpoint import read_parts

_OTHER_DATA = "other data, or a release that read or split it differently"


class RunFolder:
    """An earlier run's results stay as they are until the new ones are complete."""

    def __init__(self, path: Path, run: dict[str, Any], defaults: dict[str, Any]) -> None:
        """`run` holds the data's digest and the options, which a resumed run must share.

        `defaults` stand for the options that were added after a run was stored.
        """
        self.path, self._run, self._defaults = path, run, defaults
        self._lock = filelock.FileLock(path / ".rietrans.lock", blocking=False)
        self._work = path / "unfinished"
        self._record = self._work / "run.json"
        self._stored: set[Path] = set()
        """The checkpoints that an earlier command left."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock.is_locked:
            # Before the release, after which it may be another run's. Windows refuses.
            with contextlib.suppress(OSError):
                Path(self._lock.lock_file).unlink()
            self._lock.release()

    def claim(
        self, inputs: list[Path], details: tuple[str, ...], resume: bool, overwrite: bool
    ) -> dict[str, Any] | None:
        """Lock it for training; or give the metrics, if there is nothing left to resume."""
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file; --out takes a folder")
        own = [*(self.path / name for name in RESULTS), Path(self._lock.lock_file), *self._drafts()]
        if read := first_among(inputs, own):
            raise ValueError(
                f"{read} is read, and has the name of a run's file in {self.path}; choose another "
                "folder for --out, or rename it"
            )
        # Without the lock, since a finished run may lie where nothing can be written.
        if (
            resume
            and not overwrite
            and not self._record.exists()
            and (self.path / METRICS).exists()
        ):
            metrics = read_json(self.path / METRICS)
            self._check_same(metrics.get("run", {}))
            if (self.path / DESCRIPTION).exists():
                return metrics
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise ValueError(
                f"another run is using {self.path}; wait until it ends, or choose another folder"
            ) from None
        earlier = self._earlier_results()
        taken = [name for name in (*details, *EVERY_RUNS) if (self.path / name).exists()]
        moving_in = (self._work / DESCRIPTION).exists()  # a run stopped while its results did
        if not moving_in and (foreign := [name for name in taken if name not in earlier]):
            raise ValueError(
                f"{self.path} holds {foreign[0]}, which no run there wrote and this one would "
                "replace; move it, or choose another folder"
            )
        checkpoints = set(self._work.glob("*.checkpoint"))
        unfinished = self._record.exists() or checkpoints
        if unfinished and resume:
            self._check_same(read_json(self._record))
            for checkpoint in checkpoints:  # before any time is spent on the others
                read_parts(checkpoint)
            self._stored = checkpoints
            return None
        if unfinished and not overwrite:
            raise ValueError(
                f"{self.path} holds an unfinished run; go on with --resume, or start again with "
                "--overwrite"
            )
        if earlier and not overwrite:
            raise ValueError(
                f"{self.path} already holds a run; choose another folder, or replace that run "
                "with --overwrite"
            )
        self._discard()
        write_json(self._record, self._run)
        return None

    def _check_same(self, earlier: dict[str, Any]) -> None:
        for name, value in self._run.items():
            if (before := earlier.get(name, self._defaults.get(name))) != value:
                given = " and ".join(before) if isinstance(before, list) else before
                option = f"--{name.replace('_', '-')} {'unset' if before is None else given}"
                raise ValueError(
                    f"the run in {self.path} had {_OTHER_DATA if name == 'data' else option}; "
                    "repeat its command to resume it, or start again with --overwrite alone"
                )

    def checkpoint(self, name: str) -> Path:
        return self._work / f"{quote(name, safe='')}.checkpoint"

    @contextlib.contextmanager
    def publishing(self) -> Iterator[Path]:
        """A place for the results, from which they move into the folder once all are written."""
        yield self._work
        outdated = self._earlier_results()
        for name in RESULTS:
            if (self._work / name).exists():
                (self._work / name).replace(self.path / name)
            elif name in outdated:
                (self.path / name).unlink(missing_ok=True)

    def _earlier_results(self) -> tuple[str, ...]:
        """Those that the run in the folder wrote. Any other file of such a name is the user's."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            if "format_version" in (description := read_json(self.path / DESCRIPTION)):
                return *EVERY_RUNS, *DETAILS[description["task"]]
        with contextlib.suppress(OSError, ValueError):  # a run whose description is damaged
            if {"run", "curves"} <= read_json(self.path / METRICS).keys():
                return *EVERY_RUNS, *(name for name in RESULTS if name.endswith(".png"))
        return ()

    def finish(self, reported: Iterable[str]) -> str | None:
        """Remove the checkpoints if all stored ones were `reported`; else say why they stay."""
        done = {self.checkpoint(name).stem for name in reported}
        if unused := {path for path in self._stored if path.stem.partition("+")[0] not in done}:
            return (
                f"the checkpoints stay, since {min(unused)} has led to no result; repeat the "
                "command once its geometry works, or delete that file"
            )
        self._discard()
        return None

    def _drafts(self) -> list[Path]:
        """What a run keeps until it ends, and nothing else that may lie among that."""
        ours = [*self._work.glob("*.checkpoint"), *self._work.glob(".*.part")]
        return [*ours, *(self._work / name for name in RESULTS), self._record]

    def _discard(self) -> None:
        for path in self._drafts():
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._work.rmdir()
