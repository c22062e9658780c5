"""What the tests of our own packages share, so that each runs with core alone.

`fixtures`, `gpu` and `spills` are plugins of pytest. A test file names them in `pytest_plugins`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans._torch.modes import backend

_Module = TypeVar("_Module", bound=torch.nn.Module)


def with_biases(module: _Module, std: float = 0.3) -> _Module:
    """Draw every bias, since at zero a layer takes a simpler formula."""
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=std)
    return module


def step(function: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any) -> list[Tensor]:
    """The output, and the gradients of `x` and of a module's parameters along a fixed probe."""
    x = x.detach().requires_grad_()
    out = function(x, *args, **kwargs)
    parameters = function.parameters() if isinstance(function, torch.nn.Module) else ()
    return [out.detach(), *torch.autograd.grad(out, [x, *parameters], probe_like(out))]


def weights_step(
    model: torch.nn.Module, *args: Any, through: Any = None, **kwargs: Any
) -> tuple[Tensor, Tensor]:
    """The output, and the parameters' gradients of the sum of its sines, as one vector."""
    out = (through or model)(*args, **kwargs)
    grads = torch.autograd.grad(out.sin().sum(), list(model.parameters()))
    return out.detach(), torch.cat([grad.flatten() for grad in grads])


def probe_like(out: Tensor) -> Tensor:
    """The same random gradient for every dtype and device."""
    generator = torch.Generator().manual_seed(1)
    return torch.randn(out.shape, generator=generator, dtype=torch.float64).to(out)


def points(m: Manifold, *batch: int) -> Tensor:
    """Random float64 points that no kernel has touched."""
    with backend("reference"):
        return m.random(*batch, dtype=torch.float64)
