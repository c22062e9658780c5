"""The runner. A folder is a group, and each of its files has a command `main` that gives rows."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import click
import torch

from benchmarks.tables import report

_RUNNER = Path(__file__).parent


class Tables(click.Group):
    """It imports only the table that is asked for, since each needs other libraries."""

    def list_commands(self, ctx):
        found = pkgutil.iter_modules([str(_RUNNER / self.name)])
        return [module.name.replace("_", "-") for module in found]

    def get_command(self, ctx, cmd_name):
        if cmd_name not in self.list_commands(ctx):
            return None
        return table(f"{self.name}.{cmd_name.replace('-', '_')}")

    def format_commands(self, ctx, formatter):
        formatter.write_paragraph()
        formatter.write_text(f"Tables, by default all: {', '.join(self.list_commands(ctx))}")


def table(path: str) -> click.Command:
    command = importlib.import_module(f"benchmarks.{path}").main

    @click.pass_obj
    def run(json_file, **options):
        report(path, command.callback(**options), json_file)

    name = path.rpartition(".")[2]
    return click.Command(name, callback=run, params=command.params, help=command.help)


@click.pass_context
def whole_group(ctx: click.Context) -> None:
    """Each table in a process of its own, since some change its allocator or its caches."""
    if ctx.invoked_subcommand:
        return
    runner = sys.executable, "-m", "benchmarks", *(["--json", ctx.obj] if ctx.obj else [])
    names, group = ctx.command.list_commands(ctx), ctx.command.name
    if failed := [n for n in names if subprocess.call([*runner, group, n], cwd=_RUNNER.parent)]:
        raise click.ClickException(f"these tables failed: {', '.join(failed)}")


@click.group(commands=[table("revision")])
@click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    help="Also add each row to this file, as a line of JSON.",
)
@click.pass_context
def main(ctx: click.Context, json_file: Path | None) -> None:
    """Print the manual's tables in Markdown: a whole group, or one of its tables."""
    ctx.obj = json_file
    torch.set_num_threads(1)


for name in ("speed", "scaling", "accuracy", "gpu"):
    about = importlib.import_module(f"benchmarks.{name}").__doc__
    main.add_command(Tables(name, help=about, callback=whole_group, invoke_without_command=True))

if __name__ == "__main__":
    main()
