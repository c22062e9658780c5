"""`nox` runs the checks and the tests; `nox -s bench` runs the benchmarks."""

import functools
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import nox

PACKAGES = sorted(str(path.parent) for path in Path().glob("packages/*/pyproject.toml"))
PROJECT = nox.project.load_toml("pyproject.toml")
PARALLEL = ["-n", "auto", "--dist", "worksteal"]
OLDEST_TRITON = "triton==3.6.*"  # comes with torch 2.11
# No part is to get more than two networks for torch.compile's own backend, which take minutes each.
THOROUGH = [f"tests-{k}/19" for k in range(1, 20)] + [f"gpu-{k}/3" for k in range(1, 4)]
THOROUGH += ["bounds", "oldest-triton"]


def install(session: nox.Session, *groups: str, options: Sequence[str] = ()) -> None:
    """All packages, editable so that the sessions share one cache of compiled kernels."""
    editable = [argument for package in PACKAGES for argument in ("-e", package)]
    session.install(*options, *editable, *nox.project.dependency_groups(PROJECT, *groups))


_scripts: list[Path] = []
with_environment = functools.partial(nox.session, venv_backend="none", requires=["environment"])


@nox.session(default=False)
def environment(session: nox.Session) -> None:
    """One installation for all sessions that test, since torch takes long to install."""
    # pip would compile everything. Python compiles what it imports, and `run` lets it keep that.
    install(session, "test", "types", options=["--no-compile"])
    _scripts.append(Path(session.bin).absolute())


def run(session: nox.Session, program: str, *arguments: str, **env: str) -> None:
    """Run a program of `environment`."""
    # pytest's workers fill the cores, so BLAS's own threads would only compete with them.
    shared = {"PYTHONDONTWRITEBYTECODE": None, "OMP_NUM_THREADS": "1"}
    session.run(_scripts[0] / program, *arguments, env=shared | env)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, on all code."""
    session.install(*nox.project.dependency_groups(PROJECT, "lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@with_environment
def types(session: nox.Session) -> None:
    """mypy in strict mode, and the contracts on imports, on the sources."""
    run(session, "mypy", "--num-workers", "auto")
    run(session, "lint-imports")


@with_environment
def tests(session: nox.Session) -> None:
    """The tests of each package and of all together; arguments after `--` go to pytest."""
    run(session, "pytest", *(session.posargs or PARALLEL))


@contextmanager
def with_triton(session: nox.Session, triton: str) -> Iterator[str]:
    """A folder for PYTHONPATH, with a Triton that leaves torch's own alone."""
    with tempfile.TemporaryDirectory() as folder:
        run(session, "pip", "install", "-q", "--no-compile", "--no-deps", "-t", folder, triton)
        yield folder


def emulate(session: nox.Session, triton: str, *selection: str) -> None:
    """Compile the GPU kernels and interpret them."""
    with with_triton(session, triton) as folder:
        pytest = ["pytest", *PARALLEL, *selection]
        env = {"RIETRANS_EMULATE_GPU": "1", "PYTHONPATH": folder}
        folders = ["tests-gpu", *sorted(map(str, Path().glob("packages/*/tests-gpu")))]
        without_data = [
            *(str(path) for folder in folders for path in Path(folder).glob("test_spills.py")),
            "tests-gpu/test_launches.py",
            "tests-integration/test_graph_capture.py",
        ]
        run(session, *pytest, *without_data, **env)
        with_data = *folders, *(f"--ignore={path}" for path in without_data)
        run(session, *pytest, *with_data, **env, TRITON_INTERPRET="1")


@with_environment(name="gpu-emulated", default=sys.platform == "linux")
def gpu_emulated(session: nox.Session) -> None:
    """The Triton kernels without a GPU: interpreted, and compiled for sm_90."""
    emulate(session, "triton")


@nox.session(default=False)
def docs(session: nox.Session) -> None:
    """The manual as a site, in site/."""
    session.install(*nox.project.dependency_groups(PROJECT, "docs"))
    session.run("mkdocs", "build")


@nox.session(default=False)
def build(session: nox.Session) -> None:
    """A source archive of each package, and a wheel made from it, in dist/."""
    session.install(*nox.project.dependency_groups(PROJECT, "build"))
    for package in PACKAGES:
        session.run("python", "-m", "build", "--outdir", "dist", package, silent=True)
    session.run("twine", "check", "--strict", *sorted(Path("dist").glob("rietrans_*")))


@with_environment(default=False)
@nox.parametrize("part", THOROUGH, ids=THOROUGH)
def thorough(session: nox.Session, part: str) -> None:
    """What `nox` leaves out, in parts that each run alone."""
    kind, _, share = part.partition("-")
    if kind == "tests":
        run(session, "pytest", *PARALLEL, "-m", "thorough", "--part", share)
    elif kind == "bounds":
        run(session, "pytest", *PARALLEL, "-k", "kernels or stress", NUMBA_BOUNDSCHECK="1")
    elif sys.platform != "linux":
        session.skip("Triton needs Linux")
    elif kind == "gpu":
        emulate(session, "triton", "-m", "thorough", "--part", share)
    else:
        emulate(session, OLDEST_TRITON)


@nox.session(default=False)
def gpu(session: nox.Session) -> None:
    """On a GPU: the tests and the benchmarks; arguments after `--` go to the runner."""
    install(session, "test")
    session.run("python", "tests-gpu/run.py", *session.posargs)


@nox.session(name="gpu-wheels", default=False)
def gpu_wheels(session: nox.Session) -> None:
    """In dist/gpu, what tests-gpu/run.py needs beside torch and pytest, for use offline."""
    shutil.rmtree("dist/gpu", ignore_errors=True)
    pure = ["pytest-xdist", "execnet", "click", "rich", "markdown-it-py", "mdurl", "filelock"]
    pure += ["lazy-loader"]
    folders = [f"./{package}" for package in PACKAGES]
    session.run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir=dist/gpu", *folders, *pure)


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """The benchmarks; arguments after `--` choose a group and a table, by default `speed`."""
    install(session, "bench")
    session.run("python", "-m", "benchmarks", *session.posargs or ["speed"])


@with_environment(default=False)
def launches(session: nox.Session) -> None:
    """The GPU launches of a training step, without a GPU; arguments after `--` go to the script."""
    with with_triton(session, "triton") as folder:
        table = "-m", "benchmarks", "gpu", "launches"
        run(session, "python", *table, *session.posargs, PYTHONPATH=folder)
