"""The subcommand `compile`."""

import time

import click
import numba
import torch

import rietrans
from rietrans._cli.rehearsal import rehearse
from rietrans.kernels.cpu.internals import CPU
from rietrans.kernels.cpu.listener import Listener, listening
from rietrans.plugins._registry import registry

_ADVICE = "set NUMBA_CACHE_DIR to a folder that can be written, now and when the kernels are used"


class _NoCache(click.ClickException):
    """It would be the same for every geometry."""


class _Tally(Listener):
    def __init__(self) -> None:
        self.folders: set[str] = set()

    def compiling(self, module: str, folder: str | None) -> None:
        if folder is None:
            raise _NoCache(f"no cache folder for {module} is writable; {_ADVICE}")
        super().compiling(module, folder)

    def cached(self, folder: str) -> None:
        self.folders.add(folder)

    def not_saved(self, folder: str, error: Exception) -> None:
        raise _NoCache(f"a kernel could not be saved in {folder} ({error}); {_ADVICE}") from error


@click.command()
@click.argument("names", nargs=-1, metavar="[GEOMETRY]...")
@click.option(
    "--dtype",
    "dtypes",
    type=click.Choice(["float32", "float64"]),
    multiple=True,
    default=["float32"],
    show_default=True,
    help="The dtype of the networks; repeat it for both.",
)
@click.pass_context
def compile_kernels(ctx: click.Context, names: tuple[str, ...], dtypes: tuple[str, ...]) -> None:
    """Compile the CPU kernels of these geometries, or of all, so that no later process has to.

    The cache serves only this model of CPU. To fill it for other machines, as in a container image,
    set NUMBA_CPU_NAME and NUMBA_CPU_FEATURES to the same values here and there.
    """
    for name in names:
        registry().manifold_class(name)  # refuses a misspelt one before minutes of work
    if numba.config.DISABLE_JIT:
        raise ValueError("NUMBA_DISABLE_JIT is set, so nothing can be compiled; unset it")
    tally, failed = _Tally(), []
    for name in dict.fromkeys(names or rietrans.manifolds()):
        for dtype in dict.fromkeys(dtypes):
            label, before, start = f"{name}, {dtype}:", tally._count, time.monotonic()
            try:
                with listening(tally), torch.random.fork_rng([]):
                    torch.manual_seed(0)
                    rehearse(name, getattr(torch, dtype))
            except Exception as error:  # a plugin's geometry can raise anything
                if isinstance(error, _NoCache) or ctx.find_root().params.get("traceback"):
                    click.echo(f"{label} FAILED")
                    raise
                click.echo(f"{label} FAILED, {type(error).__name__}: {error}")
                failed.append(name)
            else:
                seconds = time.monotonic() - start
                click.echo(f"{label} {tally._count - before} compiled, {seconds:.0f} s")
    if tally.folders:
        click.echo("\n  ".join([f"The cache, for the CPU {CPU}, is in", *sorted(tally.folders)]))
    if failed:
        raise click.ClickException(
            f"the cache is incomplete for {', '.join(dict.fromkeys(failed))}"
        )
