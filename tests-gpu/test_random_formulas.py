"""The generated Triton kernels against autograd in float64."""

import pytest
import torch
from random_formulas import random_formula, random_inputs


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(k, marks=pytest.mark.thorough) for k in range(6, 40))]
)
def test_values_and_gradients(seed, both, close):
    for got, wanted in both(random_formula(seed), *random_inputs(seed), dtype=torch.float64):
        close(got, wanted, 1e-12, scale=wanted.norm().item() + 1e-3)
