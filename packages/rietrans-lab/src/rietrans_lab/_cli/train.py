"""The subcommand `train`."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import click
import torch

import rietrans
from rietrans.plugins import Kind, PluginError, front_ends, suits
from rietrans_lab._cli.comparison import Comparison
from rietrans_lab._cli.options import FILE, reading_options, take_source
from rietrans_lab._cli.progress import progress_bar
from rietrans_lab._cli.report import score_text, show_results, write_results
from rietrans_lab._cli.run_folder import RunFolder
from rietrans_lab._cli.tasks import read_source
from rietrans_lab._data.geometries import MOST_COORDINATES, Unsuitable
from rietrans_lab._data.graph import NodeClasses
from rietrans_lab._data.labelled import Labelled
from rietrans_lab._formats.source import Missing, Source
from rietrans_lab._links.task import LinkTask
from rietrans_lab._nodes.task import NodeTask
from rietrans_lab._samples.task import SampleTask
from rietrans_lab._tasks.task import WITH_FILTERS, Settings, Task
from rietrans_lab.training import Session
from rietrans_lab.training._fingerprint import ForeignCheckpoint
from rietrans_lab.training._recipe import MOST_RATE
from rietrans_lab.training._runtime import usable_device
from rietrans_lab.training._team import Team, joined_team, local_rank

_FOR_FILTERS = "spd-lem"


def _tell(team: Team, message: str) -> None:
    if team.leads:
        click.echo(message, err=True)


@contextlib.contextmanager
def _session(team: Team, folder: RunFolder | None, name: str) -> Iterator[Session]:
    with progress_bar(name, team.leads) as show:
        yield Session(
            progress=functools.partial(show, name),
            checkpoint=folder.checkpoint(name) if folder else None,
            _team=team,
        )


def _task(source: Source, settings: Settings, device: torch.device, team: Team) -> Task[Any]:
    @functools.cache  # a test file would repeat those of the training file
    def note(message: str) -> None:
        _tell(team, f"Note: {message}")

    data = read_source(source, note, settings.regress)
    if settings.learns_filters and not (isinstance(data, Labelled) and "signals" in data.views):
        raise ValueError(
            f"--filters needs raw signals [N, channels, time], which {source.path} is not read as; "
            "if it holds them, add --kind signals"
        )
    if isinstance(data, Labelled):
        return SampleTask(data, settings, device, note)
    if settings.regress:
        raise ValueError(
            f"{source.path} is read as a graph, where nothing is regressed; --regress on a table "
            "needs --label, and no --features"
        )
    if isinstance(data, NodeClasses):
        return NodeTask(data, settings, device, note)
    return LinkTask(data, settings, device)


def _rows(task: Task[Any], settings: Settings) -> list[str]:
    """The names of the geometries to compare, and then of the models with learned filters."""
    named, installed = [name for name in settings.geometry if name != "all"], rietrans.manifolds()
    rows, filtered = named, named * settings.filters
    if "all" in settings.geometry:
        rows = [*installed, *named]
        if "signals" in task.kinds and not (settings.regress or filtered):
            filtered = [name for name in installed if name == _FOR_FILTERS]
    rows = [*rows, *(name.removesuffix(WITH_FILTERS) + WITH_FILTERS for name in filtered)]
    return list(dict.fromkeys(rows))


def _compare(comparison: Comparison, rows: list[str], team: Team) -> list[str]:
    """One geometry's fault doesn't cost the others their results. Returns the faults."""
    task, chosen, failures = comparison.task, comparison.settings.geometry, []
    for name in rows:
        try:
            geometry = name.removesuffix(WITH_FILTERS)
            if name in chosen or any(suits(geometry, kind) for kind in task.kinds):
                result = comparison.add(name)
                score = score_text(result, task.metric)
                _tell(team, f"{name}: {score} in {result['seconds']:.1f} s")
        except (OSError, ForeignCheckpoint):
            raise  # no fault of the geometry, and --resume can go on once it is mended
        except (ValueError, PluginError) as error:
            if (
                isinstance(error, Unsuitable)
                and name not in chosen
                and name.removesuffix(WITH_FILTERS) not in chosen
            ):
                _tell(team, f"Note: {name} is left out, since {error}")
                continue
            failures.append(f"{name}: {error}")
            if _wants_traceback():
                raise
        except Exception as error:
            failures.append(f"{name}: {type(error).__name__}: {error} (see rietrans --traceback)")
            if _wants_traceback() or team.size > 1:  # the others may not have failed with it
                raise
    return failures if failures or comparison.results else ["no installed geometry suits the data"]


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
    named = [name.removesuffix(WITH_FILTERS) for name in settings.geometry if name != "all"]
    team.run_in_all(lambda: list(map(front_ends, named)))  # refuses an unknown one
    task = team.run_in_all(lambda: _task(source, settings, device, team))
    run = {"data": task.digest, **settings._asdict()}
    if any(other != run for other in team.gather(run)):
        raise ValueError("the processes have different data or options; give each the same")
    defaults = train.make_context("train", ["PATH"]).params
    with RunFolder(out, run, defaults) if out else contextlib.nullcontext() as folder:
        asked = source.files(), task.details, resume, overwrite
        if folder and (metrics := team.run_in_leader(lambda: folder.claim(*asked))):
            _tell(team, f"The run in {out} is finished already.")
            if team.leads:
                show_results(metrics["results"], task.metric, as_json)
            return

        _tell(team, f"{task.summary}.")
        comparison = Comparison(task, settings, functools.partial(_session, team, folder))
        failures = _compare(comparison, _rows(task, settings), team)
        if comparison.results and team.leads:
            show_results(list(comparison.results.values()), task.metric, as_json)
        if folder and (best := comparison.best):
            model = comparison.model(best)
            if team.leads:
                with folder.publishing() as place:
                    write_results(place, comparison, best, model, run, source)
            _tell(team, f"Saved {best} in {out}.")
        if folder and team.leads and (kept := folder.finish(comparison.reported)):
            _tell(team, f"Note: {kept}")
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
    help="A name from `rietrans list`, on signals perhaps with +filters; repeatable.",
)
@click.option("--kind", type=click.Choice(get_args(Kind)), help="What an array of samples holds.")
@click.option("--label", metavar="COLUMN", help="The column of classes or targets.")
@click.option("--groups", metavar="NAME", help="The column or array of groups, such as subjects.")
@click.option(
    "--ignore", metavar="COLUMN", multiple=True, help="A column to leave out; repeatable."
)
@click.option("--features", type=FILE, help="Features of an edge list's nodes.")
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
@click.option("--domains", metavar="NAME", help="The column or array of domains to centre.")
@click.option("--regress", is_flag=True, help="Predict a number, not a class.")
@click.option("--filters", is_flag=True, help="On signals, also train each geometry with filters.")
@reading_options
@click.option("--y", metavar="NAME", help="The array of classes or targets.")
@click.option("--test", type=FILE, help="Test on these samples, and not on a part of PATH.")
@click.option("--split", metavar="NAME", help="The column or array of train, validation and test.")
@click.option(
    "--missing",
    type=click.Choice(get_args(Missing)),
    help="Drop samples with missing values, or fill in the training part's median.",
)
@click.option(
    "--drop-label", metavar="VALUE", multiple=True, help="A label that means none; repeatable."
)
@click.option("--drop-rare", is_flag=True, help="Leave out classes that are too small to split.")
def train(device: str, **options: Any) -> None:
    """Train networks on PATH, score them on held-out data, and save the best.

    \b
    PATH is one of:
      samples and labels in an .npz, .mat, .ts, .set or -epo.fif file;
      a table (CSV, .xlsx, .parquet or .arff), with --label;
      an edge list, or an .mtx, .gml, .graphml or .net file, perhaps with --features;
      the same with --features and --label, to classify the nodes;
      a folder with a *.edges.csv and a *.feats.npz file;
      digits, a bundled example.

    Any file may be packed as .gz. `--geometry all` compares the installed geometries that suit
    the data, and on signals also a model with learned filters.
    """
    source = take_source(options)
    options["missing"] = source.missing
    settings = Settings(*map(options.pop, Settings._fields))
    if source.test and source.split:
        raise click.UsageError("--test and --split both give the test part; use one of them")
    if not options["out"] and (options["resume"] or options["overwrite"]):
        raise click.UsageError("--resume and --overwrite need the run's folder, as --out DIR")
    if settings.regress and (settings.balanced or settings.learns_filters or settings.drop_rare):
        raise click.UsageError(
            "--drop-rare, --balanced and --filters are for classes, not for --regress"
        )
    place = usable_device(device, local_rank())
    with joined_team(place) as team:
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
