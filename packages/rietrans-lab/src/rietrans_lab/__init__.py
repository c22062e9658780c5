"""Ready-made networks and training: scikit-learn estimators, and `rietrans train`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rietrans_lab._links.model import LinkModel
    from rietrans_lab._nodes.model import NodeModel
    from rietrans_lab._samples.classifier import RiemannianClassifier
    from rietrans_lab._samples.regressor import RiemannianRegressor
    from rietrans_lab._saved import load
    from rietrans_lab._signals.classifier import SignalClassifier

__all__ = [
    "LinkModel",
    "NodeModel",
    "RiemannianClassifier",
    "RiemannianRegressor",
    "SignalClassifier",
    "load",
]

_HOMES = {
    "LinkModel": "_links.model",
    "NodeModel": "_nodes.model",
    "RiemannianClassifier": "_samples.classifier",
    "RiemannianRegressor": "_samples.regressor",
    "SignalClassifier": "_signals.classifier",
    "load": "_saved",
}


def __getattr__(name: str) -> Any:
    # The registry imports this package in every program, which must not pay for scikit-learn.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
