"""What a plugin registers: geometries, front ends and subcommands.

A plugin is a module named in the entry-point group `rietrans`. It marks the hooks that it
implements with `@rietrans.plugins.hookimpl`.
"""

import abc
from collections.abc import Mapping
from typing import ClassVar, Literal, NamedTuple

import pluggy
import torch
from torch import Tensor

from rietrans._manifold import Manifold

__all__ = ["Command", "FrontEnd", "Hooks", "Kind", "PluginError", "front_ends", "hookimpl"]

hookimpl = pluggy.HookimplMarker("rietrans")
_hookspec = pluggy.HookspecMarker("rietrans")

Kind = Literal["vectors", "signals", "covariances"]


class PluginError(RuntimeError):
    """The installed plugins can't provide what was asked for."""


class Command(NamedTuple):
    """A subcommand of `rietrans`, imported only when it is called."""

    target: str
    """`"module:attribute"` of a `click.Command`."""
    summary: str


class FrontEnd(torch.nn.Module, abc.ABC):
    """Turns one kind of data into points, for ready-made networks.

    It is built as `FrontEnd(geometry, data)` from a geometry's name and the training data:
    vectors [N, C, d], signals [N, C, channels, time] or covariances [N, C, n, n]. A saved one
    is rebuilt from other data of that shape and its `state_dict`, so what it fits must be buffers.
    """

    takes: ClassVar[Kind]
    manifold: Manifold
    """Where its points lie."""
    hidden: Manifold
    """A size of the same geometry that suits a hidden layer."""

    def __init__(self, geometry: str, data: Tensor) -> None:
        super().__init__()

    @abc.abstractmethod
    def forward(self, data: Tensor) -> Tensor:
        """Points [N, C, *point_shape]."""


class Hooks(abc.ABC):
    """The hooks. A plugin implements any of them, as functions without arguments."""

    @_hookspec
    @abc.abstractmethod
    def rietrans_manifolds(self) -> Mapping[str, type[Manifold]]:
        """The plugin's geometries by name."""

    @_hookspec
    @abc.abstractmethod
    def rietrans_front_ends(self) -> Mapping[str, list[type[FrontEnd]]]:
        """The plugin's front ends by the geometry's name, at most one for each kind of data."""

    @_hookspec
    @abc.abstractmethod
    def rietrans_commands(self) -> Mapping[str, Command]:
        """The plugin's subcommands by name."""


def front_ends(geometry: str, *, package: str | None = None) -> dict[Kind, type[FrontEnd]]:
    """The front ends registered for a geometry, by the kind of data that they take.

    `package` keeps only those that are defined in this top-level package, such as `rietrans_spd`.
    """
    from rietrans._registry import registry  # the registry needs the hooks

    return registry().front_ends_of(geometry, package)
