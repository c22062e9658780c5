"""Every launch of the benchmark cases compiles for real GPUs, and fits its registers in float32."""

import re

import pytest
import torch

import rietrans
from benchmarks.subjects.cases import Setup, all_cases

triton = pytest.importorskip("triton")
tl = triton.language
pytest_plugins = ["rietrans.testing._suite.spills"]

# How many different kernels each case launches. Of `wide`, only the 4 × 4 outputs fit a kernel.
LAUNCHED = {"dense": 6, "image": 6, "radar": 8, "hidden": 8, "skeleton": 8, "subspace": 10}
LAUNCHED |= {"flat": 8, "wide": 6}


@triton.jit
def centre(x):
    places = x + tl.arange(0, 2048)
    values = tl.load(places, volatile=True)
    tl.store(places, values - tl.sum(values))


def test_a_spill_is_noticed(spills):
    centre.run(
        torch.zeros(1), grid=(1,), warmup=True, num_warps=1, maxnreg=24, enable_fp_fusion=True
    )
    assert spills()


@pytest.mark.parametrize("name", LAUNCHED)
@pytest.mark.slow_in_float64
def test_kernels_compile_without_spills(name, dtype, compiled, spills):
    for case in all_cases():
        if case.name == name:
            with rietrans.backend("reference"):
                setup = Setup(case, dtype, batches=0.03)
            setup.layer.eval()  # no kernel runs, so there are no values to look at
            setup.ours()()
    assert len({title for title, _ in compiled.values()}) == LAUNCHED[name]
    for title, kernel in compiled.values():
        assert not re.search(r"mma\S*\.tf32", kernel.asm["ptx"]), title
    assert dtype == torch.float64 or not spills()
