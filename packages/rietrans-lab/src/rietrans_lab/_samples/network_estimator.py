"""What the classifier and the regressor on a `Network` share."""

import copy
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_scalar

from rietrans.plugins import Kind, front_ends
from rietrans_lab._data import samples
from rietrans_lab._data.geometries import MOST_COORDINATES
from rietrans_lab._data.preparation import Preparation
from rietrans_lab._data.recordings import Montage
from rietrans_lab._data.samples import Array
from rietrans_lab._estimator.base import Estimator
from rietrans_lab._estimator.domains import as_domains
from rietrans_lab._estimator.held_out import shuffled_thirds
from rietrans_lab._estimator.network import Layout, Network
from rietrans_lab._estimator.objectives import Objective, usual_recipe
from rietrans_lab._estimator.rows import FitArguments, TrainingRows, validation_parts
from rietrans_lab._samples.dead_channels import dead_channels, zero_dead_channels
from rietrans_lab._samples.fitted import FittedNetwork
from rietrans_lab.training import History, Session
from rietrans_lab.training._recipe import check_rates
from rietrans_lab.training._runtime import outputs, seeded, usable_device

_EXPONENTS = np.arange(-2, 5)  # of the alphas that are tried
_ENOUGH_HELD_OUT = 1000


class NetworkEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """A subclass says what is predicted, as an `Objective`."""

    kind: Kind | Literal["auto"]
    hidden: int | None
    depth: int
    batch_norm: bool
    learning_rate: float
    alpha: float | Literal["auto"]
    device: str | torch.device
    kind_: Kind
    loss_curve_: list[float]
    alpha_: float
    _fitted: FittedNetwork

    def transform(self, X: Any, domains: Any = None) -> Array:
        """The coordinates of the last layer's input, [N, coordinates]."""
        checked = self._checked(X, domains)
        return samples.finite(self._fitted.hidden_coordinates(*checked)).numpy()

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Array:
        """`fit`, and `transform` with the same domains."""
        self.fit(X, y, **fit_params)
        domains = fit_params.get("domains")
        return self.transform(X) if domains is None else self.transform(X, domains)

    def _objective(self, data: Array, given: FitArguments) -> tuple[TrainingRows, Objective]:
        raise NotImplementedError

    def _set_objective(self, objective: Any) -> None:
        raise NotImplementedError

    def _train(self, given: FitArguments, validation: Any, session: Session) -> None:
        device, (montage, x) = usable_device(self.device), Montage.of(given.x, given.y)
        kind = "signals" if montage.channels and self.kind == "auto" else self.kind
        names = montage.channels or list(getattr(x, "columns", ()))
        preparation = Preparation.for_training(x, kind, bool(self.missing), names)
        x = samples.as_numbers(x, allow_nan=True) if not preparation.pooled else x
        kind = "covariances" if preparation.pooled else samples.kind_of(x, kind)
        x = samples.as_numbers(preparation.apply(x, kind))
        data = samples.as_kind(x, kind)
        training, objective = self._objective(data, given)
        data = data[training.rows]
        data = zero_dead_channels(data, kind, dead := dead_channels(data, kind))

        seed, front_end = self._seed(), front_ends(self.geometry).get(kind)
        layout = Layout(
            self.geometry, kind, front_end, objective.outputs, self.depth, self.batch_norm
        )
        with seeded(seed):
            network = Network(layout, torch.tensor(data), self.hidden)
        if training.domains:
            network.allow_for_domains()
        fitted = FittedNetwork(
            network=network,
            features=x.shape[1],
            dead=dead,
            history=History(),
            montage=montage,
            preparation=preparation,
            centring=network.centring(data, training.domains),
        )
        fitted.learn_units(data, training.domains)
        inputs, watched = network.inputs(data, fitted.centring, training.domains), None
        if validation is not None:
            others, answers, domains = validation_parts(validation, bool(training.domains))
            more = fitted.data(others, type(self).__name__)
            more_inputs = network.inputs(more, fitted.centring, as_domains(domains, len(more)))
            watched = more_inputs, objective.answers(np.asarray(answers))

        gains, layers = network.scale_weights(inputs), network.layers.to(device)
        settings = self.epochs, network.pace * self.learning_rate, self.batch_size

        def train(layers: Any, rows: Any, alpha: float, session: Session, held: Any = None) -> Any:
            recipe = usual_recipe(training.weights[rows], alpha, gains, seed, *settings)
            own = inputs[rows], training.answers[rows], training.weights[rows]
            return objective.train(layers, *own, recipe, held, session)

        def held_out_loss(exponent: int) -> float:
            strata, total = objective.strata(training.answers), 0.0
            parts = shuffled_thirds(strata, training.groups, _ENOUGH_HELD_OUT, seed)
            for number, (rest, held) in enumerate(parts):
                twin = copy.deepcopy(layers)
                train(twin, rest, 10.0**exponent, session._part(f"{exponent}-{number}"))
                losses = objective.losses(outputs(twin, inputs[held]), training.answers[held])
                total += float(losses.double() @ training.weights[held])
            return total

        alpha = self.alpha
        if isinstance(alpha, str):
            alpha = 10 ** _least(list(map(held_out_loss, _EXPONENTS.tolist())))
        fitted.history = train(layers, slice(None), alpha, session, watched)
        self._set_fitted(fitted, alpha)
        self._set_objective(objective)

    def _set_fitted(self, fitted: FittedNetwork, alpha: float) -> None:
        self._fitted, self.alpha_, network = fitted, alpha, fitted.network
        # In float64, so that a sample's prediction doesn't depend on the batch around it.
        network.cpu().double().eval().requires_grad_(False)
        self.kind_, self.loss_curve_ = fitted.kind, fitted.history.loss
        self.validation_curve_ = fitted.history.validation
        self.n_features_in_ = fitted.features
        self._n_features_out = network.hidden.dim * (
            1 if network.layout.depth else network.shape[0]
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.kind not in ("auto", *get_args(Kind)):
            kinds = ", ".join(map(repr, get_args(Kind)))
            raise ValueError(f"kind must be 'auto' or one of {kinds}, got {self.kind!r}")
        if self.hidden is not None:
            check_scalar(self.hidden, "hidden", Integral, min_val=1, max_val=MOST_COORDINATES)
        check_scalar(self.depth, "depth", Integral, min_val=0)
        check_scalar(self.batch_norm, "batch_norm", (bool, np.bool_))
        if isinstance(self.alpha, str) and self.alpha != "auto":
            raise ValueError(f"alpha must be a number or 'auto', got {self.alpha!r}")
        check_rates(self.learning_rate, "alpha", 0 if isinstance(self.alpha, str) else self.alpha)


def _least(losses: list[float]) -> float:
    """The exponent at the bottom of the parabola through the least loss and its neighbours."""
    if not any(losses):  # too few samples to hold any out
        return 0.0
    place = int(np.argmin(losses))
    if not 0 < place < len(losses) - 1:
        return float(_EXPONENTS[place])
    left, middle, right = losses[place - 1 : place + 2]
    return float(_EXPONENTS[place] + (left - right) / (2 * (left - 2 * middle + right)))
