"""What the command needs from a kind of problem."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from rietrans.plugins import Kind
from rietrans_lab._data.samples import Array
from rietrans_lab._formats.source import Missing
from rietrans_lab.files import digest
from rietrans_lab.training import History, Session

M = TypeVar("M")

WITH_FILTERS = "+filters"
"""After the name of a geometry, in that of a `SignalClassifier` on it."""


class Metric(NamedTuple):
    """How a task's scores are named, compared and shown."""

    name: str
    higher_is_better: bool
    held_out: bool = True
    """If not, the validation and the test score are one, from the training data."""
    format: str = ".1%"

    def best(self, scores: Mapping[str, float]) -> str:
        """The first name with the best score."""
        return (max if self.higher_is_better else min)(scores, key=scores.__getitem__)


ACCURACY = Metric("accuracy", higher_is_better=True)


class Settings(NamedTuple):
    """The options that decide a run's result. None leaves the choice to the task."""

    geometry: list[str]
    folds: int | None
    seed: int
    epochs: int | None
    learning_rate: float | None
    hidden: int | None
    balanced: bool
    regress: bool = False
    filters: bool = False
    missing: Missing | None = None
    drop_rare: bool = False

    @property
    def learns_filters(self) -> bool:
        """Whether the user has asked for that."""
        return self.filters or any(name.endswith(WITH_FILTERS) for name in self.geometry)


class FoldResult(NamedTuple):
    """One trained network's figures."""

    history: History
    validation: float
    test: float
    parameters: int
    backend: str
    answers: tuple[Array, Array] | None = None
    """For the test samples, the true and the predicted ones."""


class Task(Protocol[M]):
    """Data that has been checked and split, on which a model of the type M is trained."""

    metric: Metric
    curve: str
    """The name of the validation score that is recorded after each epoch."""
    kinds: tuple[Kind, ...]
    """`--geometry all` takes the geometries that suit one of these."""
    details: tuple[str, ...]
    """The files that `write_details` may write."""
    summary: str
    """The data and its split in a sentence, so that the user sees how the files were read."""
    digest: str
    """Changes with the data."""

    def run_fold(self, geometry: str, fold: int, session: Session) -> tuple[M, FoldResult]:
        """Train on one split, and score on its held-out parts."""

    def final(self, geometry: str, session: Session) -> M:
        """Train with no data held out for a test."""

    def write_details(
        self, folder: Path, geometry: str, model: M, folds: list[FoldResult]
    ) -> dict[str, Any]:
        """Write this task's own files on the best model. Returns more for `metrics.json`."""


def data_digest(values: Iterable[Any]) -> str:
    """Of arrays of numbers, with their shapes, and of other values as text."""
    parts = ((repr(v.shape), v) if isinstance(v, np.ndarray) else (repr(v),) for v in values)
    return digest(itertools.chain.from_iterable(parts))
