"""Puts packed branches around a common centre, by sliding each inwards until it touches another.

Two balls stand for a branch. Its *body* holds the centres of all its nodes, and its *halo* all
their balls. Halos may overlap, but no body may reach into another's halo. A ball is a row: the
centre, as seen from the branch's top node, and then the radius.
"""

import math

from rietrans.kernels.cpu.jit import helper, kernel, reduction
from rietrans.kernels.cpu.lanes import Array

TRIES = 8
"""Random directions for each branch."""

Balls = tuple[Array, Array]
"""Bodies and halos."""


@reduction
def _clearance(way: Array, lead: Array, radius: float, others: Array, count: int) -> float:
    """The t from which on a ball at t · way + lead is clear of the first `count` others."""
    least, last = 0.0, len(way)
    for s in range(count):
        along = aside = 0.0
        for k in range(last):
            along += way[k] * (others[s, k] - lead[k])
        for k in range(last):  # by differences, since a ball may be 1e15 of its radii away
            aside += (others[s, k] - lead[k] - along * way[k]) ** 2
        depth = (radius + others[s, last]) ** 2 - aside
        if depth > 0:
            least = max(least, along + math.sqrt(depth))
    return least


@helper
def _apart(a: Array, b: Array) -> float:
    square = 0.0
    for k in range(len(a) - 1):
        square += (a[k] - b[k]) ** 2
    return math.sqrt(square)


@helper
def _enclose(balls: Array, count: int, out: Array) -> float:
    """A small ball around the first `count`. Returns the radius that one around 0 needs."""
    last, around_zero = len(out) - 1, 0.0
    for k in range(last + 1):
        out[k] = balls[0, k]
    for s in range(count):
        gap, radius = _apart(out, balls[s]), balls[s, last]
        grown = max(out[last], radius, (gap + out[last] + radius) / 2)
        share = min(1.0, (grown - out[last]) / gap) if gap else 0.0
        for k in range(last):
            out[k] += share * (balls[s, k] - out[k])
        out[last] = grown
        around_zero = max(around_zero, _apart(balls[0], balls[s]) + radius)
    if around_zero < out[last]:
        out[:], out[last] = 0, around_zero
    return around_zero


@helper
def _slide(own: Balls, placed: Balls, count: int, ways: Array, room: Array) -> float:
    """Add a branch to the `count` placed ones, in the best way. It gives −1 if that mirrors it."""
    (body, halo), last = own, len(own[0]) - 1
    way, lead, zero = room[0], room[1], room[2]
    best, best_sign, lopsided = math.inf, 1.0, _apart(body, halo)
    for attempt in range(-2 if lopsided else 0, len(ways)):
        # Where the halo leans outwards, the body comes nearest.
        lean = 0.0
        for k in range(last):
            leaning = (halo[k] - body[k]) / lopsided * (2 * attempt + 3) if attempt < 0 else 0.0
            way[k] = leaning if attempt < 0 else ways[attempt, k]
            lean += way[k] * (halo[k] - body[k])
        sign = math.copysign(1.0, lean)
        for k in range(last):
            lead[k] = sign * (halo[k] - body[k])
        t = _clearance(way, lead, halo[last], placed[0], count)
        if t < best:
            t = max(t, _clearance(way, zero, body[last], placed[1], count))
        if t < best:
            best, best_sign = t, sign
            for k in range(last):
                placed[0][count, k], placed[1][count, k] = t * way[k], t * way[k] + lead[k]
    placed[0][count, last], placed[1][count, last] = body[last], halo[last]
    return best_sign


@kernel
def gather(
    families: tuple[Array, Array, Array],
    balls: Balls,
    outs: tuple[Array, Array, Array],
    ways: Array,
    margin: float,
    placed: Balls,
    room: Array,
) -> None:
    """Pack each head's members around it. With a `margin` of 0 a head gets no ball of its own."""
    (heads, starts, members), (bodies, halos), (offsets, signs, radii) = families, balls, outs
    last = offsets.shape[1]
    for family in range(len(heads)):
        head, count = heads[family], 1  # the first placed ball is the head's centre
        placed[1][0, last] = 0
        for at in range(starts[family], starts[family + 1]):
            node, first = members[at], members[at] * TRIES % len(ways)
            some = ways[first : first + TRIES]
            signs[node] = _slide((bodies[node], halos[node]), placed, count, some, room)
            for k in range(last):
                offsets[node, k] = placed[0][count, k] - signs[node] * bodies[node, k]
            count += 1
        radii[head] = margin * _enclose(placed[0], count, bodies[head]) + 1
        placed[1][0, last] = margin * radii[head] + 1
        _enclose(placed[1], count, halos[head])
