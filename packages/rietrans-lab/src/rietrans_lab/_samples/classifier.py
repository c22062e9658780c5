"""The classifier for covariances, signals and vectors."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch

from rietrans.plugins import Kind
from rietrans_lab._data.samples import Array
from rietrans_lab._estimator.base import Classifying
from rietrans_lab._estimator.objectives import Classes
from rietrans_lab._estimator.rows import FitArguments, TrainingRows
from rietrans_lab._samples.network_estimator import NetworkEstimator


class RiemannianClassifier(Classifying, NetworkEstimator):
    """A small network on any installed geometry, for covariances, signals or vectors.

    The data is centred and scaled on the training set, so any units will do, if prediction gets
    the same. It then passes `depth` times through `Linear` and tanh, and through `MLR`.

    Args:
        geometry: A name from `rietrans.manifolds()`.
        kind: What a sample is. `"auto"` reads [N, d] as `"vectors"`, [N, (C), n, n] as
            `"covariances"`, and any other [N, (C), channels, time] as `"signals"`.
        hidden: The least number of coordinates in a hidden layer. None suits it to the geometry,
            with at least one for each class.
        depth: The number of hidden layers. 0 leaves the `MLR` alone.
        batch_norm: Whether `BatchNorm` follows each `Linear`.
        epochs: None is 20, or as many as make 300 steps.
        batch_size: The most samples in a step.
        learning_rate: AMSGrad's rate at the start. It falls to zero along a cosine. With
            `depth=0` and few inputs it is up to ten times that.
        alpha: The L2 penalty against the summed loss, like 1 / C in logistic regression.
            `"auto"` tries the powers of ten from 0.01 to 10,000 in up to three folds, which divide
            no group and no equal samples, and interpolates the held-out loss.
        class_weight: None, `"balanced"`, or weights by label, where a missing one is 1.
        device: Where to train; only the CPU is tested. The fitted model lives on the CPU.
        random_state: For the initial weights and the batches. torch's generator stays as it was.
        missing: `"median"` fills each NaN with the training median of its feature or channel.
        check_units: Whether a prediction refuses samples that are plainly in other units.
        one_domain_per_call: After a fit with `domains`, whether a call without them is one new
            domain, as under `LeaveOneGroupOut`. Otherwise it is refused.

    Attributes:
        classes_: The sorted labels, in the order of `predict_proba`'s columns.
        kind_: The kind that the samples were taken for.
        loss_curve_: The mean training loss of each epoch.
        validation_curve_: The accuracy on `fit`'s `validation` after each epoch.
        alpha_: The penalty that was used.

    Shape:
        `X` is [N, ...] as `kind` says, and `y` is [N]. `predict` gives [N], `predict_proba` [N,
        classes] and `transform` [N, coordinates].

    Examples:
        >>> import numpy as np
        >>> from rietrans_lab import RiemannianClassifier
        >>> x, y = np.random.default_rng(0).normal(size=(60, 3, 100)), np.arange(60) % 2
        >>> x[y == 1, 0] *= 3  # in class 1, the first channel is louder
        >>> model = RiemannianClassifier("spd-lem", epochs=20, random_state=0).fit(x[:40], y[:40])
        >>> model.kind_, model.score(x[40:], y[40:])
        ('signals', 1.0)
    """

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
        alpha: float | Literal["auto"] = 1.0,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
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
        self.class_weight = class_weight
        self.device = device
        self.random_state = random_state
        self.missing = missing
        self.check_units = check_units
        self.one_domain_per_call = one_domain_per_call

    def _objective(self, data: Array, given: FitArguments) -> tuple[TrainingRows, Classes]:
        training, classes = self._labelled(data, given)
        return training, Classes(classes)

    def _set_objective(self, objective: Classes) -> None:
        self.classes_ = objective.labels
