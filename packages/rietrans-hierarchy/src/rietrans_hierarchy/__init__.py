"""Embeds a whole hierarchy in hyperbolic space, and scores such embeddings."""

import lazy_loader

# The registry imports this package in every program, which must not pay for numba and pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
