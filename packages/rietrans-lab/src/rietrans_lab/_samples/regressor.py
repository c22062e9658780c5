"""The regressor for covariances, signals and vectors."""

from typing import Any, Literal

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from rietrans.plugins import Kind
from rietrans_lab._data.labels import as_targets
from rietrans_lab._data.samples import Array
from rietrans_lab._estimator.domains import check_domains
from rietrans_lab._estimator.objectives import Number
from rietrans_lab._estimator.rows import FitArguments, TrainingRows, training_rows
from rietrans_lab._samples.network_estimator import NetworkEstimator


class RiemannianRegressor(RegressorMixin, NetworkEstimator):  # type: ignore[misc]
    """`RiemannianClassifier`'s network with one output, trained on the squared error.

    By default it has no hidden layer and chooses its penalty, so on a flat geometry it is a tuned
    ridge regression in the tangent space. The targets may have any units.

    Args:
        geometry: As for `RiemannianClassifier`, and so are the others.
        alpha: The L2 penalty against the summed squared error, as in ridge regression, or
            `"auto"` to choose it by cross-validation.

    Attributes:
        kind_: The kind that the samples were taken for.
        loss_curve_: The mean training loss of each epoch, for targets of variance 1.
        validation_curve_: The mean absolute error on `fit`'s `validation` after each epoch.
        alpha_: The penalty that was used.

    Shape:
        `X` is [N, ...] as `kind` says. `y` and what `predict` gives are [N].

    Examples:
        >>> import numpy as np
        >>> from rietrans_lab import RiemannianRegressor
        >>> x, y = np.random.default_rng(0).normal(size=(60, 3, 500)), np.arange(60) % 7
        >>> x[:, 0] *= 1.5 ** y[:, None]  # y is the level of the first channel
        >>> model = RiemannianRegressor(alpha=0.1, random_state=0).fit(x[:40], y[:40])
        >>> model.score(x[40:], y[40:]) > 0.98
        True
    """

    def __init__(
        self,
        geometry: str = "spd-lem",
        *,
        kind: Kind | Literal["auto"] = "auto",
        hidden: int | None = None,
        depth: int = 0,
        batch_norm: bool = False,
        epochs: int | None = None,
        batch_size: int = 32,
        learning_rate: float = 1e-2,
        alpha: float | Literal["auto"] = "auto",
        device: str | torch.device = "cpu",
        random_state: int | np.random.RandomState | None = None,
        missing: Literal["median"] | None = None,
        check_units: bool = True,
        one_domain_per_call: bool = False,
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
        self.device = device
        self.random_state = random_state
        self.missing = missing
        self.check_units = check_units
        self.one_domain_per_call = one_domain_per_call

    def predict(self, X: Any, domains: Any = None) -> Array:
        """The targets, [N]. A new domain is centred by its samples in `X`."""
        out = self._outputs(X, domains)[:, 0]
        return (self._target.centre + self._target.spread * out).numpy()

    def score(self, X: Any, y: Any, sample_weight: Any = None, domains: Any = None) -> float:
        """The coefficient of determination, R²."""
        return float(r2_score(y, self.predict(X, domains), sample_weight=sample_weight))

    def _objective(self, data: Array, given: FitArguments) -> tuple[TrainingRows, Number]:
        y = as_targets(given.y, len(data))
        training = training_rows(data, y, y, given)
        if len(y := y[training.rows]) < 2:
            raise ValueError("x has only 1 sample to train on, but needs at least two")
        check_domains(training.domains, y, are_classes=False)
        centre = np.average(y, weights=training.weights.numpy())
        spread = np.sqrt(np.average((y - centre) ** 2, weights=training.weights.numpy()))
        target = Number(float(centre), float(spread))
        return training._replace(answers=target.answers(y)), target

    def _set_objective(self, objective: Number) -> None:
        self._target = objective
