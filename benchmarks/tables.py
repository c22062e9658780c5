"""Writes rows as they come, in Markdown and in JSON."""

import json
from collections.abc import Iterable
from pathlib import Path

Row = dict[str, str | int | float | None]
"""Cells by their heading. None is one that was not measured."""


class Ratio(float):
    """A number that is printed with ×."""


def _text(cell: str | int | float | None) -> str:
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    digits = f"{cell:,.0f}" if abs(cell) >= 99.95 else f"{cell:#.3g}"
    return digits + "×" * isinstance(cell, Ratio)


def report(name: str, rows: Iterable[Row], json_file: Path | None) -> None:
    """A row with other headings than the last begins a new table."""
    headings = None
    for row in rows:
        if headings != list(row):
            headings = list(row)
            rules = ["---" if isinstance(cell, str) else "---:" for cell in row.values()]
            print(f"\n| {' | '.join(headings)} |\n| {' | '.join(rules)} |")
        print(f"| {' | '.join(map(_text, row.values()))} |", flush=True)
        if json_file:
            with json_file.open("a", encoding="utf-8") as file:
                print(json.dumps({"table": name, **row}), file=file)
