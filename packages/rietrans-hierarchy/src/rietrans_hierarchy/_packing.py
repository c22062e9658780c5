"""Gives each node a ball that holds the centres of its descendants in a forest, and no others."""

import numpy as np

from rietrans_hierarchy._graph import Array, Hierarchy, too_deep
from rietrans_hierarchy._kernels.sliding import TRIES, gather

_FAMILY = 32  # each child is tried against its siblings, so more than these are packed in groups
_WIDEST = 2.0**50  # in radii of a leaf, which must span a few steps of float64


def pack(hierarchy: Hierarchy, dim: int, random: np.random.Generator) -> tuple[Array, Array]:
    """The centres [nodes, dim] and the radii."""
    parents, depths, n = hierarchy.forest, hierarchy.depths, len(hierarchy.names)
    margin = 1 + 0.25 / max(5, depths[-1])  # it enters twice at each level
    balls = _Balls(n + 1 + 3 * n // _FAMILY, dim, margin, random)
    levels, free = np.append(depths, -1)[parents], n + 1  # node n stands above the roots
    for level in range(depths[-1] - 1, -2, -1):
        members = random.permutation(np.flatnonzero(levels == level))
        free = balls.gather(members, parents[members], free)
    centres, radii = balls.centres()[:n], balls.radii[:n]
    if depths[1]:  # a lone root
        centres -= centres[0]
    if (extent := max(np.abs(centres).max(), radii.max())) > _WIDEST:
        raise too_deep(hierarchy.names[hierarchy.places[-1]], depths[-1])
    # Heights add to the distances within a ball, and at this scale the margin covers that.
    scale = np.sqrt(margin - 1) / extent
    return centres * scale, radii * scale


class _Balls:
    """Those of the nodes, and after them those of groups of siblings. All start as leaves."""

    def __init__(self, count: int, dim: int, margin: float, random: np.random.Generator) -> None:
        self.margin, self.rounds = margin, list[tuple[Array, Array]]()
        self.bodies, self.halos = np.zeros((2, count, dim + 1))
        self.halos[:, dim] = margin + 1
        self.offsets, self.signs, self.radii = np.zeros((count, dim)), *np.ones((2, count))
        ways = random.normal(size=(1021 * TRIES // 2, 1, dim)) * [[1], [-1]]
        self.ways = (ways / np.linalg.norm(ways, axis=-1, keepdims=True)).reshape(-1, dim)

    def gather(self, members: Array, heads: Array, free: int) -> int:
        """Groups take the rows from `free` on; it returns the next such row."""
        while True:
            order = np.lexsort((-self.bodies[members, -1], heads))
            members, heads = members[order], heads[order]
            _, starts, counts = np.unique(heads, return_index=True, return_counts=True)
            if not (wide := np.repeat(counts > _FAMILY, counts)).any():
                self._pack(members, heads, self.margin)
                return free
            opens = ((np.arange(len(heads)) - np.repeat(starts, counts)) % _FAMILY == 0)[wide]
            groups = free + opens.cumsum() - 1
            self._pack(members[wide], groups, 0.0)
            members = np.append(members[~wide], groups[opens])
            heads, free = np.append(heads[~wide], heads[wide][opens]), int(groups[-1]) + 1

    def _pack(self, members: Array, heads: Array, margin: float) -> None:
        distinct, starts = np.unique(heads, return_index=True)
        dim = self.offsets.shape[1]
        gather(
            (distinct, np.append(starts, len(members)), members),
            (self.bodies, self.halos),
            (self.offsets, self.signs, self.radii),
            self.ways,
            margin,
            (np.zeros((_FAMILY + 1, dim + 1)), np.zeros((_FAMILY + 1, dim + 1))),
            np.zeros((3, dim)),
        )
        self.rounds.append((members, heads))

    def centres(self) -> Array:
        """From the top down, offsets become positions."""
        for members, heads in reversed(self.rounds):
            turned = self.signs[heads, None] * self.offsets[members]
            self.offsets[members] = self.offsets[heads] + turned
            self.signs[members] *= self.signs[heads]
        return self.offsets
