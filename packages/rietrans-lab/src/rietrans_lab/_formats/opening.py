"""Opens a file of any format: unpacks it within a limit, and says why it can't be read."""

import contextlib
import gzip
import importlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from rietrans_lab._data.samples import MOST_NUMBERS

MOST_BYTES = 1 << 28
MOST_LINES = 10_000_000
MOST_ARRAY_BYTES = 8 * MOST_NUMBERS

# Only for messages: the name alone picks the reader. Without a suffix, the format is not read.
_SIGNATURES = (
    (rb"\x1f\x8b", "packed by gzip", ".gz"),
    (rb"PK\x03\x04.{26}(xl/|docProps/|_rels/|\[Content_Types)", "an Excel workbook", ".xlsx"),
    (rb"PK\x03\x04.{26}[^\0]{1,200}\.npy", "an archive of NumPy's", ".npz"),
    (rb"\x93NUMPY", "an array of NumPy's", ".npy"),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", ".mat"),
    (rb"PAR1\x15", "a Parquet file", ".parquet"),
    (rb"\0\0\0\x64\0\0\0\x1f", "a file of MNE's", ".fif"),
    (rb"%%MatrixMarket ", "a Matrix Market file", ".mtx"),
    (rb"(?i)(.*[\r\n\xbf])?@problemName .*[\r\n]@(class|target)Label ", "in UEA's format", ".ts"),
    (rb"(?i)(.*[\r\n\xbf])?@relation\s.*[\r\n]@attribute\s", "in the format ARFF", ".arff"),
    (
        rb"(?i)(\xef\xbb\xbf)?(\s|%[^\n]*\n|\*network[^\n]*\n)*\*vertices\s",
        "in Pajek's format",
        ".net",
    ),
    (rb"(\xef\xbb\xbf)?\s*<.*<graphml", "in the format GraphML", ".graphml"),
    (rb"(\xef\xbb\xbf)?((Creator|Version|#)[^\n]*\n)*\s*graph\s*\[", "in the format GML", ".gml"),
    (rb"PK\x03\x04|BZh\d1AY&SY|\xfd7zXZ\0|.{257}ustar *\0", "an archive; unpack it first", ""),
    (rb"\xd0\xcf\x11\xe0", "an old or encrypted workbook; save it as a plain .xlsx", ""),
    (rb"\x89HDF", "an HDF5 file; save its arrays as .npz, or in Octave with save -v7", ""),
)


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_of(path: Path) -> str:
    """The suffix in lower case, apart from .gz."""
    return (Path(path.stem) if _is_packed(path) else path).suffix.lower()


def too_large(path: Path, limit: int, unit: str = "bytes") -> ValueError:
    return ValueError(f"{path} unpacks to more than the limit of {limit:,} {unit}; use a part")


def _check_signature(path: Path, start: bytes) -> None:
    own = {".set": ".mat"}.get(format_of(path), format_of(path))
    for signature, what, suffix in _SIGNATURES:
        if re.match(signature, start, re.DOTALL):
            if suffix == own or (not suffix and own in (".npz", ".xlsx") and start[:2] == b"PK"):
                return
            advice = f"; end its name in {suffix}{'.gz' * _is_packed(path)}" * bool(suffix)
            raise ValueError(f"{path} is {what}{advice}")


def check_file(path: Path, limit: int) -> None:
    """Refuse one that is empty, that unpacks beyond the limit, or that has another's signature."""
    if not path.is_file():  # a pipe can be read only once
        return
    opener = gzip.open if _is_packed(path) else Path.open
    with reporting_damage(path, "packed by gzip"), opener(path, "rb") as file:
        start = file.read(1 << 14)
        # In pieces, so that a file beyond the limit never fills the memory.
        while _is_packed(path) and file.read(1 << 20):
            if file.tell() > limit:
                raise too_large(path, limit)
    if not start:
        raise ValueError(f"{path} is empty")
    _check_signature(path, start)


def opened(path: Path, limit: int = MOST_ARRAY_BYTES) -> IO[bytes]:
    """The checked and unpacked file, in which a reader may seek."""
    check_file(path, limit)
    if not _is_packed(path):
        return path.open("rb")
    with gzip.open(path) as file:
        return io.BytesIO(file.read())


def read_text(path: Path) -> str:
    """With newlines for any line ending, and without byte-order marks."""
    if (size := path.stat().st_size) > MOST_BYTES:
        raise ValueError(
            f"{path} has {size:,} bytes, beyond the limit of {MOST_BYTES:,} for a text file; "
            "use a part of it, or save a table as .npz"
        )
    try:
        with io.TextIOWrapper(opened(path, MOST_BYTES), "utf-8") as file:
            text = file.read()
    except UnicodeDecodeError:
        form = "" if format_of(path) in (".ts", ".mtx", ".arff", ".gml", ".net") else "CSV "
        raise ValueError(f"{path} is not UTF-8 text; save it as {form}UTF-8") from None
    if (lines := text.count("\n")) > MOST_LINES:
        raise ValueError(
            f"{path} has {lines:,} lines, beyond the limit of {MOST_LINES:,}; use a part of it"
        )
    return text.replace("\ufeff", "")  # joined files have one at the start of each part


@contextlib.contextmanager
def reporting_damage(path: Path, what: str) -> Iterator[None]:
    """Around a library's reader, which may raise anything on a broken file."""
    try:
        yield
    except Exception as error:
        if str(error).startswith((f"{path} ", f"{path}: ")) or isinstance(error, PermissionError):
            raise  # our own refusal, or a file that is forbidden
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise ValueError(
            f"{path} is cut short, damaged or not {what} ({reason}); save or copy it again"
        ) from None


def library(module: str, path: Path) -> Any:
    """One that only few users need, and that is an extra of this package."""
    try:
        return importlib.import_module(module)
    except ImportError:
        name = module.partition(".")[0]
        raise ValueError(f"reading {path} needs {name}; run: pip install {name}") from None
