"""Fixtures that compile the Triton kernels for real GPUs, without one, and read their reports."""

import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from rietrans.kernels._trial import Trials

pytest_plugins = ["rietrans.testing._suite.fixtures"]


@pytest.fixture(params=[pytest.param(80, marks=pytest.mark.thorough), 90], ids=["sm_80", "sm_90"])
def compiled(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> dict[str, Any]:
    """Collects the name and the code of each kernel launched, which is compiled instead of run."""
    if os.environ.get("RIETRANS_EMULATE_GPU") != "1" or os.environ.get("TRITON_INTERPRET") == "1":
        pytest.skip("needs RIETRANS_EMULATE_GPU=1 without the interpreter")
    triton, architecture = pytest.importorskip("triton"), request.param
    kernels, run = {}, triton.JITFunction.run

    def compile_only(self: Any, *args: Any, **kwargs: Any) -> None:
        kernel = run(self, *args, **kwargs | {"warmup": True})
        kernels[kernel.hash] = f"{self.module}.{self.__name__}", kernel

    maker, lanes = ("cuda", 32) if isinstance(architecture, int) else ("hip", 64)
    driver = SimpleNamespace(
        get_current_target=lambda: triton.backends.compiler.GPUTarget(maker, architecture, lanes),
        get_current_device=lambda: architecture,  # Triton keeps one cache per device
        get_current_stream=lambda device: 0,
    )
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    monkeypatch.setattr(Trials, "_try", lambda *_: None)
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    return kernels


@pytest.fixture
def spills(compiled: dict[str, Any], tmp_path: Path) -> Callable[[], dict[str, int]]:
    """The bytes of registers that spill, for each of the `compiled` kernels where some do."""
    from triton import knobs
    from triton.backends.nvidia.compiler import get_ptxas

    def report(tool: Any, *arguments: str) -> str:
        command = [tool.path, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, stderr=subprocess.STDOUT, text=True)

    def spilled(kernel: Any) -> int:
        # Spills go to the stack. So do some arrays, which only a second, slow assembly tells apart.
        (tmp_path / "k.cubin").write_bytes(kernel.asm["cubin"])
        if "STACK:0 " in report(knobs.nvidia.cuobjdump, "-res-usage", "k.cubin"):
            return 0
        (tmp_path / "k.ptx").write_text(ptx := kernel.asm["ptx"])
        target = re.findall(r"\.target (sm_\w+)", ptx)[0]
        log = report(get_ptxas(kernel.metadata.target.arch), "-v", f"--gpu-name={target}", "k.ptx")
        return max(map(int, re.findall(r"(\d+) bytes spill", log)))

    def of_all() -> dict[str, int]:
        assert compiled
        return {name: size for name, kernel in compiled.values() if (size := spilled(kernel))}

    return of_all
