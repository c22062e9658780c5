"""Solves the small system of a Newton step."""

import torch
from torch import Tensor

from rietrans.kernels.operator import Operator


def _solve(hessian: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    factor, failed = torch.linalg.cholesky_ex(hessian)
    solution = torch.cholesky_solve(target.to(factor.dtype).unsqueeze(-1), factor).squeeze(-1)
    down = failed.unsqueeze(-1) != 0
    return torch.where(down, target, solution), down


SOLVE = Operator(
    "solve",
    _solve,
    cpu="rietrans.kernels.newton.solving_cpu",
    gpu="rietrans.kernels.newton.solving_gpu",
    differentiable=0,
    waits=False,
)
"""hessian⁻¹ target; or if the matrix curves down, as it then says, a direction that leads down."""
