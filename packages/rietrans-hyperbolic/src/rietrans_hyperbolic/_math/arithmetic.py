"""How the layers move and average hyperbolic points: as coordinates, in fused kernels."""

from typing import Any

import torch
from torch import Tensor

from rietrans.extend import Average, RowArithmetic
from rietrans.kernels.numerics import may_branch, to_widest, widest_dtype
from rietrans.kernels.processes import any_of
from rietrans_hyperbolic.kernels import DISTANCES, NEAREST, rows


class CoordinateArithmetic(RowArithmetic):
    """It holds coordinates, in the widest dtype if they come from points. −p is p's inverse."""

    manifold: Any
    moves = rows.MOVES

    def __init__(self, manifold: Any, dtype: torch.dtype) -> None:
        super().__init__(manifold, dtype)
        self.floats, self.curvature = (manifold._fixed_root,), -(manifold._fixed_root**2)
        self._scale = manifold._root if manifold._learns else None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.manifold.dim,)

    def hold(self, x: Tensor) -> Tensor:
        return self.manifold._log0(x, widest_dtype(x))  # type: ignore[no-any-return]

    def release(self, x: Tensor) -> Tensor:
        return self.manifold._exp0(x, self.dtype)  # type: ignore[no-any-return]

    def exp0(self, c: Tensor) -> Tensor:
        return self._step(c)

    def log0(self, x: Tensor) -> Tensor:
        return x.to(self.dtype)

    def renormalise(self, x: Tensor) -> Tensor:
        return to_widest(x)

    @property
    def signs(self) -> tuple[int, ...]:
        return (-1, *[1] * self.manifold.dim)

    def embed(self, x: Tensor) -> Tensor:
        return self._run(rows.lift, x, dtype=widest_dtype(x))

    def embed_coords(self, c: Tensor) -> Tensor:
        return self._run(rows.bent_lift, self.exp0(c))

    def unembed(self, a: Tensor) -> Tensor:
        return self._run(rows.lower, a)

    def _centroid(self, x: Tensor, average: Average) -> Tensor:
        # Its sums lose ε exp(2r) at a distance r, which only points held in float64 are exact
        # enough to show. Seen from a first guess, r is smaller by up to 18.
        centre = super()._centroid(x, average)
        for _ in range(2 if x.dtype == torch.float64 else 0):
            guess = centre.detach()
            far = self._scaled(guess).norm(dim=-1) * self.floats[0] > 4
            if may_branch(x) and not any_of(far, average._processes):
                break
            seen = self.exp0(self.offset(average.spread(guess), x))
            centre = self.shift(guess, self.log0(super()._centroid(seen, average)))
        return centre

    def all_distances(self, x: Tensor, y: Tensor) -> Tensor:
        return self.manifold._unscaled(DISTANCES(*self._sides(x, y)))  # type: ignore[no-any-return]

    def _nearest(self, x: Tensor, y: Tensor, k: int) -> tuple[Tensor, Tensor]:
        # A subclass's own distances count, and a GPU is fastest with its kernel for all of them.
        if not x.is_cpu or type(self).all_distances is not CoordinateArithmetic.all_distances:
            return super()._nearest(x, y, k)
        distances, indices = NEAREST(*self._sides(x, y), k)
        return self.manifold._unscaled(distances), indices

    def _sides(self, x: Tensor, y: Tensor) -> list[Any]:
        m = self.manifold
        sides = [part for t in (x, y) for part in (m._space(t), torch.cat(m._placing(t), -1))]
        return [*sides, m._fixed_root]
