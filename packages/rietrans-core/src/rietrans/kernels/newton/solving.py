"""Solves the small system of a mean's gradient."""

import torch
from torch import Tensor

from rietrans.kernels.numerics import eye
from rietrans.kernels.operator import Operator


def _solve(hessian: Tensor, target: Tensor) -> Tensor:
    hessian = hessian + torch.finfo(hessian.dtype).eps ** 2 * eye(hessian)  # or a pivot may be 0
    solution: Tensor = torch.linalg.solve_ex(hessian, target.to(hessian.dtype).unsqueeze(-1))[0]
    return solution.squeeze(-1).to(target.dtype)


SOLVE = Operator(
    "solve",
    _solve,
    cpu="rietrans.kernels.newton.solving_cpu",
    gpu="rietrans.kernels.newton.solving_gpu",
    differentiable=0,
    waits=False,
)
"""hessian⁻¹ target, also at a saddle."""
