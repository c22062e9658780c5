"""`rows` holds formulas. The kernels on pairs are written by hand, as `reference` defines them."""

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
