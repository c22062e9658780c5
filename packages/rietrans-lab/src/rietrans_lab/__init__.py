"""Ready-made networks and training: scikit-learn estimators, and `rietrans train`."""

import lazy_loader

# The registry imports this package in every program, which must not pay for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
