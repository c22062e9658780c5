"""What the text of a cell means."""

import re
import unicodedata
from typing import Any

import pandas as pd

MISSING = frozenset(("", "NA", "?", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"))

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_WHOLE = re.compile(r"^(-?\d+)[.,]0+$")
# What pandas and readr call a first column without a name, and then save as its name.
_INDEX = re.compile(r"|Unnamed: 0(\.\d+)*|\.\.\.1")


def as_text(cell: Any) -> str:
    """Of a cell of any type. A missing one is empty."""
    if not isinstance(cell, str):
        return "" if pd.isna(cell) is True else str(cell)
    return unicodedata.normalize("NFC", cell.strip())


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def as_whole(cell: str) -> str:
    """7 for 7.0."""
    return _WHOLE.sub(r"\1", cell)


def name_key(heading: str) -> str:
    """What two spellings of a column's name have in common."""
    return re.sub(r"[\s_#]+", " ", unicodedata.normalize("NFKC", heading).casefold()).strip()


def is_index_heading(heading: str) -> bool:
    return _INDEX.fullmatch(heading) is not None
