"""Reads NumPy's files, without unpickling and without unpacking what is too large."""

import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.sparse

from rietrans_lab._data.samples import Array, check_size
from rietrans_lab._formats.bundle import Bundle
from rietrans_lab._formats.opening import MOST_ARRAY_BYTES, opened, reporting_damage

_WHAT = "a NumPy file"


def _header(path: Path, file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    npy = np.lib.format
    with reporting_damage(path, _WHAT):
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    return shape, dtype


def _read(path: Path, name: str, file: IO[bytes]) -> Array:
    shape, dtype = _header(path, file)
    if dtype.hasobject:
        raise ValueError(
            f"{path}: {name} is a pickled array of objects, as ragged samples and pandas' text "
            "give, and is not opened; save samples of one shape, and text as "
            "numpy.asarray(values, dtype=str)"
        )
    check_size(f"{path}: {name}", shape)
    if np.prod(shape, dtype=float) * dtype.itemsize > MOST_ARRAY_BYTES:
        raise ValueError(f"{path}: {name} is beyond the limit of {MOST_ARRAY_BYTES:,} bytes")
    file.seek(0)
    with reporting_damage(path, _WHAT):
        array: Array = np.lib.format.read_array(file, allow_pickle=False)
        return np.char.decode(array, "utf-8") if dtype.kind == "S" else array


def read_npy(path: Path) -> Bundle:
    with opened(path) as file:
        return Bundle.of(path, {"x": _read(path, "the array", file)})


def read_npz(path: Path) -> Bundle:
    members, shapes = {}, dict[str, tuple[int | str, ...]]()
    with opened(path) as file, reporting_damage(path, _WHAT), zipfile.ZipFile(file) as archive:
        for member in archive.namelist():
            members[name := member.removesuffix(".npy")] = member
            try:
                with archive.open(member) as part:
                    shapes[name] = _header(path, part)[0]
            except (ValueError, zipfile.BadZipFile):  # which matters only if it is asked for
                shapes[name] = ("unreadable",)

    def get(name: str) -> Array:
        with opened(path) as file, reporting_damage(path, _WHAT), zipfile.ZipFile(file) as archive:
            return _read(path, name, archive.open(members[name]))

    if not {"format", "shape", "data"} <= shapes.keys():
        return Bundle(path, shapes, get)
    parts = {name: get(name) for name in shapes}  # of `scipy.sparse.save_npz`, within the limits
    with opened(path) as file, reporting_damage(path, _WHAT):
        check_size(f"{path}: x", parts["shape"].tolist())
        sparse = scipy.sparse.load_npz(file)
        if hasattr(sparse, "check_format"):
            sparse.check_format()
        return Bundle.of(path, {"x": sparse.toarray()})
