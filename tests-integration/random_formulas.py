"""Seeded random formulas, which use all that a formula may, and stay well conditioned."""

import functools
import random

import torch

from rietrans.extend import dot, formula, keep, smooth

UNARY = [
    lambda x: -x,
    lambda x: x.abs(),
    lambda x: x.relu(),
    lambda x: x.tanh(),
    lambda x: torch.sin(3 * x),
    lambda x: (5 * x).cos(),
    lambda x: x.tanh().exp(),
    lambda x: x.clamp(-0.4, 0.7).expm1(),
    lambda x: (0.3 + x * x).log(),
    lambda x: x.square().log1p(),
    lambda x: (1 + x**2).sqrt(),
    lambda x: (2 + x.sin()).rsqrt(),
    lambda x: (2 + x.cos()) ** -1.5,
    lambda x: x.tanh().sinh() + x.tanh().cosh(),
    lambda x: (0.9 * x.tanh()).acos(),
    lambda x: x * x.detach().tanh(),
    keep,
    smooth(lambda x: (x.sin() * x.cos(), (2 * x).cos())),
]
BINARY = [
    lambda x, y: x + y,
    lambda x, y: x - 0.7 * y,
    lambda x, y: x * y.tanh(),
    lambda x, y: x / (1 + y * y),
    lambda x, y: torch.atan2(x, y.cos() - 1.5 * y.sin() + 0 * x) * x.sin().square(),
    lambda x, y: torch.where((x < 0.13) & ~(y >= 0.21) | (x > 0.9), x, y),
    lambda x, y: (x <= y + 0.05) * y + x,
]
ACROSS = [
    lambda v, w: dot(v, w) / (1 + dot(v, v)),
    lambda v, w: (v * w.tanh()).sum(-1, keepdim=True).tanh(),
    lambda v, w: dot(v, w).tanh() / (1 + v.detach().abs().amax(-1, keepdim=True)),
    lambda v, w: (v - 9).detach().amax(-1, keepdim=True).sin(),
]


def body(seed, x, y, scale, short, number):
    choose = random.Random(seed).choice
    scalars = [x[..., :1], scale * number, *short.split(1, -1)]
    vectors, shorts = [x[..., 1:], y], [short, torch.cat([scale, short[..., :2]], -1)]
    for _ in range(14):
        kind = choose([scalars, vectors, vectors, shorts])
        first = choose(kind[-3:])
        match choose("ubbsa"):
            case "u":
                kind.append(choose(UNARY)(first))
            case "b":
                kind.append(choose(BINARY)(first, choose(kind)))
            case "s":
                kind.append(choose(BINARY)(first, choose(scalars)))
            case "a":
                scalars.append(choose(ACROSS)(first, choose(kind)))
    if seed % 5 == 0:  # a slice that reaches into the n entries
        scalars.append(scalars[-1] + vectors[-1][..., :1])
    scalar = scalars[-1] + dot(shorts[-1], short) + x[..., :1] * scale
    vector = vectors[-1] * scalar.cos() + x[..., 1:] * y
    results = vector, dot(vector, y), torch.cat([shorts[-1], vector], -1), short * dot(vector, y)
    return results[seed % 4]


@functools.cache
def random_formula(seed):
    @formula(f"test_random_{seed}", "n+1, n, 1, 3", summed=seed % 3 == 0)
    def function(x, y, scale, short, number):
        return body(seed, x, y, scale, short, number)

    return lambda *tensors: function(*tensors, 0.37)


def random_inputs(seed):
    """Of sizes and ways of broadcasting that vary with the seed."""
    choose, generator = random.Random(-seed).choice, torch.Generator().manual_seed(seed)
    n, count, groups = choose([1, 2, 5, 16, 17, 40, 130]), choose([1, 7, 70]), choose([1, 3])
    batches = [(count, groups), (count, groups), (groups,), (), (count, 1)]
    shapes = [(count, groups, n + 1), *((*choose(batches), size) for size in (n, 1, 3))]
    return [torch.randn(s, generator=generator).double() / s[-1] ** 0.25 for s in shapes]
