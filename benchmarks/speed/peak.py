"""How near the pair kernel comes to the core's peak rate, and where a step's time goes."""

import math
import time
from unittest import mock

import click
import numpy as np

from benchmarks.measures import fastest
from benchmarks.subjects.cases import Setup, all_cases
from rietrans.kernels.cpu import buffers
from rietrans.kernels.cpu.jit import kernel
from rietrans.kernels.cpu.lanes import load, store
from rietrans_spd.kernels.cpu import pair_plan

ROUNDS, REPEATS = 2_000_000, 8
# Per pair and n³, both passes: 6.5 in products and 2 in reflections. Terms in n² don't count.
MULTIPLY_ADDS = 8.5


@kernel
def multiply_adds(x, rounds):
    """Ten independent chains that never leave the registers."""
    k = load(x, (0,))
    a, b, c, d, e = k + 1, k + 2, k + 3, k + 4, k + 5
    f, g, h, i, j = k + 6, k + 7, k + 8, k + 9, k + 10
    for _ in range(rounds):
        a, b, c, d, e = a * k + k, b * k + k, c * k + k, d * k + k, e * k + k
        f, g, h, i, j = f * k + k, g * k + k, h * k + k, i * k + k, j * k + k
    store(x, (1,), a + b + c + d + e + f + g + h + i + j)


def split(step):
    """The milliseconds of a step, and those of them in the loops over the pairs."""
    spent, parallel = [], pair_plan.parallel

    def timed(*args):
        start = time.perf_counter()
        parallel(*args)
        spent.append(time.perf_counter() - start)

    with mock.patch.object(pair_plan, "parallel", timed):
        start = time.perf_counter()
        step()
        return 1e3 * (time.perf_counter() - start), 1e3 * sum(spent)


@click.command()
def main():
    """The pair kernel on AIM, against a loop of nothing but multiply-adds."""
    x = buffers.zeros(np.float32, 2) + np.float32(0.5)
    peak = 10 * ROUNDS * x.shape[1] / fastest({"": lambda: multiply_adds(x, ROUNDS)}, 0.5)[""]
    yield {"Peak, GFLOP/s": 2e-6 * peak}
    for case in all_cases():
        if case.geometry != "spd-aim":
            continue
        setup = Setup(case)
        whole, pair = min(split(setup.ours()) for _ in range(REPEATS))
        work = math.prod(case.input) * len(setup.layer.weight) * MULTIPLY_ADDS * case.source[0] ** 3
        yield {
            "Case": case.name,
            "Step, ms": whole,
            "Its pair kernels, ms": pair,
            "Of the peak, %": 100 * work / pair / peak,
        }
