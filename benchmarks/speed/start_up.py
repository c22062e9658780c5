"""What a process pays before its first step: the import, and the kernels' compilation."""

import os
import subprocess
import sys
import tempfile

import click

IMPORT = """
import time, torch
start = time.perf_counter()
import rietrans.nn
print(time.perf_counter() - start)
"""
FIRST_STEP = """
import sys, time, torch, rietrans
for size in (6, 9):
    start = time.perf_counter()
    m = rietrans.manifold(sys.argv[1], *[size, 2][: 1 + sys.argv[1].startswith("grassmann")])
    x = m.origin().expand(8, 2, *m.point_shape).clone().requires_grad_()
    rietrans.nn.Linear(m, m, 2)(x).sum().backward()
    print(time.perf_counter() - start)
"""


def in_new_process(program, *arguments, **environment):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    output = subprocess.check_output(command, env=os.environ | environment)
    return [float(line) for line in output.split()]


@click.command()
def main():
    """The import's time, and the first step's from an empty and from a filled cache."""
    yield {"`import rietrans.nn` adds, s": min(in_new_process(IMPORT)[0] for _ in range(3))}
    for name in ("poincare", "spd-lem", "spd-lcm", "spd-aim", "grassmann-onb"):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (in_new_process(FIRST_STEP, name, NUMBA_CACHE_DIR=cache) for _ in range(2))
        yield {
            "First step, s": name,
            "Cold cache": cold[0],
            "Warm cache": warm[0],
            "Then at a new size": cold[1],
        }
