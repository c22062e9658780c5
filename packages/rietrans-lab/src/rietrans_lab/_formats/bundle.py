"""What the formats that hold arrays have in common."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rietrans.plugins import Kind
from rietrans_lab._data.samples import Array

_MOST_LISTED = 20


class Bundle(NamedTuple):
    """A file's named arrays, which are unpacked only when asked for."""

    path: Path
    shapes: Mapping[str, tuple[int | str, ...]]
    get: Callable[[str], Array]
    x: str = "x"
    y: str = "y"
    groups: str = "groups"
    """The names of the samples, labels and groups, unless the user gives others."""
    unordered: frozenset[str] = frozenset()
    """The arrays that may have their samples on any axis. The others have them on the first."""
    kind: Kind | None = None
    channels: list[str] | None = None
    rate: float | None = None
    targets: bool = False
    """Whether the file declares y to hold quantities."""

    @classmethod
    def of(cls, path: Path, arrays: Mapping[str, Array], **about: Any) -> "Bundle":
        return cls(path, {name: a.shape for name, a in arrays.items()}, arrays.__getitem__, **about)

    def find(self, name: str) -> str | None:
        """The stored name, in any letter case."""
        alike = (key for key in self.shapes if key.lower() == name.lower())
        return name if name in self.shapes else next(alike, None)

    def key(self, name: str, flag: str) -> str:
        if (key := self.find(name)) is None:
            raise ValueError(
                f"{self.path} has no array {name!r}, only {self.listing()}; name the one to use "
                f"with {flag}"
            )
        return key

    def one_per_sample(self, key: str) -> Array:
        values = self.get(key)
        if values.squeeze().ndim > 1 or values.dtype.kind not in "biufU":
            raise ValueError(
                f"{self.path}: {key} has shape {list(values.shape)} and type {values.dtype}, but "
                "must hold one number or text per sample; save one column, or the rows' argmax"
            )
        return values.reshape(-1)

    def listing(self) -> str:
        each = [f"{name!r} [{', '.join(map(str, shape))}]" for name, shape in self.shapes.items()]
        return ", ".join(each[:_MOST_LISTED]) + ", ..." * (len(each) > _MOST_LISTED) or "nothing"
