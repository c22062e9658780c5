"""Checks where random points near the origin never get: far out, at the edge, and the author's."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rietrans import nn
from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.manifold import Manifold
from rietrans._geometry.staged import is_affine, respond_for, stage_for
from rietrans.kernels.checks import DegeneratePointError
from rietrans.testing._sample import Sample, expect, expect_close, trained

_FAR = 1e-4  # far out, even float64 loses digits
_SATURATED = 1e-2  # each way may stop at a margin of its own from an edge


def _with_edges(m: Manifold) -> list[Manifold]:
    """The manifold or its factors, if they end. Points that `exp0` stops there are degenerate."""
    return [
        f for f in m.modules() if isinstance(f, Manifold) and f.has_edge and f.radius < math.inf
    ]


def _expect_response(
    where: str, m: Manifold, tolerance: float, x: Tensor, *weights: Tensor
) -> None:
    wanted = Manifold.response(m, x.unsqueeze(1), *weights)
    expect_close(f"response {where}", m.response(x.unsqueeze(1), *weights), wanted, tolerance)


def _expect_closed_forms(where: str, s: Sample, x: Tensor) -> None:
    """On points [N, *point]."""
    m, p = s.manifold, s.points(len(x))
    _expect_response(where, m, _FAR, x, *s.weights(channels=1))
    expect_close(f"log0 {where}", m.log0(x), m.to_coords(m.log(s.origin(), x)), _FAR)
    expect_close(f"dist {where}", m.dist(p, x), m.norm(p, m.log(p, x)), _FAR)
    own, generic = m.arithmetic(m, x.dtype), Arithmetic(m, x.dtype)
    steps = generic.offset(p, x)
    expect_close(f"offset {where}", own.offset(own.hold(p), own.hold(x)), steps, _FAR)
    start, step = (p, 0.9 * steps) if _with_edges(m) else (x, generic.offset(x, p) / 2)
    ends = own.release(own.shift(own.hold(start), step)), generic.shift(start, step)
    expect_close(f"shift {where}", m.log0(ends[0]), m.log0(ends[1]), _FAR)


def closed_forms_hold_far_out(m: Manifold) -> None:
    """For points and biases beyond the radius, which training reaches."""
    s = Sample(m)
    length = 1.3 * min(m.radius, 3 * m.unit)
    c, (weight, bias) = s.directions() * length, s.weights(channels=1)
    x, edged = m.exp0(c), _with_edges(m)
    _expect_closed_forms("at far points", s, x)
    if m.radius == math.inf:  # else the layers hand on no such coordinates
        staged = respond_for(m, stage_for(m, c, True), None, weight, bias)
        expect_close("stage_coords far out", staged, m.response(x.unsqueeze(1), weight, bias), _FAR)
    if not any(map(is_affine, edged)):  # whose response goes on in a straight line past the edge
        tolerance, generic = _SATURATED if edged else _FAR, m.exp(s.origin(), m.from_coords(c))
        expect_close("exp0 far out", m.log0(x), m.log0(generic), tolerance)
        _expect_response("with a long bias", m, tolerance, s.points(), weight, bias.sign() * length)


def _expect_finite(where: str, s: Sample, x: Tensor) -> None:
    """Of the layers' outputs and their parameters' gradients, for points [N, *point]."""
    m = s.manifold
    results = {"log0": m.log0(x), "dist": m.dist(x, s.origin().to(x.dtype))}
    with torch.random.fork_rng([]):
        layers = nn.MLR(m, 2), nn.Translation(m), nn.BatchNorm(m)
    for layer in layers:
        ready = s.seeded(layer).to(x.dtype).eval()
        results[name := type(layer).__name__] = out = ready(x)
        grads = torch.autograd.grad(out.sum(), trained(ready), materialize_grads=True)
        results[f"the gradient of {name}"] = torch.cat([grad.flatten() for grad in grads])
    for name, out in results.items():
        expect(out.isfinite().all(), f"{name} is not finite {where}, in {x.dtype}")


def _accepts(m: Manifold, x: Tensor) -> bool:
    try:
        with contextlib.suppress(DegeneratePointError):
            m.check(x)
    except ValueError:
        return False
    return True


def edge_points_give_finite_results(m: Manifold) -> None:
    """Those that `project` makes of tensors far from the manifold, if `check` accepts them."""
    s = Sample(m)
    far = torch.cat([s.origin() + 3 * s.entries(), 3 * s.normal(8, *m.point_shape)])
    for dtype in (torch.float32, torch.float64):
        x = m.project(far.to(dtype)).detach()
        x = x[torch.tensor([_accepts(m, one) for one in x])]
        _expect_finite("at an edge point that check() accepts", s, x)


def on_own_points(points: Callable[[Any], Tensor]) -> Callable[[Manifold], None]:
    def own_points_work(m: Manifold) -> None:
        s, x = Sample(m), points(m).detach()
        with contextlib.suppress(DegeneratePointError):
            m.check(x)
        x = x.reshape(-1, *m.point_shape)
        _expect_finite("at your points", s, x)
        x = m.project(x.double())
        _expect_closed_forms("at your points", s, x)
        gap = m.dist(m.exp0(m.log0(x)), x).max().item()
        expect(gap <= _FAR * m.unit, f"exp0(log0(x)) is {gap:.1e} from one of your points")

    return own_points_work


CHECKS = closed_forms_hold_far_out, edge_points_give_finite_results
