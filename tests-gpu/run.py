"""Everything that needs a GPU, within a time limit: the tests, and then the benchmarks.

It needs torch, Triton, NumPy and pytest. Unless RieTrans is installed, it takes the rest from the
wheels that `nox -s gpu-wheels` has made. Other arguments go to pytest.
"""

import argparse
import collections
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BENCHMARKS_SHARE = 0.35  # of the time, if both parts run
ENDING = 15  # seconds that pytest may take to stop its workers
ENVIRONMENT = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # for deterministic products
    "NUMBA_DISABLE_JIT": "1",  # the CPU's kernels would only take time to compile
    "OMP_NUM_THREADS": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the machine may have any, and their warnings stop us
    "PYTHONUNBUFFERED": "1",
}
EMULATION = {"RIETRANS_EMULATE_GPU": "1", "TRITON_INTERPRET": "1"}


class Results:
    """Writes each result as it comes, so that a run which is cut off has not been in vain."""

    def __init__(self, file):
        self.file, self.counts, self.collected = file, collections.Counter(), 0

    def pytest_xdist_node_collection_finished(self, ids):
        self.collected = len(ids)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.counts[report.outcome] += 1
            line = f"{report.outcome} {report.duration:.1f}s {report.nodeid}"
            print(line, file=self.file, flush=True)
            if report.failed:
                print(report.longreprtext, report.capstdout, file=self.file, flush=True)
                print(f"\n{line}")


def install_wheels(target):
    if not (wheels := sorted((ROOT / "dist" / "gpu").glob("*.whl"))):
        sys.exit("Install RieTrans, or bring the folder dist/gpu that `nox -s gpu-wheels` makes.")
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"
    subprocess.run([*pip, "--target", target, *wheels], check=True)
    sys.path.insert(0, target)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [target, os.getenv("PYTHONPATH")]))


def tests(out, seconds, arguments):
    folders = [ROOT / "tests-gpu", *sorted(ROOT.glob("packages/*/tests-gpu"))]
    options = "-q", "-rN", "--tb=short", "--no-summary", "-m=", "--ignore-glob=*/test_spills.py"
    options += ("--ignore-glob=*/test_launches.py",)  # these two need no GPU
    parallel = "-p", "xdist.plugin", "-n", str(len(os.sched_getaffinity(0))), "--maxschedchunk=1"
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(max(1, int(seconds) - ENDING))
    with (out / "tests.txt").open("w", encoding="utf-8") as file:
        results = Results(file)
        code = pytest.main([*options, *parallel, *map(str, folders), *arguments], [results])
    signal.alarm(0)
    left = results.collected - results.counts.total()
    print(f"Tests: {dict(results.counts)}" + f"; no time was left for {left} more" * (left > 0))
    return code == pytest.ExitCode.OK


def benchmarks(out, seconds, emulated):
    (rows := out.resolve() / "benchmarks.jsonl").unlink(missing_ok=True)
    command = [sys.executable, "-m", "benchmarks", "--json", rows, "gpu", "times"]
    # It stops the whole group of processes, which a timeout of `subprocess` would not.
    limit = "timeout", str(int(seconds))
    plain = {name: value for name, value in os.environ.items() if name not in EMULATION}
    return not subprocess.call([*limit, *command, *["--rehearse"] * emulated], cwd=ROOT, env=plain)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", choices=["tests", "benchmarks"])
    parser.add_argument("--minutes", type=float, default=8.75, help="The limit (%(default)s).")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu", help="For the results.")
    parser.add_argument("--emulate", action="store_true", help="Rehearse without a GPU.")
    options, for_pytest = parser.parse_known_args()
    end = time.monotonic() + 60 * options.minutes
    os.environ.update(ENVIRONMENT | (EMULATION if options.emulate else {}))
    options.out.mkdir(parents=True, exist_ok=True)

    import torch
    import triton

    if not (options.emulate or torch.cuda.is_available()):
        sys.exit("This needs a CUDA device; --emulate rehearses it without one.")
    card = "Emulation" if options.emulate else torch.cuda.get_device_name()
    print(f"{card}, torch {torch.__version__}, Triton {triton.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as site:
        if not importlib.util.find_spec("rietrans"):
            install_wheels(site)
        passed = {}
        if options.only != "benchmarks":
            share = 1 if options.only else 1 - BENCHMARKS_SHARE
            passed["tests"] = tests(options.out, share * (end - time.monotonic()), for_pytest)
        if options.only != "tests":
            passed["benchmarks"] = benchmarks(options.out, end - time.monotonic(), options.emulate)
    for part, good in passed.items():
        print(f"The {part} {'passed' if good else 'failed or ran out of time'}.")
    print(f"The results are in {options.out}.")
    return not all(passed.values())


if __name__ == "__main__":
    sys.exit(main())
