from ._links.model import LinkModel
from ._nodes.model import NodeModel
from ._samples.classifier import RiemannianClassifier
from ._samples.regressor import RiemannianRegressor
from ._saved import load
from ._signals.classifier import SignalClassifier

__all__ = [
    "LinkModel",
    "NodeModel",
    "RiemannianClassifier",
    "RiemannianRegressor",
    "SignalClassifier",
    "load",
]
