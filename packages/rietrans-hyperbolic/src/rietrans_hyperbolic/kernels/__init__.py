"""The operators of hyperbolic space. `reference` defines them, and `cpu` and `gpu` are fast."""

from torch import Tensor

from rietrans.kernels import DifferentiableOperator, widest
from rietrans_hyperbolic.kernels import reference


def _fake_response(
    space: Tensor, point_scalars: Tensor, fields: Tensor | None, weight: Tensor, scalars: Tensor
) -> Tensor:
    rows = space.shape[0] // weight.shape[1] if fields is None else fields.shape[0]
    return space.new_empty(rows, weight.shape[0])


RESPONSE = DifferentiableOperator(
    "hyperbolic_response",
    "Tensor space, Tensor point_scalars, Tensor? fields, Tensor weight, Tensor weight_scalars",
    reference=reference.response,
    fake=_fake_response,
    cpu="rietrans_hyperbolic.kernels.cpu.response",
    gpu="rietrans_hyperbolic.kernels.gpu.response",
)

EXP0 = DifferentiableOperator(
    "hyperbolic_exp0",
    "Tensor c, float root, float rate, float limit",
    reference=reference.exp0,
    fake=lambda c, root, rate, limit: c.new_empty(*c.shape[:-1], c.shape[-1] + (0 if rate else 1)),
    cpu="rietrans_hyperbolic.kernels.cpu.exp0",
    gpu="rietrans_hyperbolic.kernels.gpu.exp0",
)

GAP = DifferentiableOperator(
    "hyperbolic_gap",
    "Tensor x, Tensor y, Tensor scalars",
    reference=reference.gap,
    fake=lambda x, y, scalars: scalars.new_empty(scalars.shape[:-1]),
    cpu="rietrans_hyperbolic.kernels.cpu.gap",
)

SQUARE_NORM = DifferentiableOperator(
    "hyperbolic_square_norm",
    "Tensor x",
    reference=reference.square_norm,
    fake=lambda x: x.new_empty(x.shape[:-1], dtype=widest(x)),
    cpu="rietrans_hyperbolic.kernels.cpu.square_norm",
    gpu="rietrans_hyperbolic.kernels.gpu.square_norm",
)
