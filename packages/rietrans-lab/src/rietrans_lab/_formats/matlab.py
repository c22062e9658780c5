"""Reads MATLAB's files up to version 7. A struct's fields get dotted names."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse

from rietrans_lab._data.samples import Array, as_list_of_arrays, check_size
from rietrans_lab._formats.bundle import Bundle
from rietrans_lab._formats.opening import MOST_ARRAY_BYTES, opened, reporting_damage, too_large

_HEADER, _COMPRESSED = 128, 15


def _unpacked_size(file: IO[bytes]) -> int:
    """From each variable's first bytes, since `whosmat` doesn't look into structs."""
    file.seek(_HEADER - 2)
    tag, total = struct.Struct("<II" if file.read(2) == b"IM" else ">II"), 0
    while start := file.read(tag.size):
        kind, size = tag.unpack(start)
        end = file.tell() + size
        if kind == _COMPRESSED:
            size = tag.unpack(zlib.decompressobj().decompress(file.read(1024), tag.size))[1]
        total += size
        file.seek(end)
    return total


def check_unpacked_size(path: Path) -> None:
    with opened(path) as file, reporting_damage(path, "a MATLAB file"):
        version, _ = scipy.io.matlab.matfile_version(file)
        if version == 2:
            raise ValueError(
                f"{path} is a MATLAB file of version 7.3, which is not read; save it again with "
                "save(name, '-v7')"
            )
        if (_unpacked_size(file) if version else file.seek(0, 2)) > MOST_ARRAY_BYTES:
            raise too_large(path, MOST_ARRAY_BYTES)


def _is_plain(value: Any, kinds: str) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in kinds


def _cells(cells: Array) -> Array | None:
    """A row or column of cells as one array, with the cells along the first axis."""
    items = list(cells.ravel())
    if cells.size not in cells.shape or not items:
        return None
    if all(_is_plain(item, "U") and item.size <= 1 for item in items):
        return np.array(["".join(item.ravel()) for item in items])
    if not all(_is_plain(item, "biufc") for item in items):
        return None
    if len({item.shape for item in items}) > 1:
        return as_list_of_arrays(items)
    return np.stack([item.squeeze() if item.size in item.shape else item for item in items])


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any, bool]]:
    """Each with its name, and whether it came from cells. None stands for what can't be used."""
    if _is_plain(value, "V"):
        for field in value.dtype.names:
            inner = value[field]
            yield from _arrays(f"{name}.{field}", inner.item() if inner.size == 1 else inner)
    elif _is_plain(value, "O"):
        yield name, _cells(value), True
    elif _is_plain(value, "U"):
        yield name, np.char.rstrip(value), False  # the rows of a char matrix are padded
    else:
        usable = _is_plain(value, "biufc") or scipy.sparse.issparse(value)
        yield name, value if usable else None, False


def _only(names: list[str], default: str) -> str:
    return names[0] if len(names) == 1 else default


def _labels_samples(values: Any, counts: tuple[int, ...]) -> bool:
    """Whether it clearly has an entry for each sample. The names of channels never repeat."""
    if values is None or values.size not in counts or not isinstance(values, np.ndarray):
        return False
    fractions = values.dtype.kind == "f" and not _whole(values)
    return values.dtype != object and (fractions or len(np.unique(values)) < values.size)


def read_mat(path: Path) -> Bundle:
    """x is the array named x or trial, or the only matrix. y may also be named label or labels."""
    check_unpacked_size(path)
    quiet = warnings.catch_warnings(action="ignore")  # objects all have the same name
    with opened(path) as file, reporting_damage(path, "a MATLAB file"), quiet:
        variables = scipy.io.loadmat(file, spmatrix=False).items()
    found = [entry for name, v in variables if name[:2] != "__" for entry in _arrays(name, v)]
    arrays = {name: value for name, value, _ in found}

    def get(name: str) -> Array:
        if (value := arrays[name]) is None:
            raise ValueError(
                f"{path}: {name} is an object, such as a string, categorical or table, or has "
                "mixed cells; save it as numbers, or with cellstr"
            )
        check_size(f"{path}: {name}", value.shape)
        array: Array = value.toarray() if scipy.sparse.issparse(value) else value
        # MATLAB's numbers are all floats, and a class 1 must not become 1.0.
        vector = array.dtype.kind == "f" and array.size in array.shape
        return array.astype(int) if vector and _whole(array) else array

    def named(*ends: str) -> list[str]:
        return [name for name in arrays if name.rpartition(".")[2].lower() in ends]

    matrices = [
        name
        for name, value in arrays.items()
        if value is not None and (value.dtype == object or sum(n > 1 for n in value.shape) > 1)
    ]
    shapes = {name: ("unreadable",) if v is None else v.shape for name, v in arrays.items()}
    x, in_cells = (
        _only(named("x") or named("trial") or matrices, "x"),
        {n for n, _, c in found if c},
    )
    counts = tuple(
        n
        for name in ([x] if x in matrices else matrices)
        for n in arrays[name].shape[: 1 if name in in_cells else None]
    )
    labels = [name for name in named("label", "labels") if _labels_samples(arrays[name], counts)]
    y, groups = _only(named("y") or labels, "y"), _only(named("groups"), "groups")
    return Bundle(path, shapes, get, x, y, groups, unordered=frozenset(arrays) - in_cells)


def _whole(numbers: Array) -> bool:
    return bool((abs(numbers) < 2**53).all() and not (numbers % 1).any())
