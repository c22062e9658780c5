"""How the layers move and average hyperbolic points: as coordinates, in fused kernels."""

from typing import Any

import torch
from torch import Tensor

from rietrans.extend import Arithmetic
from rietrans.kernels.numerics import shorten_huge, to_widest, widest_dtype
from rietrans_hyperbolic.kernels import DISTANCES, rows


class CoordinateArithmetic(Arithmetic):
    """It holds coordinates, in the widest dtype if they come from points. −p is p's inverse."""

    manifold: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.manifold.dim,)

    def hold(self, x: Tensor) -> Tensor:
        return self.manifold._log0(x, widest_dtype(x))  # type: ignore[no-any-return]

    def release(self, x: Tensor) -> Tensor:
        return self.manifold._exp0(x, self.dtype)  # type: ignore[no-any-return]

    def exp0(self, c: Tensor) -> Tensor:
        # The squares of float32 can't overflow in the kernels.
        return shorten_huge(c) if self.dtype == torch.float64 else c

    def log0(self, x: Tensor) -> Tensor:
        return x.to(self.dtype)

    def renormalise(self, x: Tensor) -> Tensor:
        return to_widest(x)

    def shift(self, p: Tensor, c: Tensor) -> Tensor:
        return self._add(p, self.exp0(c))

    def offset(self, p: Tensor, x: Tensor) -> Tensor:
        return self._add(-p, x)

    def _add(self, p: Tensor, x: Tensor) -> Tensor:
        dtype = torch.promote_types(p.dtype, x.dtype) if p.ndim >= x.ndim else x.dtype
        return self._at_curvature(rows.add, x, self.manifold._scaled(p), dtype=dtype)

    def _at_curvature(self, formula: Any, x: Tensor, *others: Tensor, **dtype: Any) -> Tensor:
        m = self.manifold
        return m._unscaled(formula(m._scaled(x), *others, m._fixed_root, **dtype))  # type: ignore[no-any-return]

    def rescale(self, p: Tensor, x: Tensor, scale: Tensor, q: Tensor) -> Tensor:
        if self.manifold.dim > 256:  # both steps at once would not fit a GPU's registers
            return super().rescale(p, x, scale, q)
        p, q = map(self.manifold._scaled, (p, q))
        return self._at_curvature(rows.rescale, x, p, scale.unsqueeze(-1), q)

    def sum_offsets(self, p: Tensor, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        m = self.manifold
        sums = self._at_curvature(rows.sum_steps, x, weights.unsqueeze(-1), m._scaled(p))
        square, step = sums.split([1, m.dim], -1)
        return step, m._unscaled(square.squeeze(-1))

    def sum_embedded(self, x: Tensor, weights: Tensor) -> Tensor:
        return self._at_curvature(rows.sum_lifts, x, weights.unsqueeze(-1))

    @property
    def signs(self) -> tuple[int, ...]:
        return (-1, *[1] * self.manifold.dim)

    def embed(self, x: Tensor) -> Tensor:
        return self._at_curvature(rows.lift, x, dtype=widest_dtype(x))

    def embed_coords(self, c: Tensor) -> Tensor:
        return self._at_curvature(rows.bent_lift, self.exp0(c))

    def unembed(self, a: Tensor) -> Tensor:
        return self._at_curvature(rows.lower, a)

    def all_distances(self, x: Tensor, y: Tensor) -> Tensor:
        m = self.manifold
        operands = [part for t in (x, y) for part in (m._space(t), torch.cat(m._placing(t), -1))]
        return m._unscaled(DISTANCES(*operands, m._fixed_root))  # type: ignore[no-any-return]
