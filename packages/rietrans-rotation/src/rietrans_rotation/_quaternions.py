"""The group of rotations in three dimensions, on unit quaternions, which need no decomposition."""

import torch
from torch import Tensor

from rietrans_rotation import _formulas as formulas
from rietrans_rotation._matrices import Matrices
from rietrans_rotation._response import respond


class Quaternions(Matrices):
    def __init__(self) -> None:
        self.n, self.shape, self.pair_size = 3, (4,), 1

    def element(self, x: Tensor) -> Tensor:
        return formulas.element(x.flatten(-2), dtype=torch.float64)

    def matrix(self, g: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        return formulas.matrix(g, dtype=dtype).reshape(*g.shape[:-1], 3, 3)

    def times(self, g: Tensor, h: Tensor) -> Tensor:
        return formulas.times(g, h)

    def inverse(self, g: Tensor) -> Tensor:
        return formulas.inverse(g)

    def exp(self, c: Tensor) -> Tensor:
        return formulas.exp(c, dtype=torch.float64)

    def log(self, g: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        return formulas.log(g, dtype=dtype)

    def root(self, g: Tensor) -> Tensor:
        return formulas.root(g)

    def fade_step(self, c: Tensor) -> Tensor:
        return formulas.fade(c)

    def respond(
        self, g: Tensor, fields: Tensor | None, weight: Tensor, bias: Tensor, fade: bool
    ) -> Tensor:
        return respond(g.to(weight.dtype), fields, weight, bias, float(fade))
