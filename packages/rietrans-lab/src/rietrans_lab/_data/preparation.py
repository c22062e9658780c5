"""Fills in missing values, and pools signals of several lengths, in training and after it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from rietrans.plugins import Kind
from rietrans_lab._data import samples
from rietrans_lab._data.samples import Array
from rietrans_lab._data.trials import as_trials

NO_MEDIANS = (
    "a median would not leave covariances positive definite; say --missing drop, or drop the "
    "samples with missing values"
)


def incomplete(x: Array) -> Array:
    """Which samples have a NaN."""
    if x.dtype == object:
        return np.array([np.isnan(trial).any() for trial in x], bool)
    return np.asarray(np.isnan(x).any(tuple(range(1, x.ndim))))


def note_gaps(x: Array, what: str, note: Callable[[str], object]) -> None:
    if count := int(incomplete(x).sum()):
        note(f"{count:,} of {len(x):,} {what} have missing values, which the medians fill in")


def medians_of(x: Any, kind: Kind, names: Sequence[str] | None) -> list[float]:
    """Of each feature, or of each channel over samples and time."""
    if kind == "vectors":
        series = x.reshape(len(x), -1).T
    else:
        series = np.concatenate([trial.reshape(-1, trial.shape[-1]) for trial in x], 1)
    if (empty := np.isnan(series).all(1)).any():
        place, unit = int(empty.argmax()), "feature" if kind == "vectors" else "channel"
        raise ValueError(
            f"the {unit} {names[place] if names else place!r} has no value in the training part, "
            "and so no median; leave it out"
        )
    return [float(np.nanmedian(values)) for values in series]


def _filled(x: Array, medians: Array, shape: tuple[int, ...]) -> Array:
    fits = np.prod(shape) == len(medians)  # if not, the model names the shape that it takes
    return np.where(np.isnan(x), medians.reshape(shape), x) if fits else x


def _are_matrices(x: Any) -> bool:
    if samples.is_ragged(x):
        return False
    x = samples.as_numbers(x)
    return x.ndim < 3 or (x.shape[-1] == x.shape[-2] and not samples.asymmetric(x).any())


class Preparation(NamedTuple):
    medians: list[float] | None = None
    """From `medians_of` the training part, to stand for NaN."""
    pooled: bool = False
    """Whether signals become covariances, each over its own length."""

    @classmethod
    def for_training(
        cls, x: Any, kind: Kind | Literal["auto"], fills: bool, names: Sequence[str] | None
    ) -> "Preparation":
        """`names` are those of the features or channels, for messages."""
        shapes = list(map(np.shape, x)) if kind != "vectors" and samples.is_ragged(x) else []
        if len({shape[:-1] for shape in shapes}) == 1:  # trials that differ only in length
            trials = [np.asarray(trial, float) for trial in x] if fills else []
            return cls(medians_of(trials, "signals", names) if fills else None, len(shapes[0]) > 1)
        if not fills:
            return cls()
        x = samples.as_numbers(x, allow_nan=True)
        if (kind := samples.kind_of(x, kind)) == "covariances":
            raise ValueError(NO_MEDIANS)
        return cls(medians_of(x if x.ndim > 2 or kind == "vectors" else x[:, None], kind, names))

    def apply(self, x: Any, kind: Kind) -> Any:
        """For a model that takes this `kind`."""
        if self.medians is not None:
            x = self._fill(x, np.array(self.medians), kind == "vectors")
        if not self.pooled or _are_matrices(x):
            return x
        trials, _ = as_trials(x)
        return trials.centred().moments().numpy()

    @staticmethod
    def _fill(x: Any, medians: Array, vectors: bool) -> Any:
        if samples.is_ragged(x):
            trials = [np.asarray(trial, float) for trial in x]
            return [_filled(trial, medians, (*trial.shape[:-1], 1)) for trial in trials]
        x = samples.as_numbers(x, allow_nan=True)
        return _filled(x, medians, x.shape[1:] if vectors else (*x.shape[1:-1], 1))
