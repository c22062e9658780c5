"""Counts the wrong nodes that come before each right one."""

from rietrans.kernels.cpu.jit import kernel
from rietrans.kernels.cpu.lanes import Array


@kernel
def count_nearer(distances: Array, starts: Array, limits: Array, counts: Array) -> None:
    """Count each of a row's distances at the first of its sorted `limits` that is not below it."""
    for row in range(len(distances)):
        first, last = starts[row], starts[row + 1] - 1
        farthest = limits[last]
        for distance in distances[row]:
            if distance <= farthest:
                low, high = first, last
                while low < high:
                    middle = (low + high) // 2
                    low, high = (low, middle) if distance <= limits[middle] else (middle + 1, high)
                counts[low] += 1
