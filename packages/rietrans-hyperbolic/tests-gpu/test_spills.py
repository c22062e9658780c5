"""The hyperbolic kernels compile for real GPUs, and fit their registers in float32."""

import importlib
import re

import pytest
import torch

import rietrans

pytest_plugins = ["rietrans.testing._suite.spills"]


@pytest.mark.parametrize(
    "n", [64, *(pytest.param(n, marks=pytest.mark.thorough) for n in (2, 16, 1024))]
)
def test_the_row_kernels_compile_without_spills(n, compiled, spills):
    m = rietrans.manifold("poincare", n)
    a, scale = m.arithmetic(m, torch.float32), torch.ones(3, requires_grad=True)
    x, weights = torch.zeros(4, 3, n, requires_grad=True), torch.ones(4, 3)
    p = torch.zeros(3, n, dtype=torch.float64)  # as a mean is held
    moves = a.shift(x, x), a.shift(p, x), a.rescale(p, x, scale, x[0])
    sums = a.sum_embedded(x, weights), a.sum_offsets(p, x, weights)[0]
    for out in (*moves, *sums, a.unembed(a.embed_coords(x)), m.cdist(x, x)):
        out.sum().backward()
    assert len(compiled) == (18 if n <= 128 else 20)  # a wide norm takes two steps
    assert not spills()


@pytest.mark.parametrize("n", [pytest.param(n, marks=pytest.mark.thorough) for n in (16, 41, 64)])
def test_a_blocks_kernels_compile_without_spills(n, compiled, spills):
    m = rietrans.manifold("poincare", n)
    relu, c = rietrans.nn.Activation(m, torch.relu), torch.zeros(600, n, requires_grad=True)
    block = rietrans.nn.Residual(m, rietrans.nn.Sequential(rietrans.nn.BatchNorm(m), relu))
    rietrans.nn.Sequential(rietrans.nn.Exp0(m, None), block, relu)(c).sum().backward()
    assert {"_survey_parts", "_advance", "_solve"} < {
        t.split(".")[-1] for t, _ in compiled.values()
    }
    assert not spills()


@pytest.fixture
def _tf32():
    matmul = torch.backends.cuda.matmul  # `monkeypatch` can't undo a change to its settings
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    yield
    matmul.fp32_precision = before


@pytest.mark.usefixtures("_tf32")
@pytest.mark.parametrize("compiled", ["gfx90a"], indirect=True)
def test_a_rocm_card_without_tf32_does_without(compiled, monkeypatch):
    monkeypatch.delitem(
        importlib.import_module("rietrans.kernels.gpu.launch").ALL_REGISTERS, "maxnreg"
    )
    rietrans.nn.MLR(rietrans.manifold("poincare", 32), 32, 2)(torch.zeros(4, 2, 32))
    assert any("mfma" in kernel.asm["amdgcn"] for _, kernel in compiled.values())


@pytest.mark.usefixtures("_tf32")
def test_tf32_is_used_when_asked_for(compiled):
    m = rietrans.manifold("poincare", 32)
    rietrans.nn.MLR(m, 32, 2)(torch.zeros(4, 2, 32))
    assert any(re.search(r"mma\S*\.tf32", kernel.asm["ptx"]) for _, kernel in compiled.values())
