"""Reads Matrix Market files."""

import io
from pathlib import Path
from typing import Any

import scipy.io
import scipy.sparse

from rietrans_lab._data.samples import check_size
from rietrans_lab._formats.opening import MOST_LINES, read_text, reporting_damage, too_large


def read_mtx(path: Path) -> Any:
    """The entries that are not zero, as a `coo_array`."""
    data = read_text(path).strip().encode() + b"\n"
    with reporting_damage(path, "a Matrix Market file"):
        rows, columns, entries, form, *_ = scipy.io.mminfo(io.BytesIO(data))
        if form == "array":
            check_size(str(path), (rows, columns))
        elif entries > MOST_LINES:
            raise too_large(path, MOST_LINES, "entries")
        matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(data), spmatrix=False))
    matrix.eliminate_zeros()
    return matrix
