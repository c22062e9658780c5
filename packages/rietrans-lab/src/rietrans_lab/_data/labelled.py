"""Samples or nodes with what is said of each, as the command has read them."""

from enum import IntEnum
from typing import NamedTuple

from rietrans.plugins import Kind
from rietrans_lab._data.samples import Array


class Part(IntEnum):
    """Of a split that the user has given."""

    NONE = -1
    TRAINING = 0
    VALIDATION = 1
    TEST = 2


class Labelled(NamedTuple):
    """Samples in one view, or in several of which each geometry takes its own.

    Signals of different lengths are an axis of objects. A NaN among the numbers is to be filled in.
    """

    views: dict[Kind, Array]
    said: dict[str, Array]
    """An entry for each sample, under those of `y`, `groups`, `domains` and `split` that it has."""
    columns: list[str] | None = None
    channels: list[str] | None = None
    rate: float | None = None
    check_test_units: bool = False
    """Whether the test part comes from another file, which may be in other units."""

    @property
    def x(self) -> Array:
        """The first view."""
        return next(iter(self.views.values()))

    @property
    def y(self) -> Array:
        return self.said["y"]

    def at(self, rows: Array | list[int]) -> "Labelled":
        said = {name: values[rows] for name, values in self.said.items()}
        return self._replace(views={kind: x[rows] for kind, x in self.views.items()}, said=said)
