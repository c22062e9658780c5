"""Attention's masks, and how hidden points are kept from changing anything."""

import math
from typing import Any

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.manifold import Manifold
from rietrans._torch.modes import modes, validate
from rietrans.kernels.checks import expect_dense, expect_device
from rietrans.nn._base.layer import Layer
from rietrans.nn._base.points import Points

_HIDING = -100  # a score that leaves no weight. People write it, −1e4, −1e9 or −inf


class Masks:
    """Which of S keys each of L queries sees, with the samples on one axis B.

    `names` are those of the two masks in the layer's call.
    """

    def __init__(
        self,
        layer: Layer,
        names: tuple[str, str],
        queries: Points,
        size: int,
        heads: int,
        padding: Tensor | None,
        pairs: Tensor | None,
        causal: bool,
    ) -> None:
        (*batch, length), samples = queries._batch, math.prod(queries._batch[:-1])
        self.given = padding is not None or pairs is not None or bool(causal)
        self._length, self._causal = length, bool(causal) and pairs is None
        self._padding = self._pairs = None
        if padding is not None:
            padding = _as_scores(layer, names[0], padding, queries, (*batch, size))
            self._padding = padding.reshape(samples, size)
        if pairs is not None:
            shapes = (length, size), (samples * heads, length, size)
            pairs = _as_scores(layer, names[1], pairs, queries, *shapes)
            pairs = pairs.reshape(*((1, 1) if pairs.ndim == 2 else (samples, heads)), length, size)
            self._pairs = pairs + _future(length, size, pairs) if causal else pairs

    def for_attention(self) -> tuple[Tensor | None, bool]:
        """What to add to the scores [B, heads, L, S], or else whether attention is causal."""
        if self._padding is None:
            return self._pairs, self._causal
        scores = self._padding[:, None, None]
        if self._causal:
            return scores + _future(self._length, scores.shape[-1], scores), False
        return scores if self._pairs is None else scores + self._pairs, False

    def screened(self, q: Points, k: Points, v: Points) -> tuple[Points, Points, Points, Tensor]:
        """The origin in place of each invalid point, and the queries whose output must be NaN.

        A NaN would spread to the queries from which it is hidden, and to every weight's gradient.
        An invalid query is padding, with a finite output, if it is all zeros or hidden from all.
        """
        bad_queries = _invalid(q)
        bad_keys = bad_queries if k is q else _invalid(k)
        bad_keys = bad_keys if v is k else bad_keys | _invalid(v)
        unused, unseen = bad_keys, torch.zeros_like(bad_keys)
        if self._padding is not None:
            padding = self._padding.reshape(bad_keys.shape)
            unused, unseen = bad_keys | (padding == -math.inf), padding <= _HIDING
        visible = None if self._pairs is None else (self._pairs > _HIDING).any(1)
        if visible is not None:
            by_any = visible.any(1).expand(math.prod(bad_keys.shape[:-1]), -1)
            unseen = unseen | ~by_any.reshape(bad_keys.shape)
        filler = _zeros(q) | unseen if k is q else _zeros(q)
        seeing = self._sees(bad_keys & ~unseen, visible)
        spoilt = (bad_queries & ~filler) | (~bad_queries & seeing)  # ONNX has no `where` on bools
        keys = _with_origins(k, unused)
        values = keys if v is k else _with_origins(v, unused)
        same = k is q and self._padding is None  # a valid point that is padding still asks
        return keys if same and v is k else _with_origins(q, bad_queries), keys, values, spoilt

    def _sees(self, marked: Tensor, visible: Tensor | None) -> Tensor:
        """Which queries [..., L or 1] see a marked key [..., S]; `visible` is [B or 1, L, S]."""
        *batch, size = marked.shape
        if visible is not None:
            rows = marked.reshape(math.prod(batch), size).float()
            counts = torch.einsum("bls,bs->bl", visible.float(), rows)
            return counts.reshape(*batch, self._length) > 0
        if not self._causal:
            return marked.any(-1, keepdim=True)
        earlier = torch.nn.functional.pad(marked.cumsum(-1), (1, 0))
        ends = torch.arange(1, self._length + 1, device=marked.device).clamp_max(size)
        return earlier[..., ends] > 0


def _as_scores(layer: Layer, name: str, mask: Any, x: Points, *shapes: tuple[int, ...]) -> Tensor:
    """What `mask` adds to the scores, if it is of bools or floats and has one of these shapes."""
    if not isinstance(mask, Tensor) or not (mask.dtype == torch.bool or mask.is_floating_point()):
        got = mask.dtype if isinstance(mask, Tensor) else type(mask).__name__
        raise TypeError(
            f"{layer}: {name} must be a tensor of bools, where True hides, or of floats to add to "
            f"the scores; got {got}"
        )
    expect_dense(layer, name, mask)
    expect_device(layer, name, mask, "the input", x._tensor)
    if not any(tuple(mask.shape) == shape for shape in shapes):
        wanted = " or ".join(str(list(shape)) for shape in shapes)
        raise ValueError(f"{layer}: {name} must have shape {wanted}, got {list(mask.shape)}")
    return (torch.where(mask, -math.inf, 0.0) if mask.dtype == torch.bool else mask).to(x.dtype)


def _future(length: int, size: int, like: Tensor) -> Tensor:
    return like.new_full((length, size), -math.inf).triu(1)


def take_unchecked(layer: Layer, x: Tensor | Points, m: Manifold) -> Points:
    """`take_points`, but `validate()` lets invalid points pass, since they may be padding."""
    if not modes.validating:
        return layer.take_points(x, m)
    with validate(False):
        return layer.take_points(x, m)


def _invalid(x: Points) -> Tensor:
    with torch.no_grad():
        return ~x.coords().isfinite().all(-1)


def _zeros(x: Points) -> Tensor:
    return (x._tensor == 0).reshape(*x._batch, math.prod(x._tensor.shape[len(x._batch) :])).all(-1)


def _filled(x: Tensor, places: Tensor, filling: Tensor | float) -> Tensor:
    return torch.where(places.reshape(places.shape + (1,) * (x.ndim - places.ndim)), filling, x)


def _with_origins(x: Points, places: Tensor) -> Points:
    """The points that a layer has taken, with the origin in the marked places."""
    if x._has_coords():
        return x._with_tensor(_filled(x._tensor, places, 0))
    origin = x.manifold._origin_like(x._tensor).detach()
    return Points(x.manifold, _filled(x._tensor, places, origin))


class Spoilt(Points):
    """Points that are NaN in some places, from which no gradient comes back.

    The NaN comes last, since a formula on it would give a learned curvature a NaN gradient.
    """

    def __init__(self, x: Points, places: Tensor) -> None:
        super().__init__(x.manifold, x._tensor)
        self.bound, self._form, self._clean, self._places = x.bound, x._form, x, places
        if x._form == "held":
            self._holder = x._holder

    def points(self) -> Tensor:
        return _filled(self._clean.points(), self._places, math.nan)

    def coords(self) -> Tensor:
        return _filled(self._clean.coords(), self._places, math.nan)

    def held(self, arithmetic: Arithmetic) -> Tensor:
        return _filled(self._clean.held(arithmetic), self._places, math.nan)
