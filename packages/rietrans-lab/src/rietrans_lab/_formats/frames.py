"""Reads workbooks, Parquet and ARFF files as data frames, whose index numbers the rows."""

import io
import re
import warnings
import zipfile
from pathlib import Path

import pandas as pd
import scipy.io.arff

from rietrans_lab._formats import opening
from rietrans_lab._formats.graph_files import GRAPH_FORMATS, read_graph_file
from rietrans_lab._formats.opening import MOST_BYTES, library, opened, reporting_damage, too_large
from rietrans_lab._formats.source import Note

MOST_CELLS = 1 << 25


def _workbook(path: Path, note: Note) -> pd.DataFrame:
    """All cells of the first visible sheet that holds anything, without headings."""
    openpyxl, rows, width = library("openpyxl", path), {}, 0
    with opened(path, MOST_BYTES) as file, reporting_damage(path, "an Excel workbook"):
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MOST_BYTES:
            raise too_large(path, MOST_BYTES)
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            # Not through pandas, which pads all rows to the farthest cell, whatever the limits.
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()  # other programs write wrong ones
            sheets = [sheet for sheet in sheets if any(map(any, sheet.values))]
            for number, row in enumerate(sheets[0].values if sheets else (), 1):
                if filled := [place for place, cell in enumerate(row) if cell is not None]:
                    rows[number], width = row[: filled[-1] + 1], max(width, filled[-1] + 1)
                if len(rows) * width > MOST_CELLS:
                    raise too_large(path, MOST_CELLS, "cells")
    if len(sheets) > 1:
        note(f"{path}: only the sheet {sheets[0].title!r} is read; to use another, move it first")
    padded = [(*row, *[None] * (width - len(row))) for row in rows.values()]
    return pd.DataFrame(padded, list(rows), dtype=object)


def _parquet(path: Path, named_rows: bool) -> pd.DataFrame:
    """pandas' index comes first if it has a name, or if it may hold the rows' names."""
    parquet = library("pyarrow.parquet", path)
    with opened(path, MOST_BYTES) as file, reporting_damage(path, "a Parquet file"):
        about = parquet.read_metadata(file)
        columns = [about.schema.column(i) for i in range(about.num_columns)]
        if any(column.max_repetition_level for column in columns):
            raise ValueError(f"{path} has lists in its cells; give each number a column")
        stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        sizes = about.num_rows, about.num_rows * len(columns), stored
        limits = {"rows": opening.MOST_LINES, "cells": MOST_CELLS, "bytes": MOST_BYTES}
        for size, (unit, limit) in zip(sizes, limits.items(), strict=True):
            if size > limit:
                raise too_large(path, limit, unit)
        # Nullable, so that whole numbers beside a gap don't become 7.0.
        names = [column.path for column in columns]
        frame = pd.read_parquet(file, dtype_backend="numpy_nullable", read_dictionary=names)
    if any(frame.index.names) or (named_rows and not isinstance(frame.index, pd.RangeIndex)):
        frame = frame.reset_index(names=[n or "" for n in frame.index.names], allow_duplicates=True)
    return frame


def _arff(path: Path) -> pd.DataFrame:
    """Nominal attributes are text, and `attrs` names the others."""

    def unescaped(text: str) -> str:
        return re.sub(r"&#(\d+);", lambda found: chr(int(found[1])), text)

    def escaped(found: re.Match[str]) -> str:
        return re.sub(r"\\(.)|(\W)", lambda c: f"&#{ord(c[1] or c[2])};", found[0][1:-1])

    # SciPy stores nominal values as ASCII, and takes quotes and spacing from the first row alone.
    text = re.sub(r"""'(\\.|[^'\\\n])+'|"(\\.|[^"\\\n])+\"""", escaped, opening.read_text(path))
    text = re.sub(r"(?m)^[ \t]+|[ \t]*(?:(,)[ \t]*|%.*)", r"\1", text)
    text = re.sub(r"(?<=\S)\{", " {", text).encode("ascii", "xmlcharrefreplace").decode()
    if unread := re.search(r"(?im)^(@attribute\s.*\s(string|relational)\s*$|\{)", text):
        kind = unread[2].lower() + " attributes" if unread[2] else "sparse rows"
        raise ValueError(f"{path} is ARFF with {kind}, which are not read; save it as CSV or .ts")
    with reporting_damage(path, "an ARFF file"):
        records, about = scipy.io.arff.loadarff(io.StringIO(text))
    frame, kinds = pd.DataFrame(records), dict(zip(about.names(), about.types(), strict=True))
    for name in (name for name, kind in kinds.items() if kind == "nominal"):
        frame[name] = [unescaped(value.decode()) for value in records[name]]
    frame.attrs["numeric"] = {unescaped(name) for name, kind in kinds.items() if kind == "numeric"}
    return frame.rename(columns=unescaped)


def read_frame(path: Path, note: Note, named_rows: bool) -> pd.DataFrame | None:
    """None for text, which any other name stands for."""
    if (form := opening.format_of(path)) == ".xlsx":
        return _workbook(path, note)
    if form == ".net" and "*vertices" not in opening.read_text(path).lower():  # not Pajek's
        return None
    readers = {".parquet": lambda path: _parquet(path, named_rows), ".arff": _arff}
    if (reader := read_graph_file if form in GRAPH_FORMATS else readers.get(form)) is None:
        return None
    return (frame := reader(path)).set_axis(range(2, len(frame) + 2))
