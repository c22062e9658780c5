"""The formulas' kernels compile for real GPUs, and fit their registers."""

import pytest
import torch

import rietrans
from rietrans import nn

pytest_plugins = ["rietrans.testing._suite.spills"]


@pytest.mark.thorough
def test_a_blocks_kernels_compile_without_spills(compiled, spills):
    m = rietrans.manifold("sphere", 64)
    c = torch.zeros(4, m.dim, requires_grad=True)
    relu, norm = nn.Activation(m, torch.relu), nn.BatchNorm(m).eval()
    block = nn.Residual(m, nn.Sequential(nn.Linear(m, m), norm, relu, norm))
    nn.Sequential(nn.Exp0(m), block, block, relu)(c).sum().backward()
    nn.MLR(m, 40, 2)(m.exp0(c).unflatten(0, (2, 2))).sum().backward()
    a = m.arithmetic(m, c.dtype)
    a.sum_offsets(a.exp0(c[0]), a.exp0(c), torch.ones(4))[0].sum().backward()
    assert not spills()
