"""The flags with which a command is told how to read an edge list."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}


def _delimiter(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    mark = given and _SPELLED.get(given.lower(), given)
    if mark is not None and (len(mark) != 1 or mark in '"\r\n'):
        raise click.BadParameter("give one character such as ',', or tab or space")
    return mark


_OPTIONS = (
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether the first row names the columns. Otherwise they go by number from 1.",
    ),
    click.option("--source", metavar="COLUMN", help="One end of the edges, by name or number."),
    click.option("--target", metavar="COLUMN", help="The other end."),
    click.option("--weight", metavar="COLUMN", help="Where 0 means no edge, or none."),
    click.option(
        "--delimiter", metavar="MARK", callback=_delimiter, help="What separates the cells of PATH."
    ),
    click.option(
        "--keep", metavar="NAME", multiple=True, help="A doubted name that is meant; repeatable."
    ),
)


def edge_options(command: F) -> F:
    """Give a click command the flags that the messages of `read_edges` name.

    Args:
        command: Gets `header`, `source`, `target`, `weight`, `delimiter` and `keep`.

    Examples:
        >>> import click
        >>> from rietrans_lab.edges import edge_options, read_edges
        >>> @click.command()
        ... @click.argument("path")
        ... @edge_options
        ... def count(path, **options):
        ...     print(len(read_edges(path, **options).pairs))
    """
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
