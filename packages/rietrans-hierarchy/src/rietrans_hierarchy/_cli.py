"""The subcommand `embed`."""

import contextlib
import dataclasses
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, get_args

import click

from rietrans_hierarchy._embed import MOST_DIM, embed_hierarchy
from rietrans_hierarchy._embedding import FILES, HierarchyEmbedding, claim
from rietrans_hierarchy._files import Form, read_hierarchy
from rietrans_lab.edges import edge_options
from rietrans_lab.files import first_among
from rietrans_lab.internal import note_lookalikes, progress_bar

_ROWS = {"": "ancestors", "direct_": "direct edges", "euclidean_": "ancestors, Euclidean packing"}


def _tell(message: str) -> None:
    click.echo(message, err=True)


def _note(message: str) -> None:
    _tell(f"Note: {message}")


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal, and in a log a line for each stage and every ten seconds."""
    last, told = "", 0.0
    with progress_bar("reading") as bar:

        def show(stage: str, done: int, total: int) -> None:
            nonlocal last, told
            bar(stage, done, total)
            if not sys.stderr.isatty() and (stage != last or time.monotonic() > told + 10):
                last, told = stage, time.monotonic()
                _tell(f"{stage}: {done / total:.0%}" if done else f"{stage} ...")

        yield show


def _summary(found: HierarchyEmbedding) -> str:
    roots = (found.depths == 0).nonzero()[:, 0].tolist()
    names = ", ".join(repr((found.labels or found.names)[root]) for root in roots[:3])
    return (
        f"{len(found.names):,} nodes and {len(found.edges):,} direct edges, to a depth of "
        f"{found.depths.max()}; {len(roots):,} at the top: {names}{', ...' * (len(roots) > 3)}"
    )


def _table(found: HierarchyEmbedding) -> Iterator[str]:
    yield f"{'nearest should be':28} {'MAP':>7} {'mean rank':>10}"
    for prefix, name in _ROWS.items():
        precision, rank = found.scores[f"{prefix}map"], found.scores[f"{prefix}mean_rank"]
        yield f"{name:28} {precision:7.4f} {rank:10,.2f}"
    yield (
        f"From {found.scores['scored_nodes']:,} of the {found.depths.count_nonzero():,} nodes with "
        "a parent. This measures reconstruction of the given edges, not prediction of others."
    )


@click.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--dim", type=click.IntRange(2, MOST_DIM), default=10, show_default=True, help="The dimension."
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Another gives other points.")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Save the run here.")
@click.option("--overwrite", is_flag=True, help="Replace the run in DIR.")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as one JSON object.")
@click.option("--format", "form", type=click.Choice(get_args(Form)), help="What PATH holds.")
@click.option("--parent", metavar="COLUMN", help="Which end is the parent, by name or number.")
@edge_options
def embed(
    path: Path,
    dim: int,
    seed: int,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
    form: Form | None,
    **options: Any,
) -> None:
    """Place the nodes of a hierarchy in hyperbolic space, each nearest to its ancestors.

    \b
    PATH is one of:
      an edge list of children and parents, direct or with all ancestors;
      lines of paths, such as Animals > Birds > Owls;
      an .obo ontology, of which is_a counts.

    Any file may be packed as .gz. `rietrans_hierarchy.load(DIR)` opens what --out saves.
    """
    if overwrite and not out:
        raise click.UsageError("--overwrite needs the run's folder, as --out DIR")
    if out:
        if first_among([path], [out / name for name in FILES]):
            raise ValueError(f"{path} has the name of a run's file; rename it, or change --out")
        claim(out, overwrite)
    edges, labels = read_hierarchy(path, form, _note, **options)
    note_lookalikes("nodes", [*dict.fromkeys(name for edge in edges for name in edge)], _note)
    with _progress() as progress:
        found = embed_hierarchy(edges, dim, seed, progress=progress)
    if labels:
        found = dataclasses.replace(found, labels=[labels.get(n, n) for n in map(str, found.names)])
    _tell(_summary(found))
    if out:  # first, since the output may be closed
        _tell(f"Saving in {out} ...")
        found.save(out, overwrite)
    click.echo(json.dumps(found.scores) if as_json else "\n".join(_table(found)))
