"""Says which manifold something is, in a form that a recorded graph can hold."""

import copy
import inspect
import itertools
import json
import numbers
import pkgutil
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from rietrans._numerics import wide

if TYPE_CHECKING:
    from rietrans._manifold import Manifold

_ALIVE: "weakref.WeakValueDictionary[str, Manifold]" = weakref.WeakValueDictionary()
_SERIALS = itertools.count()
_OPAQUE = "<opaque>"


def describe(value: Any, name_of: Callable[[Any], str]) -> Any:
    """Plain data for JSON. Default options are left out, so a release can add new ones."""
    if isinstance(value, bool | str | None):
        return value
    if isinstance(value, numbers.Real):
        return int(float(value)) if float(value).is_integer() else float(value)
    if isinstance(value, list | tuple):
        return [describe(item, name_of) for item in value]
    if not hasattr(value, "_sizes"):
        return _OPAQUE
    defaults = default_options(type(value), name_of)
    options = {key: describe(option, name_of) for key, option in sorted(value._options.items())}
    return {
        "name": name_of(type(value)),
        "sizes": describe(value._sizes, name_of),
        "options": {k: v for k, v in options.items() if k not in defaults or v != defaults[k]},
    }


def default_options(cls: type["Manifold"], name_of: Callable[[Any], str]) -> dict[str, Any]:
    parameters = inspect.signature(cls.__init__).parameters.values()
    return {p.name: describe(p.default, name_of) for p in parameters if p.default is not p.empty}


def enrol(manifold: "Manifold") -> None:
    """Give a new or copied manifold the `_handle` by which `find` gets it back."""
    recipe = json.dumps(describe(manifold, lambda cls: f"{cls.__module__}:{cls.__qualname__}"))
    manifold._handle = f"{next(_SERIALS)} {recipe}"
    manifold._recipe = manifold._handle if _OPAQUE in recipe else recipe
    _ALIVE[manifold._handle] = manifold


def find(handle: "Manifold | str") -> "Manifold":
    """The manifold itself or, for a graph that was saved by another process, an equal one."""
    if not isinstance(handle, str):
        return handle
    if (alive := _ALIVE.get(handle)) is not None:
        return alive
    if _OPAQUE in handle:
        raise RuntimeError(f"this graph needs a manifold that can't be rebuilt: {handle}")

    def build(item: dict[str, Any]) -> Any:
        if set(item) != {"name", "sizes", "options"}:
            return item
        return pkgutil.resolve_name(item["name"])(*item["sizes"], **item["options"])

    rebuilt: Manifold = json.loads(handle.partition(" ")[2], object_hook=build)
    return rebuilt


def state_of(manifold: "Manifold") -> Tensor | None:
    """The manifold's parameters as one vector."""
    parameters = [wide(parameter).flatten() for parameter in manifold.parameters()]
    return torch.cat(parameters) if parameters else None


def with_state(manifold: "Manifold", state: Tensor | None) -> "Manifold":
    """A shallow copy that takes its parameters from the vector `state`."""
    if state is None:
        return manifold
    parameters = list(manifold.parameters())
    parts = state.split([parameter.numel() for parameter in parameters])
    new = {id(old): part.view(old.shape) for old, part in zip(parameters, parts, strict=True)}

    def rebuilt(module: Any) -> Any:
        twin = copy.copy(module)
        vars(twin).update(
            _parameters={key: new.get(id(old)) for key, old in module._parameters.items()},
            _modules={key: rebuilt(child) for key, child in module._modules.items()},
        )
        return twin

    twin: Manifold = rebuilt(manifold)
    return twin
