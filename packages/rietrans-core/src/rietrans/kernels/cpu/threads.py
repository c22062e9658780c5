"""Runs a kernel's tasks on as many threads as torch uses.

numba's own threading layers are unsafe either after a fork or under several Python threads. torch's
OpenMP threads spin for a while after their work, and would take the cores from a pool of ours, so
the tasks run on those threads where they can be reached.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import torch

from rietrans._torch.internals import openmp_parallel

_WORK_PER_PIECE = 3e6  # multiply-adds, about a fifth of a millisecond: worth waking a thread for
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_pool, _openmp = ThreadPoolExecutor(os.cpu_count(), "rietrans"), openmp_parallel()


def _after_fork() -> None:
    """The parent's threads don't exist here."""
    global _pool, _openmp
    _pool, _openmp = ThreadPoolExecutor(os.cpu_count(), "rietrans"), openmp_parallel()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def parallel(run: Callable[[int, int], None], tasks: int, work: float) -> None:
    """Call `run(start, stop)` on ranges that cover the tasks, which cost `work` multiply-adds.

    Each task must write its own part of the result, so that the bits don't depend on the ranges.
    """
    threads = torch.get_num_threads() if tasks > 1 else 1
    pieces = min(tasks, 4 * threads, int(work / _WORK_PER_PIECE))
    if threads == 1 or pieces < 2:
        if tasks:
            run(0, tasks)
        return
    queue, errors = iter(range(pieces)), list[BaseException]()

    def drain(_: Any = None) -> None:
        try:
            for piece in queue:
                run(tasks * piece // pieces, tasks * (piece + 1) // pieces)
        except BaseException as error:  # which can't pass through OpenMP
            errors.append(error)

    if _openmp:
        _openmp(_CALLBACK(drain), None, threads, 0)  # a smaller team would end the other threads
        drain()  # an interrupt may have kept this thread from starting
    else:
        helpers = []
        with suppress(RuntimeError):  # a pool takes no work once the main thread has ended
            for _ in range(min(threads, pieces) - 1):
                helpers.append(_pool.submit(drain))
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[0]
