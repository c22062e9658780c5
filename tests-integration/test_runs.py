"""Runs of `rietrans train` as real processes: several at once, stopped, and loaded again."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner

import rietrans_lab
from rietrans._cli import main

ALONE = [sys.executable, "-m", "rietrans", "train"]
TORCHRUN = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
TOGETHER = [sys.executable, "-m", *TORCHRUN, "-m", "rietrans", "train"]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    random, y = np.random.default_rng(0), np.arange(120) % 3
    x = random.normal(size=(120, 4, 20))
    x[np.arange(120), y] *= 1.5
    np.savez("signals.npz", x=x, y=y)
    np.savetxt("ring.csv", [(a, (a + step) % 99) for a in range(99) for step in (1, 2, 3)], "%d")


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=600)


@pytest.mark.parametrize(
    ("path", "geometry", "asked"),
    [
        ("signals.npz", "spd-lem", np.random.default_rng(1).normal(size=(20, 4, 20))),
        ("ring.csv", "poincare", [(0, other) for other in range(1, 20)]),
    ],
    ids=["samples", "graph"],
)
@pytest.mark.thorough
def test_two_processes_train_the_model_of_one(path, geometry, asked, train):
    arguments = path, "--geometry", geometry, "--epochs", "8", "--out"
    (one,), two = train(*arguments, "one"), run(*TOGETHER, *arguments, "two", "--json")
    assert two.returncode == 0, two.stderr
    assert json.loads(two.stdout)["test"] == pytest.approx(one["test"])
    wanted, got = (rietrans_lab.load(name).predict_proba(asked) for name in ("one", "two"))
    np.testing.assert_allclose(got, wanted, atol=1e-3)


@pytest.mark.thorough
def test_two_processes_classify_nodes_as_one_does(train):
    x, edges = np.random.default_rng(0).normal(size=(99, 30)), np.loadtxt("ring.csv", int)
    np.savez("nodes.npz", x=x, y=np.arange(99) // 33)
    arguments = "ring.csv", "--features=nodes.npz", "--label=y", "--geometry=poincare", "--epochs=8"
    train(*arguments, "--out=one")
    two = run(*TOGETHER, *arguments, "--out=two")
    assert two.returncode == 0, two.stderr
    wanted, got = (rietrans_lab.load(name).predict_proba(x, edges) for name in ("one", "two"))
    np.testing.assert_allclose(got, wanted, atol=1e-3)


@pytest.mark.thorough
def test_two_processes_refuse_in_one_message():
    done = run(*TOGETHER, "nowhere.npz")
    assert done.returncode != 0
    assert done.stderr.count("nowhere.npz does not exist") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.thorough
def test_a_run_survives_ctrl_c_and_a_kill(tmp_path, train):
    arguments = "signals.npz", "--geometry", "spd-lem", "--epochs", "80", "--out"
    train(*arguments, "whole")
    checkpoint, seen = tmp_path / "broken" / "unfinished" / "spd-lem.checkpoint", None
    for name in ("SIGINT", "SIGKILL"):
        with subprocess.Popen(
            [*ALONE, *arguments, "broken", "--resume"],
            # A process in the background would inherit that Ctrl-C is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
        ) as process:
            while not checkpoint.exists() or checkpoint.read_bytes() == seen:
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(signal.SIGSTOP)  # so that it is still at work
            second = CliRunner().invoke(main, ["train", *arguments, "broken", "--overwrite"])
            process.send_signal(getattr(signal, name))
            process.send_signal(signal.SIGCONT)
        assert "another run is using broken" in second.stderr
        assert process.returncode != 0
        seen = checkpoint.read_bytes()
    train(*arguments, "broken", "--resume")
    whole, broken = (tmp_path / name / "model.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == broken.read_bytes()
