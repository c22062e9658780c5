"""Builds the steps to time from each package's `benchmarks/cases.toml`."""

import itertools
import math
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

import rietrans
from benchmarks.subjects import textbook
from rietrans import nn

Step = Callable[[], object]


@dataclass(frozen=True)
class Case:
    name: str
    geometry: str
    input: list[int]
    source: list[int]
    target: list[int]
    kernel: int | None = None
    input_gradient: bool = False
    against: str = "textbook"


def all_cases() -> list[Case]:
    cases = []
    for path in sorted(Path(__file__).parents[2].glob("packages/*/benchmarks/cases.toml")):
        for name, fields in tomllib.loads(path.read_text(encoding="utf-8")).items():
            geometries = fields.pop("geometries")
            cases += [Case(name, geometry, **fields) for geometry in geometries]
    return cases


def training_step(
    function: Callable,
    x: torch.Tensor,
    parameters: list[torch.Tensor],
    shared: list[torch.Tensor] | None = None,
) -> Step:
    """Forward and backward, from a fixed random gradient of the output, kept in `shared`."""
    inputs = [t for t in (x, *parameters) if t.requires_grad]
    probes = [] if shared is None else shared

    def step() -> object:
        out = function(x)
        if not probes:
            probes.append(torch.randn_like(out))
        return torch.autograd.grad(out, inputs, probes)

    return step


def cycling(model: torch.nn.Module, batches: list[torch.Tensor]) -> Step:
    """Training steps on each batch in turn, since a repeated one would flatter a norm's mean."""
    parameters = [getattr(p, "tensor", p) for p in model.parameters()]  # hypll wraps its own
    probes: list[torch.Tensor] = []
    steps = itertools.cycle([training_step(model, x, parameters, probes) for x in batches])

    def step() -> object:
        return next(steps)()

    return step


def plugin_step(m: rietrans.Manifold) -> Step:
    torch.manual_seed(0)
    layer = nn.Conv2d(m, m, 4, 4, 3, padding=1)
    torch.nn.init.normal_(layer.bias, std=0.2)
    return cycling(layer, [m.random(32, 4, 8, 8).requires_grad_()])


class Setup:
    """A case's layer and input, with γ from N(0, 0.2²)."""

    def __init__(
        self,
        case: Case,
        dtype: torch.dtype = torch.float32,
        device: str = "cpu",
        batches: float = 1,
    ) -> None:
        torch.manual_seed(0)
        self.case, self.like = case, {"dtype": dtype, "device": device}
        source, target = (rietrans.manifold(case.geometry, *s) for s in (case.source, case.target))
        self.shape = [max(1, round(case.input[0] * batches)), *case.input[1:]]
        c = torch.randn(*self.shape, source.dim, **self.like)
        if case.geometry.startswith("spd"):
            x = rietrans.manifold("spd-lem", *case.source).exp0(c / math.sqrt(case.source[0]))
        elif case.geometry.startswith("corr"):  # the correlations of the same matrices
            full = torch.randn(*self.shape, source.dim + case.source[0], **self.like)
            spd = rietrans.manifold("spd-lem", *case.source)
            x = source.project(spd.exp0(full / math.sqrt(case.source[0])))
        else:
            x = source.exp0(c / math.sqrt(source.dim))
        self.x = x.requires_grad_(case.input_gradient)
        if case.kernel:
            self.layer = nn.Conv2d(source, target, 1, 1, case.kernel, padding="same", **self.like)
        else:
            self.layer = nn.Linear(source, target, *case.input[1:], **self.like)
        torch.nn.init.normal_(self.layer.bias, std=0.2)

    def ours(self, backend: str = "auto") -> Step:
        step = training_step(self.layer, self.x, list(self.layer.parameters()))
        return rietrans.backend(backend)(step)

    def textbook(self, x: torch.Tensor) -> torch.Tensor:
        name, layer = self.case.geometry, self.layer
        x = x.unsqueeze(1) if layer.in_channels is None else x
        v = textbook.responses(name, x, layer.weight, layer.bias)
        return textbook.exp0(name, v, tuple(self.case.target))

    def baseline(self) -> Step:
        case, shape = self.case, self.shape
        if case.against == "textbook":
            return training_step(self.textbook, self.x, list(self.layer.parameters()))
        sizes = case.source[0], case.target[0]
        if case.kernel:
            flat = torch.nn.Conv2d(*sizes, case.kernel, padding=case.kernel // 2, **self.like)
        else:
            flat = torch.nn.Linear(*sizes, **self.like)
        x = torch.randn(shape[0], sizes[0], *shape[2:], requires_grad=True, **self.like)
        return training_step(flat, x, list(flat.parameters()))
