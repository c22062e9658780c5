"""Decides, once for each class of manifold, which closed forms it has.

A closed form holds only for the members that it was worked out from. So a subclass of a complete
geometry that replaces one of those gets the generic forms back, unless it writes its own.
"""

import inspect
from typing import Any

from rietrans.kernels.formulas.formula import Formula

_REQUIRED = {"origin", "to_coords", "from_coords", "exp", "log", "inner", "transport", "project"}
_CHART = {"exp0", "log0"}
_DERIVED = {"norm", "dist", "geodesic", "mean", "carry_weight"}
_LIMITS = {"fade_step", "dtype_radius"}
_OF_LAYERS = {"response", "arithmetic"}
_STAGES = {"stage", "stage_coords", "respond"}


def settle(cls: Any) -> None:
    """Take stale forms from a new class, and note for the layers what is left."""
    bases = {vars(base)["_kind"]: base for base in cls.__mro__ if "_kind" in vars(base)}
    own, generic = set(vars(cls)), bases["generic"]
    complete = (k for k in cls.__mro__[1:] if issubclass(k, generic) and not inspect.isabstract(k))
    if parent := next(complete, None):
        _drop_stale_forms(cls, parent, bases)
    if "staged" in bases and "respond" in own:
        cls._has_stages = True
        if "response" not in own:  # whatever the order of the bases
            cls.response = bases["staged"].response
    if own & (_STAGES | {"respond_faded"}) and "reads_origin" not in own:
        cls.reads_origin = False
    # An inherited way of fading would pass over a response of the class's own.
    if own & {"response", "respond"} and not own & {"fade_step", "respond_faded"}:
        cls.fade_step = generic.fade_step
    kinds = (kind for kind, base in bases.items() if cls.response is base.response)
    cls._route = next(kinds, "generic")
    cls._has_fade = cls.fade_step is not generic.fade_step
    owner = next(k for k in cls.__mro__ if "arithmetic" in vars(k))
    cls._fades_as_moves = cls.fade_step is getattr(owner, "fade_step", None)
    cls._checks_first_batch = cls.check_for_training is not generic.check_for_training
    cls._has_pair_kernels = not all(isinstance(operator, Formula) for operator in cls.operators)


def _drop_stale_forms(cls: Any, parent: type, bases: dict[str, Any]) -> None:
    members = _REQUIRED | _CHART | _DERIVED | _LIMITS | _OF_LAYERS | _STAGES | {"push", "pull"}
    replaced = {n for n in members if getattr(cls, n, None) is not getattr(parent, n, None)}
    source, flat = bases["generic"], bases.get("affine")
    if flat and replaced & _CHART:  # the chart is all that defines a flat geometry
        source, stale = flat, members - _CHART - _STAGES - {"project"}
    elif replaced & _REQUIRED - ({"project"} if flat else set()):
        stale = _DERIVED | _LIMITS | _OF_LAYERS | (set() if flat else _CHART)
    elif replaced & (_CHART | _DERIVED):
        stale = _OF_LAYERS
    else:
        return
    own = replaced | set(vars(cls))
    if own & _STAGES:
        own.add("response")
    else:
        cls._has_stages = False
    for name in stale - own:
        setattr(cls, name, getattr(source, name))
