"""`rows` holds formulas. The kernels on pairs are written by hand, as `reference` defines them."""

import torch

from rietrans.extend import Operator
from rietrans_hyperbolic.kernels import reference

GAP = Operator(
    "hyperbolic_gap",
    reference.gap,
    fake=lambda x, y, scalars: scalars.new_empty(scalars.shape[:-1]),
    cpu="rietrans_hyperbolic.kernels.cpu.gap",
    waits=False,
)

DISTANCES = Operator(
    "hyperbolic_distances",
    reference.distances,
    fake=lambda x, _, y, *rest: x.new_empty(*x.shape[:2], y.shape[1]),
    cpu="rietrans_hyperbolic.kernels.cpu.distances",
    gpu="rietrans_hyperbolic.kernels.gpu.distances",
    waits=False,
)

NEAREST = Operator(
    "hyperbolic_nearest",
    reference.nearest,
    fake=lambda x, *rest: tuple(
        x.new_empty(*x.shape[:-1], rest[-1], dtype=dtype) for dtype in (x.dtype, torch.int64)
    ),
    cpu="rietrans_hyperbolic.kernels.cpu.nearest",
    differentiable=0,
    waits=False,
)
