"""The entry of a checkpoint that names its geometry, by which another geometry refuses it."""

import json
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rietrans._geometry.identity import Catalogue, default_options, describe
from rietrans._torch.internals import children


def _short_names(cls: type) -> list[str]:
    # The module of an unregistered class is often __main__ in one run and not in the next.
    return [name.rpartition(".")[2] for name in Catalogue.names_of(cls)]


def _short_name(cls: type) -> str:
    return _short_names(cls)[0]


def to_codes(data: Any, least: int = 0) -> Tensor:
    """Plain data as at least so many character codes, since a checkpoint holds only tensors."""
    text = json.dumps(data).ljust(least)
    return torch.tensor(list(text.encode()), dtype=torch.int32, device="cpu")


def from_codes(codes: Tensor) -> Any:
    return json.loads(bytes(map(round, codes.tolist())))


def stamp(manifold: Any) -> Tensor:
    """The name, sizes and options."""
    return to_codes(describe(manifold, _short_name))


def _fits(saved: Any, value: Any) -> bool:
    """Whether a description is of `value`, by any of its names and up to float32's rounding."""
    if isinstance(saved, list) and isinstance(value, list | tuple):
        return len(saved) == len(value) and all(map(_fits, saved, value))
    if isinstance(saved, dict) and hasattr(value, "_sizes"):
        options = default_options(type(value), _short_name) | saved["options"]
        return (
            saved["name"] in _short_names(type(value))
            and _fits(saved["sizes"], value._sizes)
            and options.keys() == value._options.keys()
            and all(_fits(option, value._options[key]) for key, option in options.items())
        )
    own = describe(value, _short_name)
    if {type(saved), type(own)} in ({float}, {float, int}):
        return math.isclose(saved, own, rel_tol=1e-6)
    return bool(saved == own)


def _spoken(item: Any) -> str:
    if not isinstance(item, dict):
        return repr(item)
    options = [f"{key}={_spoken(value)}" for key, value in item["options"].items()]
    return f"{item['name']}({', '.join([*map(_spoken, item['sizes']), *options])})"


def check_stamps(module: torch.nn.Module, state: Mapping[str, Any], prefix: str) -> None:
    """Raise if the checkpoint was made with another geometry anywhere within `module`."""
    key = f"{prefix}_extra_state"
    if hasattr(module, "_description") and key in state:
        saved, own = from_codes(state[key]), from_codes(module.get_extra_state())
        if saved != own and not _fits(saved, module):
            raise RuntimeError(
                f"the checkpoint was made with the geometry {_spoken(saved)}, but "
                f"{prefix[:-1] or 'the module'} is {_spoken(own)}, where its weights would mean "
                "something else. To load them anyway, delete the entries that end in '_extra_state'"
            )
    for name, child in children(module).items():
        if child is not None:
            check_stamps(child, state, f"{prefix}{name}.")
