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
    """The manifold or its factors, if they end."""
    parts = [part for part in m.modules() if isinstance(part, Manifold)]
    return [part for part in parts if part.has_edge and part.radius < math.inf]


def _outside(s: Sample) -> Tensor:
    return torch.cat([s.origin() + 3 * s.entries(), 3 * s.normal(8, *s.manifold.point_shape)])


def far_coords(s: Sample) -> Tensor:
    """Mostly beyond the radius. If the manifold ends, they stay well inside its edge."""
    m = s.manifold
    c = s.directions() * 1.3 * min(m.radius, 3 * m.unit)
    if not _with_edges(m):
        return c
    c = 0.8 * m.log0(torch.cat([m.exp0(2 * c), m.project(_outside(s))])).detach()
    return c[c.norm(dim=-1) < 4 * m.unit]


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
    a, generic = m.arithmetic(m, x.dtype), Arithmetic(m, x.dtype)
    for way, start, end in (("to", p, x), ("from", x, p)):
        step, what = generic.offset(start, end), f"{way} the point, {where}"
        expect_close(f"offset {what}", a.offset(a.hold(start), a.hold(end)), step, _FAR)
        ends = a.release(a.shift(a.hold(start), 0.9 * step)), generic.shift(start, 0.9 * step)
        expect_close(f"shift {what}", m.log0(ends[0]), m.log0(ends[1]), _FAR)
    rows, base, ones = a.hold(x.unsqueeze(1)), a.hold(p[:1]), x.new_ones(len(x), 1)
    passes: dict[str, Callable[[Any], Tensor]] = {
        "sum_embedded": lambda cls: cls.sum_embedded(a, rows, ones),
        "sum_offsets": lambda cls: torch.column_stack(cls.sum_offsets(a, base, rows, ones)),
        "rescale": lambda cls: a.log0(cls.rescale(a, base, rows, ones[0] / 2, base)),
    }
    for name, by in passes.items():
        expect_close(f"{name} {where}", by(type(a)), by(Arithmetic), _FAR)


def closed_forms_hold_far_out(m: Manifold) -> None:
    """For points and biases beyond the radius, which training reaches."""
    s, edged = Sample(m), _with_edges(m)
    c, (weight, bias) = far_coords(s), s.weights(channels=1)
    x = m.exp0(c)
    _expect_closed_forms("beyond the radius" if m.radius < math.inf else "far out", s, x)
    generic = m.exp(s.origin(), m.from_coords(c))
    expect_close("exp0 far out", m.log0(x), m.log0(generic), _FAR)
    if m.radius == math.inf:  # else the layers hand on no such coordinates
        staged = respond_for(m, stage_for(m, c, True), None, weight, bias)
        expect_close("stage_coords far out", staged, m.response(x.unsqueeze(1), weight, bias), _FAR)
    if not any(map(is_affine, edged)):  # whose response goes on in a straight line past the edge
        bias, tolerance = (
            bias.sign() * 1.3 * min(m.radius, 3 * m.unit),
            _SATURATED if edged else _FAR,
        )
        _expect_response("with a long bias", m, tolerance, s.points(), weight, bias)


def _expect_finite(where: str, s: Sample, x: Tensor) -> None:
    """Of the layers' outputs and gradients, for points [N, *point]."""
    m, x = s.manifold, x.clone().requires_grad_()
    results = {"log0": m.log0(x), "dist": m.dist(x, s.origin().to(x.dtype))}
    with torch.random.fork_rng([]):
        layers = nn.MLR(m, 2), nn.Translation(m), nn.BatchNorm(m)
    for layer in layers:
        ready = s.seeded(layer).to(x.dtype).eval()
        results[name := type(layer).__name__] = out = ready(x)
        grads = torch.autograd.grad(out.sum(), [x, *trained(ready)], materialize_grads=True)
        results[f"the input's gradient of {name}"] = grads[0]
        results[f"a parameter's gradient of {name}"] = torch.cat([g.flatten() for g in grads[1:]])[
            None
        ]
    for name, out in results.items():
        if len(bad := (~out.isfinite()).nonzero()):
            point = f", such as {x.detach()[bad[0, 0]]}" * (len(out) == len(x))
            raise AssertionError(f"{name} is not finite {where}, in {x.dtype}{point}")


def _accepts(m: Manifold, x: Tensor) -> bool:
    try:
        with contextlib.suppress(DegeneratePointError):
            m.check(x)
    except ValueError:
        return False
    return True


def edge_points_give_finite_results(m: Manifold) -> None:
    """Those that `project` makes of tensors far from the manifold, with and without its margin."""
    s = Sample(m)
    for dtype in (torch.float32, torch.float64):
        x = m.project(_outside(s).to(dtype)).detach()
        x = torch.cat([x, x * (x.abs() > 1e-5 * s.origin().abs().max())])
        x = x[torch.tensor([_accepts(m, one) for one in x])]
        _expect_finite("at an edge point that check() accepts", s, x)


def on_own_points(points: Any) -> Callable[[Manifold], None]:
    def own_points_work(m: Manifold) -> None:
        s, x = Sample(m), torch.as_tensor(points(m) if callable(points) else points).detach()
        with contextlib.suppress(DegeneratePointError):
            m.check(x)
        x = x.reshape(-1, *m.point_shape)
        _expect_finite("at your points", s, x)
        x = m.project(x.double())
        gap = m.dist(m.exp0(m.log0(x)), x).max().item()
        expect(gap <= _FAR * m.unit, f"exp0(log0(x)) is {gap:.1e} from one of your points")
        inside = m.exp0(0.9 * m.log0(x)) if _with_edges(m) else x  # an edge is ill-conditioned
        _expect_closed_forms("near your points", s, inside)

    return own_points_work


CHECKS = closed_forms_hold_far_out, edge_points_give_finite_results
