"""The group of rotations in three dimensions, on unit quaternions, which need no decomposition."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rietrans.extend import Operator, fading, gather_fields
from rietrans_rotation._matrices import FAR, Matrices, base_coords, shortened
from rietrans_rotation._skew import eye, skew

# q and −q are one rotation. The choice between them changes just past a half turn, and not at it,
# where rounding would decide.
_PAST = 1e-9
_CACHED = 1 << 17  # pairs of a point and a weight that are taken at once


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def _unit(q: Tensor) -> Tensor:
    return q * _dot(q, q).rsqrt()


def _short_way(q: Tensor) -> tuple[Tensor, Tensor]:
    """The real and the imaginary part, of q or of −q."""
    q = torch.where(q[..., :1] < -_PAST, -q, q)
    return q[..., :1], q[..., 1:]


def _below_one(w: Tensor) -> Tensor:
    most = 1 - torch.finfo(w.dtype).eps
    return w.clamp(-most, most)


def _stretch(w: Tensor) -> Tensor:
    """±θ / sin(θ/2), from w = ±cos(θ/2)."""
    cos = _below_one(w).abs_()
    return cos.acos().div_((1 - cos).mul_(1 + cos).sqrt_()).copysign_(w + _PAST).mul_(2)


def _stretch_gradient(needs: Sequence[bool], grad: Tensor, w: Tensor, out: Tensor) -> list[Tensor]:
    w = _below_one(w)
    return [grad * (w * out - 2) / (1 - w * w)]


_STRETCH = Operator(
    "rotation_stretch", _stretch, gradient=_stretch_gradient, saves_results=True, waits=False
)


def _responses(p: Tensor, carried: Tensor, x: Tensor, fade: bool) -> Tensor:
    w = p @ x
    return (carried @ x * (_STRETCH(w) * fading(w * w) if fade else _STRETCH(w))).sum(0)


class Quaternions(Matrices):
    """The real part comes first. The imaginary axes are those of the coordinates: z, −y and x."""

    def __init__(self) -> None:
        self.n, self.shape, self.pair_size = 3, (4,), 1

    def element(self, x: Tensor) -> Tensor:
        """The leading eigenvector of a table that is 4qqᵀ for an exact rotation."""
        # The batch goes last, since torch is slow on short last axes.
        xx, xy, xz, yx, yy, yz, zx, zy, zz = x.flatten(-2).movedim(-1, 0).double().unbind()
        wi, wj, wk, ij, ik, jk = yx - xy, zx - xz, zy - yz, -yz - zy, xz + zx, -xy - yx
        rows = (
            (1 + zz + (xx + yy), wi, wj, wk),
            (wi, 1 + zz - (xx + yy), ij, ik),
            (wj, ij, 1 - zz - (xx - yy), jk),
            (wk, ik, jk, 1 - zz + (xx - yy)),
        )
        table: Tensor = torch.stack([entry for row in rows for entry in row]).unflatten(0, (4, 4))
        fixed = table.detach()
        largest = fixed.diagonal().argmax(-1)[None, None]
        q = table.gather(0, largest.expand(1, *table.shape[1:]))[0]
        for _ in range(2):  # after which two derivatives are those of the nearest rotation
            q = (table * q).sum(1)
        q = q * (q * q).sum(0).rsqrt()
        off = (fixed - 4 * q.detach() * q.detach().unsqueeze(1)).abs().amax((0, 1))
        return (q * torch.where(off <= 2 * FAR, 1.0, torch.nan)).movedim(0, -1).contiguous()

    def matrix(self, g: Tensor) -> Tensor:
        s = skew(g[..., 1:], 3)
        return eye(s) + 2 * (g[..., :1, None] * s + s @ s)

    def times(self, g: Tensor, h: Tensor) -> Tensor:
        (a, u), (b, v) = (q.split([1, 3], -1) for q in torch.broadcast_tensors(g, h))
        return torch.cat([a * b - _dot(u, v), a * v + b * u + torch.linalg.cross(u, v)], -1)

    def inverse(self, g: Tensor) -> Tensor:
        return torch.cat([g[..., :1], -g[..., 1:]], -1)

    def exp(self, c: Tensor) -> Tensor:
        half = shortened(c) / 2
        square = _dot(half, half)
        small = square < 1e-8  # where a square root would spoil the gradient
        angle = torch.where(small, 1, square).sqrt()
        cos = torch.where(small, 1 - square / 2, angle.cos())
        return torch.cat([cos, half * torch.where(small, 1 - square / 6, angle.sin() / angle)], -1)

    def log(self, g: Tensor) -> Tensor:
        w, v = _short_way(g)
        square = _dot(v, v)
        small = square < 1e-8
        sin = torch.where(small, 1, square).sqrt()
        return 2 * v * torch.where(small, 1 + square / 6, torch.atan2(sin, w) / sin)

    def root(self, g: Tensor) -> Tensor:
        w, v = _short_way(g)
        return _unit(torch.cat([1 + w, v], -1))

    def faded(self, c: Tensor, g: Tensor) -> Tensor:
        return c * fading(g[..., :1] ** 2)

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
