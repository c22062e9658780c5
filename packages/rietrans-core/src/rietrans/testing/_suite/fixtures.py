"""The markers and fixtures of all tests."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch
from torch import Tensor

from rietrans._torch.modes import backend
from rietrans.testing._suite import probe_like

_SLOW_CHECKS = (
    "arithmetic_equals",
    "kernels_equal",
    "stages_equal",
    "passes_equal",
    "fused_layers",
    "gradients_are_right",
    "second_derivatives_are_right",
    "torch_func_works",
)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "thorough: runs only in `nox -s thorough`")
    config.addinivalue_line("markers", "quick_on(*names): is thorough on every other geometry")
    config.addinivalue_line("markers", "slow_in_float64: is thorough in that dtype")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items: list[Any]) -> None:
    """Leaves to `nox -s thorough` what only repeats a slow test on a similar geometry."""
    first: dict[Any, Any] = {}
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if quick := item.get_closest_marker("quick_on"):
            repeats = params.get("geometry", params.get("name")) not in quick.args
        elif "manifold" in params and "check" in params:  # the conformance kit
            m, slow = params["manifold"], params["check"].__name__.startswith(_SLOW_CHECKS)
            repeats = first.setdefault((item.function, type(m)), m) is not m and slow
        else:
            repeats = False
        slow = params.get("dtype") == torch.float64 and item.get_closest_marker("slow_in_float64")
        if repeats or slow:
            item.add_marker("thorough")


@pytest.fixture(autouse=True)
def _reproducible() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture(params=["auto", "reference"])
def path(request: pytest.FixtureRequest) -> Iterator[str]:
    """Runs a test on the kernels and on the reference."""
    with backend(request.param):
        yield request.param


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request: pytest.FixtureRequest) -> Any:
    return request.param


@pytest.fixture
def close() -> Callable[..., None]:
    """Asserts a relative error in norm: 1e-4 in float32 and 1e-7 in float64, unless told."""

    def check(got: Tensor, wanted: Any, tolerance: float = 0, *, scale: float = 0) -> None:
        got, wanted = got.detach().cpu(), torch.as_tensor(wanted).detach().cpu().double()
        tolerance = tolerance or {torch.float32: 1e-4, torch.float64: 1e-7}[got.dtype]
        assert got.shape == wanted.shape
        error, size = (got.double() - wanted).norm().item(), scale or wanted.norm().item()
        assert error <= tolerance * size < math.inf

    return check


@pytest.fixture
def with_gradients() -> Callable[..., list[Tensor]]:
    """Calls a function on copies of its inputs; gives its value and its gradients."""

    def run(function: Any, *inputs: Tensor, dtype: torch.dtype | None = None) -> list[Tensor]:
        leaves = [x.detach().to(dtype or x.dtype).clone().requires_grad_() for x in inputs]
        out = function(*leaves)
        return [out.detach(), *torch.autograd.grad(out, leaves, probe_like(out))]

    return run
