"""What all estimators share: scikit-learn's conventions, and the way into a prediction."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from rietrans_lab._data.labels import as_labels, class_weights
from rietrans_lab._data.recordings import Events, event_labels
from rietrans_lab._data.samples import Array, finite
from rietrans_lab._estimator.centring import Centring
from rietrans_lab._estimator.domains import Domains, as_domain, as_domains, check_domains
from rietrans_lab._estimator.fitted import Fitted
from rietrans_lab._estimator.rows import FitArguments, TrainingRows, training_rows
from rietrans_lab.training import Session

_DOMAINS = {"domains": True}


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A subclass writes `_train`, which sets its attributes once nothing more can fail."""

    # Nothing else could be meant by them, so routing needs no `set_fit_request`.
    __metadata_request__fit = _DOMAINS | {"groups": True}
    __metadata_request__predict = _DOMAINS
    __metadata_request__predict_proba = _DOMAINS
    __metadata_request__decision_function = _DOMAINS
    __metadata_request__transform = _DOMAINS
    __metadata_request__score = _DOMAINS

    geometry: str
    epochs: int | None
    batch_size: int
    random_state: int | np.random.RandomState | None
    missing: Literal["median"] | None
    check_units: bool
    one_domain_per_call: bool
    validation_curve_: list[float]
    _fitted: Any
    _events: Events | None = None
    """What the labels stand for, if `Epochs` gave them."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = self.missing is not None
        return tags

    @torch.inference_mode(False)
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        domains: Any = None,
        groups: Any = None,
        *,
        validation: tuple[Any, ...] | None = None,
        session: Session | None = None,
    ) -> Self:
        """Train on all of `X`. If that fails, an earlier fit stays as it was.

        Args:
            X: The samples.
            y: Their labels or targets. Without it, a classifier takes the codes of `Epochs.events`.
            sample_weight: A factor on each sample's loss.
            domains: A label of any type for each sample. Each domain is centred by its mean.
            groups: Likewise, such as subjects. No inner split divides a group.
            validation: Other `(X, y)` or `(X, y, domains)`, to score in
                `validation_curve_`. They have no effect on the model.
            session: A checkpoint and a report of progress.
        """
        self._check_parameters()
        y, events = self._answers(X, y)
        named = hasattr(X, "columns")
        if named:  # their names may be refused
            validate_data(clone(self), X, skip_check_array=True)
        self._train(
            FitArguments(X, y, sample_weight, domains, groups), validation, session or Session()
        )
        self._events = events
        self.__dict__.pop("feature_names_in_", None)
        if named:
            validate_data(self, X, skip_check_array=True)
        return self

    def adapt(self, X: Any, domain: Any) -> Self:
        """Store a domain's mean from unlabelled samples, so that single ones can follow."""
        name, data = as_domain("domain", domain), self._data(X)
        centring = self._centring()
        self._check_units(data, [None] * self._fitted.count(data))
        self._fitted.adapt(centring, data, name)
        return self

    @property
    def domains_(self) -> list[Any]:
        """The domains whose means are stored."""
        return list(self._fitted.centring.means) if self._fitted.centring else []

    @property
    def channels_(self) -> list[str] | None:
        """The names of the channels that are used, after a fit on `Epochs`."""
        fitted: Fitted = self._fitted
        return fitted.montage.channels

    def _answers(self, X: Any, y: Any) -> tuple[Any, Events | None]:
        return y, None

    def _train(self, given: FitArguments, validation: Any, session: Session) -> None:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        if not isinstance(self.geometry, str):
            raise TypeError(
                "geometry must be a name from rietrans.manifolds(), such as 'spd-lem', since the "
                f"sizes follow from the data; got {self.geometry!r}"
            )
        if self.epochs is not None:
            check_scalar(self.epochs, "epochs", Integral, min_val=1)
        check_scalar(self.batch_size, "batch_size", Integral, min_val=1)
        if self.missing not in (None, "median"):
            raise ValueError(f"missing must be None or 'median', got {self.missing!r}")
        for name in ("check_units", "one_domain_per_call"):
            check_scalar(getattr(self, name), name, (bool, np.bool_))

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _data(self, X: Any) -> Any:
        check_is_fitted(self)
        if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._fitted.data(X, type(self).__name__)

    def _centring(self) -> Centring:
        fitted: Fitted = self._fitted
        if fitted.centring is None:
            raise ValueError(
                "the model was fitted without domains; fit it with domains= (--domains in the "
                "command), even if all training samples have the same"
            )
        return fitted.centring

    def _check_units(self, data: Any, domains: Domains | None) -> None:
        if self.check_units:
            self._fitted.check_units(data, domains, list(getattr(self, "feature_names_in_", ())))

    def _checked(self, X: Any, domains: Any) -> tuple[Any, Domains | None]:
        """New samples in the form that the fit takes, and their domains."""
        data = self._data(X)
        count = self._fitted.count(data)
        if domains is not None:
            self._centring()
            domains = as_domains(domains, count)
        elif self._fitted.centring and self.one_domain_per_call:
            domains = [None] * count
        elif self._fitted.centring:
            raise ValueError(
                "the model was fitted with domains, but got none now; pass domains=. scikit-learn "
                "passes none under scoring= and cross_val_predict: if each call there is one new "
                "domain, as with LeaveOneGroupOut, say one_domain_per_call=True"
            )
        self._check_units(data, domains)
        return data, domains

    def _outputs(self, X: Any, domains: Any) -> Tensor:
        checked = self._checked(X, domains)
        return finite(self._fitted.outputs(*checked))


class Classifying(ClassifierMixin, Estimator):  # type: ignore[misc]
    """An estimator whose outputs are logits."""

    classes_: Array
    class_weight: Mapping[Any, float] | Literal["balanced"] | None

    def predict(self, X: Any, domains: Any = None) -> Array:
        """The most probable labels."""
        best = (
            self.predict_proba(X) if domains is None else self.predict_proba(X, domains)
        ).argmax(-1)
        labels: Array = self.classes_[best]
        return labels

    def predict_proba(self, X: Any, domains: Any = None) -> Array:
        """Probabilities [N, classes]. A new domain is centred by its samples in `X`."""
        return self._outputs(X, domains).softmax(-1).numpy()

    def decision_function(self, X: Any, domains: Any = None) -> Array:
        """Logits [N, classes]. For two classes, the log-odds of the second, [N]."""
        logits: Array = self._outputs(X, domains).numpy()
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, domains: Any = None) -> float:
        """The accuracy. After a fit on `Epochs` without `y`, it needs none either."""
        predicted = self.predict(X) if domains is None else self.predict(X, domains)
        if y is None and self._events is not None:
            y = event_labels(X, self._events)[0]
        if y is None:
            raise ValueError("score needs y, unless both it and fit take their labels from Epochs")
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def _answers(self, X: Any, y: Any) -> tuple[Any, Events | None]:
        return event_labels(X, set()) if y is None else (y, None)

    def _labelled(self, data: Array, given: FitArguments) -> tuple[TrainingRows, Array]:
        """The samples with class indices for answers, and the classes."""
        classes, labels = as_labels(given.y, len(data))
        training = training_rows(data, classes[labels], labels, given)
        kept, labels = np.unique(training.answers, return_inverse=True)
        if len(kept) < 2:
            raise ValueError("only one class has a sample_weight above 0; training needs two")
        check_domains(training.domains, labels, are_classes=True)
        own = training.weights.numpy()
        weights = (
            own * class_weights(self.class_weight, classes[kept], np.bincount(labels, own))[labels]
        )
        weights *= own.sum() / weights.sum()
        training = training._replace(answers=torch.tensor(labels), weights=torch.tensor(weights))
        return training, classes[kept]
