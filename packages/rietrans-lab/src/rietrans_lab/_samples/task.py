"""Classification and regression in the command: an estimator, on splits of the user's samples."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch

import rietrans
from rietrans.plugins import Kind, front_ends
from rietrans_lab._data.labelled import Labelled
from rietrans_lab._data.labels import as_labels, as_names, as_targets
from rietrans_lab._data.preparation import medians_of
from rietrans_lab._data.recordings import Recording
from rietrans_lab._data.repeats import copies
from rietrans_lab._data.samples import Array, as_kind, check_size
from rietrans_lab._data.trials import check_lengths
from rietrans_lab._estimator.domains import as_domains, check_domains
from rietrans_lab._formats.run_files import DETAILS, ERRORS, FILTERS
from rietrans_lab._formats.source import Note
from rietrans_lab._samples.classifier import RiemannianClassifier
from rietrans_lab._samples.regressor import RiemannianRegressor
from rietrans_lab._samples.saved import SampleModel
from rietrans_lab._signals.classifier import SignalClassifier
from rietrans_lab._tasks.confusion import all_answers, write_confusion
from rietrans_lab._tasks.splits import Splitter
from rietrans_lab._tasks.task import (
    ACCURACY,
    WITH_FILTERS,
    FoldResult,
    Metric,
    Settings,
    data_digest,
)
from rietrans_lab.training import Session

_ERROR = Metric("mean_absolute_error", higher_is_better=False, format="#.4g")


def _splitter(data: Labelled, settings: Settings) -> Splitter:
    groups = (
        as_names("groups", data.said["groups"], len(data.x))[1] if "groups" in data.said else None
    )
    return Splitter(settings.folds, settings.seed, groups, data.said.get("split"), copies(data.x))


def _shapes(data: Labelled) -> str:
    """For the summary, if the samples are valid."""
    shapes = []
    for kind, x in data.views.items():
        if x.dtype == object:
            longest, channels = check_lengths(x), len(x[0])
            check_size("the covariances", (len(x), channels, channels))
            as_kind(x[0][None], kind)
            shapes.append(f"signals [{channels}, {min(t.shape[-1] for t in x)} to {longest}]")
        else:
            as_kind(x, kind)
            shapes.append(f"{kind} {list(x.shape[1:])}")
    return " or ".join(shapes) + (f" at {data.rate:g} Hz" if data.rate else "")


class SampleTask:
    """A `Task`: predict each sample's class or, with `--regress`, a number."""

    def __init__(
        self, data: Labelled, settings: Settings, device: torch.device, note: Note
    ) -> None:
        shapes, splitter = _shapes(data), _splitter(data, settings)
        splitter.check_parts(note)
        if settings.drop_rare:
            data = data.at(splitter.common_enough(data.y, note))
            splitter = _splitter(data, settings)
        self._data, self._settings, self._device = data, settings, device
        self.metric = _ERROR if settings.regress else ACCURACY
        self.details = DETAILS["regression" if settings.regress else "signals"]
        self.curve, self.kinds = self.metric.name.replace("_", " "), tuple(data.views)
        kind, x = next(iter(data.views.items()))
        if settings.regress:
            self._y = numbers = as_targets(data.y, len(x))
            answers, about = [self._y], f"with y from {self._y.min():g} to {self._y.max():g}"
            self._splits = splitter.without_classes(len(x))
        else:
            classes, numbers = as_labels(data.y, len(x))
            self._y, answers = classes[numbers], [classes.tolist(), numbers]
            about, self._splits = f"in {len(classes)} classes", splitter.by_class(classes, numbers)
        # These would otherwise be told for each geometry, and after some training.
        check_domains(
            domains := as_domains(data.said.get("domains"), len(x)), numbers, not settings.regress
        )
        for split in self._splits if settings.missing == "median" else ():
            medians_of(x[split.training], kind, data.columns or data.channels)

        arrays = x if x.dtype == object else data.views.values()
        values: list[Any] = [*data.views, *arrays, *answers, splitter.groups, data.columns]
        further = data.said.get("split"), data.channels, data.rate, domains, splitter.copies
        self.digest = data_digest(values + [v for v in further if v is not None])
        if splitter.groups is not None:
            about += f" and {splitter.groups.max() + 1:,} groups"
        if domains:
            about += f", from {len(set(domains)):,} domains"
        self.summary = (
            f"{len(x):,} samples of {shapes} {about}: {self._splits[0].summary(settings.folds)}"
        )
        if splitter.copies is not None:
            repeats = len(x) - splitter.copies.max() - 1
            note(f"{repeats:,} samples repeat another, and equal ones never lie in two parts")

    def _estimator(self, name: str) -> tuple[SampleModel, Kind]:
        """And the view that it is trained on."""
        settings, geometry = self._settings, name.removesuffix(WITH_FILTERS)
        options: dict[str, Any] = {
            "epochs": settings.epochs,
            "device": str(self._device),
            "random_state": settings.seed,
            "missing": "median" if settings.missing == "median" else None,
        }
        if settings.learning_rate:
            options["learning_rate"] = settings.learning_rate
        if settings.balanced:
            options["class_weight"] = "balanced"
        if name != geometry:
            return SignalClassifier(geometry, kind="signals", **options), "signals"
        offered = front_ends(geometry)
        kind = max(self._data.views, key=lambda kind: kind in offered)
        options |= {"kind": kind, "hidden": settings.hidden}
        if settings.regress:
            depth = int(settings.hidden is not None)
            return RiemannianRegressor(geometry, depth=depth, **options), kind
        return RiemannianClassifier(geometry, **options), kind

    def _part(self, kind: Kind, rows: Array | slice) -> tuple[Any, Array, Array | None]:
        """The samples, with the names of their columns or channels; the answers; the domains."""
        data = self._data
        x: Any = data.views[kind][rows]
        if data.columns:
            x = pd.DataFrame(x, columns=data.columns)
        elif data.channels and data.rate:
            x = Recording(x, data.channels, data.rate)
        return x, self._y[rows], data.said["domains"][rows] if "domains" in data.said else None

    def _fit(
        self, name: str, rows: Array | slice, validating: Array | None, session: Session
    ) -> tuple[SampleModel, Kind]:
        (model, kind), groups = self._estimator(name), self._data.said.get("groups")
        x, y, domains = self._part(kind, rows)
        model.fit(
            x,
            y,
            domains=domains,
            groups=None if groups is None else groups[rows],
            validation=None if validating is None else self._part(kind, validating),
            session=session,
        )
        return model, kind

    def run_fold(
        self, geometry: str, fold: int, session: Session
    ) -> tuple[SampleModel, FoldResult]:
        split = self._splits[fold]
        model, kind = self._fit(geometry, split.training, split.validation, session)
        x, true, domains = self._part(kind, split.testing)
        # Within one file, subjects that differ widely are what the score should show.
        predicted = model.set_params(check_units=self._data.check_test_units).predict(x, domains)
        errors = abs(true - predicted) if self._settings.regress else true == predicted
        network = model._fitted.network
        return model.set_params(check_units=True), FoldResult(
            model._fitted.history,
            model.validation_curve_[-1],
            float(errors.mean()),
            sum(p.numel() for p in getattr(network, "layers", network).parameters()),
            rietrans.which_backend(network, self._device),
            (true, predicted),
        )

    def final(self, geometry: str, session: Session) -> SampleModel:
        return self._fit(geometry, slice(None), None, session)[0]

    def write_details(
        self, folder: Path, geometry: str, model: SampleModel, folds: list[FoldResult]
    ) -> dict[str, Any]:
        from rietrans_lab._samples import pictures  # matplotlib is slow to import

        title = f"{geometry} on the test data"
        if isinstance(model, RiemannianRegressor):
            pictures.draw_errors(folder / ERRORS, *all_answers(folds), title)
            return {}
        if isinstance(model, SignalClassifier):
            pictures.draw_filters(folder / FILTERS, model)
        return write_confusion(folder, model.classes_, folds, title)
