"""Reports a comparison's results: on the terminal, and in the run's folder."""

import json
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rietrans_lab._cli.comparison import Comparison
from rietrans_lab._formats.run_files import CURVES, METRICS, write_json
from rietrans_lab._formats.source import Source
from rietrans_lab._saved import Model, save
from rietrans_lab._tasks.task import Metric


def score_text(result: dict[str, Any], metric: Metric) -> str:
    spread = f" ± {result['std']:{metric.format}}".removesuffix("%") if "std" in result else ""
    return f"{result['test']:{metric.format}}{spread}"


def _table(results: list[dict[str, Any]], metric: Metric) -> Table:
    table = Table("geometry", box=None, pad_edge=False)
    name = metric.name.replace("_", " ")
    scores = ["validation", f"test {name}"] if metric.held_out else [name]
    for heading in (*scores, "parameters", "epochs", "seconds", "backend"):
        table.add_column(heading, justify="right")
    for r in results:
        cells = (
            r["geometry"],
            *[format(r["validation"], metric.format)] * metric.held_out,
            score_text(r, metric),
            f"{r['parameters']:,}",
            str(r["epochs"]),
            f"{r['seconds']:.1f}",
            r["backend"],
        )
        table.add_row(*map(Text, cells), style="bold" if r["best"] else None)
    return table


def show_results(results: list[dict[str, Any]], metric: Metric, as_json: bool) -> None:
    if as_json:
        click.echo("\n".join(map(json.dumps, results)))
        return
    console = Console()
    if not console.is_terminal:
        console.width = 200  # one row a line, for grep
    console.print(_table(results, metric))
    if len(results) > 1:
        best = next(r["geometry"] for r in results if r["best"])
        click.echo(f"Best on validation data: {best}" if metric.held_out else f"Best: {best}")


def write_results(
    folder: Path,
    comparison: Comparison,
    best: str,
    model: Model,
    run: dict[str, Any],
    source: Source,
) -> None:
    from rietrans_lab._tasks.pictures import draw_curves  # matplotlib is slow to import

    task, scored = comparison.task, comparison.folds
    histories = {name: [fold.history for fold in folds] for name, folds in scored.items()}
    draw_curves(folder / CURVES, histories, task.curve)
    metrics = {
        "best": best,
        "results": list(comparison.results.values()),
        "data": task.summary,
        "run": run,
        "curves": {name: list(map(vars, folds)) for name, folds in histories.items()},
    }
    write_json(folder / METRICS, metrics | task.write_details(folder, best, model, scored[best]))
    save(model, folder, source)
