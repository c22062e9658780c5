"""The classifier that learns its own filters."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
import torch
from sklearn.metrics import accuracy_score
from sklearn.utils import check_scalar

from rietrans.plugins import front_ends
from rietrans_lab._data import samples
from rietrans_lab._data.preparation import Preparation
from rietrans_lab._data.recordings import Montage
from rietrans_lab._data.samples import Array
from rietrans_lab._data.trials import Trials, as_trials
from rietrans_lab._estimator.base import Classifying
from rietrans_lab._estimator.centring import Centring
from rietrans_lab._estimator.domains import as_domains
from rietrans_lab._estimator.objectives import Classes
from rietrans_lab._estimator.rows import FitArguments, validation_parts
from rietrans_lab._signals.descent import Plan
from rietrans_lab._signals.fitted import FittedSignals
from rietrans_lab._signals.network import SignalNetwork
from rietrans_lab._signals.patterns import BINS, patterns_of
from rietrans_lab._signals.sizes import Sizes, spd_manifold
from rietrans_lab._signals.training import train_signal_network
from rietrans_lab._signals.views import covariances_of
from rietrans_lab.training import Session
from rietrans_lab.training._recipe import check_rates
from rietrans_lab.training._runtime import seeded, usable_device
from rietrans_lab.training._team import Team

_MOST_FILTERS = 256


class SignalClassifier(Classifying):
    """Classifies raw trials, with no band or preprocessing to choose.

    Six members vote: the plain covariance, learned filters for rhythms, two views of the course
    over the trial, as for evoked potentials, and two of random filters. Each ends in an `MLR` on
    SPD matrices, and is weighed by how it does on training trials that a copy of it has not seen.

    Args:
        geometry: An SPD geometry from `rietrans.manifolds()`.
        kind: `"signals"` says that trials with more channels than time steps are meant.
        filters: How many are learned. They alone need descent, which the next three set.
        epochs: For each training. None suits it to the number of trials.
        batch_size: The most trials in a step.
        learning_rate: Adam's rate at the start. It falls to zero along a cosine.
        class_weight: None, `"balanced"`, or weights by label, where a missing one is 1.
        device: Where to learn the filters. The fitted model lives on the CPU.
        random_state: For the random filters, the initial weights and the batches.
        missing: As for `RiemannianClassifier`, and so are the next two.
        check_units: Whether other units are refused.
        one_domain_per_call: Whether a call without `domains` is one new domain.

    Attributes:
        classes_: The sorted labels, in the order of `predict_proba`'s columns.
        weights_: The factors of the members' logits, by name.
        held_out_scores_: Each member's own on the held-out trials, by name: the ROC AUC for two
            classes, and otherwise the accuracy.
        importances_: Each source's share in the sources' effect on the logits, [2 · filters]. A
            source is a learned filter or an evoked wave. The next two have the same falling order.
        patterns_: How each source shows in the channels, [2 · filters, channels], in their units
            and scaled to a largest entry of 1.
        responses_: Each filter's gain or wave's amplitude at the `frequencies_`, scaled likewise.
        frequencies_: In Hz after a fit on `Epochs`, and otherwise in cycles per time step.
        loss_curve_: The learned filters' training loss in each epoch.
        validation_curve_: One accuracy on `fit`'s `validation`, since the members vote at the end.

    Shape:
        `X` is [N, channels, time], a list of trials [channels, time] of any lengths, or MNE's
        `Epochs`. [N, time] is one channel.

    Examples:
        >>> import numpy as np
        >>> from rietrans_lab import SignalClassifier
        >>> x, y = np.random.default_rng(0).normal(size=(60, 3, 100)), np.arange(60) % 2
        >>> x[:, 2] += np.sin(2 * np.pi * np.array([0.1, 0.2])[y, None] * np.arange(100))
        >>> model = SignalClassifier(epochs=20, random_state=0).fit(x[:40], y[:40])
        >>> model.score(x[40:], y[40:]), int(model.patterns_[0].argmax())
        (1.0, 2)
    """

    weights_: dict[str, float]
    held_out_scores_: dict[str, float]
    importances_: Array
    patterns_: Array
    responses_: Array
    frequencies_: Array
    loss_curve_: list[float]
    _fitted: FittedSignals

    def __init__(
        self,
        geometry: str = "spd-lem",
        *,
        kind: Literal["auto", "signals"] = "auto",
        filters: int = 20,
        epochs: int | None = None,
        batch_size: int = 32,
        learning_rate: float = 1e-2,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        device: str | torch.device = "cpu",
        random_state: int | np.random.RandomState | None = None,
        missing: Literal["median"] | None = None,
        check_units: bool = True,
        one_domain_per_call: bool = False,
    ) -> None:
        self.geometry = geometry
        self.kind = kind
        self.filters = filters
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.device = device
        self.random_state = random_state
        self.missing = missing
        self.check_units = check_units
        self.one_domain_per_call = one_domain_per_call

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.kind not in ("auto", "signals"):
            raise ValueError(f"kind must be 'auto' or 'signals', got {self.kind!r}")
        check_scalar(self.filters, "filters", Integral, min_val=2, max_val=_MOST_FILTERS)
        check_rates(self.learning_rate, "", 0)
        spd_manifold(self.geometry, self.filters)

    def _train(self, given: FitArguments, validation: Any, session: Session) -> None:
        device, (montage, x) = usable_device(self.device), Montage.of(given.x, given.y)
        medians = Preparation.for_training(x, "signals", bool(self.missing), montage.channels)[0]
        preparation = Preparation(medians)
        trials, shape = as_trials(preparation.apply(x, "signals"))
        _check_trials(trials, shape, settled=self.kind == "signals" or bool(montage.channels))
        training, classes = self._labelled(trials.x.numpy(), given)
        trials, seed = trials.at(training.rows), self._seed()
        if validation is not None:
            others, answers, domains = validation_parts(validation, bool(training.domains))
            answers = Classes(classes).answers(np.asarray(answers))
        length = int(trials.ends.median())
        sizes = Sizes(self.geometry, trials.x.shape[1], length, self.filters, len(classes))
        with seeded(seed):
            front_end = front_ends(self.geometry)["covariances"]
            network = SignalNetwork(sizes, front_end, covariances_of(trials))
            network.measure(trials)
        if training.domains:
            network.covariance.allow_for_domains()
        # Each process trains alone, since a share of a batch would have other statistics.
        own = session.checkpoint if session._team.leads else None
        plan = Plan(self.epochs, self.learning_rate, self.batch_size, seed, device)
        session = replace(session, checkpoint=own, _team=Team())
        history, held_out = train_signal_network(network, trials, training, plan, session)
        fitted = FittedSignals(
            network=network,
            shape=shape[1:],
            patterns=patterns_of(network, trials),
            scores=held_out,
            history=history,
            montage=montage,
            preparation=preparation,
            centring=Centring(network.manifolds_for_domains()) if training.domains else None,
        )
        if fitted.centring and training.domains:
            fitted.centring.learn(fitted.views(trials), training.domains)
        fitted.learn_units(trials, training.domains)
        scores = []
        if validation is not None:
            more = fitted.data(others, type(self).__name__)
            logits = fitted.outputs(more, as_domains(domains, len(more.x)))
            scores = [float(accuracy_score(answers, logits.argmax(-1)))]
        self._set_fitted(fitted, classes)
        self.validation_curve_ = scores

    def _set_fitted(self, fitted: FittedSignals, classes: Array) -> None:
        self._fitted, self.classes_, self.n_features_in_ = fitted, classes, fitted.shape[0]
        network = fitted.network
        self.weights_ = dict(zip(network.members, network.weights.tolist(), strict=True))
        self.held_out_scores_ = fitted.scores
        self.patterns_, self.responses_, self.importances_ = (t.numpy() for t in fitted.patterns)
        self.frequencies_ = np.linspace(0, (fitted.montage.rate or 1) / 2, BINS)
        self.loss_curve_, self.validation_curve_ = fitted.history.loss, []


def _check_trials(trials: Trials, shape: tuple[int, ...], settled: bool) -> None:
    if shape[-1] < 2:
        raise ValueError(
            f"x has shape {list(shape)}, so 1 feature(s) in time, but a trial needs at least 2"
        )
    samples.with_channel_axis(trials.x.numpy(), "signals")  # for the limits
    if not settled and len(shape) > 2 and trials.lengths is None and shape[-2] > shape[-1]:
        raise samples.time_first(shape)
