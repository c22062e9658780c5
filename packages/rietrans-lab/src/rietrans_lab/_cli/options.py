"""The options with which both commands are told how to read a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from rietrans_lab._formats.source import Source
from rietrans_lab.edges import edge_options

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS = (
    click.option("--x", metavar="NAME", help="The array of samples; dotted in a MATLAB struct."),
    click.option(
        "--sample-axis", type=int, metavar="N", help="Its axis of samples: 0 first, -1 last."
    ),
    click.option(
        "--channels-last/--channels-first",
        default=None,
        help="Whether signals are [N, time, channels].",
    ),
    click.option(
        "--trust-units",
        is_flag=True,
        callback=lambda _, __, given: given or None,
        help="Predict also for samples that seem in other units.",
    ),
)


def reading_options(command: F) -> F:
    command = edge_options(command)
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def take_source(options: dict[str, Any]) -> Source:
    """Removes its options from those of a command."""
    source = Source(**{name: options.pop(name) for name in Source._fields if name in options})
    if (source.source is None) != (source.target is None):
        raise click.UsageError("--source and --target name the two ends of an edge; give both")
    return source
