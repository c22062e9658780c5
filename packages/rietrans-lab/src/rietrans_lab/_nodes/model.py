"""A trained classifier of a graph's nodes."""

from typing import Any, Self

import numpy as np
import torch

from rietrans import Manifold
from rietrans_lab._data import samples
from rietrans_lab._data.graph import checked_edges, distinct_edges
from rietrans_lab._data.preparation import Preparation
from rietrans_lab._data.samples import Array
from rietrans_lab._data.units import Units
from rietrans_lab._nodes.network import NodeNetwork


class NodeModel:
    """Classifies the nodes of any graph whose features are like those of its training.

    `rietrans_lab.load` gives one for a run with `--features` and `--label`.

    Attributes:
        manifold: Where the hidden points lie.
        classes: The sorted labels, in the order of `predict_proba`'s columns.
        columns: The features' names, or None if they came as a matrix.
        check_units: Whether features that are plainly in other units are refused.

    Shape:
        `features` is [nodes, d], or a data frame with the `columns`. `edges` is [E, 2], and names
        the nodes by their rows. Direction, repeats and loops are ignored.

    Examples:
        >>> import importlib.metadata, tempfile, click.testing, numpy as np, rietrans_lab
        >>> command = importlib.metadata.entry_points(group="console_scripts")["rietrans"].load()
        >>> y, edges = np.arange(40) % 2, [(node, node + 2) for node in range(38)]
        >>> with tempfile.TemporaryDirectory() as run:
        ...     np.savetxt(f"{run}/edges.txt", edges, "%d")
        ...     np.savez(f"{run}/nodes.npz", x=np.eye(2)[y], y=y)
        ...     train = ["train", f"{run}/edges.txt", "--features", f"{run}/nodes.npz"]
        ...     options = ["--label", "y", "--geometry", "euclidean", "--out", run]
        ...     _ = click.testing.CliRunner().invoke(command, train + options)  # as in a shell
        ...     model = rietrans_lab.load(run)
        >>> model.predict([[1, 0], [1, 0], [0, 1], [0, 1]], edges=[(0, 1), (2, 3)])
        array([0, 0, 1, 1])
    """

    manifold: Manifold
    classes: Array
    columns: list[str] | None
    check_units: bool = True
    _network: NodeNetwork
    _units: Units | None
    _preparation: Preparation

    @classmethod
    def _trained(
        cls,
        network: NodeNetwork,
        classes: Array,
        columns: list[str] | None,
        fill: Preparation,
        units: Units | None,
    ) -> Self:
        model = cls()
        model._network = network.cpu().double().eval().requires_grad_(False)
        model.manifold, model.classes, model.columns = network.manifold, classes, columns
        model._preparation, model._units = fill, units
        return model

    def predict_proba(self, features: Any, edges: Any) -> Array:
        """Probabilities [nodes, classes]."""
        if self.columns and hasattr(features, "columns"):
            if absent := [name for name in self.columns if name not in features.columns]:
                raise ValueError(f"the features have no column {absent[0]!r}, which training had")
            features = features[self.columns]
        x, wanted = samples.as_numbers(self._preparation.apply(features, "vectors")), self._features
        if x.shape[1:] != (wanted,):
            raise ValueError(f"the model takes features [nodes, {wanted}], not {list(x.shape)}")
        if self.check_units and self._units and (change := self._units.change(x, vectors=True)):
            raise change.error("feature", self.columns)
        pairs = np.array(edges) if np.size(edges) else np.empty((0, 2), int)
        if pairs.dtype.kind not in "iuf":
            raise ValueError("edges must name their nodes by the numbers of their rows, from 0")
        distinct = distinct_edges(checked_edges(torch.tensor(pairs), len(x)), len(x))
        logits = self._network(self._network.inputs(torch.tensor(x)), distinct)
        return samples.finite(logits).softmax(-1).numpy()

    def predict(self, features: Any, edges: Any) -> Array:
        """The most probable labels."""
        labels: Array = self.classes[self.predict_proba(features, edges).argmax(-1)]
        return labels

    @property
    def _features(self) -> int:
        return len(self._network.centre)
