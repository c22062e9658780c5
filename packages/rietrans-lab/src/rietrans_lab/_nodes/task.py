"""Node classification in the command: all nodes and edges train, and the labels are split."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import rietrans
from rietrans.plugins import Kind
from rietrans_lab._data import samples
from rietrans_lab._data.geometries import sized
from rietrans_lab._data.graph import NodeClasses
from rietrans_lab._data.labelled import Part
from rietrans_lab._data.labels import as_labels, as_names, class_weights
from rietrans_lab._data.preparation import Preparation, medians_of
from rietrans_lab._data.samples import Array
from rietrans_lab._data.units import Units
from rietrans_lab._formats.csv_output import class_records, record_rows, write_csv
from rietrans_lab._formats.run_files import DETAILS, PREDICTIONS
from rietrans_lab._formats.source import Note
from rietrans_lab._nodes.model import NodeModel
from rietrans_lab._nodes.network import NodeNetwork
from rietrans_lab._nodes.training import Known, train_nodes
from rietrans_lab._tasks.confusion import write_confusion
from rietrans_lab._tasks.splits import Splitter
from rietrans_lab._tasks.task import ACCURACY, FoldResult, Settings, data_digest
from rietrans_lab.training import History, Recipe, Session
from rietrans_lab.training._runtime import seeded

_HIDDEN = 32
_EPOCHS = 200
_RATE = 0.01
_DROPOUT = 0.75  # with far more features than labels; it falls with their share
_PENALTY = 0.15  # for one labelled node; it falls with their number


def _splitter(data: NodeClasses, nodes: Array, settings: Settings) -> Splitter:
    groups = None if data.groups is None else as_names("groups", data.groups[nodes], len(nodes))[1]
    parts = None if data.parts is None else data.parts[nodes]
    return Splitter(settings.folds, settings.seed, groups, parts)


def _labelled_nodes(data: NodeClasses, settings: Settings, note: Note) -> Array:
    """Those whose labels are used."""
    known = ~pd.isna(data.y)
    if data.parts is not None:
        known &= data.parts != Part.NONE
    if not known.any():
        raise ValueError(f"no node has a label{' and a part' * (data.parts is not None)}")
    if data.groups is not None and (lacking := known & pd.isna(data.groups)).any():
        node = data.graph.nodes[lacking.argmax()]
        raise ValueError(f"the node {node!r} has a label but no group; fill it in")
    nodes = np.flatnonzero(known)
    splitter = _splitter(data, nodes, settings)
    splitter.check_parts(note)
    if settings.drop_rare:
        return np.asarray(nodes[splitter.common_enough(data.y[nodes], note)])
    return nodes


class NodeTask:
    """A `Task`: predict each node's class from its features and those of the nodes around it."""

    metric, curve = ACCURACY, "accuracy"
    details = DETAILS["nodes"]
    kinds: tuple[Kind, ...] = ("vectors",)

    def __init__(
        self, data: NodeClasses, settings: Settings, device: torch.device, note: Note
    ) -> None:
        self._data, self._settings, self._device = data, settings, device
        names, edges, features = data.graph
        assert features is not None
        self._x = samples.as_numbers(features, allow_nan=True)
        self._nodes = nodes = _labelled_nodes(data, settings, note)
        y = data.y[nodes]
        y = y if isinstance(y[0], str) else np.array(y.tolist())
        self._classes, self._labels = as_labels(y, len(nodes))
        self._hidden = settings.hidden or max(_HIDDEN, len(self._classes))
        samples.check_size("the hidden layer", (len(names) + 2 * len(edges), self._hidden))
        splitter = _splitter(data, nodes, settings)
        self._splits = splitter.by_class(self._classes, self._labels)
        for split in self._splits:  # so that a lack of them is told once, and before training
            self._medians(split.training)
        answers = nodes, self._classes.tolist(), self._labels, splitter.groups, splitter.parts
        self.digest = data_digest([names, edges.numpy(), self._x, data.columns, *answers])
        self.summary = (
            f"{len(names):,} nodes with {self._x.shape[1]:,} features, and {len(edges):,} edges; "
            f"{len(nodes):,} labels in {len(self._classes)} classes: "
            f"{self._splits[0].summary(settings.folds)}"
        )

    def _medians(self, rows: Array) -> list[float] | None:
        if self._settings.missing != "median":
            return None
        return medians_of(self._x[self._nodes[rows]], "vectors", self._data.columns)

    def _known(self, rows: Array) -> Known:
        return Known(torch.tensor(self._nodes[rows]), torch.tensor(self._labels[rows]))

    def _train(
        self, geometry: str, rows: Array, validating: Array | None, session: Session
    ) -> tuple[NodeModel, History, str]:
        """The model, its history and its backend."""
        settings, classes, columns = self._settings, self._classes, self._data.columns
        fill = Preparation(self._medians(rows))
        features = torch.tensor(fill.apply(self._x, "vectors"))
        balance = "balanced" if settings.balanced else None
        weights = class_weights(balance, classes, np.bincount(self._labels[rows]))
        epochs = settings.epochs or _EPOCHS
        recipe = Recipe(
            epochs,
            settings.learning_rate or _RATE,
            weight_decay=_PENALTY / len(rows),
            patience=None if validating is None else epochs,  # which keeps the best network
            seed=settings.seed,
        )
        validation = None if validating is None else self._known(validating)
        manifold = sized(geometry, self._hidden)
        dropout = _DROPOUT * features.shape[1] / (features.shape[1] + len(rows))
        with seeded(settings.seed, self._device):
            network = NodeNetwork(features.shape[1], manifold, len(classes), dropout)
            network.fit_units(features)
            inputs, device = network.inputs(features).float(), self._device
            graph = inputs.to(device), self._data.graph.edges.to(device)
            given = self._known(rows), torch.tensor(weights).float(), validation
            history = train_nodes(network.to(device), graph, *given, recipe, session)
        backend = rietrans.which_backend(network, device)
        units = Units.of(features.numpy(), vectors=True)
        return NodeModel._trained(network, classes, columns, fill, units), history, backend

    def run_fold(self, geometry: str, fold: int, session: Session) -> tuple[NodeModel, FoldResult]:
        training, validation, testing = self._splits[fold]
        model, history, backend = self._train(geometry, training, validation, session)
        predicted = model.predict(self._x, self._data.graph.edges.numpy())[self._nodes]
        true = self._classes[self._labels]
        right = predicted == true
        return model, FoldResult(
            history,
            float(right[validation].mean()),
            float(right[testing].mean()),
            sum(p.numel() for p in model._network.parameters()),
            backend,
            (true[testing], predicted[testing]),
        )

    def final(self, geometry: str, session: Session) -> NodeModel:
        return self._train(geometry, np.arange(len(self._nodes)), None, session)[0]

    def write_details(
        self, folder: Path, geometry: str, model: NodeModel, folds: list[FoldResult]
    ) -> dict[str, Any]:
        nodes, edges, _ = self._data.graph
        probabilities = model.predict_proba(self._x, edges.numpy())
        write_csv(
            folder / PREDICTIONS, record_rows(class_records(model.classes, probabilities, nodes))
        )
        return write_confusion(folder, model.classes, folds, f"{geometry} on the test nodes")
