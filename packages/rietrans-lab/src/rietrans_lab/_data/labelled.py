"""Samples with their answers, as the command has read them."""

from enum import IntEnum
from typing import Any, NamedTuple

from rietrans.plugins import Kind
from rietrans_lab._data.samples import Array


class Part(IntEnum):
    """Of a split that the user has given."""

    NONE = -1
    TRAINING = 0
    VALIDATION = 1
    TEST = 2


_PER_SAMPLE = "y", "groups", "domains", "parts"


class Labelled(NamedTuple):
    """Samples in one view, or in several of which each geometry takes its own.

    Signals of different lengths are an axis of objects. A NaN among the numbers is to be filled in.
    """

    views: dict[Kind, Array]
    y: Array
    groups: Array | None = None
    columns: list[str] | None = None
    domains: Array | None = None
    parts: Array | None = None
    channels: list[str] | None = None
    rate: float | None = None
    check_test_units: bool = False
    """Whether the test part comes from another file, which may be in other units."""

    def per_sample(self) -> dict[str, Array]:
        """What there is besides the views, by the name of its field."""
        return {name: v for name in _PER_SAMPLE if (v := getattr(self, name)) is not None}

    def at(self, rows: Array) -> "Labelled":
        others: dict[str, Any] = {name: v[rows] for name, v in self.per_sample().items()}
        return self._replace(views={kind: x[rows] for kind, x in self.views.items()}, **others)
