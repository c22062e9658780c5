"""Embeds a whole hierarchy in hyperbolic space, and scores such embeddings."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rietrans_hierarchy._embed import embed_hierarchy
    from rietrans_hierarchy._embedding import HierarchyEmbedding, load
    from rietrans_hierarchy._scores import score_hierarchy

__all__ = ["HierarchyEmbedding", "embed_hierarchy", "load", "score_hierarchy"]

_HOMES = dict(zip(__all__, ("_embedding", "_embed", "_embedding", "_scores"), strict=True))


def __getattr__(name: str) -> Any:
    # The registry imports this package in every program, which must not pay for numba and pandas.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
