"""Pooling by the Fréchet mean or the centroid."""

from typing import ClassVar

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic, Mean, as_mean, mean_for_layers
from rietrans._geometry.average import Average
from rietrans._geometry.manifold import Manifold
from rietrans._torch.precision import full_precision
from rietrans.kernels.checks import as_count
from rietrans.kernels.numerics import to_widest
from rietrans.nn._base.indices import as_indices
from rietrans.nn._base.layer import OnManifold, expect_points_axis, moved
from rietrans.nn._base.points import Points
from rietrans.nn._conv.window import Sizes, Window


class _Pool(OnManifold):
    def __init__(self, manifold: Manifold, *, mean: Mean = "frechet") -> None:
        super().__init__(manifold)
        self._mean = as_mean(mean)

    def extra_repr(self) -> str:
        return f"{self.manifold}" + f", mean={self._mean!r}" * (self._mean != "frechet")


class _AvgPool(_Pool):
    _axes: ClassVar[int]

    def __init__(
        self,
        manifold: Manifold,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        mean: Mean = "frechet",
    ) -> None:
        super().__init__(manifold, mean=mean)
        stride = kernel_size if stride is None else stride
        self._window = window = Window(self._axes, kernel_size, stride, padding, 1, "origin")
        if any(max(m) > size // 2 for m, size in zip(window.margins, window.size, strict=True)):
            raise ValueError(f"padding={padding} must be at most half of kernel_size={kernel_size}")
        self.kernel_size, self.stride, self.padding = window.size, window.stride, window.padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        self._window.check(self, x, None, item)

    def forward_points(self, x: Tensor | Points) -> Points:
        return moved(self.take_points(x, self.manifold), self._move)

    def _move(self, a: Arithmetic, x: Tensor) -> Tensor:
        if x.ndim == 1 + self._axes + len(a.shape):
            return self._move(a, x.unsqueeze(0)).squeeze(0)
        spatial = x.shape[2 : 2 + self._axes]
        weights = x.new_ones(1, 1, *spatial)
        extra = self._overhang(spatial)
        if self.ceil_mode or any(map(sum, self._window.margins)):
            origin = a.exp0(x.new_zeros(self.manifold.dim, dtype=a.dtype))
            x = self._window.pad(self._window.pad(x, origin), origin, extra)
            weights = self._window.pad(weights, x.new_full((), self.count_include_pad))
            weights = self._window.pad(weights, x.new_zeros(()), extra)
        places = torch.arange(weights.numel(), device=x.device).view(weights.shape)
        fields = self._window.fields(places)[0].movedim(-1, 0).contiguous()  # [taps, *positions]
        weights = weights.flatten()[fields][..., None, None]
        x = x.flatten(2, 1 + self._axes).movedim(2, 0).index_select(0, fields.flatten())
        average = Average(weights / weights.sum(0), positive=True)
        mean = mean_for_layers(a, x.unflatten(0, fields.shape), average, self._mean)
        return mean.movedim((self._axes, self._axes + 1), (0, 1))

    def _overhang(self, spatial: torch.Size) -> list[tuple[int, int]]:
        """How far the last window of `ceil_mode` reaches beyond the padding."""
        margins = []
        for length, size, stride, (before, after) in zip(
            spatial, self.kernel_size, self.stride, self._window.margins, strict=True
        ):
            beyond = -(before + length + after - size) % stride if self.ceil_mode else 0
            margins.append((0, beyond if after + beyond < size else 0))  # it must start inside
        return margins

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self._window}" + ", ceil_mode=True" * self.ceil_mode


class AvgPool1d(_AvgPool):
    """The Fréchet mean of each window over one axis, padded with the origin.

    Args:
        manifold: Where the points lie.
        kernel_size: This and the rest are as for `torch.nn.AvgPool1d`.
        mean: `"centroid"` takes the manifold's `centroid`, which needs no search.

    Shape:
        [(B), C, length, *point] to [(B), C, length′, *point].

    Examples:
        >>> m = rietrans.manifold("poincare", 6)
        >>> rietrans.nn.AvgPool1d(m, 2)(m.random(8, 1, 4)).shape
        torch.Size([8, 1, 2, 6])
    """

    _axes = 1


class AvgPool2d(_AvgPool):
    """The Fréchet mean of each window over two axes, padded with the origin.

    Args:
        manifold: Where the points lie.
        kernel_size: This and the rest are as for `torch.nn.AvgPool2d`.
        mean: `"centroid"` takes the manifold's `centroid`, which needs no search.

    Shape:
        [(B), C, height, width, *point] to [(B), C, height′, width′, *point].

    Examples:
        >>> m = rietrans.manifold("poincare", 6)
        >>> rietrans.nn.AvgPool2d(m, 2)(m.random(8, 1, 4, 4)).shape
        torch.Size([8, 1, 2, 2, 6])
    """

    _axes = 2


class AvgPool3d(_AvgPool):
    """The Fréchet mean of each window over three axes, padded with the origin.

    Args:
        manifold: Where the points lie.
        kernel_size: This and the rest are as for `torch.nn.AvgPool3d`.
        mean: `"centroid"` takes the manifold's `centroid`, which needs no search.

    Shape:
        [(B), C, depth, height, width, *point] to [(B), C, depth′, height′, width′, *point].

    Examples:
        >>> m = rietrans.manifold("poincare", 6)
        >>> rietrans.nn.AvgPool3d(m, 2)(m.random(8, 1, 4, 4, 4)).shape
        torch.Size([8, 1, 2, 2, 2, 6])
    """

    _axes = 3


class GlobalAvgPool(_Pool):
    """The Fréchet mean over all spatial axes.

    Args:
        manifold: Where the points lie.
        mean: `"centroid"` takes the manifold's `centroid`, which needs no search.

    Shape:
        [B, C, *spatial, *point] to [B, C, *point].

    Examples:
        >>> m = rietrans.manifold("spd-aim", 3)
        >>> rietrans.nn.GlobalAvgPool(m)(m.random(8, 2, 5, 5)).shape
        torch.Size([8, 2, 3, 3])
    """

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        last = x.ndim - len(item)
        if last < 3 or x.shape[last:] != item or any(size == 0 for size in x.shape[2:last]):
            wanted = ", ".join(map(str, ["batch", "channels", "*spatial", *item]))
            raise ValueError(
                f"{self}: the input must have shape [{wanted}], with at least one spatial axis and "
                f"no empty one; got {list(x.shape)}"
            )

    def forward_points(self, x: Tensor | Points) -> Points:
        return moved(self.take_points(x, self.manifold), self._move)

    def _move(self, a: Arithmetic, x: Tensor) -> Tensor:
        x = x.flatten(2, x.ndim - len(a.shape) - 1).movedim(2, 0)
        average = Average(x.new_ones(x.shape[0], 1, 1) / x.shape[0], positive=True)
        return mean_for_layers(a, x, average, self._mean)


class GraphPool(_Pool):
    """The Fréchet mean of each graph's nodes. That of a graph without nodes is the origin.

    The call is `(x, batch=None, size=None)`, as for PyTorch Geometric's `global_mean_pool`. Give
    `size`, the number of graphs, if the last may be empty, and under `torch.compile`.

    Args:
        manifold: Where the points lie.
        mean: `"centroid"` takes the manifold's `centroid`, which needs no search.

    Shape:
        `x` [..., nodes, *point] to [..., graphs, *point]. `batch` [nodes] has the number of each
        node's graph, in any order; without it all nodes form one graph.

    Examples:
        >>> m = rietrans.manifold("spd-aim", 3)
        >>> rietrans.nn.GraphPool(m)(m.random(5), torch.tensor([0, 0, 1, 0, 1])).shape
        torch.Size([2, 3, 3])
    """

    def __init__(self, manifold: Manifold, mean: Mean = "frechet") -> None:
        super().__init__(manifold, mean=mean)

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        expect_points_axis(self, "nodes", x, item)

    def forward_points(
        self, x: Tensor | Points, batch: Tensor | None = None, size: int | None = None
    ) -> Points:
        x = self.take_points(x, self.manifold)
        *front, nodes = x._batch
        batch, size = self._graphs(batch, size, nodes, x._tensor)
        a = self.manifold.arithmetic(self.manifold, x.dtype)
        with full_precision(x._tensor):
            held = x.held(a).movedim(len(front), 0)
            counts = batch.new_zeros(size).index_add(0, batch, torch.ones_like(batch))
            weights = 1 / to_widest(counts)[batch].view(nodes, *[1] * len(front))
            means = mean_for_layers(a, held, Average(weights, batch, size), self._mean)
            return Points.from_held(a, means.movedim(0, len(front)))

    def _graphs(
        self, batch: Tensor | None, size: int | None, nodes: int, like: Tensor
    ) -> tuple[Tensor, int]:
        if batch is None:
            batch, size = torch.zeros(nodes, dtype=torch.int64, device=like.device), size or 1
        if isinstance(batch, Tensor) and batch.shape != (nodes,):
            raise ValueError(
                f"{self}: batch must have shape [{nodes}], one entry for each node, got "
                f"{list(batch.shape)}"
            )
        if size is None:
            size = int(batch.max()) + 1 if isinstance(batch, Tensor) and nodes else 0
        elif not isinstance(size, torch.SymInt):
            size = as_count("size", size, 0)
        return as_indices(batch, size, "GraphPool: batch", "graph", like), size
