"""Weighs the members of a `SignalNetwork` by their answers on held-out trials."""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import log_softmax
from sklearn.metrics import roc_auc_score

from rietrans_lab._data.samples import Array

_LEAST = 1e-3  # of a factor, so that there always is a prediction
# Where the factors are drawn to, and how strongly against the summed loss.
_ALONE = 1.0, 0.1
_TOGETHER = 1.3, 4.0


def log_shares(answers: Array, weights: Array) -> Array:
    """The logits of a model that knows nothing of a trial."""
    return np.asarray(np.log((np.bincount(answers, weights) / weights.sum()).clip(1e-30)))


class Vote(NamedTuple):
    """On held-out trials. The classes' shares count once, however many members there are."""

    evidence: Array
    """[N, classes, members]: what each member adds to the `prior`."""
    prior: Array
    answers: Array
    weights: Array

    def _likeliest(self, evidence: Array, total: float, pull: float) -> Array:
        """The factors under which the sum of this evidence makes the answers most likely."""
        even, truth = (
            np.full(evidence.shape[-1], total / evidence.shape[-1]),
            np.eye(len(self.prior))[self.answers],
        )

        def cost(at: Array) -> tuple[float, Array]:
            logs, away = log_softmax(evidence @ at + self.prior, 1), at - even
            slope = np.einsum("n,nk,nkm->m", self.weights, np.exp(logs) - truth, evidence)
            return pull * away @ away - self.weights @ (logs * truth).sum(
                1
            ), slope + 2 * pull * away

        bounds = [(_LEAST, None)] * len(even)
        return np.asarray(scipy.optimize.minimize(cost, even, jac=True, bounds=bounds).x)

    def _score(self, logits: Array) -> float:
        if len(self.prior) > 2:
            return float(self.weights @ (logits.argmax(1) == self.answers) / self.weights.sum())
        if len(np.unique(self.answers[self.weights > 0])) < 2:
            return np.nan
        margins = logits[:, 1] - logits[:, 0]
        return float(roc_auc_score(self.answers, margins, sample_weight=self.weights))

    def result(self) -> tuple[Array, list[float]]:
        """Each member's weight, and its own score: for two classes the AUC, or else the accuracy.

        Each is first made as confident as it is right, so that an even vote is a fair start.
        """
        each = np.moveaxis(self.evidence, -1, 0)
        alone = np.concatenate([self._likeliest(own[..., None], *_ALONE) for own in each])
        scores = [self._score(f * own + self.prior) for f, own in zip(alone, each, strict=True)]
        return alone * self._likeliest(alone * self.evidence, *_TOGETHER), scores
