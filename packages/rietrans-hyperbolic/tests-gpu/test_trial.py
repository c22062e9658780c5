"""The trial that a kernel must pass before it serves, shown on the hyperbolic ones."""

from unittest import mock

import pytest
import torch

import rietrans
from rietrans.kernels._trial import SAMPLES, Trials
from rietrans.kernels.spectrum import EIGH
from rietrans_hyperbolic.kernels.rows import ball_exp0, square_norm

pytest_plugins = ["rietrans.testing._suite.gpu"]


def kernels_of(formula):
    return formula._load(formula._modules["triton"])


@pytest.mark.parametrize("fault", ["wrong values", "wrong gradients", "does not compile"])
def test_a_faulty_kernel_warns_once_and_is_switched_off(fault, device, monkeypatch, close):
    exp0 = kernels_of(ball_exp0)
    forward, backward = exp0.forward, exp0.backward
    function, broken = {
        "wrong values": ("forward", lambda *args: 1.1 * forward(*args)),
        "wrong gradients": ("backward", lambda *args: [-t for t in backward(*args)]),
        "does not compile": ("forward", lambda *args: 1 / 0),
    }[fault]
    monkeypatch.setattr(exp0, function, broken)
    monkeypatch.setattr(ball_exp0, "_trials", Trials(ball_exp0.name, ball_exp0._reference, True))
    m, c = rietrans.manifold("klein", 1), torch.ones(1, device=device)
    with pytest.warns(UserWarning, match="hyperbolic_ball_exp0 failed its trial"):
        close(m.exp0(c), c.tanh())
    close(m.exp0(c), c.tanh())
    assert (ball_exp0._path(c.device), EIGH._path(c.device)) == ("reference", "triton")
    assert rietrans.which_backend(m, device) == "reference"
    assert rietrans.which_backend(m, device.type) == "reference" or device.index


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA"), RuntimeError("Triton Error [CUDA]: out of memory")],
    ids=["torch", "triton"],
)
def test_a_passing_lack_of_memory_switches_nothing_off(error, device, monkeypatch, admitted):
    monkeypatch.setattr(ball_exp0, "_trials", Trials(ball_exp0.name, ball_exp0._reference, True))
    m, c = rietrans.manifold("klein", 1), torch.ones(1, device=device)
    failing = mock.patch.object(kernels_of(ball_exp0), "forward", side_effect=error)
    with failing, pytest.raises(type(error)):
        m.exp0(c)
    m.exp0(c)
    assert set(admitted) == {True}


def test_the_trial_finds_one_wrong_sample_in_a_hundred(device, monkeypatch):
    def forward(x, dtype):
        out = x.square().sum(-1, True)
        out[99::100] *= 1.1
        return out

    monkeypatch.setattr(kernels_of(square_norm), "forward", forward)
    monkeypatch.setattr("rietrans.kernels._trial.SAMPLES", SAMPLES)
    monkeypatch.setattr(
        square_norm, "_trials", Trials(square_norm.name, square_norm._reference, True)
    )
    with pytest.warns(UserWarning, match="failed its trial"):
        square_norm(torch.ones(2, device=device))


def test_the_trial_works_in_inference_mode(device, monkeypatch, admitted):
    monkeypatch.setattr(ball_exp0, "_trials", Trials(ball_exp0.name, ball_exp0._reference, True))
    with torch.inference_mode():
        rietrans.manifold("klein", 2).exp0(torch.ones(2, device=device))
    assert set(admitted) == {True}
