"""The subcommand `predict`."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from rietrans_lab._cli.options import FILE, reading_options, take_source
from rietrans_lab._cli.predictions import predictions
from rietrans_lab._formats.csv_output import csv_text, record_rows, write_csv
from rietrans_lab._formats.pick import holds_arrays
from rietrans_lab._formats.run_files import RESULTS
from rietrans_lab._saved import load_described
from rietrans_lab.files import first_among

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != ord("\n")}


def _note(message: str) -> None:
    click.echo(f"Note: {message}", err=True)


def _print(lines: Iterable[str]) -> None:
    # A terminal would obey a name's control characters. A pipe gets the name as it is.
    escapes = _CONTROLS if sys.stdout.isatty() else {}
    for line in lines:
        click.echo(line.translate(escapes).encode(), nl=False)  # UTF-8 in any locale


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.argument("path")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write a CSV file instead."
)
@click.option("--overwrite", is_flag=True, help="Replace that file.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per row instead.")
@click.option(
    "--domains", metavar="NAME", help="The column or array of domains; by default as in training."
)
@reading_options
@click.option("--features", type=FILE, help="Features of the nodes to classify.")
def predict(
    *, folder: Path, out: Path | None, overwrite: bool, as_json: bool, **options: Any
) -> None:
    """Apply the model that `rietrans train --out DIR` saved to PATH, and print CSV.

    PATH has any format that `train` takes, and needs no labels. For links it is a list of pairs
    of nodes, and for classes of nodes it is a graph's edge list, with --features.
    """
    source = take_source(options)
    path = source.path
    if out and as_json:
        raise click.UsageError("--out writes CSV; use it or --json, not both")
    if out and out.exists() and not out.is_file():
        raise ValueError(f"{out} is not an ordinary file; leave out --out to print the rows")
    if out and first_among([out], [*source.files(), *(folder / name for name in RESULTS)]):
        raise ValueError(f"{out} is the input or part of the run; choose another name for --out")
    if out and out.exists() and not overwrite:
        raise ValueError(f"{out} exists; choose another name, or replace it with --overwrite")
    if out and not out.parent.is_dir():
        raise ValueError(f"the folder {out.parent} does not exist; create it first")
    holds_arrays(Path(path))  # names a format that is not read
    if path != "digits" and not Path(path).is_file():
        raise ValueError(f"{path} {'is not a file' if Path(path).exists() else 'does not exist'}")
    records = predictions(*load_described(folder), source, _note)
    if out:
        write_csv(out, record_rows(records))
    elif as_json:
        _print(json.dumps(record) + "\n" for record in records)
    else:
        _print(csv_text(record_rows(records)))
