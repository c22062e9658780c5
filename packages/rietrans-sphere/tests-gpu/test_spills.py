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
    nn.Sequential(nn.Exp0(m), nn.Residual(m, nn.BatchNorm(m).eval()))(c).sum().backward()
    a = m.arithmetic(m, c.dtype)
    a.sum_offsets(a.exp0(c[0]), a.exp0(c), torch.ones(4))[0].sum().backward()
    assert not spills()
