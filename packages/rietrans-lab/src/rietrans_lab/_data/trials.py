"""Raw trials, of one length or of several."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rietrans_lab._data import samples
from rietrans_lab._data.samples import Array

_STEPS_AT_ONCE = 1 << 11


class Trials(NamedTuple):
    """Signals [N, channels, time], with zeros after the `lengths` [N] if these differ."""

    x: Tensor
    lengths: Tensor | None = None

    def at(self, rows: Any) -> "Trials":
        if self.lengths is None:
            return Trials(self.x[rows])
        lengths = self.lengths[rows]
        return Trials(self.x[rows, :, : int(lengths.max())], lengths)

    def parts(self) -> list["Trials"]:
        """Of a size at which some dozens of filters' outputs stay in the cache."""
        size = math.ceil(_STEPS_AT_ONCE / max(self.x.shape[-1], 16))
        return [self.at(slice(start, start + size)) for start in range(0, len(self.x), size)]

    @property
    def ends(self) -> Tensor:
        """The lengths, [N, 1, 1]."""
        whole = torch.full((len(self.x),), self.x.shape[-1])
        return (whole if self.lengths is None else self.lengths).to(self.x)[:, None, None]

    def like(self, x: Tensor) -> "Trials":
        """Other values for these trials, of which the padding is cleared."""
        if self.lengths is not None:
            x = x.masked_fill(torch.arange(x.shape[-1], device=x.device) >= self.ends, 0)
        return Trials(x, self.lengths)

    def means(self) -> Tensor:
        """Over time, [N, channels, 1]."""
        if self.lengths is None:
            return self.x.mean(-1, keepdim=True)
        return self.x.sum(-1, keepdim=True) / self.ends

    def centred(self) -> "Trials":
        # From the first value, so that a constant channel gives zeros and no rounding noise.
        moved = self.like(self.x - self.x[..., :1])
        return self.like(moved.x - moved.means())

    def moments(self, cosines: int = 0) -> Tensor:
        """[N, n, n], of the channels and then of slow cosines over a trial, the first constant."""
        x, ends = self.x, self.x.shape[-1] if self.lengths is None else self.ends
        if cosines:
            time, rates = (
                torch.arange(n, dtype=x.dtype, device=x.device) for n in (x.shape[-1], cosines)
            )
            waves = torch.cos(math.pi * rates[:, None] * (time + 0.5) / ends)
            x = torch.cat([x, self.like(waves).x.expand(*x.shape[:-2], -1, -1)], -2)
        return x @ x.mT / ends

    def resampled(self, length: int) -> "Trials":
        """Each stretched or shortened to this many time steps."""
        if self.lengths is None and self.x.shape[-1] == length:
            return self
        each = (
            torch.nn.functional.interpolate(
                x[None, None, :, : int(end)], (len(x), length), mode="bilinear", antialias=True
            )[0]
            for x, end in zip(self.x, self.ends.flatten().tolist(), strict=True)
        )
        return Trials(torch.cat(list(each)))


def check_lengths(trials: Sequence[Array] | Array) -> int:
    """The longest, if these trials can be padded to it."""
    for index, trial in enumerate(trials):
        if not 1 <= trial.ndim <= 3 or trial.shape[:-1] != trials[0].shape[:-1]:
            raise ValueError(
                f"x[{index}] has shape {list(trial.shape)}, and x[0] {list(trials[0].shape)}; each "
                "trial must be [channels, time], with the same channels"
            )
        if trial.shape[-1] < 2:
            raise ValueError(f"x[{index}] has fewer than 2 time steps; drop that trial")
    longest = max(trial.shape[-1] for trial in trials)
    samples.check_size(
        "x, padded to its longest trial,", (len(trials), *trials[0].shape[:-1], longest)
    )
    return int(longest)


def _padded(trials: list[Array]) -> Array:
    longest = check_lengths(trials)
    margins = [(0, 0)] * (trials[0].ndim - 1)
    return np.stack([np.pad(t, [*margins, (0, longest - t.shape[-1])]) for t in trials])


def as_trials(x: Any) -> tuple[Trials, tuple[int, ...]]:
    """In float64, and the shape of the array. [N, time] is one channel, and bands are channels."""
    lengths = None
    if isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.shape[:1] == (x.size,)):
        for index, trial in enumerate(x):
            samples.refuse_masked(f"x[{index}]", trial)
        trials = [samples.from_tensor(t) if isinstance(t, Tensor) else np.asarray(t) for t in x]
        if len({trial.shape for trial in trials}) > 1:
            x, lengths = _padded(trials), torch.tensor([trial.shape[-1] for trial in trials])
    numbers = samples.as_numbers(x)
    square = numbers.ndim > 2 and numbers.shape[-1] == numbers.shape[-2] and numbers.any()
    if square and np.allclose(numbers, numbers.swapaxes(-2, -1), atol=0):
        raise ValueError(
            "x holds symmetric matrices, but filters need raw trials [N, channels, time]; for "
            "covariances take RiemannianClassifier"
        )
    flat = numbers.reshape(len(numbers), -1, numbers.shape[-1])
    return Trials(torch.tensor(flat), lengths), numbers.shape
