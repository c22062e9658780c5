"""Shows a comparison's results on the terminal."""

import json
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text


def score_text(result: dict[str, Any]) -> str:
    return f"{result['test']:.1%}" + (f" ± {100 * result['std']:.1f}" if "std" in result else "")


def _held_out(results: list[dict[str, Any]]) -> bool:
    return not results[0]["metric"].startswith("reconstruction")


def _table(results: list[dict[str, Any]]) -> Table:
    table = Table("geometry", box=None, pad_edge=False)
    held_out, metric = _held_out(results), results[0]["metric"]
    scores = ["validation", f"test {metric}"] if held_out else [metric.replace("_", " ")]
    for heading in (*scores, "parameters", "epochs", "seconds", "backend"):
        table.add_column(heading, justify="right")
    for r in results:
        cells = (
            r["geometry"],
            *[f"{r['validation']:.1%}"] * held_out,
            score_text(r),
            f"{r['parameters']:,}",
            str(r["epochs"]),
            f"{r['seconds']:.1f}",
            r["backend"],
        )
        table.add_row(*map(Text, cells), style="bold" if r["best"] else None)
    return table


def show_results(results: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        click.echo("\n".join(map(json.dumps, results)))
        return
    console = Console()
    if not console.is_terminal:
        console.width = 200  # one row a line, for grep
    console.print(_table(results))
    if len(results) > 1:
        best = next(r["geometry"] for r in results if r["best"])
        click.echo(f"Best on validation data: {best}" if _held_out(results) else f"Best: {best}")
