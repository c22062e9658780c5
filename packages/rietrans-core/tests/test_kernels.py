"""The building blocks that plugins' kernels use."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import pytest
import torch

import rietrans
from rietrans.kernels.cpu import buffers
from rietrans.kernels.cpu.elementary import log
from rietrans.kernels.cpu.jacobi import round_robin
from rietrans.kernels.cpu.jit import kernel
from rietrans.kernels.cpu.lanes import load, store
from rietrans.kernels.cpu.threads import parallel


@kernel
def logarithms(x, out):
    for i in range(len(x)):
        store(out, (i,), log(load(x, (i,))))


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_log_in_lanes_is_accurate_to_rounding(kind):
    x, out = buffers.empty(kind, 500), buffers.empty(kind, 500)
    x[:250].flat = np.geomspace(np.finfo(kind).tiny, float(np.finfo(kind).max) / 2, x.size // 2)
    x[250:].flat = np.linspace(0.5, 2, x.size // 2)
    x[0, 0] = np.nan
    logarithms(x, out)
    np.testing.assert_allclose(out, np.log(x.astype(np.float64)), rtol=4 * np.finfo(kind).eps)


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checks_reach_the_lanes():
    out = buffers.empty(np.float32, 3)
    with pytest.raises(IndexError):
        logarithms(np.ones_like(out), out[:2])


@pytest.mark.parametrize("n", [1, 2, 5, 8])
def test_round_robin_meets_each_pair_once(n):
    rounds = round_robin(n)
    assert all(len(set(pairs.flat)) == pairs.size for pairs in rounds)
    met = sorted(sorted(pair) for pair in rounds.reshape(-1, 2).tolist())
    assert met == [[i, j] for i in range(n) for j in range(i + 1, n)]


def test_parallel_runs_each_task_once_and_passes_errors_on():
    torch.set_num_threads(3)
    done = []
    parallel(lambda start, stop: done.extend(range(start, stop)), 101, 1e12)
    assert sorted(done) == list(range(101))
    with pytest.raises(ZeroDivisionError):
        parallel(lambda start, stop: 1 / (stop - 101), 101, 1e12)


@pytest.mark.thorough
def test_a_plugins_cached_kernel_follows_a_change_in_core(tmp_path):
    core = shutil.copytree(Path(rietrans.__file__).parent, tmp_path / "rietrans")
    (tmp_path / "plugin.py").write_text(
        "from rietrans.kernels.cpu.jit import kernel\n"
        "from rietrans.kernels.cpu.answer import answer\n"
        "@kernel\ndef ask():\n    return answer()\n"
    )
    report = "import plugin; print(plugin.ask(), len(plugin.ask.stats.cache_hits))"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    for value, wanted in ((1, "1 0"), (1, "1 1"), (2, "2 0")):
        source = f"from .jit import helper\n@helper\ndef answer():\n    return {value}\n"
        (core / "kernels/cpu/answer.py").write_text(source)
        command = [sys.executable, "-c", report]
        assert (
            subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()
            == wanted
        )


@pytest.mark.thorough
def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    core = shutil.copytree(Path(rietrans.__file__).parent, tmp_path / "rietrans", ignore=ignore)
    blocked = core / "kernels/cpu/__pycache__"
    blocked.touch()  # a file in the folder's place stops root as well
    environment = os.environ | dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked)
    )
    program = "import torch, rietrans; print(rietrans.linalg.eigh(torch.ones(2, 2))[0][1].item())"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    assert float(output) == pytest.approx(2)
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Makes one kernel anew, as each process would, with its cache in `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))  # which numba may read again

    def make():
        def answer():
            return 42

        return kernel(answer)

    return make


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cache_file_cut_short_is_replaced(pattern, kept, fresh_kernel, tmp_path):
    fresh_kernel()()
    (file,) = tmp_path.rglob(pattern)
    os.truncate(file, int(kept * file.stat().st_size))
    kernels = fresh_kernel(), fresh_kernel()
    assert [(one(), len(one.stats.cache_hits)) for one in kernels] == [(42, 0), (42, 1)]


def test_kernels_run_on_a_full_disk(fresh_kernel):
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch("numba.core.caching.IndexDataCacheFile._open_for_write", side_effect=full):
        assert fresh_kernel()() == 42


def test_importing_and_listing_load_no_compiler():
    program = (
        "import sys, rietrans.nn; rietrans.manifolds();"
        "print({'numba', 'triton', 'sklearn', 'pytest'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_the_reference_serves_where_numba_is_switched_off():
    program = "import torch, rietrans; print(rietrans.linalg.eigh(torch.ones(2, 2))[0][1].item())"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert float(output) == pytest.approx(2)


def test_parallel_serves_a_thread_that_outlives_the_main_one():
    program = """
import threading, torch
from rietrans.kernels.cpu.threads import parallel

def late():
    threading.main_thread().join()
    torch.set_num_threads(2)
    done = []
    parallel(lambda start, stop: done.extend(range(start, stop)), 5, 1e12)
    print(sorted(done))

threading.Thread(target=late).start()
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.strip() == str(list(range(5)))
