"""Which points belong to which mean, and with what weight."""

from collections.abc import Callable

import torch
from torch import Tensor

from rietrans.kernels.processes import all_rows, sum_over_processes


class Average:
    """Weighted averages of whatever has one row per point, as `Arithmetic.mean` is given them.

    The points lie along the first axis. They may form one group, several segments, or one group
    across processes, so a mean must sum through `of` and not by itself.

    Args:
        weights: They broadcast to the batch's shape, have as many axes, and sum to one in a group.
        segments: The number of each row's group, [N], in any order. Without it all form one.
        count: The number of segments.
        processes: The name of a process group to sum over as well, or "" for all processes.
        positive: Says that no weight is negative, which Newton's steps need.

    Examples:
        >>> weights, segments = torch.tensor([0.5, 1, 0.5]), torch.tensor([0, 1, 0])
        >>> average = rietrans.extend.Average(weights, segments, 2)
        >>> means = average.of(torch.tensor([[2.0], [7.0], [4.0]]))
        >>> means.flatten(), average.spread(means).flatten()
        (tensor([3., 7.]), tensor([3., 7., 3.]))
    """

    def __init__(
        self,
        weights: Tensor,
        segments: Tensor | None = None,
        count: int = 0,
        *,
        processes: str | None = None,
        positive: bool = False,
    ) -> None:
        if segments is not None and processes is not None:
            raise ValueError("segments can't span processes")
        self._weights, self._segments, self._count = weights, segments, count
        self._processes, self._positive = processes, positive

    def of(self, values: Tensor) -> Tensor:
        """[N, ...] to [...], or to [count, ...] for segments. An empty one gives zero."""
        return sum_over_processes(self._local(values), self._processes)

    def spread(self, means: Tensor) -> Tensor:
        """Each row's own mean, in a shape that broadcasts with the rows."""
        return means if self._segments is None else means.index_select(0, self._segments)

    def _local(self, values: Tensor) -> Tensor:
        """This process's part of the averages."""
        weighted = _with_axes(self._weights, values.ndim) * values
        if self._segments is None:
            return weighted.sum(0)
        sums = weighted.new_zeros(self._count, *weighted.shape[1:])
        return sums.index_add(0, self._segments, weighted)

    def _best(self, x: Tensor, merits: Tensor, origin: Callable[[], Tensor]) -> Tensor:
        """The point of each group with the highest merit, or the origin if it has none."""
        merits = _with_axes(merits, x.ndim)
        merits = merits.expand(len(x), *merits.shape[1:])
        if self._processes is not None:  # the origin stands in where a process has no point
            merits = torch.cat([merits, merits.new_full((1, *merits.shape[1:]), -1)])
            x = torch.cat([x, origin().expand(1, *x.shape[1:])])
            own = merits.argmax(0, keepdim=True)
            x, merits = (all_rows(t.take_along_dim(own, 0), self._processes) for t in (x, merits))
        if self._segments is None:
            return x.take_along_dim(merits.argmax(0, keepdim=True), 0)[0]
        best_first, rows = merits.argsort(0, True), len(x)
        places = _with_axes(torch.arange(rows, device=x.device), x.ndim).expand_as(best_first)
        first = places.new_full((self._count, *places.shape[1:]), rows)
        first.scatter_reduce_(0, self._segments[best_first], places, "amin")
        candidates = torch.cat([x.take_along_dim(best_first, 0), origin().expand(1, *x.shape[1:])])
        return candidates.take_along_dim(first, 0)


def _with_axes(x: Tensor, ndim: int) -> Tensor:
    return x.reshape(x.shape + (1,) * (ndim - x.ndim))
