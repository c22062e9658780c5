"""The time and the memory of steps."""

import ctypes
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import torch


def fastest(steps: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """Each step's least time in milliseconds, over interleaved rounds that fill about `seconds`.

    There are at least three rounds, so that one of them is warm.
    """
    best, rounds, start = dict.fromkeys(steps, float("inf")), 0, time.perf_counter()
    while rounds < 3 or time.perf_counter() - start < seconds:
        for name, step in steps.items():
            before = time.perf_counter()
            step()
            best[name] = min(best[name], 1e3 * (time.perf_counter() - before))
        rounds += 1
    return best


def warm_fastest(steps: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """`fastest`, after a round in which the kernels compile."""
    for step in steps.values():
        step()
    return fastest(steps, seconds)


def on_threads(count: int, step: Callable[[], object]) -> Callable[[], object]:
    def run() -> object:
        torch.set_num_threads(count)
        return step()

    return run


def resident_bytes(key: str) -> int:
    """This process's memory as Linux reports it: VmRSS now, or VmHWM at its most."""
    return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_bytes(step: Callable[[], object]) -> int:
    """How far the resident memory rises during the step. From then on the allocator is slower."""
    ctypes.CDLL(None).mallopt(-3, 1 << 14)  # M_MMAP_THRESHOLD, so that freed tensors are given back
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_bytes("VmRSS")
    step()
    return resident_bytes("VmHWM") - before
