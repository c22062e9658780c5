"""Checks that the methods describe one Riemannian geometry."""

import math

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans._geometry.product import Product
from rietrans.testing._sample import BATCH, EXACT, Sample, expect, expect_close, expect_same_points


def members_are_consistent(m: Manifold) -> None:
    expect(isinstance(m.dim, int) and m.dim > 0, f"dim must be a positive int, not {m.dim!r}")
    expect(isinstance(m.point_shape, tuple), "point_shape must be a tuple")
    expect(m.radius > 0, "radius must be positive")
    expect(0 < m.radius_share <= 1, "radius_share must lie in (0, 1]")
    shape = tuple(m.origin().shape)
    expect(shape == m.point_shape, f"origin() has shape {shape}, not point_shape {m.point_shape}")
    m.check(m.origin())


def basis_is_orthonormal(m: Manifold) -> None:
    s = Sample(m)
    a, b = s.coords(), s.coords()
    expect_close("to_coords(from_coords(c))", m.to_coords(m.from_coords(a)), a)
    for what, c in (("lengths", a), ("angles", a + b)):
        product = m.inner(s.origin(), m.from_coords(a), m.from_coords(c))
        expect_close(f"{what} of from_coords(c) at the origin", product, (a * c).sum(-1))


def exp0_and_log0_agree_with_exp_and_log(m: Manifold) -> None:
    s = Sample(m)
    c = s.coords()
    x = m.exp0(c)
    m.check(x)
    expect_same_points("exp0 against exp", s, x, m.exp(s.origin(), m.from_coords(c)))
    expect_close("log0(exp0(c))", m.log0(x), c)
    expect_close("log0 against log", m.to_coords(m.log(s.origin(), x)), c)
    expect_close("the distance of exp0(c) from the origin", m.dist(s.origin(), x), c.norm(dim=-1))


def radius_is_safe(m: Manifold) -> None:
    c = Sample(m).directions() * (length := min(0.95 * m.radius, 4 * m.unit))
    for got, wanted in zip(m.log0(m.exp0(c)), c, strict=True):
        expect_close(f"log0(exp0(c)) at the length {length:.3g}", got, wanted, 1e-4)


def dtype_radius_is_safe(m: Manifold) -> None:
    """`Exp0` hands on coordinates of this length in place of their points."""
    for dtype in (torch.float32, torch.float64):
        radius = m.dtype_radius(dtype)
        if radius is None:
            continue
        length = min(torch.as_tensor(radius).item(), 0.95 * m.radius, 1e6)
        c = (torch.nn.functional.normalize(Sample(m).coords(20), dim=-1) * length).to(dtype)
        expect_close(f"log0(exp0(c)) at the dtype_radius of {dtype}", m.log0(m.exp0(c)), c, 1e-2)


def exp_and_log_invert_each_other(m: Manifold) -> None:
    s = Sample(m)
    p, x = s.points(), s.points()
    v = m.log(p, x)
    m.check(m.exp(p, v))
    expect_same_points("exp(p, log(p, x))", s, m.exp(p, v), x)
    expect_close("log(p, exp(p, v))", m.log(p, m.exp(p, v / 2)), v / 2)


def log_is_right_at_the_cut_locus(m: Manifold) -> None:
    """Where geodesics stop being shortest at `radius`, `log` must still pick one of them."""
    if m.radius == math.inf:
        return
    s = Sample(m)
    axes = torch.linspace(0, m.dim - 1, 4 * BATCH).round().long()
    p, c = s.points(len(axes)), m.radius * torch.nn.functional.one_hot(axes, m.dim).double()
    v = m.transport(s.origin(), p, m.from_coords(c))
    before, beyond = (m.dist(p, m.exp(p, t * v)) / m.radius for t in (0.9, 1.1))
    returning = ((before - 0.9).abs() < 1e-3) & ((beyond - 0.9).abs() < 1e-3)
    if not returning.any():
        return
    for dtype in (torch.float32, torch.float64):
        start, end = p[returning].to(dtype), m.exp(p, v)[returning].to(dtype)
        step, what = m.log(start, end), f"at the cut locus in {dtype}"
        length = m.norm(start, step)
        expect_close(f"the length of log {what}", length, 0 * length + m.radius, 1e-3)
        expect_close(f"half of log {what}", m.log(start, m.exp(start, step / 2)), step / 2, 1e-3)
        gap = m.dist(m.exp(start, step), end).max().item()
        expect(gap <= 1e-3 * m.radius, f"exp(p, log(p, x)) {what} is {gap:.1e} from x")


def steps_fade_only_near_the_cut_locus(m: Manifold) -> None:
    if not m._fades or isinstance(m, Product):  # whose factors need not all fade
        return
    near = torch.nn.functional.normalize(Sample(m).coords(20), dim=-1) * m.radius / 2
    expect_close("fade_step halfway to the radius", m.fade_step(near), near)
    axes = m.radius * torch.eye(m.dim, dtype=torch.float64)
    before, beyond = (m.fade_step(m.log0(m.exp0(t * axes))) for t in (0.999, 1.001))
    jump = (before - beyond).norm(dim=-1).max().item() / m.radius
    expect(jump <= 0.01, f"fade_step jumps by {jump:.2g} radii at the cut locus")


def geodesics_are_shortest_and_even(m: Manifold) -> None:
    s = Sample(m)
    x, y = s.points(), s.points()
    length = m.dist(x, y)
    expect_close("dist against norm(x, log(x, y))", length, m.norm(x, m.log(x, y)))
    expect_close("dist(y, x)", m.dist(y, x), length)
    expect((m.dist(x, x) == 0).all(), "dist(x, x) is not exactly zero")
    between = m.dist(m.geodesic(x, y, 0.2), m.geodesic(x, y, 0.7))
    expect_close("the distance between two points of a geodesic", between, length / 2)


def transport_is_an_isometry(m: Manifold) -> None:
    s = Sample(m)
    p, q = s.points(), s.points()
    v, w = s.tangent(p), s.tangent(p)
    carried = m.transport(p, q, v)
    expect_close("lengths", m.norm(q, carried), m.norm(p, v))
    expect_close("angles", m.inner(q, carried, m.transport(p, q, v + w)), m.inner(p, v, v + w))
    expect_close("there and back", m.transport(q, p, carried), v)


def transport_carries_velocity(m: Manifold) -> None:
    s = Sample(m)
    p, q = s.points(), s.points()
    expect_close("transport(p, q, log(p, q))", m.transport(p, q, m.log(p, q)), -m.log(q, p))


def transport_is_parallel(m: Manifold) -> None:
    """Over a short step, it equals the derivative of log(q, exp(p, ·)) up to second order."""
    s = Sample(m)
    p = s.points()
    q, v, h = m.geodesic(p, s.points(), 1e-4), s.tangent(p), 1e-4
    wanted = (m.log(q, m.exp(p, h * v)) - m.log(q, m.exp(p, -h * v))) / (2 * h)
    expect_close("transport twists about the geodesic", m.transport(p, q, v), wanted, 3e-6)


def project_gives_valid_points(m: Manifold) -> None:
    s = Sample(m)
    x = s.points()
    expect_close("project of a valid point", m.project(x), x)
    m.check(m.project(x + 0.01 * x.abs().max() * s.normal(*x.shape)))


def mean_balances_the_points(m: Manifold) -> None:
    s = Sample(m)
    x, weights = s.points(BATCH, 2), s.normal(BATCH).exp()
    mean = m.mean(x, weights=weights)
    pull: Tensor = torch.tensordot(weights / weights.sum(), m.log(mean, x), 1)
    size = m.norm(mean, pull).max().item()
    expect(size <= EXACT * s.length, f"the logarithms at the mean sum to a length of {size:.1e}")


def response_equals_the_generic_one(m: Manifold) -> None:
    s = Sample(m)
    x, (weight, bias) = s.points(BATCH, 2), s.weights()
    wanted = Manifold.response(m, x, weight, bias)
    expect_close("response", m.response(x, weight, bias), wanted)
    tangent = torch.einsum("bcd,kcd->bk", m.log0(x), weight)
    expect_close("response with zero bias", m.response(x, weight, 0 * bias), tangent)


CHECKS = (
    members_are_consistent,
    basis_is_orthonormal,
    exp0_and_log0_agree_with_exp_and_log,
    radius_is_safe,
    dtype_radius_is_safe,
    exp_and_log_invert_each_other,
    log_is_right_at_the_cut_locus,
    steps_fade_only_near_the_cut_locus,
    geodesics_are_shortest_and_even,
    transport_is_an_isometry,
    transport_carries_velocity,
    transport_is_parallel,
    project_gives_valid_points,
    mean_balances_the_points,
    response_equals_the_generic_one,
)
