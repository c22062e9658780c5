"""The subcommand `reproduce`."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rietrans_lab.training import usable_device
from rietrans_paper._data.files import SOURCES
from rietrans_paper._data.graphs import READERS, reader
from rietrans_paper._data.rotors import SIMULATED
from rietrans_paper._data.samples import holds_echoes
from rietrans_paper._reproduce.code import codes_of
from rietrans_paper._reproduce.download import download as fetch
from rietrans_paper._reproduce.recipes import EXPERIMENTS, Cell, Experiment
from rietrans_paper._reproduce.runner import run_cell

_FOLDER = click.Path(file_okay=False, path_type=Path)


def _with_echoes(cell: Cell, data: Path, echoes: str | None) -> Cell:
    """A data set without a folder of its own takes the complex signals that its recipe names."""
    path = cell.settings["path"]
    if (
        echoes
        and path == cell.dataset
        and not (data / path).exists()
        and holds_echoes(data / echoes)
    ):
        return dataclasses.replace(cell, settings=cell.settings | {"path": echoes})
    return cell


def _cells(
    experiment: Experiment, data: Path, datasets: list[str], methods: list[str]
) -> list[Cell]:
    """Unless it is named, an optional data set counts only where its folder exists."""
    cells = experiment.cells(datasets or experiment.datasets, methods or experiment.methods)
    cells = [_with_echoes(c, data, experiment.datasets[c.dataset].get("echoes")) for c in cells]
    return [
        cell
        for cell in cells
        if datasets
        or not experiment.datasets[cell.dataset].get("optional")
        or (data / cell.settings["path"]).exists()
    ]


def _expect_data(folder: Path, task: str, echoes: str | None) -> None:
    if task == "links":
        reader(folder)
    if folder.is_dir():
        return
    if folder.name in READERS:
        advice = "--download fetches it"
    elif echoes:
        advice = (
            f"put complex signals [N, time] at {folder.parent / echoes / echoes}.npz, or ready "
            f"matrices at {folder / folder.name}.npz"
        )
    elif folder.name == SIMULATED:
        advice = f"`python -m rietrans_paper.prepare {SIMULATED} --data {folder.parent}` makes it"
    else:
        advice = (
            f"put your copy at {folder / folder.name}.npz, or make that from a public source "
            "with `python -m rietrans_paper.prepare`"
        )
    raise ValueError(f"there is no folder {folder}; {advice}")


def _table(rows: list[dict[str, Any]]) -> Table:
    table = Table("data set", "method", box=None, pad_edge=False)
    for heading in ("test %", "paper", "parameters", "runs", "ms/epoch", "peak MiB"):
        table.add_column(heading, justify="right")
    for r in rows:
        cells = (
            r["dataset"],
            r["method"],
            f"{100 * r['mean']:.2f}" + (f" ± {100 * r['std']:.2f}" if r["runs"] > 1 else ""),
            "" if r["paper"] is None else f"{100 * r['paper']:.2f}",
            f"{r['parameters']:,}",
            f"{r['runs']}{'*' * r['cut_short']}{'?' * r['code_unknown']}",
            f"{1000 * r['seconds_per_epoch']:,.0f}",
            f"{r['peak_mib']:,.0f}",
        )
        table.add_row(*map(Text, cells))
    return table


def _show(rows: list[dict[str, Any]]) -> None:
    # Wider than any row, since a narrow terminal would have its figures cut.
    Console(width=1000).print(_table(rows))
    if any(row["cut_short"] for row in rows):
        click.echo("* A run reached the limit on epochs.")
    if any(row["code_unknown"] for row in rows):
        click.echo("? A run was kept without a record of its code.")


@click.command()
@click.argument("experiment", type=click.Choice(EXPERIMENTS, case_sensitive=False))
@click.option("--data", required=True, type=_FOLDER, help="Holds a folder for each data set.")
@click.option("--dataset", "datasets", multiple=True, metavar="NAME", help="Only this; repeatable.")
@click.option("--method", "methods", multiple=True, metavar="NAME", help="Only this; repeatable.")
@click.option("--runs", default=5, show_default=True, type=click.IntRange(1), help="Seeds a cell.")
@click.option("--epochs", type=click.IntRange(1), help="Replaces the recipe's limit on epochs.")
@click.option(
    "--recipe",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A TOML file with further methods, data sets or settings.",
)
@click.option(
    "--results", default="reproduced", show_default=True, type=_FOLDER, help="Keeps finished runs."
)
@click.option("--download", is_flag=True, help="Fetch the graphs that --data lacks.")
@click.option("--mirror", default=SOURCES["url"], metavar="URL", help="Where to fetch them.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each cell.")
@click.option("--device", default="cpu", show_default=True, help="A torch device, such as cuda.")
def reproduce(
    experiment: str,
    data: Path,
    datasets: tuple[str, ...],
    methods: tuple[str, ...],
    runs: int,
    epochs: int | None,
    recipe: Path | None,
    results: Path,
    download: bool,
    mirror: str,
    as_json: bool,
    device: str,
) -> None:
    """Rerun one of the paper's tables. An interrupted one goes on where it stopped."""
    table, place = Experiment(experiment, recipe), usable_device(device)
    cells = _cells(table, data, [*datasets], [*methods])
    for addition in table.unused_additions(cells):  # it may be a built-in name, misspelt
        click.echo(f"Note: the recipe adds {addition}, which this run leaves out", err=True)
    for folder, cell in {data / c.settings["path"]: c for c in cells}.items():
        if download:
            fetch(folder, mirror)
        _expect_data(folder, cell.settings["task"], table.datasets[cell.dataset].get("echoes"))
    if recipe:
        sys.path.append(str(recipe.resolve().parent))  # for the modules that it names

    rows, failures = [], []
    for cell, code in zip(cells, codes_of(cells), strict=True):
        name = f"{cell.dataset} {cell.method}"
        try:
            with Console(stderr=True).status(Text(name)) as status:
                row = run_cell(
                    cell, code, data, results, runs, epochs, lambda t: status.update(Text(t)), place
                )
        except Exception as error:  # one cell's fault doesn't cost the others their results
            if click.get_current_context().find_root().params.get("traceback"):
                raise
            kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
            failures.append(f"{name}: {kind}{error}")
            continue
        rows.append(row)
        if row["code_unknown"]:
            click.echo(
                f"Note: {name} uses runs that were kept without a record of their code; to run "
                f"them again, delete its files in {results / cell.experiment / cell.dataset}",
                err=True,
            )
        click.echo(json.dumps(row) if as_json else f"{name}: {row['mean']:.2%}", err=not as_json)
    if rows and not as_json:
        _show(rows)
    if failures:
        raise ValueError("\n".join(failures))
