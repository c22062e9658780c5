"""What makes the sphere fast: closed forms for its response and its steps, in plain PyTorch."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from rietrans.extend import Arithmetic, Operator, StagedManifold, fading, gather_fields
from rietrans_sphere._plain import PlainSphere, dot, valid


class Reflections(Arithmetic):
    """Transport from the origin to p is the reflection in the point halfway between them."""

    def _reflect(self, p: Tensor, x: Tensor) -> Tensor:
        middle = self.exp0(self.manifold.log0(p) / 2)
        return x - 2 * dot(middle, x) * middle

    def _flip(self, x: Tensor) -> Tensor:
        """The reflection in the origin, after which the other one takes the origin to p."""
        return torch.cat([-x[..., :1], x[..., 1:]], -1)

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        return self._reflect(p, self._flip(self.exp0(c.to(p.dtype))))

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        return self.manifold.log0(self._flip(self._reflect(p, x)))

    def embed(self, x: Tensor) -> Tensor:
        return x

    def unembed(self, a: Tensor) -> Tensor:
        nothing = (a == 0).all(-1, keepdim=True)
        origin = self.manifold.origin(dtype=a.dtype, device=a.device)
        return self.manifold.project(a + nothing * origin).to(self.dtype)

    @property
    def signs(self) -> tuple[int, ...]:
        return (1,) * (self.manifold.dim + 1)

    def all_distances(self, x: Tensor, y: Tensor) -> Tensor:
        """From the chords to y and to its antipode, of which one is always well conditioned."""
        x, y = (self.manifold.project(valid(t).double()) for t in (x, y))
        chords = self.euclidean_distances(x, torch.cat([y, -y], 1))
        return 2 * torch.atan2(*chords.tensor_split(2, -1))


def stretch(e: Tensor) -> Tensor:
    """d / sin d, from e = 1 + cos d."""
    sin = (e * (2 - e)).sqrt_()
    return torch.atan2(sin, e - 1).div_(sin)


def stretch_gradient(needs: Sequence[bool], grad: Tensor, e: Tensor, out: Tensor) -> list[Tensor]:
    return [grad * ((e - 1) * out - 1) / (e * (2 - e))]


STRETCH = Operator(
    "sphere_stretch", stretch, gradient=stretch_gradient, saves_results=True, waits=False
)


class FastSphere(PlainSphere, StagedManifold):
    """With d for the distance from P to x, the response is ⟨x, A⟩ d / sin d."""

    arithmetic: ClassVar[type[Arithmetic]] = Reflections

    def stage(self, x: Tensor) -> tuple[Tensor, ...]:
        return (self.project(valid(x).double()),)  # float32 would lose d near P's antipode

    def respond(
        self, stage: tuple[Tensor, ...], fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        return self._respond(stage, fields, weight, bias, STRETCH)

    def respond_faded(
        self, stage: tuple[Tensor, ...], fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        return self._respond(stage, fields, weight, bias, lambda e: STRETCH(e) * fading(e / 2))

    def _respond(
        self,
        stage: tuple[Tensor, ...],
        fields: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        factor: Callable[[Tensor], Tensor],
    ) -> Tensor:
        x = gather_fields(stage[0], fields, weight.shape[1]).permute(1, 2, 0)
        z, gamma = weight.double().transpose(0, 1), bias.double().T.unsqueeze(-1)
        length = torch.linalg.vector_norm(z, dim=-1, keepdim=True)
        some = length > 1e-15  # a zero weight has u = 0, and P at the origin
        u, cos, sin = some * z / length.clamp_min(1e-15), (some * gamma).cos(), (some * gamma).sin()
        p, a = torch.cat([cos, sin * u], -1), torch.cat([-length * sin, cos * z], -1)
        # e stays strictly between 0 and 2, where sin d would be zero.
        low = (8 + self.dim) * torch.finfo(x.dtype).eps
        scale = 1 - 2 * low - torch.finfo(weight.dtype).eps

        def part(p: Tensor, a: Tensor, x: Tensor) -> Tensor:
            e = torch.baddbmm(x.new_full((), scale + low), p, x, alpha=scale).to(weight.dtype)
            return ((a @ x).to(weight.dtype) * factor(e)).sum(0)

        if torch.compiler.is_compiling():
            return part(p, a, x).T
        step = 1 + 2**18 // (1 + len(weight) * x.shape[-1])  # as many channels as fit the cache
        return torch.stack([*map(part, p.split(step), a.split(step), x.split(step))]).sum(0).T
