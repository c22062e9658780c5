"""The hooks, and the types of what they return."""

import abc
from collections.abc import Mapping
from typing import ClassVar, Literal, NamedTuple

import pluggy
import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold

hookimpl = pluggy.HookimplMarker("rietrans")
_hookspec = pluggy.HookspecMarker("rietrans")

Kind = Literal["vectors", "signals", "covariances"]


class PluginError(RuntimeError):
    """The installed plugins can't provide what was asked for, as when two claim one name.

    Examples:
        >>> try:
        ...     m = rietrans.manifold("euclidean", 2)
        ... except rietrans.plugins.PluginError as error:
        ...     print(f"mend the installation: {error}")
    """


class Command(NamedTuple):
    """A subcommand of `rietrans`, imported only when it is called.

    Args:
        target: `"module:attribute"` of a `click.Command`.
        summary: Its line in `rietrans --help`.

    Examples:
        >>> @rietrans.plugins.hookimpl
        ... def rietrans_commands():
        ...     return {"plot": rietrans.plugins.Command("my_plugin.cli:plot", "Draw the points.")}
    """

    target: str
    summary: str


class FrontEnd(torch.nn.Module, abc.ABC):
    """Turns one kind of data into points, for ready-made networks.

    A saved one is rebuilt from other data of the same shape and its `state_dict`, so what it fits
    must be buffers. It raises a `ValueError` for data that doesn't suit it, such as one channel.

    Args:
        geometry: The geometry's name.
        data: The training data, of the kind that it `takes`.

    Shape:
        From vectors [N, C, d], signals [N, C, channels, time] or covariances [N, C, n, n] to
        points [N, C, *point].

    Examples:
        >>> signals = torch.randn(20, 1, 4, 100)
        >>> front_end = rietrans.plugins.front_ends("spd-lem")["signals"]("spd-lem", signals)
        >>> front_end(signals).shape
        torch.Size([20, 1, 4, 4])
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

    def manifold_for_domains(self) -> Manifold:
        """The metric on its points under which domains are centred; by default `manifold`."""
        return self.manifold


class Hooks(abc.ABC):
    """The hooks. A plugin implements any of them, as functions without arguments.

    Examples:
        >>> @rietrans.plugins.hookimpl
        ... def rietrans_manifolds():
        ...     return {"plain-vectors": rietrans.Euclidean}
    """

    @_hookspec
    @abc.abstractmethod
    def rietrans_manifolds(self) -> Mapping[str, type[Manifold]]:
        """The plugin's geometries by name."""

    @_hookspec
    @abc.abstractmethod
    def rietrans_front_ends(self) -> Mapping[str, list[type[FrontEnd]]]:
        """The plugin's front ends by the geometry's name, at most one for each kind of data.

        An empty list says that the geometry suits none of the kinds.
        """

    @_hookspec
    @abc.abstractmethod
    def rietrans_commands(self) -> Mapping[str, Command]:
        """The plugin's subcommands by name."""
