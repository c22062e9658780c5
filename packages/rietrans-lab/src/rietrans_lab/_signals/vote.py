"""Weighs the members of a `SignalNetwork` by their evidence on held-out trials.

Evidence is what a member adds to the logarithms of the classes' shares. No choice depends on a
count of right answers, which a rare class would hardly change.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import log_softmax
from sklearn.metrics import roc_auc_score

from rietrans_lab._data.samples import Array

_LEAST = 1e-3  # of a factor, so that there always is a prediction
# How strongly factors are drawn to their starts, against the summed loss.
_PULL_ALONE, _PULL_TOGETHER, _PULL_PRIOR = 0.1, 4.0, 1.0
_SOLVED_TOGETHER = 1.3
_SOLVED_AND_LEARNED = 0.8, 0.4


def log_shares(totals: Array) -> Array:
    """From each class's weight, the logits of a model that knows nothing of a trial."""
    return np.asarray(np.log((totals / totals.sum()).clip(1e-30)))


class Vote(NamedTuple):
    """The factors on the members' evidence, and how much of the prior is added once more."""

    solved: Array
    learned: float
    prior: float


class HeldOut(NamedTuple):
    """Evidence is [n, classes] on the first n of these trials."""

    prior: Array
    answers: Array
    weights: Array

    def _likeliest(self, members: list[Array], start: Array, pull: float) -> tuple[Array, float]:
        """The factors on their evidence and on the prior that make the answers most likely.

        Evidence is zero for an average trial, which a strong member knows to be of a common class.
        So the prior has a factor too. It is added to these trials' own shares, which differ from
        it if whole groups were held out; a class that is absent here has no say.
        """
        count = len(members[0])
        evidence = np.stack([*members, np.tile(self.prior, (count, 1))], -1)
        truth, weights = np.eye(len(self.prior))[self.answers[:count]], self.weights[:count]
        shares = log_shares(weights @ truth)
        start, pulls = np.append(start, 0), np.append(np.full(len(start), pull), _PULL_PRIOR)

        def cost(at: Array) -> tuple[float, Array]:
            logs, away = log_softmax(evidence @ at + shares, 1), at - start
            slope = np.einsum("n,nk,nkm->m", weights, np.exp(logs) - truth, evidence)
            return pulls @ away**2 - weights @ (logs * truth).sum(1), slope + 2 * pulls * away

        bounds = [(_LEAST, None)] * len(members) + [(-1, None)]
        found = scipy.optimize.minimize(cost, start, jac=True, bounds=bounds)
        return found.x[:-1], found.x[-1]

    def _alone(self, evidence: Array) -> tuple[float, float]:
        """The factors that make a member as sure as it is right, before it meets the others."""
        (factor,), prior = self._likeliest([evidence], np.ones(1), _PULL_ALONE)
        return factor, prior

    def vote(self, solved: list[Array], learned: Array) -> Vote:
        """The learned member may have answered fewer trials.

        The solved ones are weighed on all that they have answered, since one stretch of a
        recording may have drifted so far that it tells nothing.
        """
        alone, sure = np.array([self._alone(own)[0] for own in solved]), self._alone(learned)[0]
        even = np.full(len(solved), _SOLVED_TOGETHER / len(solved))
        scaled = [factor * own for factor, own in zip(alone, solved, strict=True)]
        weights, inner = self._likeliest(scaled, even, _PULL_TOGETHER)
        pooled = np.stack(scaled, -1)[: len(learned)] @ weights + inner * self.prior
        start = np.array(_SOLVED_AND_LEARNED)
        (first, second), outer = self._likeliest([pooled, sure * learned], start, _PULL_TOGETHER)
        return Vote(first * weights * alone, second * sure, first * inner + outer)

    def score(self, evidence: Array) -> float | None:
        """The ROC AUC if there are two classes, or else the accuracy. One class alone has none."""
        answers, weights = self.answers[: len(evidence)], self.weights[: len(evidence)]
        if len(np.unique(answers[weights > 0])) < 2:
            return None
        factor, prior = self._alone(evidence)
        logits = factor * evidence + (1 + prior) * self.prior
        if len(self.prior) > 2:
            return float(np.average(logits.argmax(1) == answers, weights=weights))
        return float(roc_auc_score(answers, logits[:, 1] - logits[:, 0], sample_weight=weights))
