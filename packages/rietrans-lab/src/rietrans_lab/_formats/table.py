"""The rows under a header: a sample or a node in each."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Container, Sequence

import numpy as np

from rietrans_lab._data.samples import Array
from rietrans_lab._formats.cells import MISSING, as_text, is_index_heading, is_number, name_key
from rietrans_lab._formats.sheet import Row, Sheet
from rietrans_lab._formats.source import Note

# A column with such a cell is meant as numbers, so a cell that isn't one is a mistake.
_NUMERIC = re.compile(r"[-+−(]?[$€£]?[.,]?\d|[-+]?inf$", re.IGNORECASE)
_TRUTHS = {"true": 1.0, "false": 0.0}
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_PLAIN = str.maketrans(",−", ".-")


class Headings:
    """Finds columns by name, in any letter case."""

    def __init__(self, sheet: Sheet, header: Row) -> None:
        self.sheet, self.header = sheet, header
        self._alike: defaultdict[str, list[int]] = defaultdict(list)
        for column, heading in enumerate(header.cells):
            self._alike[name_key(heading)].append(column)

    def has(self, name: str) -> bool:
        return name_key(name) in self._alike

    def column(self, name: str) -> int:
        (line, headings), alike = self.header, self._alike.get(name_key(name), [])
        if len(found := [i for i in alike if headings[i] == name] or alike) == 1:
            return found[0]
        if found:
            raise self.sheet.fault(line, f"two columns are named {name!r}; rename one")
        shown = ", ".join(map(repr, headings[:12])) + ", ..." * (len(headings) > 12)
        advice = "; if this line is a sample, say --no-header" * any(map(is_number, headings))
        raise self.sheet.fault(line, f"no column is named {name!r} among {shown}{advice}")


class Table(Headings):
    def __init__(self, sheet: Sheet, header: Row | None, start: int = 0) -> None:
        """Without a header, the rows begin at the line `start`, and columns go by number."""
        self.numbered = header is None
        if header is None:
            top = [row for row in sheet.top() if row.line >= start] or sheet.top()
            width = statistics.mode(len(row.cells) for row in top)
            first = next(row for row in top if len(row.cells) > 1 or width == 1)  # after a title
            header, start = Row(first.line, [f"column {i + 1}" for i in range(width)]), first.line
        else:
            header, start = sheet.with_row_names(header), header.line + 1
        super().__init__(sheet, header)
        self.lines, self._columns = sheet.columns(start, len(header.cells))
        if not len(self.lines):
            raise sheet.fault(header.line, "the header has no rows of data below it")

    def column(self, name: str) -> int:
        if self.numbered and not self.has(name := f"column {name.removeprefix('column ')}"):
            raise ValueError(
                f"{self.sheet.path} is read without a header, so a column is a number from 1 to "
                f"{len(self._columns)}, not {name.removeprefix('column ')!r}"
            )
        return super().column(name)

    def texts(self, column: int) -> Array:
        """So that 007 and NA stay what they are."""
        return np.array(list(map(as_text, self._columns[column].tolist())), object)

    def place_in(self, column: int) -> Callable[[int], str]:
        heading = self.header.cells[column]
        return lambda row: f"{self.sheet.place(self.lines[row])}: the column {heading!r}"

    def _holds_numbers(self, column: int) -> bool:
        heading, cells = self.header.cells[column], self._columns[column]
        if not heading or (is_index_heading(heading) and all(map(str.isdigit, self.texts(column)))):
            return False
        if cells.dtype != object or any(_NUMERIC.match(as_text(cell)) for cell in cells):
            return True
        words = {cell.lower() for cell in {*self.texts(column)} - MISSING}
        return bool(words) and words <= _TRUTHS.keys()

    def numeric(self, apart_from: Container[int], note: Note) -> list[str]:
        """The names of the columns that hold numbers or truth values."""
        found, left = [], []
        for column, heading in enumerate(self.header.cells):
            if column not in apart_from and self._holds_numbers(column):
                found.append(heading)
            elif column not in apart_from:
                left.append(repr(heading) if heading else f"column {column + 1}")
        if not found:
            raise self.sheet.fault(self.header.line, "no column holds numbers to learn from")
        if left:
            note(f"left out, for lack of numbers or of a name: {', '.join(left)}")
        return found

    def numbers(self, names: Sequence[str], gaps: bool = False, advice: str = "") -> Array:
        """These columns, with the one decimal mark that the file uses. `advice` is on gaps."""
        values = np.empty((len(self.lines), len(names)))
        marks: dict[tuple[str, bool], tuple[int, str]] = {}  # an example, by mark and doubt
        for place, name in enumerate(names):
            cells = self._columns[column := self.column(name)]
            values[:, place] = self._parsed(cells, marks) if cells.dtype == object else cells
            for row in np.flatnonzero(~np.isfinite(values[:, place])).tolist():
                if (cell := as_text(cells[row])) not in MISSING or not gaps:
                    what = f"holds {cell[:40]!r}, not a plain finite number" if cell else "is empty"
                    way = f"{advice * (cell in MISSING)}, or leave the column out with --ignore"
                    raise ValueError(f"{self.place_in(column)(row)} {what}; correct it{way}")
        self._check_marks(marks)
        return values

    def _parsed(self, cells: Array, marks: dict[tuple[str, bool], tuple[int, str]]) -> Array:
        """NaN for what is no number."""
        values = []
        for line, cell in zip(self.lines.tolist(), cells, strict=True):
            if isinstance(cell, int | float):
                values.append(cell)
            elif not is_number(text := cell.strip() if isinstance(cell, str) else as_text(cell)):
                values.append(_TRUTHS.get(text.lower(), np.nan))
            else:
                values.append(float(text.translate(_PLAIN)))
                if mark := "." if "." in text else "," if "," in text else "":
                    marks.setdefault((mark, bool(_MAYBE_THOUSANDS.fullmatch(text))), (line, text))
        return np.array(values, float)

    def _check_marks(self, marks: dict[tuple[str, bool], tuple[int, str]]) -> None:
        if len(examples := {mark: example for (mark, _), example in marks.items()}) > 1:
            (_, first), (line, second) = sorted(examples.values())
            fault = f"{second!r} has another decimal mark than {first!r}"
            raise self.sheet.fault(line, f"{fault}; use one throughout, and no thousands marks")
        for mark, (line, cell) in examples.items():
            if (mark, False) not in marks and (mark == "," or self.sheet.delimiter == ";"):
                doubt = f"{cell!r} may have a decimal or a thousands mark"
                raise self.sheet.fault(line, f"{doubt}; save it with four decimals, or with none")
