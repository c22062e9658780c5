"""Tunes, trains and summarises one cell of a table."""

import contextlib
import copy
import functools
import json
import pkgutil
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from rietrans_lab.training import Recipe, Session
from rietrans_paper._reproduce.meter import Meter
from rietrans_paper._reproduce.recipe_file import Table
from rietrans_paper._reproduce.recipes import Cell, merged
from rietrans_paper._reproduce.store import Run, kept
from rietrans_paper._tasks.classes import Classes
from rietrans_paper._tasks.links import Links

Task = Links | Classes
"""One data set, prepared for one method: it builds a `network`, and can `train` and score it."""

_CPU = torch.device("cpu")
_TASKS: dict[str, Callable[..., Task]] = {"links": Links, "classes": Classes}


@contextlib.contextmanager
def _as_recipe_error(key: str) -> Iterator[None]:
    """Python's complaint about a name or an argument, as one about the recipe."""
    try:
        yield
    except (TypeError, ImportError, AttributeError, KeyError) as error:
        raise ValueError(f"the recipe's {key} is wrong: {error}") from error


@functools.lru_cache(2)
def _task(kind: str, path: Path, data: str) -> Task:
    with _as_recipe_error("`task` or `data`"):
        return _TASKS[kind](path, **json.loads(data))


def _train(
    task: Task, settings: Table, seed: int, progress: Callable[[int], object], device: torch.device
) -> Run:
    task = copy.deepcopy(task)  # it is cached, and a user's network may change its input in place
    torch.manual_seed(seed)
    recipe = Recipe(**settings["training"], seed=seed)
    with _as_recipe_error("`network` or `model`"):
        model = dict(settings["model"])
        if "layer" in model:
            model["layer"] = pkgutil.resolve_name(model["layer"])
        network = task.network(pkgutil.resolve_name(settings["network"]), **model)
    meter = Meter()

    def after_epoch(done: int, _: int) -> None:
        meter.tick()
        progress(done)

    with meter.watching():
        history, test = task.train(network, recipe, Session(progress=after_epoch), device)
    parameters = sum(parameter.numel() for parameter in network.parameters())
    size = parameters, len(history.validation)
    return Run(
        max(history.validation), test, *size, *meter.epoch_seconds(), meter.peak_bytes / 2**20
    )


def run_cell(
    cell: Cell,
    code: dict[str, str],
    data: Path,
    results: Path,
    runs: int,
    epochs: int | None = None,
    progress: Callable[[str], object] = lambda text: None,
    device: torch.device = _CPU,
) -> dict[str, Any]:
    """Try each candidate with the first seeds, and run the best on validation with `runs` seeds."""
    limit = {"training": {"epochs": epochs}} if epochs else {}
    # A run holds its times, so it counts only for its kind of device.
    place = {} if device.type == "cpu" else {"device": device.type}

    def run(candidate: Table, seed: int) -> Run:
        settings = merged(cell.settings, candidate, limit)
        task = _task(settings["task"], data / settings["path"], json.dumps(settings["data"]))
        label = f"{cell.dataset} {cell.method}: run {seed + 1}, epoch"
        return kept(
            results,
            cell,
            settings | place | {"seed": seed, "digest": task.digest},
            code,
            lambda: _train(task, settings, seed, lambda done: progress(f"{label} {done}"), device),
        )

    trials = range(min(cell.trials, runs))
    tried = [(c, [run(c, seed) for seed in trials]) for c in cell.candidates]
    chosen, _ = max(tried, key=lambda each: sum(r.validation for r in each[1]))
    done = [run(chosen, seed) for seed in range(runs)]
    scores = [r.test for r in done]
    allowed = merged(cell.settings, chosen, limit)["training"]["epochs"]
    return {
        "experiment": cell.experiment,
        "dataset": cell.dataset,
        "method": cell.method,
        "mean": statistics.fmean(scores),
        "std": statistics.pstdev(scores),
        "paper": cell.paper,
        "parameters": done[0].parameters,
        "runs": runs,
        "scores": scores,
        "validation": statistics.fmean(r.validation for r in done),
        "chosen": chosen,
        "epochs": [r.epochs for r in done],
        "cut_short": any(r.epochs == allowed for r in done),
        "code_unknown": any(r.code_unknown for r in sum((rs for _, rs in tried), done)),
        "seconds_per_epoch": statistics.median(r.seconds_per_epoch for r in done),
        "cpu_seconds_per_epoch": statistics.median(r.cpu_seconds_per_epoch for r in done),
        "peak_mib": max(r.peak_mib for r in done),
    }
