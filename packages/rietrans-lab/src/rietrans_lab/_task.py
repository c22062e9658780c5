"""What the command needs from a kind of problem."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import torch

from rietrans_lab._loop import History, Session
from rietrans_lab._samples import Array

if TYPE_CHECKING:
    from rietrans_lab._saved_model import Model


class Settings(NamedTuple):
    """The options that decide a run's result. None leaves the choice to the task."""

    geometry: list[str]
    folds: int | None
    seed: int
    epochs: int | None
    learning_rate: float | None
    hidden: int | None
    balanced: bool


class Trial(NamedTuple):
    """One trained network's figures."""

    history: History
    validation: float
    test: float
    parameters: int
    backend: str
    confusion: Array | None = None


class Task(Protocol):
    metric: str
    summary: str
    """The data and its split in a sentence, so that the user sees how the files were read."""
    digest: str
    """Changes with the data."""

    def suits(self, geometry: str) -> bool:
        """Whether `--geometry all` includes it."""

    def trial(
        self, geometry: str, fold: int, device: torch.device, session: Session
    ) -> tuple["Model", Trial]:
        """Train on one split, and score on its held-out parts."""

    def final(self, geometry: str, device: torch.device, session: Session) -> "Model":
        """Train with no data held out for a test."""


def digest_of(parts: Iterable[Any]) -> str:
    """A hash of arrays of numbers and of other values, which are taken as text."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()
