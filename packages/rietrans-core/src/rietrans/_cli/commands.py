"""The subcommands `list` and `check`."""

import ast
from typing import Any

import click
import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

import rietrans
from rietrans import testing
from rietrans.plugins._registry import registry, usage


def _kernels(cls: type[rietrans.Manifold]) -> str:
    written = {path for one in cls.operators for path, module in one._modules.items() if module}
    return ", ".join(path for path in ("numba", "triton") if path in written) or "none"


@click.command()
def list_geometries() -> None:
    """Show the installed geometries, their packages and their compiled kernels."""
    table = Table(box=None, pad_edge=False)
    for heading in ("geometry", "package", "kernels", "sizes and options"):
        table.add_column(heading, no_wrap=heading != "sizes and options", overflow="fold")
    for name, offers in sorted(registry().manifolds.items()):
        for package, _, cls in offers:
            table.add_row(*map(Text, (name, package, _kernels(cls), usage(cls))))
    console = Console()
    if not console.is_terminal:
        console.width = 200  # one row a line, for grep
    console.print(table)
    if problems := registry().problems():
        raise click.ClickException("\n".join(problems))


def _option(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"an option is written KEY=VALUE, such as curvature=-0.5; got {text!r}")
    try:
        return key, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return key, value


@click.command()
@click.argument("name")
@click.argument("sizes", nargs=-1, type=int)
@click.option("-o", "--option", "options", multiple=True, metavar="KEY=VALUE", help="An option.")
@click.option(
    "--quick", is_flag=True, help="Leave out compilation and opcheck, which take longest."
)
@click.option(
    "--points",
    type=click.Path(exists=True, dir_okay=False),
    help="A .npy file with points of your own to try as well.",
)
def check(
    name: str, sizes: tuple[int, ...], options: tuple[str, ...], quick: bool, points: str | None
) -> None:
    """Run the conformance kit on a geometry, such as `rietrans check grassmann-onb 5 2`."""
    manifold = rietrans.manifold(name, *sizes, **dict(map(_option, options)))
    own = None if points is None else np.load(points)
    passed, checks = 0, testing._chosen(quick, own)
    for failed, line in testing._report(manifold, checks):
        passed += not failed
        click.echo(f"{'FAILED' if failed else 'ok':8}{line}")
    if passed < len(checks):
        raise click.ClickException(
            f"{manifold} fails {len(checks) - passed} of {len(checks)} checks"
        )
    click.echo(f"{manifold} passes all {len(checks)} {'quick ' * quick}checks")
