"""What a plugin registers: geometries, front ends and subcommands.

A plugin is a module named in the entry-point group `rietrans`. It marks the hooks that it
implements with `@rietrans.plugins.hookimpl`.
"""

from rietrans.plugins._gaps import GapFilling
from rietrans.plugins._hooks import Command, FrontEnd, Hooks, Kind, PluginError, hookimpl
from rietrans.plugins._registry import front_ends, suits

__all__ = [
    "Command",
    "FrontEnd",
    "GapFilling",
    "Hooks",
    "Kind",
    "PluginError",
    "front_ends",
    "hookimpl",
    "suits",
]
