"""A range check for indices that also works inside a recorded graph."""

from typing import Any

import torch
from torch import Tensor

from rietrans._torch.modes import modes
from rietrans.kernels.checks import expect_dense, expect_device
from rietrans.kernels.operator import Operator
from rietrans.nn._base.points import Points


def _check(index: Tensor, size: int, what: str, items: str) -> Tensor:
    # Elsewhere the check would wait for the device, which asserts the range itself.
    if (index.is_cpu or modes.validating) and (bad := (index < 0) | (index >= size)).any():
        at = bad.nonzero()[0].tolist()
        raise IndexError(
            f"{what} names a missing {items}: it has {index[tuple(at)].item()} at {at}, but there "
            f"are {size} {items}s, numbered from 0"
        )
    return index.to(torch.int64, copy=True)


_CHECK = Operator(
    "checked_indices",
    _check,
    fake=lambda index, *_: index.new_empty(index.shape, dtype=torch.int64),
    differentiable=0,
)


def as_indices(index: Any, size: int, what: str, items: str, like: Tensor) -> Tensor:
    """`index` in int64, if it is a tensor of whole numbers in [0, size) on the device of `like`."""
    if not isinstance(index, Tensor) or index.dtype not in (torch.int32, torch.int64):
        got = index.dtype if isinstance(index, Tensor) else type(index).__name__
        raise TypeError(f"{what} must be a tensor of int64 or int32, got {got}")
    owner, _, name = what.partition(": ")
    expect_dense(owner, name, index)
    expect_device(owner, name, index, "the rest", like)
    if torch.onnx.is_in_onnx_export():  # whose runtimes check the range themselves
        return index.long()
    return _CHECK(index, size, what, items)


def as_edges(layer: torch.nn.Module, edge_index: Any, x: Points) -> Tensor:
    """`edge_index` in int64, if it is [2, edges] and names only nodes of `x`."""
    name = f"{type(layer).__name__}: edge_index"
    if isinstance(edge_index, Tensor) and edge_index.layout != torch.strided:
        raise TypeError(
            f"{name} is a sparse matrix; pass its .to_sparse_coo().coalesce().indices()"
        )
    edges = as_indices(edge_index, x._batch[-1], name, "node", x._tensor)
    if edges.ndim != 2 or edges.shape[0] != 2:
        raise ValueError(
            f"{layer}: edge_index must have shape [2, edges], got {list(edges.shape)}; "
            "transpose a list of pairs"
        )
    return edges
