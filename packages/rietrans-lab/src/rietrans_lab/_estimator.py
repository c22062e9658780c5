"""The scikit-learn estimator."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal, Self, get_args

import numpy as np
import torch
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    clone,
)
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from rietrans import nn
from rietrans.plugins import Kind, front_ends
from rietrans_lab import _samples
from rietrans_lab._classification import train_classifier
from rietrans_lab._geometries import MOST_COORDINATES
from rietrans_lab._labels import as_labels, class_weights
from rietrans_lab._loop import History, Session
from rietrans_lab._network import Layout, Network
from rietrans_lab._recipe import Recipe, check_rates
from rietrans_lab._runtime import seeded, usable_device
from rietrans_lab._samples import Array

# These and the defaults below were chosen by cross-validation within training parts.
_FEWEST_EPOCHS = 20
_FEWEST_STEPS = 300
_PREDICTED_AT_ONCE = 256


class RiemannianClassifier(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    ClassifierMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """A small network on any installed geometry, for covariances, signals or vectors.

    The data is centred and scaled on the training set, so its units don't matter. It then passes
    `depth` times through `Linear` and tanh, and through `MLR`.

    Args:
        geometry: A name from `rietrans.manifolds()`.
        kind: What a sample is. `"auto"` reads [N, d] as `"vectors"`, [N, (C), n, n] as
            `"covariances"`, and any other [N, (C), channels, time] as `"signals"`.
        hidden: The least number of coordinates in a hidden layer. None suits it to the geometry.
        depth: The number of hidden layers.
        batch_norm: Whether `BatchNorm` follows each `Linear`.
        epochs: None is 20, or as many as make 300 steps.
        batch_size: The most samples in a step.
        learning_rate: AMSGrad's rate at the start. It falls to zero along a cosine.
        alpha: The L2 penalty against the summed loss, like 1 / C in logistic regression.
        class_weight: None, `"balanced"`, or weights by label, where a missing one is 1.
        device: Where to train. The fitted model lives on the CPU.
        random_state: For the initial weights and the batches.

    Attributes:
        classes_: The sorted labels, in the order of `predict_proba`'s columns.
        kind_: The kind that the samples were taken for.
        loss_curve_: The mean training loss of each epoch.
    """

    classes_: Array
    kind_: Kind
    loss_curve_: list[float]

    def __init__(
        self,
        geometry: str = "spd-lem",
        *,
        kind: Kind | Literal["auto"] = "auto",
        hidden: int | None = None,
        depth: int = 1,
        batch_norm: bool = False,
        epochs: int | None = None,
        batch_size: int = 32,
        learning_rate: float = 1e-2,
        alpha: float = 1.0,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        device: str | torch.device = "cpu",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.geometry = geometry
        self.kind = kind
        self.hidden = hidden
        self.depth = depth
        self.batch_norm = batch_norm
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.class_weight = class_weight
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Train on all of `X`. If that fails, an earlier fit stays as it was."""
        if hasattr(X, "columns"):  # their names may be refused
            validate_data(clone(self), X, skip_check_array=True)
        self._fit(X, y)
        validate_data(self, X, skip_check_array=True)
        return self

    def predict(self, X: Any) -> Array:
        """The most probable labels."""
        best = self.predict_proba(X).argmax(-1)
        labels: Array = self.classes_[best]
        return labels

    def predict_proba(self, X: Any) -> Array:
        """Probabilities [N, classes]."""
        inputs = self._inputs(X)
        return _apply(self._network.layers, inputs).softmax(-1).numpy()

    def transform(self, X: Any) -> Array:
        """The coordinates of the last hidden layer's points, [N, coordinates]."""
        inputs, network = self._inputs(X), self._network
        *hidden, _ = network.layers
        return _apply(nn.Sequential(*hidden, nn.Log0(network.hidden)), inputs).numpy()

    @torch.inference_mode(False)
    def _fit(
        self,
        x: Any,
        y: Any,
        validation: tuple[Array, Array] | None = None,
        session: Session | None = None,
    ) -> History:
        self._check_parameters()
        device, x = usable_device(self.device), _samples.as_numbers(x)
        kind = _samples.kind_of(x, self.kind)
        data = _samples.checked(x, kind)
        classes, labels = as_labels(y, len(x))
        weights = torch.tensor(class_weights(self.class_weight, classes, labels))

        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        front_end = front_ends(self.geometry).get(kind)
        layout = Layout(self.geometry, kind, front_end, len(classes), self.depth, self.batch_norm)
        with seeded(seed):
            network = Network(layout, torch.tensor(data), self.hidden)
        inputs, held_out = network.inputs(data, torch.float32), None
        recipe = self._recipe(len(x), network.suit_weights(inputs), seed)
        if validation:
            others = network.inputs(_samples.channelled(validation[0], kind), torch.float32)
            held_out = others, torch.tensor(classes.searchsorted(validation[1]))
        history = train_classifier(
            network.layers.to(device),
            inputs,
            torch.tensor(labels),
            recipe,
            validation=held_out,
            class_weights=weights,
            session=session,
        )
        self._adopt(network.cpu(), classes, x.shape[1], history.loss)
        return history

    def _adopt(self, network: Network, classes: Array, features: int, losses: list[float]) -> None:
        # In float64, so that a sample's prediction doesn't depend on the batch around it.
        self._network = network.double().eval().requires_grad_(False)
        self.classes_, self.kind_, self.loss_curve_ = classes, network.layout.kind, losses
        self.n_features_in_, self._n_features_out = features, network.hidden.dim

    def _recipe(self, count: int, gains: dict[str, float], seed: int) -> Recipe:
        enough = math.ceil(_FEWEST_STEPS / math.ceil(count / self.batch_size))
        return Recipe(
            self.epochs or max(_FEWEST_EPOCHS, enough),
            self.learning_rate,
            batch_size=self.batch_size,
            weight_decay=self.alpha / count,
            gains=gains,
            amsgrad=True,
            cosine=True,
            seed=seed,
        )

    def _check_parameters(self) -> None:
        check_scalar(self.geometry, "geometry", str)
        if self.kind not in ("auto", *get_args(Kind)):
            kinds = ", ".join(map(repr, get_args(Kind)))
            raise ValueError(f"kind must be 'auto' or one of {kinds}, got {self.kind!r}")
        if self.hidden is not None:
            check_scalar(self.hidden, "hidden", Integral, min_val=1, max_val=MOST_COORDINATES)
        if self.epochs is not None:
            check_scalar(self.epochs, "epochs", Integral, min_val=1)
        for name in ("depth", "batch_size"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        check_scalar(self.batch_norm, "batch_norm", (bool, np.bool_))
        check_rates(self.learning_rate, "alpha", self.alpha)

    def _inputs(self, X: Any) -> Tensor:
        check_is_fitted(self)
        if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        x = _samples.as_numbers(X)
        _samples.check_like(x, self.kind_, self._network.shape)
        return self._network.inputs(_samples.checked(x, self.kind_), torch.float64)


@torch.no_grad()
def _apply(layers: torch.nn.Module, inputs: Tensor) -> Tensor:
    out = torch.cat([layers(part) for part in inputs.split(_PREDICTED_AT_ONCE)])
    if len(bad := (~out.isfinite()).nonzero()):
        raise ValueError(
            f"x[{int(bad[0, 0])}] is so unlike the training data that it has no prediction; "
            "check its units"
        )
    return out
