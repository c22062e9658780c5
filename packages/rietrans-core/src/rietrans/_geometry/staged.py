"""A response in two stages, for any geometry: work per point, then work per (point, weight)."""

import abc
import math
from typing import Any, TypeGuard

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.manifold import Manifold
from rietrans._torch.internals import traced, transformed
from rietrans.kernels.fields import gather_fields
from rietrans.kernels.numerics import base_coords
from rietrans.kernels.vectors import flat_offset

Stage = tuple[Any, ...]

_PAIR_ENTRIES = 1 << 22


class StagedManifold(Manifold):
    """A manifold whose response has a closed form in two stages.

    The layers use the stages directly. A convolution prepares each point once however many fields
    hold it, and `Sequential` can skip a point that the dtype could not hold. The required members
    stay as they are, and the conformance kit compares the stages with them.

    Examples:
        >>> m = rietrans.manifold("sphere", 3)
        >>> x, weight, bias = m.random(5), torch.randn(4, 1, 3), torch.randn(4, 1)
        >>> m.respond(m.stage(x), None, weight, bias).shape
        torch.Size([5, 4])
    """

    pair_size: int = 1
    """About how many numbers `respond` holds for a point and a weight; it sets a part's size."""

    reads_origin: bool = False
    """Whether, after `stage_coords`, −1 in `fields` is the origin. It saves a padded copy."""

    _kind = "staged"
    _has_stages = True  # unless a subclass has changed the geometry

    @abc.abstractmethod
    def stage(self, x: Tensor) -> Stage:
        """What each of the points [M, *point_shape] needs once: a tuple of tensors [M, ...].

        An invalid point must lead to NaN.
        """

    def stage_coords(self, c: Tensor) -> Stage:
        """Prepare the points `exp0(c)`, for `c` of shape [M, dim]."""
        return self.stage(self.exp0(c))

    @abc.abstractmethod
    def respond(self, stage: Stage, fields: Tensor | None, weight: Tensor, bias: Tensor) -> Tensor:
        """The responses [N, K], for `weight` [K, C, dim] and `bias` [K, C].

        Channel c of sample n is the point `fields[n, c]`, or the point n·C + c without `fields`.
        `gather_fields` arranges them so. No column of `fields` names a point twice.
        """

    def respond_faded(
        self, stage: Stage, fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        """`respond`, with the step from each P to each point put through `fade_step`.

        A subclass that writes its own response, and neither this nor `fade_step`, does not fade.
        """
        raise NotImplementedError(f"{self} has stages and a fade_step, so it needs respond_faded")

    def response(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if not self._has_stages:
            return Manifold.response(self, x, weight, bias)
        batch = x.shape[: x.ndim - len(self.point_shape) - 1]
        stage = self.stage(x.flatten(0, len(batch)))
        return self.respond(stage, None, weight, bias).reshape(*batch, weight.shape[0])


def is_affine(m: Manifold) -> bool:
    """Whether the responses are an affine function of the input's coordinates."""
    return m._route == "affine"


def _is_staged(m: Manifold) -> TypeGuard[StagedManifold]:
    """Whether its stages are its response, which a subclass may have replaced."""
    return m._route == "staged"


def reads_origin(m: Manifold) -> bool:
    return _is_staged(m) and m.reads_origin


def stage_for(m: Manifold, rows: Tensor, coords: bool) -> Stage:
    """Prepare points or, if `coords`, the points with these coordinates."""
    if _is_staged(m):
        staged = m.stage_coords(rows) if coords else m.stage(rows)
        if isinstance(staged, Tensor):
            raise TypeError(f"{m}: a stage must be a tuple of tensors; return (x,) for one")
        return staged
    if is_affine(m):
        return (rows if coords else m.log0(rows),)
    return (m.exp0(rows) if coords else rows,)


def faded_response(m: Manifold, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Σ over channels of ⟨fade_step(the step from P to x), z⟩, in the shapes of `response`."""
    x = m._nan_if_invalid(x).unsqueeze(-len(m.point_shape) - 2)
    steps = Arithmetic(m, x.dtype).offset(m.exp0(base_coords(weight, bias)), x)
    return (m.fade_step(steps) * weight).sum((-2, -1))


def respond_for(
    m: Manifold,
    staged: Stage,
    fields: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    fade: bool = False,
) -> Tensor:
    """The responses [N, K] to what `stage_for` gave; `StagedManifold.respond` has the shapes."""
    fade = fade and m._fades
    if _is_staged(m) and m._has_pair_kernels and m.pair_size == 1:  # which bound their own memory
        return (m.respond_faded if fade else m.respond)(staged, fields, weight, bias)
    channels = weight.shape[1]
    if is_affine(m):
        c = gather_fields(staged[0], fields, channels).flatten(1)
        return torch.nn.functional.linear(c, weight.flatten(1), flat_offset(weight, bias))

    def part(fields: Tensor | None) -> Tensor:
        if _is_staged(m):
            return (m.respond_faded if fade else m.respond)(staged, fields, weight, bias)
        x = gather_fields(staged[0], fields, channels)
        return faded_response(m, x, weight, bias) if fade else m.response(x, weight, bias)

    # A product's stages are nested, and each factor bounds its own memory.
    if not isinstance(staged[0], Tensor) or traced() or transformed():
        return part(fields)
    # Plain PyTorch holds numbers, or tangent vectors, for each (input, weight) pair.
    pair = m.pair_size if _is_staged(m) else math.prod(m.point_shape)
    rows = len(staged[0]) // channels if fields is None else len(fields)
    if rows <= (step := max(1, _PAIR_ENTRIES // (bias.numel() * pair))):
        return part(fields)
    if fields is None:
        fields = torch.arange(rows * channels, device=weight.device).view(rows, channels)
    return torch.cat([checkpoint(part, some, use_reentrant=False) for some in fields.split(step)])
