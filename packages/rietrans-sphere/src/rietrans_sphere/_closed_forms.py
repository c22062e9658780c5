"""What makes the sphere fast: a closed form for its response, and formulas for its steps."""

from typing import ClassVar

import torch
from torch import Tensor

from rietrans.extend import Arithmetic, RowArithmetic, StagedManifold
from rietrans_sphere import _formulas as formulas
from rietrans_sphere._plain import PlainSphere
from rietrans_sphere._response import TO_COORDS, TO_POINTS


class Reflections(RowArithmetic):
    """Its steps are reflections, and its centroid is the direction of the points' sum."""

    moves, curvature = formulas.MOVES, 1.0

    def hold(self, x: Tensor) -> Tensor:
        return formulas.screen(x)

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


class FastSphere(PlainSphere, StagedManifold):
    arithmetic: ClassVar[type[Arithmetic]] = Reflections
    operators = (TO_POINTS, TO_COORDS, *formulas.FORMULAS)
    reads_origin = True

    def exp0(self, c: Tensor) -> Tensor:
        return formulas.exp0(c)

    def log0(self, x: Tensor) -> Tensor:
        return formulas.log0(x)

    def fade_step(self, c: Tensor) -> Tensor:
        return formulas.fade(c)

    def stage(self, x: Tensor) -> tuple[Tensor, ...]:
        return (x,)

    def stage_coords(self, c: Tensor) -> tuple[Tensor, ...]:
        return (c,)

    def respond(
        self, stage: tuple[Tensor, ...], fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        # float32 would lose the distance near P's antipode.
        wide = stage[0].double(), fields, weight.double(), bias.double()
        return self._respond(*wide, 0.0).to(weight.dtype)

    def respond_faded(
        self, stage: tuple[Tensor, ...], fields: Tensor | None, weight: Tensor, bias: Tensor
    ) -> Tensor:
        return self._respond(stage[0], fields, weight, bias, 1.0)

    def _respond(
        self, x: Tensor, fields: Tensor | None, weight: Tensor, bias: Tensor, faded: float
    ) -> Tensor:
        kernel = TO_COORDS if x.shape[-1] == self.dim else TO_POINTS
        return kernel(x, fields, weight, bias, faded, 4 * torch.finfo(x.dtype).eps)
