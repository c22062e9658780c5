"""The generated CPU kernels against autograd in float64."""

import pytest
import torch
from random_formulas import random_formula, random_inputs

import rietrans


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(k, marks=pytest.mark.thorough) for k in range(10, 200))]
)
def test_values_and_gradients(seed, with_gradients, close):
    function, inputs = random_formula(seed), random_inputs(seed)
    inputs[seed % 4] = inputs[seed % 4].float()
    with rietrans.backend("reference"):
        wanted = with_gradients(function, *inputs)
    for got, expected in zip(with_gradients(function, *inputs), wanted, strict=True):
        exact = got.dtype == torch.float64
        close(got, expected, 1e-12 if exact else 1e-6, scale=expected.norm().item() + 1e-3)
