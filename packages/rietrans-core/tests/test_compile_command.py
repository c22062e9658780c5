"""`rietrans compile`, and the notice that kernels compile."""

import errno
import os
import re
import sys
import tempfile
from unittest import mock

import numba
import pytest
import torch
from click.testing import CliRunner

from rietrans._cli import main
from rietrans._cli.rehearsal import rehearse
from rietrans.kernels.cpu import listener

# Its kernel compiles in a moment, and anew for each dtype.
PLUGIN = """
import numpy as np
import rietrans
from rietrans.kernels.cpu.jit import kernel

@kernel
def count(x):
    return len(x)

class Line(rietrans.Euclidean):
    def exp0(self, c):
        count(np.zeros(1, str(c.dtype).removeprefix("torch.")))
        return c.clone()

class Broken(rietrans.Euclidean):
    def exp0(self, c):
        raise ArithmeticError("no way out")

class Box(rietrans.Euclidean):
    def __init__(self, a, b, c):
        super().__init__(a * b * c)

@rietrans.plugins.hookimpl
def rietrans_manifolds():
    return {"line": Line, "broken": Broken, "box": Box}
"""


@pytest.fixture
def cache(install, tmp_path, monkeypatch):
    install("lines", PLUGIN)
    monkeypatch.setattr("rietrans._cli.rehearsal._SIZES", [2])
    monkeypatch.setattr("rietrans._cli.rehearsal._WIDTHS", [])
    for dtype in (torch.float32, torch.float64):  # so that core's own kernels are not counted
        rehearse("euclidean", dtype)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def unloaded_kernel():
    """The plugin's kernel, as a new process finds it."""
    import lines

    function = lines.count.py_func
    function.__qualname__ = function.__name__
    lines.count = lines.kernel(function)
    return lines.count


def compile_(*arguments):
    unloaded_kernel()
    return CliRunner().invoke(main, ["compile", *arguments], catch_exceptions=False)


def read_only(*writable):
    """Root may write anywhere, so permissions can't stand in for a read-only file system."""
    make = tempfile.TemporaryFile

    def refuse(*args, dir, **kwargs):
        if not any(str(dir).startswith(str(folder)) for folder in writable):
            raise OSError(errno.EROFS, "Read-only file system")
        return make(*args, dir=dir, **kwargs)

    return mock.patch("tempfile.TemporaryFile", refuse)


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))


def test_each_dtype_compiles_once(cache):
    first = compile_("line")
    assert first.exit_code == 0
    assert first.stdout.startswith("line, float32: 1 compiled")
    assert f"\n  {cache}" in first.stdout
    both = compile_("line", "--dtype", "float32", "--dtype", "float64").stdout
    assert "line, float32: 0 compiled" in both
    assert "line, float64: 1 compiled" in both


def test_all_geometries_are_the_default_and_a_failure_stops_no_other(cache, monkeypatch):
    monkeypatch.setattr("rietrans.manifolds", lambda: ["box", "broken", "line"])
    result = compile_()
    assert result.exit_code == 1
    assert "box, float32: FAILED, ValueError: it can't be built from up to two" in result.stdout
    assert "broken, float32: FAILED, ArithmeticError: no way out" in result.stdout
    assert "line, float32: 1 compiled" in result.stdout
    assert "incomplete for box, broken" in result.stderr


def test_a_misspelt_name_is_refused_before_any_work(cache):
    result = compile_("line", "lime")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Did you mean 'line'" in result.stderr


def test_without_the_compiler_it_is_refused(cache, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    result = CliRunner().invoke(main, ["compile", "euclidean"])
    assert result.exit_code == 1
    assert "NUMBA_DISABLE_JIT is set" in result.stderr


def test_without_a_writable_folder_it_is_refused(cache):
    with read_only():
        result = compile_("line")
    assert result.exit_code == 1
    assert "no cache folder for lines is writable; set NUMBA_CACHE_DIR" in result.stderr


def test_a_full_disk_is_reported(cache):
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch("numba.core.caching.IndexDataCacheFile._open_for_write", side_effect=full):
        result = compile_("line")
    assert result.exit_code == 1
    assert "No space left on device" in result.stderr


@pytest.mark.parametrize("with_home", [False, True])
@pytest.mark.parametrize("beside_the_source", [False, True])
def test_a_cache_serves_after_it_has_become_read_only(
    with_home, beside_the_source, cache, tmp_path, monkeypatch
):
    if beside_the_source:
        monkeypatch.setattr(numba.config, "CACHE_DIR", "")
        monkeypatch.delenv("NUMBA_CACHE_DIR")
    assert "1 compiled" in compile_("line").stdout
    os.utime(tmp_path / "lines.py", (0, 0))  # an image doesn't keep a file's exact time
    with read_only(*[tmp_path / "home"] * with_home):
        assert "0 compiled" in compile_("line").stdout
        assert ("1 compiled" in compile_("line", "--dtype", "float64").stdout) == with_home


def test_an_empty_cache_of_ones_choice_is_not_passed_over(cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(numba.config, "CACHE_DIR", "")
        patch.delenv("NUMBA_CACHE_DIR")
        assert "1 compiled" in compile_("line").stdout
    assert "1 compiled" in compile_("line").stdout


@pytest.mark.parametrize("place", ["terminal", "notebook", "log"])
def test_a_person_sees_the_kernels_counted_in_a_line_that_is_then_cleared(
    place, cache, capsys, monkeypatch
):
    def said_by_a_new_process():
        monkeypatch.setattr(listener, "_listeners", [listener.Listener()])
        count = unloaded_kernel()
        assert (count((1,)), count((1, 2))) == (1, 2)
        out, err = capsys.readouterr()
        assert not out
        return err

    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    said = said_by_a_new_process()
    shown = r"(?:\rrietrans: compiling kernel (\d) .*, \d+ s so far\r\r +\r)" * 2
    assert said == "" if place == "log" else re.fullmatch(shown, said).groups() == ("1", "2")
    assert said_by_a_new_process() == ""


def test_the_line_is_cleared_after_a_compilation_that_fails(cache, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(listener, "_listeners", [listener.Listener()])
    with pytest.raises(numba.TypingError):
        unloaded_kernel()(1.5)
    assert re.search(r"so far\r\r +\r$", capsys.readouterr().err)
