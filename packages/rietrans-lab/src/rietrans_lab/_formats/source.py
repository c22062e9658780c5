"""How the user has asked for a file to be read."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Literal, NamedTuple

from rietrans.plugins import Kind

Note = Callable[[str], object]
"""Tells the user of something that was left out or assumed."""

Missing = Literal["drop", "median"]


class Source(NamedTuple):
    """Where the data is, and the options that say how to read it, under their flags' names."""

    path: str
    kind: Kind | Literal["auto"] | None = None
    label: str | None = None
    groups: str | None = None
    ignore: tuple[str, ...] = ()
    features: Path | None = None
    header: bool | None = None
    domains: str | None = None
    x: str | None = None
    y: str | None = None
    sample_axis: int | None = None
    test: Path | None = None
    split: str | None = None
    source: str | None = None
    target: str | None = None
    delimiter: str | None = None
    missing: Missing | None = None
    weight: str | None = None
    keep: Collection[str] = ()
    drop_label: tuple[str, ...] = ()
    channels_last: bool | None = None
    trust_units: bool | None = None

    def files(self) -> list[Path]:
        """All that reading may open."""
        named = [Path(self.path), *filter(None, (self.features, self.test))]
        # A folder's files, and those in which MNE and EEGLAB may keep a file's data.
        for path in named[:]:
            folder, suffix = path if path.is_dir() else path.parent, path.suffix.lower()
            ends = FOLDER_FILES if path.is_dir() else {".fif": ".fif", ".set": ".fdt"}.get(suffix)
            named += [f for f in folder.iterdir() if f.name.lower().endswith(ends)] if ends else []
        return [path for path in named if path.is_file()]

    def allow_only(self, form: str, *options: str) -> None:
        """An option that has no effect would leave the user with a false belief."""
        for name, value in self._asdict().items():
            if value is not None and value != () and name not in ("path", *options):
                other = "; name its labels with --y" * (name == "label" and "y" in options)
                raise ValueError(
                    f"--{name.replace('_', '-')} does not apply to {form}, which {self.path} is "
                    f"read as{other}"
                )


FOLDER_FILES = ".edges.csv", ".feats.npz"
EDGE_OPTIONS = "header", "source", "target", "weight", "delimiter", "keep"
