"""Sums over the processes of `torch.distributed`. A group is given by name, and "" is all."""

from typing import Any

import torch
from torch import Tensor, distributed

from rietrans._torch.internals import process_group
from rietrans.kernels.operator import Operator


def _resolve(group: str) -> Any:
    return process_group(group) if group else None


def _all_reduce(x: Tensor, group: str) -> Tensor:
    x = x.clone(memory_format=torch.contiguous_format)
    distributed.all_reduce(x, group=_resolve(group))
    return x


_ALL_REDUCE: Operator[Tensor] = Operator(
    "all_reduce",
    _all_reduce,
    fake=lambda x, group: x.new_empty(x.shape),
    gradient=lambda needs, grad, x, group: [_ALL_REDUCE(grad, group)],
)


def sum_over_processes(x: Tensor, group: str | None) -> Tensor:
    """The sum of `x` over the group's processes; without a group, `x`."""
    return x if group is None else _ALL_REDUCE(x, group)


def all_rows(row: Tensor, group: str) -> Tensor:
    """Each process's row [1, ...], as [processes, ...]."""
    rows = row.new_zeros(distributed.get_world_size(_resolve(group)), *row.shape[1:])
    rows[distributed.get_rank(_resolve(group))] = row[0]
    return sum_over_processes(rows, group)


def any_of(moving: Tensor, group: str | None) -> bool:
    # Processes on different hardware may round differently, yet must take the same steps.
    return bool(moving.any() if group is None else sum_over_processes(moving.any().float(), group))
