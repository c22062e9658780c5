"""The networks that are timed, each with its twin from `torch.nn`."""

import itertools

import torch

import rietrans
from rietrans import nn

WIDTHS = 16, 32, 64


def block(source, target, mean: str = "frechet", channels: int = 1) -> torch.nn.Module:
    stride, relu = (1 if source is target else 2), nn.Activation(target, torch.nn.ReLU())
    body = nn.Sequential(
        nn.Conv2d(source, target, channels, channels, 3, stride, padding=1),
        nn.BatchNorm(target, channels, mean=mean),
        relu,
        nn.Conv2d(target, target, channels, channels, 3, padding=1),
        nn.BatchNorm(target, channels, mean=mean),
    )
    shortcut = None if stride == 1 else nn.Conv2d(source, target, channels, channels, 1, stride)
    return nn.Sequential(nn.Residual(target, body, shortcut), relu)


def resnet(geometry: str, mean: str = "frechet") -> torch.nn.Module:
    """ResNet-8 on one channel of points. It takes [B, 1, height, width, 3]."""
    spaces = [rietrans.manifold(geometry, width) for width in WIDTHS]
    return nn.Sequential(
        nn.Conv2d(rietrans.Euclidean(3), spaces[0], 1, 1, 3, padding=1),
        *(block(*pair, mean) for pair in itertools.pairwise([spaces[0], *spaces])),
        nn.GlobalAvgPool(spaces[-1], mean=mean),
        nn.MLR(spaces[-1], 10, 1),
    )


class BlockTwin(torch.nn.Module):
    def __init__(self, source: int, target: int) -> None:
        super().__init__()
        stride = 1 if source == target else 2
        self.body = torch.nn.Sequential(
            torch.nn.Conv2d(source, target, 3, stride, padding=1),
            torch.nn.BatchNorm2d(target),
            torch.nn.ReLU(),
            torch.nn.Conv2d(target, target, 3, padding=1),
            torch.nn.BatchNorm2d(target),
        )
        self.shortcut = (
            torch.nn.Identity() if source == target else torch.nn.Conv2d(source, target, 1, stride)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.shortcut(x) + self.body(x)).relu()


def resnet_twin() -> torch.nn.Module:
    """It takes [B, 3, height, width]."""
    return torch.nn.Sequential(
        torch.nn.Conv2d(3, WIDTHS[0], 3, padding=1),
        *(BlockTwin(*pair) for pair in itertools.pairwise([WIDTHS[0], *WIDTHS])),
        torch.nn.AdaptiveAvgPool2d(1),
        torch.nn.Flatten(),
        torch.nn.Linear(WIDTHS[-1], 10),
    )


def as_points(images: torch.Tensor) -> torch.Tensor:
    """The twin's input as one channel of Euclidean points."""
    return images.movedim(1, -1).unsqueeze(1)


def head(geometry: str) -> torch.nn.Module:
    m = rietrans.manifold(geometry, 128)
    hidden = [f for _ in range(3) for f in (nn.Linear(m, m), nn.Activation(m, torch.nn.ReLU()))]
    return nn.Sequential(nn.Exp0(m), *hidden, nn.MLR(m, 10))


def head_twin() -> torch.nn.Module:
    hidden = [f for _ in range(3) for f in (torch.nn.Linear(128, 128), torch.nn.ReLU())]
    return torch.nn.Sequential(*hidden, torch.nn.Linear(128, 10))


def with_drawn_biases(model: torch.nn.Module) -> torch.nn.Module:
    """γ from N(0, 0.2²), as after some training."""
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.MLR | nn.Conv2d):
            torch.nn.init.normal_(layer.bias, std=0.2)
    return model


def small_network(geometry: str) -> tuple[torch.nn.Module, torch.Tensor]:
    """Most kinds of layers on any geometry, with up to 10 coordinates a point, and an input."""
    families = {"spd": (4,), "grassmann": (6, 2), "corr": (5,), "rotation": (3,)}
    sizes = families.get(geometry.partition("-")[0], (8,))
    m = rietrans.manifold(geometry, *sizes)
    first, *block = (nn.Conv2d(m, m, 4, 4, 3, padding=1) for _ in range(3))
    for conv in (first, *block):
        torch.nn.init.normal_(conv.bias, std=0.05)
    network = nn.Sequential(
        first,
        nn.BatchNorm(m, 4),
        nn.Activation(m, torch.nn.ReLU()),
        nn.Dropout(m, 0.1),
        nn.Residual(m, nn.Sequential(block[0], nn.Activation(m, torch.nn.ReLU()), block[1])),
        nn.GlobalAvgPool(m),
        nn.MLR(m, 10, 4),
    )
    return network, m.random(32, 4, 8, 8)
