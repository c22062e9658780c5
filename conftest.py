"""Fixtures for the tests of all packages, beside those that core holds."""

import gc
import importlib.util
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

from rietrans.plugins._registry import registry

pytest_plugins = [f"rietrans.testing._suite.{name}" for name in ("fixtures", "gpu", "spills")]

gc.set_threshold(50_000)  # else the collector keeps rescanning torch's and the compilers' objects


def pytest_addoption(parser):
    parser.addoption("--part", default="1/1", help="K/N runs every Nth test, from the Kth on")


@pytest.hookimpl(wrapper=True)  # around the selection by `-m` and `-k`
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "public_data" in item.fixturenames:
            item.add_marker("thorough")
    yield
    part, parts = map(int, config.getoption("part").split("/"))
    items[:] = items[part - 1 :: parts]


@pytest.fixture
def geoopt():
    if not hasattr(torch.jit, "script"):
        pytest.skip("geoopt needs torch.jit.script, which torch 2.16 removed")
    return importlib.import_module("geoopt")


@pytest.fixture
def geomstats(monkeypatch):
    """Imports a module of `geomstats.geometry`."""
    if importlib.util.find_spec("geomstats") is None:
        pytest.skip("geomstats is not installed")
    if sys.version_info >= (3, 15):
        pytest.skip("geomstats loads its backend in a way that Python 3.15 removed")
    monkeypatch.setattr(np, "trapz", np.trapezoid, raising=False)  # it still imports that
    with warnings.catch_warnings(action="ignore"):  # of the old way in which it loads a backend
        importlib.import_module("geomstats")
    return lambda name: importlib.import_module(f"geomstats.geometry.{name}")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a plugin from its source, as pip would."""

    def write(name, source):
        info = tmp_path / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[rietrans]\n{name} = {name}\n")
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        registry.cache_clear()

    yield write
    registry.cache_clear()
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def response_by_distance():
    """The response from a distance alone: −‖z‖ d/dt ½ dist(exp0(t u), x)² at t = γ.

    `exp0` and `dist` take and give float64 NumPy arrays, one point at a time.
    """

    def respond(exp0, dist, x, weight, bias, step=1e-3):
        x, weight, bias = (t.detach().double() for t in (x, weight, bias))
        out = torch.zeros(len(x), len(weight), dtype=torch.float64)
        for k, c in torch.ones_like(bias).nonzero().tolist():
            length = weight[k, c].norm()
            for offset, share in ((-2, 1), (-1, -8), (1, 8), (2, -1)):
                base = exp0(((bias[k, c] + offset * step) * weight[k, c] / length).numpy())
                energy = [float(dist(base, point.numpy())) ** 2 / 2 for point in x[:, c]]
                out[:, k] -= length * share * out.new_tensor(energy) / (12 * step)
        return out

    return respond


@pytest.fixture
def public_data():
    """Finds a data set in the folder $RIETRANS_DATA, or skips the test."""

    def find(name):
        folder = os.environ.get("RIETRANS_DATA")
        if not folder or not (found := Path(folder) / name).exists():
            pytest.skip(f"set RIETRANS_DATA to a folder that holds {name}")
        return found

    return find
