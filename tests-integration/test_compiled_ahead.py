"""After `rietrans compile`, a process with other networks and sizes compiles nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rietrans

ROOT = Path(__file__).parents[1]
LATER = """
import sys, torch, rietrans
from benchmarks.subjects.cases import Setup, all_cases
from specimens import AttentionLayers, ConvolutionLayers, build

name = sys.argv[1]
for case in all_cases():
    if case.geometry == name and case.name != "wide":
        with rietrans.backend("reference"):  # another geometry makes the inputs
            setup = Setup(case, batches=0.03)
        setup.ours()()
m = build(name)
for mean in ("frechet", "centroid"):
    model, c = ConvolutionLayers(m, mean=mean), torch.randn(6, 1, 4, m.dim)
    model(c).sum().backward()
AttentionLayers(m)(c).sum().backward()
rietrans.nn.Linear(m, m)(m.exp0(5 * c)).sum().backward()
with torch.inference_mode():
    model.eval()(c[:1])
"""


@pytest.mark.thorough
@pytest.mark.parametrize("name", rietrans.manifolds())
def test_a_later_process_compiles_nothing(name, tmp_path):
    def run(*arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        paths = [ROOT / "tests-integration", ROOT, os.environ.get("PYTHONPATH", "")]
        environment["PYTHONPATH"] = os.pathsep.join(map(str, paths))
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)
        return sorted(file.name for file in tmp_path.rglob("*.nbc"))

    compiled = run("-m", "rietrans", "compile", name)
    assert compiled
    assert run("-c", LATER, name) == compiled


SIZES = """
import torch, rietrans
from rietrans import nn
from rietrans.kernels.cpu.listener import Listener, listening
from rietrans.testing._suite import step
from specimens import build

class Needed(list, Listener):
    def cached(self, *where):
        self.append(where)
    compiling = cached

def needed(name, size, rows, channels, dtype=torch.float32):
    m = build(name, size)
    with listening(kernels := Needed()):
        step(nn.Linear(m, m, channels, dtype=dtype), m.random(rows, channels, dtype=dtype))
        step(nn.Conv1d(m, m, channels, 1, 2, dtype=dtype), m.random(rows, channels, 2, dtype=dtype))
    return kernels

for name in rietrans.manifolds():
    needed(name, 3, 4, 2), needed(name, 3, 1, 1)  # a single sample may have a kernel of its own
    # Up to n = 8, AIM and BWM layers with many weights get code for their own size.
    for sizes in ((1, 1, 1), (2, 9, 1), (9, 3, 5)):
        assert not needed(name, *sizes), (name, sizes)
assert needed("poincare", 3, 4, 2, torch.float64), "a kernel that is needed must be noticed"
"""


def test_a_new_size_needs_no_new_kernel():
    """In a new process, where a kernel from the cache on disk counts as one that is compiled."""
    subprocess.run([sys.executable, "-c", SIZES], cwd=ROOT / "tests-integration", check=True)
