"""Trains each geometry on each split, and chooses among them on validation data."""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from rietrans_lab._saved import Model
from rietrans_lab._tasks.task import WITH_FILTERS, FoldResult, Settings, Task
from rietrans_lab.training import Session

Sessions = Callable[[str], AbstractContextManager[Session]]
"""Gives the progress bar and the checkpoint for the training with this name."""


@dataclass
class Comparison:
    """The results so far. `add` trains one more geometry."""

    task: Task[Any]
    settings: Settings
    sessions: Sessions
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each geometry's line of `--json`."""
    folds: dict[str, list[FoldResult]] = field(default_factory=dict)
    reported: list[str] = field(default_factory=list)
    """The names of the trainings that have led to a result."""
    _model: Model | None = None

    @property
    def best(self) -> str | None:
        """The one to save, by validation. Of equals the first, but filters before the others."""
        filtered = [name for name in self.results if WITH_FILTERS in name]
        scores = {name: self.results[name]["validation"] for name in (*filtered, *self.results)}
        return self.task.metric.best(scores) if scores else None

    def add(self, geometry: str) -> dict[str, Any]:
        start, folds, scored = time.perf_counter(), self.settings.folds, []
        names = [f"{geometry}, fold {fold + 1}" for fold in range(folds)] if folds else [geometry]
        for fold, name in enumerate(names):
            with self.sessions(name) as session:
                model, last = self.task.run_fold(geometry, fold, session)
            scored.append(last)
        tests = [fold.test for fold in scored]
        self.folds[geometry] = scored
        self.reported += names
        self.results[geometry] = {
            "geometry": geometry,
            "metric": self.task.metric.name,
            "validation": statistics.fmean(fold.validation for fold in scored),
            "test": statistics.fmean(tests),
            **({"std": statistics.stdev(tests), "folds": tests} if folds else {}),
            "seconds": round(time.perf_counter() - start, 2),
            "backend": last.backend,
            "parameters": last.parameters,
            "epochs": max(len(fold.history.loss) for fold in scored),
            "seed": self.settings.seed,
        }
        best = self.best
        for name, result in self.results.items():
            result["best"] = name == best
        if geometry == best:
            self._model = model
        return self.results[geometry]

    def model(self, best: str) -> Model:
        """The best geometry's network that was scored; after folds, a new one on all the data."""
        if self.settings.folds or self._model is None:
            self.reported.append(name := f"{best}, all data")
            with self.sessions(name) as session:
                self._model = self.task.final(best, session)
        return self._model
