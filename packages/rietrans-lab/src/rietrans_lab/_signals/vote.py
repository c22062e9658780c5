"""Weighs the members of a `SignalNetwork` by their evidence on held-out trials.

Evidence is what a member adds to the logarithms of the classes' shares. Those count only once,
however many members there are, and no choice depends on a count of right answers, which a rare
class would hardly change.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import log_softmax
from sklearn.metrics import roc_auc_score

from rietrans_lab._data.samples import Array

_LEAST = 1e-3  # of a factor, so that there always is a prediction
# How strongly factors are drawn to their starts, against the summed loss.
_PULL_ALONE, _PULL_TOGETHER = 0.1, 4.0
_SOLVED_TOGETHER = 1.3
_SOLVED_AND_LEARNED = 0.8, 0.4


def log_shares(answers: Array, weights: Array) -> Array:
    """The logits of a model that knows nothing of a trial."""
    return np.asarray(np.log((np.bincount(answers, weights) / weights.sum()).clip(1e-30)))


class HeldOut(NamedTuple):
    """Evidence is [n, classes] on the first n of these trials."""

    prior: Array
    answers: Array
    weights: Array

    def _likeliest(self, members: list[Array], start: Array, pull: float) -> Array:
        """The factors under which the sum of their evidence makes the answers most likely."""
        evidence, count = np.stack(members, -1), len(members[0])
        truth, weights = np.eye(len(self.prior))[self.answers[:count]], self.weights[:count]

        def cost(at: Array) -> tuple[float, Array]:
            logs, away = log_softmax(evidence @ at + self.prior, 1), at - start
            slope = np.einsum("n,nk,nkm->m", weights, np.exp(logs) - truth, evidence)
            return pull * away @ away - weights @ (logs * truth).sum(1), slope + 2 * pull * away

        bounds = [(_LEAST, None)] * len(start)
        return np.asarray(scipy.optimize.minimize(cost, start, jac=True, bounds=bounds).x)

    def _confidence(self, evidence: Array) -> float:
        """The factor that makes a member as sure as it is right, before it meets the others."""
        return float(self._likeliest([evidence], np.ones(1), _PULL_ALONE)[0])

    def vote(self, solved: list[Array], learned: Array) -> tuple[Array, float]:
        """The weights of the solved members, and of the learned one, which has answered fewer.

        The solved ones are weighed on all that they have answered, since one stretch of a
        recording may have drifted so far that it tells nothing.
        """
        alone = np.array(list(map(self._confidence, solved)))
        even = np.full(len(solved), _SOLVED_TOGETHER / len(solved))
        scaled = [factor * own for factor, own in zip(alone, solved, strict=True)]
        weights = alone * self._likeliest(scaled, even, _PULL_TOGETHER)
        pooled, sure = np.stack(solved, -1)[: len(learned)] @ weights, self._confidence(learned)
        start = np.array(_SOLVED_AND_LEARNED)
        first, second = self._likeliest([pooled, sure * learned], start, _PULL_TOGETHER)
        return first * weights, second * sure

    def score(self, evidence: Array) -> float | None:
        """The ROC AUC if there are two classes, or else the accuracy. One class alone has none."""
        answers, weights = self.answers[: len(evidence)], self.weights[: len(evidence)]
        if len(np.unique(answers[weights > 0])) < 2:
            return None
        logits = self._confidence(evidence) * evidence + self.prior
        if len(self.prior) > 2:
            return float(np.average(logits.argmax(1) == answers, weights=weights))
        return float(roc_auc_score(answers, logits[:, 1] - logits[:, 0], sample_weight=weights))
