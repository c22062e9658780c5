"""The ResNet and the head of `models` from hypll's layers on the Poincaré ball."""

import itertools

import hypll.nn
import torch
from hypll.manifolds.poincare_ball import Curvature, PoincareBall
from hypll.tensors import TangentTensor

from benchmarks.subjects.models import WIDTHS


def _ball() -> PoincareBall:
    return PoincareBall(Curvature(1.0, constraining_strategy=lambda c: c))


class _Block(torch.nn.Module):
    def __init__(self, source: int, target: int, ball: PoincareBall, midpoint: bool) -> None:
        super().__init__()
        stride, self.ball, self.relu = (1 if source == target else 2), ball, hypll.nn.HReLU(ball)
        self.body = torch.nn.Sequential(
            hypll.nn.HConvolution2d(source, target, 3, ball, stride=stride, padding=1),
            hypll.nn.HBatchNorm2d(target, ball, use_midpoint=midpoint),
            self.relu,
            hypll.nn.HConvolution2d(target, target, 3, ball, padding=1),
            hypll.nn.HBatchNorm2d(target, ball, use_midpoint=midpoint),
        )
        self.shortcut = torch.nn.Identity()
        if source != target:
            self.shortcut = hypll.nn.HConvolution2d(source, target, 1, ball, stride=stride)

    def forward(self, x):
        return self.relu(self.ball.mobius_add(self.shortcut(x), self.body(x)))


class ResNet(torch.nn.Module):
    """It takes [B, 3, 32, 32]. With `midpoint`, the means are hypll's closed form."""

    def __init__(self, midpoint: bool) -> None:
        super().__init__()
        self.ball = ball = _ball()
        self.body = torch.nn.Sequential(
            hypll.nn.HConvolution2d(3, WIDTHS[0], 3, ball, padding=1),
            *(_Block(*pair, ball, midpoint) for pair in itertools.pairwise([WIDTHS[0], *WIDTHS])),
            hypll.nn.HAvgPool2d(8, ball, use_midpoint=midpoint),
        )
        self.classify = hypll.nn.HLinear(WIDTHS[-1], 10, ball)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = self.ball.expmap(TangentTensor(images, man_dim=1, manifold=self.ball))
        return self.classify(self.body(x).squeeze()).tensor


class Head(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ball = ball = _ball()
        hidden = [
            f for _ in range(3) for f in (hypll.nn.HLinear(128, 128, ball), hypll.nn.HReLU(ball))
        ]
        self.body = torch.nn.Sequential(*hidden, hypll.nn.HLinear(128, 10, ball))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(self.ball.expmap(TangentTensor(x, man_dim=1, manifold=self.ball))).tensor
