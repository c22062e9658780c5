"""Compiles one text of scalar formulas both for numba's lanes and for Triton's tiles.

A module of formulas imports the five functions below, and uses only them, its own functions,
arithmetic, `<`, `>` and `&`. Nothing in it may branch.
"""

import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import torch

Value: TypeAlias = Any
"""One float64 number for each of several rows."""

where: Callable[..., Value] = torch.where
sqrt: Callable[[Value], Value] = torch.sqrt
expm1: Callable[[Value], Value] = torch.expm1
log1p: Callable[[Value], Value] = torch.log1p
fabs: Callable[[Value], Value] = torch.abs


def compile_formulas(module: ModuleType, jit: Callable[[Any], Any], **own: Any) -> Any:
    """The module's functions after `jit`, with `own` in place of what it imported from here."""
    names = vars(module) | own
    for name, source in vars(module).items():
        if inspect.isfunction(source) and source.__module__ == module.__name__:
            twin = FunctionType(source.__code__, names, name)
            twin.__annotations__ = source.__annotations__
            names[name] = jit(twin)
    return SimpleNamespace(**names)
