"""What is wanted of a file."""

import math
from typing import NamedTuple

from rietrans.plugins import Kind
from rietrans_lab._formats.source import Source


class Wanted(NamedTuple):
    """A model, or the training data, settles the fields from `kind` on."""

    gaps: bool
    """Whether missing values become NaN."""
    answers: str | None = None
    """In training, "classes", "targets" or "node classes"."""
    advice: str = ", or say --missing drop or --missing median"
    """On missing values that stop the command."""
    kind: Kind | None = None
    shape: tuple[int, ...] = ()
    """Of a sample. Only signals may differ from it, in their last axis."""
    columns: list[str] | None = None
    channels: list[str] | None = None

    def sample_axes(self, shape: tuple[int, ...], channels_last: bool) -> list[int]:
        """The axes without which an array has the shape of one sample."""
        rests = [shape[:axis] + shape[axis + 1 :] for axis in range(len(shape))]
        if channels_last:
            rests = [(*rest[:-2], *rest[:-3:-1]) for rest in rests]
        if self.kind == "vectors":
            return [i for i, rest in enumerate(rests) if math.prod(rest) == math.prod(self.shape)]
        channels = math.prod(self.shape[:-1])
        axes = [i for i, rest in enumerate(rests) if math.prod(rest[:-1]) == channels]
        exact = [i for i in axes if rests[i][-1:] == self.shape[-1:]]
        return exact if exact or self.kind == "covariances" else axes


def named_fields(source: Source) -> dict[str, str]:
    """The columns or arrays with an entry for each sample, by their keys in `Labelled.said`."""
    names = {flag: getattr(source, flag) for flag in ("y", "groups", "domains", "split")}
    return {flag: name for flag, name in (names | {"y": source.label or source.y}).items() if name}
