"""What makes the sphere fast: a closed form for its response, and formulas for its steps."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from rietrans.extend import Arithmetic, Operator, StagedManifold, fading, gather_fields
from rietrans_sphere import _formulas as formulas
from rietrans_sphere._plain import PlainSphere


class Reflections(Arithmetic):
    """Its steps are reflections, and its centroid is the direction of the points' sum."""

    def hold(self, x: Tensor) -> Tensor:
        return formulas.screen(x)

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        return formulas.shift(c, p, dtype=p.dtype)

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        return formulas.offset(x, p)

    def sum_offsets(self, p: Tensor, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        sums = formulas.sum_offsets(x, p, weights.unsqueeze(-1), dtype=x.dtype)
        return sums[..., 1:], sums[..., 0]

    def sum_embedded(self, x: Tensor, weights: Tensor) -> Tensor:
        return formulas.weighted_sum(x, weights.unsqueeze(-1))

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
        x, y = (formulas.screen(t, dtype=torch.float64) for t in (x, y))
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
    operators = formulas.FORMULAS

    def exp0(self, c: Tensor) -> Tensor:
        return formulas.exp0(c)

    def log0(self, x: Tensor) -> Tensor:
        return formulas.log0(x)

    def fade_step(self, c: Tensor) -> Tensor:
        return formulas.fade(c)

    def stage(self, x: Tensor) -> tuple[Tensor, ...]:
        return (formulas.screen(x, dtype=torch.float64),)  # float32 would lose d near P's antipode

    def stage_coords(self, c: Tensor) -> tuple[Tensor, ...]:
        return (formulas.exp0(c, dtype=torch.float64),)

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
