"""The group of rotations in three dimensions, on unit quaternions, which need no decomposition."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rietrans.extend import Operator, fading, gather_fields
from rietrans_rotation import _formulas as formulas
from rietrans_rotation._matrices import Matrices, base_coords

_CACHED = 1 << 17  # pairs of a point and a weight that are taken at once


def _below_one(w: Tensor) -> Tensor:
    most = 1 - torch.finfo(w.dtype).eps
    return w.clamp(-most, most)


def _stretch(w: Tensor) -> Tensor:
    """±θ / sin(θ/2), from w = ±cos(θ/2)."""
    cos = _below_one(w).abs_()
    return cos.acos().div_((1 - cos).mul_(1 + cos).sqrt_()).copysign_(w + formulas.PAST).mul_(2)


def _stretch_gradient(needs: Sequence[bool], grad: Tensor, w: Tensor, out: Tensor) -> list[Tensor]:
    w = _below_one(w)
    return [grad * (w * out - 2) / (1 - w * w)]


_STRETCH = Operator(
    "rotation_stretch", _stretch, gradient=_stretch_gradient, saves_results=True, waits=False
)


def _responses(p: Tensor, carried: Tensor, x: Tensor, fade: bool) -> Tensor:
    w = p @ x
    factor: Tensor = _STRETCH(w) * fading(w * w) if fade else _STRETCH(w)
    return (carried @ x * factor).sum(0)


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

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        return formulas.shift(p, c)

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        return formulas.offset(p, x)

    def fade_step(self, c: Tensor) -> Tensor:
        return formulas.fade(c)

    def respond(
        self, g: Tensor, fields: Tensor | None, weight: Tensor, bias: Tensor, fade: bool
    ) -> Tensor:
        """The parts of p̄x that it needs are ⟨p, x⟩ and ⟨pz, x⟩: two matrix products."""
        z = weight.double()
        p = self.exp(base_coords(z, bias.double()))
        carried = self.times(p, torch.nn.functional.pad(z, (1, 0)))
        x = gather_fields(g.to(weight.dtype), fields, weight.shape[1]).permute(1, 2, 0)
        p, carried = (q.to(x.dtype).transpose(0, 1) for q in (p, carried))
        if torch.compiler.is_compiling():
            return _responses(p, carried, x, fade).T
        step = 1 + _CACHED // (1 + len(weight) * x.shape[-1])
        parts = zip(p.split(step), carried.split(step), x.split(step), strict=True)
        return torch.stack([_responses(*part, fade) for part in parts]).sum(0).T
