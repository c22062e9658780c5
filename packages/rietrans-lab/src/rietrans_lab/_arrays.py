"""Reads NumPy's files, without unpickling and without unpacking what is too large."""

import contextlib
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import scipy.sparse

from rietrans_lab._samples import MOST_NUMBERS, SHAPES, Array, within_limit

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, tokenize.TokenError)


@contextlib.contextmanager
def _intact(path: Path, *others: type[Exception]) -> Iterator[None]:
    faults: tuple[type[Exception], ...] = (*_DAMAGE, *others)
    try:
        yield
    except faults as error:
        raise ValueError(
            f"{path} is cut short, damaged or not a NumPy file ({error}); save or copy it again"
        ) from None


def _read(path: Path, name: str, file: IO[bytes]) -> Array:
    npy = np.lib.format
    with _intact(path, ValueError):
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError(
            f"{path}: {name} is a pickled array of objects, as ragged samples and pandas' text "
            "give, and is not opened; save samples of one shape, and text as "
            "numpy.asarray(values, dtype=str)"
        )
    within_limit(f"{path}: {name}", shape)
    if np.prod(shape, dtype=float) * dtype.itemsize > 8 * MOST_NUMBERS:
        raise ValueError(f"{path}: {name} is beyond the limit of {8 * MOST_NUMBERS:,} bytes")
    file.seek(0)
    with _intact(path, ValueError):
        array: Array = npy.read_array(file, allow_pickle=False)
        return np.char.decode(array, "utf-8") if dtype.kind == "S" else array


def read_npy(path: Path) -> Array:
    with path.open("rb") as file:
        return _read(path, "the array", file)


def read_npz(path: Path, needed: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Array]:
    """The arrays with these names, in any letter case."""
    arrays = {}
    with _intact(path), zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        for name in dict.fromkeys([*needed, *optional]):
            alike = (key for key in members if key.lower() == name.lower())
            if key := name if name in members else next(alike, ""):
                with archive.open(members[key]) as file:
                    arrays[name] = _read(path, key, file)
            elif name in needed:
                raise ValueError(
                    f"{path} has no array {name!r}, only {list(members)}; write it "
                    f"with numpy.savez(path, {', '.join(f'{n}=...' for n in needed)})"
                )
    return arrays


def real_samples(path: Path, x: Array) -> Array:
    if x.dtype.kind not in "biuf":
        raise ValueError(f"{path}: x must hold real numbers, not {x.dtype}")
    if x.ndim < 2 or not x.size:
        raise ValueError(f"{path}: x has shape {list(x.shape)}, but must be {SHAPES}")
    return x


def array_names(path: Path) -> list[str]:
    with _intact(path), zipfile.ZipFile(path) as archive:
        return [member.removesuffix(".npy") for member in archive.namelist()]


def read_matrix(path: Path) -> Array:
    """A matrix from `numpy.save`, from `scipy.sparse.save_npz`, or named x in `numpy.savez`."""
    if path.suffix.lower() == ".npy":
        matrix = read_npy(path)
    elif "format" not in (names := array_names(path)):
        matrix = read_npz(path, ["x"])["x"]
    else:
        within_limit(str(path), read_npz(path, ["shape"], names)["shape"].tolist())
        with _intact(path, ValueError, KeyError, TypeError), path.open("rb") as file:
            sparse = scipy.sparse.load_npz(file)
            if hasattr(sparse, "check_format"):
                sparse.check_format()
            matrix = sparse.toarray()
    if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "biuf":
        raise ValueError(f"{path} must hold a real matrix with one row of features per node")
    if len(bad := np.argwhere(~(np.abs(matrix) <= np.finfo(np.float32).max))):
        row, column = bad[0].tolist()
        raise ValueError(f"{path}: feature {column} of node {row} is not finite in float32; fix it")
    return matrix
