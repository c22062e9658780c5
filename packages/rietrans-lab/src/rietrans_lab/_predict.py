"""The subcommand `predict`."""

import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from rietrans_lab._arrays import read_npy, read_npz, real_samples
from rietrans_lab._csv_output import csv_text, write_csv
from rietrans_lab._digits import digits
from rietrans_lab._edge_list import read_edge_list
from rietrans_lab._estimator import RiemannianClassifier
from rietrans_lab._link_model import LinkModel
from rietrans_lab._run_folder import RESULTS
from rietrans_lab._samples import Array
from rietrans_lab._saved_model import load
from rietrans_lab._table import Table

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != ord("\n")}


def _samples(model: RiemannianClassifier, name: str) -> Array:
    path = Path(name)
    if name == "digits":
        views, _ = digits()
        return views.get(model.kind_, views["vectors"])
    if path.suffix.lower() == ".npz":
        return real_samples(path, read_npz(path, ["x"])["x"])
    if path.suffix.lower() == ".npy":
        return real_samples(path, read_npy(path))
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(f"the model was trained on arrays, so {path} must be an .npz or .npy file")
    columns = model.feature_names_in_.tolist()
    return Table.with_columns(path, columns).numbers(columns)


def _classify(model: RiemannianClassifier, path: str) -> Iterator[dict[str, Any]]:
    probabilities, classes = model.predict_proba(_samples(model, path)), model.classes_.tolist()
    names = [f"p({label})" for label in classes]
    return (
        {"label": classes[row.argmax()], **dict(zip(names, row.tolist(), strict=True))}
        for row in probabilities
    )


def _link(model: LinkModel, path: Path, header: bool | None) -> Iterator[dict[str, Any]]:
    known = set(model.nodes)
    listed = read_edge_list(path, header, lambda n: click.echo(f"Note: {n}", err=True), known)
    for node, name in enumerate(listed.names):
        if name not in known:
            raise ValueError(
                f"{path}, line {listed.first_line(node)}: the node {name!r} is not in the graph "
                "that the model embeds"
            )
    pairs = [(listed.names[a], listed.names[b]) for a, b in listed.pairs.tolist()]
    return (
        {"source": source, "target": target, "probability": p}
        for (source, target), p in zip(pairs, model.predict_proba(pairs).tolist(), strict=True)
    )


def _print(lines: Iterable[str]) -> None:
    # A terminal would obey a name's control characters. A pipe gets the name as it is.
    escapes = _CONTROLS if sys.stdout.isatty() else {}
    for line in lines:
        click.echo(line.translate(escapes).encode(), nl=False)  # UTF-8 in any locale


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.argument("path")
@click.option("--header/--no-header", default=None, help="Whether a list of pairs has a header.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write a CSV file instead."
)
@click.option("--overwrite", is_flag=True, help="Replace that file.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per row instead.")
def predict(
    *,
    folder: Path,
    path: str,
    header: bool | None,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Apply the model that `rietrans train --out DIR` saved to PATH, and print CSV.

    For a classifier, PATH is an .npz file with x, an .npy file, or a table with the columns that
    it was trained on. For a graph, it is a list of pairs of nodes.
    """
    if out and as_json:
        raise click.UsageError("--out writes CSV; use it or --json, not both")
    if out and out.exists() and not out.is_file():
        raise ValueError(f"{out} is not an ordinary file; leave out --out to print the rows")
    inputs = Path(path), *(folder / name for name in RESULTS)
    if out and out.exists() and any(file.exists() and out.samefile(file) for file in inputs):
        raise ValueError(f"{out} is the input or part of the run; choose another name for --out")
    if out and out.exists() and not overwrite:
        raise ValueError(f"{out} exists; choose another name, or replace it with --overwrite")
    if out and not out.parent.is_dir():
        raise ValueError(f"the folder {out.parent} does not exist; create it first")
    if path != "digits" and not Path(path).is_file():
        raise ValueError(f"{path} {'is not a file' if Path(path).exists() else 'does not exist'}")
    model = load(folder)
    if header is not None and not isinstance(model, LinkModel):
        raise ValueError("--header and --no-header apply only to pairs of a graph's nodes")
    records = (
        _link(model, Path(path), header) if isinstance(model, LinkModel) else _classify(model, path)
    )
    first = next(records)
    records = itertools.chain([first], records)
    rows = itertools.chain([list(first)], (list(record.values()) for record in records))
    if out:
        write_csv(out, rows)
        return
    _print((json.dumps(record) + "\n" for record in records) if as_json else csv_text(rows))
