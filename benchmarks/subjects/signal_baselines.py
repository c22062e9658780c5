"""What `SignalClassifier` is compared with. All take raw trials, and know no set's bands."""

import itertools
import math

import numpy as np
import scipy.signal
import torch
from pyriemann.estimation import Covariances, ERPCovariances, XdawnCovariances
from pyriemann.tangentspace import TangentSpace
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.subjects.public_sets import covariances

# Half octaves, as shares of the highest frequency that the sampling rate holds.
EDGES = 0.9 * 2 ** np.arange(-3.5, 0.1, 0.5)


class OneLength(TransformerMixin, BaseEstimator):
    """Interpolates to the median length, and standardises each channel."""

    def fit(self, x, y=None):
        self.length_ = int(np.median([trial.shape[-1] for trial in x]))
        x = self._stacked(x)
        self.centre_ = x.mean((0, 2), keepdims=True)
        self.spread_ = x.std((0, 2), keepdims=True).clip(1e-3 * x.std())
        return self

    def _stacked(self, x):
        if x.dtype != object:
            return x
        each = (torch.tensor(trial[None]) for trial in x)
        resized = [torch.nn.functional.interpolate(t, self.length_, mode="linear") for t in each]
        return torch.cat(resized).numpy()

    def transform(self, x):
        return (self._stacked(x) - self.centre_) / self.spread_


def tangent_space(seed=None):
    steps = FunctionTransformer(covariances), TangentSpace(), LogisticRegression(max_iter=2000)
    return make_pipeline(*steps)


def _evoked(estimator):
    return make_pipeline(OneLength(), estimator, TangentSpace(), LogisticRegression(max_iter=2000))


class _AverageWaves(ERPCovariances):
    """pyRiemann's refuses more components than there are channels."""

    def fit(self, x, y):
        self.svd = 4 if x.shape[1] > 4 else None
        return super().fit(x, y)


def erp_covariances(seed=None):
    return _evoked(_AverageWaves(estimator="oas"))


def xdawn(seed=None):
    return _evoked(XdawnCovariances(2, estimator="oas", xdawn_estimator="oas"))


def band_pass(x, sections):
    return scipy.signal.sosfiltfilt(sections, x, padlen=min(27, x.shape[-1] - 1))


def filter_bank(seed=None):
    def band(edges):
        sections = scipy.signal.butter(4, edges, "bandpass", output="sos")
        passed = FunctionTransformer(band_pass, kw_args={"sections": sections})
        return make_pipeline(passed, Covariances("oas"), TangentSpace())

    bands = make_union(*map(band, itertools.pairwise(EDGES)))
    return make_pipeline(OneLength(), bands, LogisticRegression(max_iter=2000))


def minirocket(seed):
    """The steps of aeon's `MiniRocketClassifier`, which has no decision function itself."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    head = StandardScaler(with_mean=False), RidgeClassifierCV(np.logspace(-3, 3, 10))
    return make_pipeline(OneLength(), MiniRocket(random_state=seed), *head)


class EEGNet(ClassifierMixin, BaseEstimator):
    """braindecode's, with its default sizes, trained by AdamW along a cosine."""

    def __init__(self, seed=0, steps=600):
        self.seed, self.steps = seed, steps

    def _tensor(self, x):
        x = torch.tensor(x, dtype=torch.float32)
        # Its two poolings leave nothing of a short trial.
        return x.repeat_interleave(math.ceil(64 / x.shape[-1]), -1)

    def fit(self, x, y):
        import braindecode.models

        torch.manual_seed(self.seed)
        self.classes_, labels = np.unique(y, return_inverse=True)
        x, labels = self._tensor(x), torch.tensor(labels)
        self.network_ = braindecode.models.EEGNet(x.shape[1], len(self.classes_), x.shape[2])
        optimiser = torch.optim.AdamW(self.network_.parameters(), 1e-2)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, self.steps)
        for rows in torch.randint(len(x), (self.steps, 32)):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(self.network_(x[rows]), labels[rows]).backward()
            optimiser.step()
            schedule.step()
        return self

    @torch.no_grad()
    def predict_proba(self, x):
        return self.network_.eval()(self._tensor(x)).softmax(-1).numpy()

    def predict(self, x):
        return self.classes_[self.predict_proba(x).argmax(-1)]


def eegnet(seed):
    return make_pipeline(OneLength(), EEGNet(seed))
