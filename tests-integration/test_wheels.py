"""Core and one geometry, installed from their wheels into a new environment."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

PACKAGES = Path(__file__).parents[1] / "packages"
pytestmark = pytest.mark.thorough
PROGRAM = """
import importlib.util, sys, torch, rietrans
from rietrans import nn

names, sizes = sys.argv[1].split(), map(int, sys.argv[2].split())
assert rietrans.manifolds() == sorted(["euclidean", *names])
for absent in ("rietrans_spd", "rietrans_lab", "sklearn", "pandas"):
    assert importlib.util.find_spec(absent) is None, absent

torch.manual_seed(0)
m = rietrans.manifold(names[0], *sizes)
x = m.random(200)
labels = (m.log0(x)[:, 0] > 0).long()
model = nn.Sequential(nn.Linear(m, m), nn.MLR(m, 2))
optimiser = torch.optim.Adam(model.parameters(), 0.05)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 60)
for _ in range(60):
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(model(x), labels).backward()
    optimiser.step()
    schedule.step()
print(rietrans.which_backend(model), (model(x).argmax(-1) == labels).float().mean().item())
"""


@pytest.mark.parametrize(
    ("family", "names", "sizes", "kernels"),
    [
        ("grassmann", "grassmann-onb grassmann-pp", "5 2", "numba"),
        ("correlation", "corr-olm corr-ecm", "4", "reference"),
        ("rotation", "rotation", "3", "numba"),
    ],
)
def test_core_and_one_geometry_train_alone(family, names, sizes, kernels, tmp_path):
    sources = [PACKAGES / "rietrans-core", PACKAGES / f"rietrans-{family}"]
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, *sources], check=True)
    venv.create(tmp_path / "env")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    python = scripts / Path(sys.executable).name
    install = [*pip, "--python", python, "install", "--no-compile", *tmp_path.glob("*.whl")]
    subprocess.run(install, check=True)

    backend, accuracy = subprocess.check_output(
        [python, "-c", PROGRAM, names, sizes], cwd=tmp_path, text=True
    ).split()
    assert backend == kernels
    assert float(accuracy) > 0.95
    for arguments, package in (
        (["check", "spd-aim", "3"], "rietrans-spd"),
        (["train"], "rietrans-lab"),
        (["predict"], "rietrans-lab"),
        (["embed"], "rietrans-hierarchy"),
        (["reproduce"], "rietrans-paper"),
    ):
        result = subprocess.run(
            [scripts / "rietrans", *arguments], capture_output=True, text=True, check=False
        )
        assert result.returncode == 1
        assert f"It comes with the package {package}" in result.stderr
    subprocess.run([scripts / "rietrans", "new", "cone"], cwd=tmp_path, check=True)
    assert (tmp_path / "rietrans-cone" / "tests" / "test_cone.py").exists()
