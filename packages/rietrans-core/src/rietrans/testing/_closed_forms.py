"""Checks that whatever a geometry has made faster equals what its required members give."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from rietrans import nn
from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.average import Average
from rietrans._geometry.manifold import Manifold
from rietrans._geometry.rows import RowArithmetic
from rietrans._geometry.staged import faded_response, reads_origin, respond_for, stage_for
from rietrans.testing._sample import BATCH, EXACT, Sample, expect, expect_close


class RequiredOnly(Manifold):
    """A geometry without its closed forms and kernels, as far as its required members have none."""

    def __init__(self, m: Manifold) -> None:
        super().__init__()
        self.m, self.dim, self.point_shape = m, m.dim, m.point_shape
        self.radius, self.unit = m.radius, m.unit

    def origin(self, **like: Any) -> Tensor:
        return self.m.origin(**like)

    def to_coords(self, v: Tensor) -> Tensor:
        return self.m.to_coords(v)

    def from_coords(self, c: Tensor) -> Tensor:
        return self.m.from_coords(c)

    def exp(self, p: Tensor, v: Tensor) -> Tensor:
        return self.m.exp(p, v)

    def log(self, p: Tensor, x: Tensor) -> Tensor:
        return self.m.log(p, x)

    def inner(self, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
        return self.m.inner(p, v, w)

    def transport(self, p: Tensor, q: Tensor, v: Tensor) -> Tensor:
        return self.m.transport(p, q, v)

    def project(self, x: Tensor) -> Tensor:
        return self.m.project(x)

    def carry_weight(self, p: Tensor, v: Tensor) -> Tensor:
        return self.m.carry_weight(p, v)


def _expect_agreement(what: str, s: Sample, f: Callable[..., Tensor], *inputs: Tensor) -> None:
    """Of `f(manifold, *inputs)` and its gradients, with and without the closed forms."""
    _expect_same(what, s, f, (s.manifold, RequiredOnly(s.manifold)), inputs)


def _expect_same(
    what: str, s: Sample, f: Callable[..., Tensor], ways: Sequence[Any], inputs: Sequence[Tensor]
) -> None:
    results, probe = [], None
    for way in ways:
        leaves = [x.detach().requires_grad_() for x in inputs]
        out = f(way, *leaves)
        probe = s.normal(*out.shape) if probe is None else probe
        results.append([out, *torch.autograd.grad(out, leaves, probe, materialize_grads=True)])
    for i, (got, wanted) in enumerate(zip(*results, strict=True)):
        expect_close(f"the gradient of input {i} of {what}" if i else what, got, wanted)


def stages_equal_the_required_members(m: Manifold) -> None:
    """From points and from coordinates, on fields that share points as a convolution's do."""
    s, fields = Sample(m), torch.tensor([[0, 1], [1, 2], [2, 0]])

    def from_points(m: Manifold, c: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return respond_for(m, stage_for(m, m.exp0(c), False), fields, weight, bias)

    def from_coords(m: Manifold, c: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return respond_for(m, stage_for(m, c, True), fields, weight, bias)

    _expect_agreement("respond after stage", s, from_points, s.coords(3), *s.weights(2))
    _expect_agreement("respond after stage_coords", s, from_coords, s.coords(3), *s.weights(2))


def faded_responses_follow_fade_step(m: Manifold) -> None:
    """On points that are far enough out to fade."""
    if not m._fades:
        return
    s = Sample(m)
    c = torch.nn.functional.normalize(s.coords(BATCH, 2), dim=-1) * 0.85 * m.radius

    def staged(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return respond_for(m, stage_for(m, x.flatten(0, 1), False), None, weight, bias, True)

    def call(way: Any, c: Tensor, weight: Tensor, bias: Tensor) -> Any:
        return way(m.exp0(c), weight, bias / 4)

    _expect_same("respond_faded", s, call, (staged, partial(faded_response, m)), [c, *s.weights()])


def arithmetic_equals_the_required_members(m: Manifold) -> None:
    s = Sample(m)

    def shifted(m: Manifold, p: Tensor, c: Tensor) -> Tensor:
        a = m.arithmetic(m, p.dtype)
        moved = a.renormalise(a.shift(a.exp0(p), c))
        return torch.stack([a.log0(moved), m.log0(a.release(moved))])

    def offset(m: Manifold, p: Tensor, x: Tensor) -> Tensor:
        a = m.arithmetic(m, p.dtype)
        return a.offset(a.hold(m.exp0(p)), a.exp0(x))

    _expect_agreement("shift", s, shifted, s.coords(2), s.coords(2) / 2)
    _expect_agreement("offset", s, offset, s.coords(2), s.coords(2))


def passes_equal_their_steps(m: Manifold) -> None:
    """An arithmetic's passes over all points give what its single steps give."""
    s, a = Sample(m), m.arithmetic(m, torch.float64)

    def passes(cls: Any, p: Tensor, x: Tensor, weights: Tensor, q: Tensor) -> Tensor:
        p, x, q = map(a.exp0, (p, x, q))
        moved = a.log0(cls.rescale(a, p, x, weights[0], q))
        parts = moved, *cls.sum_offsets(a, p, x, weights), cls.sum_embedded(a, x, weights)
        return torch.cat([part.flatten() for part in parts])

    inputs = s.coords(2) / 2, s.coords(3, 2) / 2, s.normal(3, 2).sigmoid(), s.coords(2) / 2
    what = "rescale, sum_offsets and sum_embedded"
    _expect_same(what, s, passes, (type(a), Arithmetic), inputs)


def fused_layers_equal_their_steps(m: Manifold) -> None:
    """`Moves` with their `curvature`, and `reads_origin`, give what the plain methods give."""
    if not (issubclass(m.arithmetic, RowArithmetic) or reads_origin(m)):
        return
    s, relu = Sample(m), nn.Activation(m, torch.relu)
    with torch.random.fork_rng([]):
        first = nn.Conv1d(m, m, 1, 1, 2, padding=1), nn.BatchNorm(m, 1), relu
        block = nn.Residual(m, nn.Sequential(nn.BatchNorm(m, 1), relu, nn.BatchNorm(m, 1)))
        network = s.seeded(nn.Sequential(nn.Exp0(m, None), *first, block, relu, nn.Log0(m)))
    norm = s.seeded(nn.Sequential(nn.Exp0(m, None), nn.BatchNorm(m, momentum=0), nn.Log0(m)))

    def run(plain: bool, c: Tensor) -> Tensor:
        with ExitStack() as stack:
            for name in ("_fuses", "_has_hessian") * plain:
                stack.enter_context(mock.patch.object(m.arithmetic, name, return_value=False))
            if plain and reads_origin(m):
                stack.enter_context(mock.patch.object(type(m), "reads_origin", False))
            parts = network(c), norm.train()(c), norm.eval()(3 * c)  # so far out, steps fade
            out = torch.cat([part.flatten() for part in parts])
            return torch.cat([out, torch.autograd.grad(out.sin().sum(), c)[0].flatten()])

    c = s.coords(2, 1, m.dim + 1).requires_grad_()
    expect_close("a network with norms and a residual sum", run(False, c), run(True, c))


def the_embedding_keeps_points_and_short_distances(m: Manifold) -> None:
    s, a = Sample(m), m.arithmetic(m, torch.float64)
    c, short = s.coords(BATCH), s.coords(2, BATCH) * 1e-3
    vectors, signs = a.embed(a.exp0(c)), c.new_tensor(a.signs)
    expect(vectors.shape == (BATCH, len(signs)), f"{len(signs)} signs, but {list(vectors.shape)}")
    expect_close("unembed of embed", a.log0(a.unembed(vectors)), c)
    origin = a.log0(a.unembed(0 * vectors)).abs().max().item()
    expect(origin <= EXACT * s.length, "unembed of zero is not the origin")
    chord = (signs * a.embed(a.exp0(short)).diff(dim=0)[0].square()).sum(-1)
    error = (chord / m.dist(*m.exp0(short)).square() - 1).abs().max().item()
    expect(error <= 1e-2, f"near the origin, the squared chord is off dist² by {error:.1e}")


def attention_gets_the_embedding(m: Manifold) -> None:
    """Near the origin, where `embed_coords` shortens nothing."""
    s, a = Sample(m), m.arithmetic(m, torch.float64)
    ways = a.embed_coords, lambda c: a.embed(a.exp0(c))
    _expect_same("embed_coords", s, lambda way, c: way(c), ways, [s.coords(BATCH) / 2])


def cdist_equals_dist(m: Manifold) -> None:
    s, a = Sample(m), m.arithmetic(m, torch.float64)

    def distances(cls: Any, c: Tensor, d: Tensor) -> Tensor:
        return cls.all_distances(a, m.exp0(c), m.exp0(d))  # type: ignore[no-any-return]

    inputs = s.coords(2, 3), s.coords(2, 2)
    _expect_same("all_distances", s, distances, (type(a), Arithmetic), inputs)


def means_keep_to_their_segments(m: Manifold) -> None:
    s, a = Sample(m), m.arithmetic(m, torch.float64)
    x, segments = s.points(BATCH), torch.tensor([2, 0, 2, 2, 0])
    average = Average(x.new_tensor([0.2, 0.5, 0.3, 0.5, 0.5]), segments, 3)
    means = a.release(a.mean(a.hold(x), average))
    expect(means.shape == (3, *m.point_shape), f"three segments give the shape {list(means.shape)}")
    pull = m.norm(means, average.of(m.log(means[segments], x))).max().item()
    expect(pull <= EXACT * s.length, f"the logarithms at a segment's mean average to {pull:.1e}")
    expect(m.dist(means[1], s.origin()) <= EXACT, "an empty segment's mean is not the origin")


CHECKS = (
    stages_equal_the_required_members,
    faded_responses_follow_fade_step,
    arithmetic_equals_the_required_members,
    passes_equal_their_steps,
    fused_layers_equal_their_steps,
    the_embedding_keeps_points_and_short_distances,
    attention_gets_the_embedding,
    cdist_equals_dist,
    means_keep_to_their_segments,
)
