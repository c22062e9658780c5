"""Every launch of the benchmark cases compiles for real GPUs, and fits its registers in float32."""

import re

import pytest
import torch

import rietrans
from benchmarks.subjects.cases import Setup, all_cases
from rietrans.kernels import vectors
from rietrans.kernels.formulas.formula import Formula

triton = pytest.importorskip("triton")
tl = triton.language
pytest_plugins = ["rietrans.testing._suite.spills"]

# How many different kernels each case launches. Of `wide`, only the 4 × 4 outputs fit a kernel.
LAUNCHED = {"dense": 16, "image": 16, "radar": 9, "hidden": 9, "skeleton": 9, "subspace": 11}
LAUNCHED |= {"flat": 9, "wide": 7}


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


FORMULAS = [vectors.soft_clip, vectors.cut, vectors.cut_growth, vectors.cut_sum]
for name in ("poincare", "sphere"):
    FORMULAS += [f for f in rietrans.manifold(name, 2).operators if isinstance(f, Formula)]
FORMULAS = [f for f in FORMULAS if "survey" not in f.name]  # which have no gradient


@pytest.mark.thorough
@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.name)
def test_a_formula_fits_the_registers_up_to_its_longest_row(formula, compiled, spills):
    kernels, definition = formula._load(formula._modules["triton"]), formula.definition
    fused = re.search("(?<!square)_norm|_sum_(relu|limited)", formula.name)
    for n in (128,) if fused else (8192, 4096, 2048, 1024):
        sizes = [length.entries + length.long * n for length in definition.lengths]
        tensors = [torch.zeros(4, 3, sizes[0]), *(torch.zeros(3, size) for size in sizes[1:])]
        if kernels.variant(*tensors, *(floats := [0.7] * definition.floats), torch.float32):
            break
    formula(*(t.requires_grad_() for t in tensors), *floats).sum().backward()
    assert len(compiled) == 2
    assert not spills()
