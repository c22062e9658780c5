"""Finds each node's ancestors, and which of its edges no others imply."""

from rietrans.kernels.cpu.jit import kernel
from rietrans.kernels.cpu.lanes import Array

Lists = tuple[Array, Array]
"""A list of nodes for each node: where each list starts, and all their entries."""


@kernel
def close(given: Lists, ancestors: Lists, direct: Array, seen_by: Array, first: int) -> int:
    """Go on from the node `first`, and return the one at which the room for entries ran low.

    Parents must have lower numbers than their children, and each list of `given` must be sorted.
    """
    (starts, parents), (spans, found) = given, ancestors
    for node in range(first, len(seen_by)):
        end = spans[node]
        if end + node > len(found):
            return node
        for edge in range(starts[node + 1] - 1, starts[node] - 1, -1):
            parent = parents[edge]
            direct[edge] = seen_by[parent] != node
            if direct[edge]:
                found[end] = parent
                end += 1
                for at in range(spans[parent], spans[parent + 1]):
                    if seen_by[found[at]] != node:
                        seen_by[found[at]], found[end] = node, found[at]
                        end += 1
        spans[node + 1] = end
    return len(seen_by)
