"""Reads and writes the package's files."""

import contextlib
import hashlib
import io
import os
import pickle
import tomllib
import warnings
import zipfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SOURCES = tomllib.loads((resources.files(__package__) / "sources.toml").read_text("utf-8"))
CHECKSUMS: dict[str, str] = SOURCES["files"]


def published(path: Path, name: str) -> bytes:
    """The content of a file, if it is that of the published file `name`."""
    content = path.read_bytes()
    if (found := hashlib.sha256(content).hexdigest()) != CHECKSUMS[name]:
        raise ValueError(
            f"{path} is not the published file, so it is not opened: its SHA-256 is {found}, not "
            f"{CHECKSUMS[name]}; move it away and fetch it again"
        )
    return content


def load_pickle(path: Path, name: str) -> Any:
    """Open a pickle, which can run any code, only if it is the published file `name`."""
    content = published(path, name)
    # These files name classes by the paths that they had in old SciPy and NumPy.
    with warnings.catch_warnings(action="ignore"):
        return pickle.loads(content, encoding="latin1")


def load_arrays(path: Path, *required: str) -> dict[str, Array]:
    """The arrays of an `.npz` file, among which must be those named."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
    except (ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path.name} is not an .npz file of plain arrays ({error})") from None
    if missing := [key for key in required if key not in arrays]:
        raise ValueError(f"{path.name} has no array {missing[0]!r}; it has {', '.join(arrays)}")
    return arrays


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[io.BufferedWriter]:
    """A file to write, which appears at `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest(*arrays: Array) -> str:
    """A fingerprint of the arrays' shapes and values. Stored runs are found by it."""
    total = hashlib.sha256()
    for array in arrays:
        total.update(f"{array.dtype.str}{list(array.shape)}".encode())
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()
