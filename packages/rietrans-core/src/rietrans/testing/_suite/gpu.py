"""Fixtures that hold the Triton kernels to the reference, through the real dispatch.

They run on a CUDA device, or with RIETRANS_EMULATE_GPU=1 TRITON_INTERPRET=1 on CPU tensors.
"""

import copy
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch
from torch import Tensor

from rietrans._torch.modes import backend
from rietrans.kernels._trial import Trials
from rietrans.testing._suite import step

pytest_plugins = ["rietrans.testing._suite.fixtures"]
_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
_Check = Callable[..., None]


@pytest.fixture
def device(admitted: list[bool]) -> torch.device:
    if _INTERPRETED and os.environ.get("RIETRANS_EMULATE_GPU") == "1":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU; `nox -s gpu-emulated` runs this without one")
    return torch.device("cuda", torch.cuda.device_count() - 1)


@pytest.fixture
def not_interpreted() -> None:
    if _INTERPRETED:
        pytest.skip("Triton's interpreter has no lanes, and would take too long")


@pytest.fixture
def admitted(monkeypatch: pytest.MonkeyPatch) -> Iterator[list[bool]]:
    """Whether each call took its kernel. A failed trial fails this test, and no later one."""
    pytest.importorskip("triton")
    answers: list[bool] = []
    asked, admit = set[Trials](), Trials.admit

    def noted(trials: Trials, *args: Any) -> bool:
        asked.add(trials)
        answers.append(admit(trials, *args))
        return answers[-1]

    monkeypatch.setattr(Trials, "admit", noted)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "rietrans: the GPU kernel")
        if _INTERPRETED:  # which takes seconds for a matrix, and computes both sides of a `where`
            monkeypatch.setattr("rietrans.kernels._trial.SAMPLES", 3)
            warnings.simplefilter("ignore", RuntimeWarning)
        yield answers
    for trials in asked:
        trials.failed.clear()


@pytest.fixture
def both(device: torch.device, admitted: list[bool], with_gradients: Any) -> Any:
    """Pairs of the kernels' results and the reference's: the value, and then each gradient."""

    def run(
        function: Any,
        *given: Tensor,
        dtype: torch.dtype,
        reference: torch.dtype = torch.float64,
        served: bool = True,
    ) -> list[tuple[Tensor, Tensor]]:
        inputs = [x.to(dtype) for x in given]
        with backend("reference"):
            wanted = with_gradients(function, *inputs, dtype=reference)
        admitted.clear()
        got = with_gradients(function, *(x.to(device) for x in inputs))
        assert admitted
        assert all(admitted) == served
        return [(a.cpu(), b) for a, b in zip(got, wanted, strict=True)]

    return run


@pytest.fixture
def agree_by_row(both: Any, close: _Check) -> _Check:
    """Asserts that `both` are close in each row, since a fault may spoil only a few."""

    def check(*args: Any, **kwargs: Any) -> None:
        for got, wanted in both(*args, **kwargs):
            # So few numbers may all nearly cancel, and so have no relative accuracy of their own.
            rows = zip(got, wanted, strict=True) if got[0].numel() > 3 else [(got, wanted)]
            for row, expected in rows:
                close(row, expected)

    return check


@pytest.fixture
def agree(device: torch.device, admitted: list[bool], close: _Check) -> _Check:
    """Asserts the float64 reference's output, gradients and buffers after a training step."""

    def check(
        layer: Any, x: Tensor, dtype: torch.dtype = torch.float32, *, served: bool = True
    ) -> None:
        def run(*where: Any) -> list[Tensor]:
            if not isinstance(layer, torch.nn.Module):
                return step(layer, x.to(dtype).to(*where))
            twin = copy.deepcopy(layer).to(*where)
            results = step(twin, x.to(dtype).to(*where))
            return [*results, *(t for t in twin.buffers() if t.is_floating_point())]

        with backend("reference"):
            wanted = run(torch.float64)
        admitted.clear()
        for got, expected in zip(run(device, dtype), wanted, strict=True):
            close(got, expected)
        assert admitted
        assert all(admitted) == served

    return check
