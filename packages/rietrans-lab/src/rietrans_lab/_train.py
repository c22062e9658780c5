"""The subcommand `train`."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import click
import torch
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

import rietrans
from rietrans.plugins import Kind, PluginError
from rietrans_lab._comparison import Comparison
from rietrans_lab._geometries import MOST_COORDINATES
from rietrans_lab._loop import Session
from rietrans_lab._recipe import MOST_RATE
from rietrans_lab._report import score_text, show_results
from rietrans_lab._results import write_results
from rietrans_lab._run_folder import RunFolder
from rietrans_lab._runtime import usable_device
from rietrans_lab._sources import Source, read_task
from rietrans_lab._task import Settings
from rietrans_lab._team import Team, assembled


def _tell(team: Team, message: str) -> None:
    if team.leads:
        click.echo(message, err=True)


@contextlib.contextmanager
def _session(team: Team, folder: RunFolder | None, name: str) -> Iterator[Session]:
    console = Console(stderr=True)
    hidden = not (team.leads and console.is_terminal)
    with Progress(console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(escape(name), total=None)
        yield Session(
            progress=lambda done, epochs: bar.update(task, completed=done, total=epochs),
            checkpoint=folder.checkpoint(name) if folder else None,
            _team=team,
        )


def _compare(comparison: Comparison, team: Team) -> list[str]:
    """One geometry's fault doesn't cost the others their results. Returns the faults."""
    chosen, failures = comparison.settings.geometry, []
    for name in rietrans.manifolds() if "all" in chosen else dict.fromkeys(chosen):
        try:
            if name in chosen or comparison.task.suits(name):
                result = comparison.add(name)
                _tell(team, f"{name}: {score_text(result)} in {result['seconds']:.1f} s")
        except (ValueError, PluginError) as error:
            failures.append(f"{name}: {error}")
            if _wants_traceback():
                raise
        except OSError:
            raise  # a full disk is no fault of the geometry, and --resume can go on
        except Exception as error:
            failures.append(f"{name}: {type(error).__name__}: {error} (see rietrans --traceback)")
            if _wants_traceback() or team.size > 1:  # the others may not have failed with it
                raise
    return failures


def _wants_traceback() -> bool:
    return bool(click.get_current_context().find_root().params.get("traceback"))


def _run(
    source: Source,
    settings: Settings,
    device: torch.device,
    team: Team,
    *,
    out: Path | None,
    resume: bool,
    overwrite: bool,
    as_json: bool,
) -> None:
    named = [name for name in settings.geometry if name != "all"]
    team.everyone(lambda: list(map(rietrans.plugins.front_ends, named)))  # refuses an unknown one
    task = team.everyone(lambda: read_task(source, settings, lambda n: _tell(team, f"Note: {n}")))
    run = {"data": task.digest, **settings._asdict()}
    if any(other != run for other in team.gather(run)):
        raise ValueError("the processes have different data or options; give each the same")
    folder = RunFolder(out, run) if out else None
    if folder and (metrics := team.leader(lambda: folder.claim(resume, overwrite))):
        _tell(team, f"The run in {out} is finished already.")
        if team.leads:
            show_results(metrics["results"], as_json)
        return

    _tell(team, f"{task.summary}.")
    comparison = Comparison(task, settings, device, functools.partial(_session, team, folder))
    failures = _compare(comparison, team)
    if comparison.results and team.leads:
        show_results(list(comparison.results.values()), as_json)
    if folder and comparison.results:
        model = comparison.model()
        if team.leads:
            with folder.publishing() as place:
                write_results(place, comparison, model, run)
        _tell(team, f"Saved {comparison.best} in {out}.")
    elif folder and team.leads:
        folder.discard()
    if failures:
        raise ValueError("\n".join(failures))


@click.command()
@click.argument("path")
@click.option(
    "--geometry",
    multiple=True,
    default=["all"],
    show_default=True,
    callback=lambda context, option, names: list(names),  # as a resumed run reads it from JSON
    help="A name from `rietrans list`; repeatable.",
)
@click.option("--kind", type=click.Choice(get_args(Kind)), help="What the x of an .npz file holds.")
@click.option("--label", metavar="COLUMN", help="A table's column of classes.")
@click.option("--groups", metavar="NAME", help="The column or array of groups, such as subjects.")
@click.option(
    "--ignore", metavar="COLUMN", multiple=True, help="A column to leave out; repeatable."
)
@click.option(
    "--features",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Features of an edge list's nodes.",
)
@click.option("--header/--no-header", default=None, help="Whether an edge list has a header.")
@click.option("--folds", type=click.IntRange(2), metavar="K", help="Cross-validate in K folds.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="For split and weights.")
@click.option("--epochs", type=click.IntRange(1), help="Default: suited to the data's size.")
@click.option(
    "--learning-rate",
    type=click.FloatRange(0, MOST_RATE, min_open=True),
    help="Default: 0.01; without features, 0.1 for a graph and 0.03 for a tree.",
)
@click.option(
    "--hidden", type=click.IntRange(1, MOST_COORDINATES), help="Coordinates of a learned point."
)
@click.option("--balanced", is_flag=True, help="Give each class the same weight in training.")
@click.option("--device", default="cpu", show_default=True, help="A torch device, such as cuda.")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Save the run here.")
@click.option("--resume", is_flag=True, help="Go on with the interrupted run in DIR.")
@click.option("--overwrite", is_flag=True, help="Replace the run in DIR.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per geometry.")
def train(device: str, **options: Any) -> None:
    """Train networks on PATH, score them on held-out data, and save the best.

    \b
    PATH is one of:
      an .npz file with x, y and perhaps groups;
      a CSV table, with --label;
      a CSV edge list, perhaps with --features;
      a folder with a *.edges.csv and a *.feats.npz file;
      digits, a bundled example.

    `--geometry all` compares the installed geometries that suit the data.
    """
    source = Source(*map(options.pop, Source._fields))
    settings = Settings(*map(options.pop, Settings._fields))
    if not options["out"] and (options["resume"] or options["overwrite"]):
        raise click.UsageError("--resume and --overwrite need the run's folder, as --out DIR")
    place = usable_device(device)
    with assembled(place) as team:
        try:
            _run(source, settings, place, team, **options)
        except KeyboardInterrupt:
            if options["out"]:
                _tell(team, "\nInterrupted. To go on, repeat the command with --resume.")
            raise
        except ValueError as error:
            if team.size == 1 or _wants_traceback():
                raise
            # All processes have this error. torchrun ends them when one exits, so tell it first.
            _tell(team, f"Error: {error}")
            team.gather(None)
            raise SystemExit(1) from None
