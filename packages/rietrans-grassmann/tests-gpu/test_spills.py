"""The kernels compile for real GPUs, and fit their registers in float32."""

import pytest
import torch

import rietrans
from rietrans import nn

pytest_plugins = ["rietrans.testing._suite.spills"]


@pytest.mark.thorough
@pytest.mark.parametrize("size", [7, 16])
@pytest.mark.parametrize("name", ["grassmann-onb", "grassmann-pp"])
def test_sizes_between_the_benchmarks_fit_too(name, size, spills):
    m = rietrans.manifold(name, 40, size)
    nn.Linear(m, m).eval()(torch.zeros(2, *m.point_shape, requires_grad=True)).sum().backward()
    assert not spills()
