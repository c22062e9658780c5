"""How far out the layers put their points, and the entry of a checkpoint that records it."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.manifold import Manifold
from rietrans._geometry.product import Product
from rietrans._geometry.stamps import from_codes, to_codes
from rietrans._torch.internals import children
from rietrans.kernels.checks import as_real
from rietrans.kernels.formulas.formula import Formula
from rietrans.kernels.vectors import cut, cut_growth, cut_sum, limited, soft_clip
from rietrans.nn._base.layer import OnManifold
from rietrans.nn._base.points import Points

MaxNorm = float | Literal["auto"] | None
Fade = bool | Literal["auto"]
Limit = float | list["Limit"] | None
"""A length, or none; for a product, a list with that of each factor."""


class Limited(OnManifold):
    """A layer whose checkpoint records its limits, and restores those that were left to "auto"."""

    max_norm: Limit

    def __init__(self, *manifold: Manifold) -> None:
        super().__init__(*manifold)
        self._limits: list[str] = []
        self._defaults: dict[str, Any] = {}
        self._unrecorded: dict[str, Any] = {}
        self._taken: dict[str, Any] = {}

    def _set_limit(self, name: str, given: Any, default: Any, unrecorded: Any) -> None:
        """`unrecorded` is what "auto" was for the checkpoints that have no record."""
        self._limits.append(name)
        if is_auto(given):
            given = self._taken[name] = self._defaults[name] = default
            self._unrecorded[name] = unrecorded
        setattr(self, name, given)

    def _set_max_norm(self, given: MaxNorm, default: Limit, unrecorded: Limit = None) -> None:
        if given is not None and not is_auto(given):
            if as_real("max_norm", given) <= 0:
                raise ValueError(f"max_norm must be positive, 'auto' or None, got {given!r}")
            given = float(given)
        self._set_limit("max_norm", given, default, unrecorded)

    def _limit_output(self, given: MaxNorm, m: Manifold) -> None:
        """For a layer that makes points anew, and so must keep them within any `radius`."""
        whole = 0.95 * m.radius if m.radius < math.inf else None
        self._set_max_norm(given, default_limit(m), whole)

    def _set_fade(self, given: Fade, m: Manifold) -> None:
        if not (isinstance(given, bool) or is_auto(given)):
            raise ValueError(f"fade must be True, False or 'auto', got {given!r}")
        self._set_limit("fade", given, m._fades, False)

    def get_extra_state(self) -> Tensor:
        """The limits, as a tensor."""
        # Of one size, for the loaders that read into the tensors of a `state_dict`.
        return to_codes({name: getattr(self, name) for name in self._limits}, 128)

    def set_extra_state(self, state: Tensor) -> None:
        """Take the recorded limits, but keep those that the user has chosen."""
        for name, value in from_codes(state).items():
            if name in self._taken and getattr(self, name) == self._taken[name]:
                self._taken[name] = value
                setattr(self, name, value)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        key = f"{prefix}_extra_state"
        geometries = [name for name, m in children(self).items() if isinstance(m, Manifold)]
        if any(f"{prefix}{name}._extra_state" in state_dict for name in geometries):
            state_dict.setdefault(key, to_codes(self._unrecorded))
        else:  # a checkpoint that holds nothing of this layer leaves it as it is
            loads = any(name.startswith(prefix) for name in state_dict)
            state_dict[key] = to_codes(self._defaults if loads else {})
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _shown_limit(self) -> list[str]:
        return [] if self.max_norm is None else [f"max_norm={_shown(self.max_norm)}"]


def is_auto(given: object) -> bool:
    return isinstance(given, str) and given == "auto"


def _shown(limit: Limit) -> str:
    if isinstance(limit, list):
        return f"[{', '.join(map(_shown, limit))}]"
    return "None" if limit is None else f"{limit:.4g}"


def _for_factors(m: Manifold, rule: Callable[[Manifold], float | None]) -> Limit:
    if not isinstance(m, Product):
        return rule(m)
    limits = [_for_factors(factor, rule) for factor in m.factors]
    return limits if any(limits) else None


def default_limit(m: Manifold) -> Limit:
    return _for_factors(m, lambda m: m.radius_share * m.radius if m.radius < math.inf else None)


def closed_limit(m: Manifold, share: float = 1.0) -> Limit:
    """For the layers that move points on: a limit only where they could wrap around."""
    return _for_factors(m, lambda m: min(share, m.radius_share) * m.radius if m._closed else None)


def residual_limit(m: Manifold) -> Limit:
    """Further out geodesics converge, and each step across turns a point too far."""
    return closed_limit(m, 0.6)


def _apply(how: Formula, m: Any, limit: Limit, c: Tensor, *others: Tensor) -> Tensor:
    """A formula on each factor that has a limit, and `c` on the rest."""
    if not isinstance(limit, list):
        return c if limit is None else limited(how, limit, c, *others)
    parts = zip(m.factors, limit, *map(m._coords, torch.broadcast_tensors(c, *others)), strict=True)
    return torch.cat([_apply(how, *part) for part in parts], -1)


def shortened(m: Manifold, c: Tensor, limit: Limit) -> Tensor:
    """`soft_clip_norm` of coordinates."""
    return _apply(soft_clip, m, limit, c)


def points_within(m: Manifold, c: Tensor, limit: Limit) -> Points:
    """The points of coordinates that have been shortened to the limit."""
    if not isinstance(limit, list):
        return Points.from_coords(m, c, limit or math.inf)
    x = Points.from_coords(m, c)
    x._form, x._inside = "coords", True
    return x


def capped(m: Manifold, c: Tensor, start: Tensor, limit: Limit) -> Tensor:
    """`c`, cut to the limit, or to the length of the coordinates `start` if that is more."""
    return _apply(cut_growth, m, limit, c, start)


def step_within(a: Arithmetic, x: Tensor, step: Tensor, limit: Limit) -> Tensor:
    """x ⊕ exp0(step) of held points, with the sum of the coordinates `capped`.

    Where no curvature is negative, the result is no further from the origin than that sum is long.
    """
    if limit is not None:
        step = _apply(cut_sum, a.manifold, limit, step, a.log0(x))
    return a.shift(x, step)


def block_step(m: Manifold, c: Tensor, limit: Limit) -> Tensor:
    """A residual block's step. Longer ones would take a deep network's points to the limit."""
    return _apply(cut, m, _fifth(limit), c)


def _fifth(limit: Limit) -> Limit:
    return [*map(_fifth, limit)] if isinstance(limit, list) else limit and limit / 5
