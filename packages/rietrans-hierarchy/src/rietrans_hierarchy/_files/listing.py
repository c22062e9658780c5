"""What each reader gives."""

from collections.abc import Callable
from typing import NamedTuple

Note = Callable[[str], object]
"""Tells the user how a file was read, and what was left out."""


class Listing(NamedTuple):
    edges: list[tuple[str, str]]
    """(child, parent). A node that may have no other edge is paired with itself."""
    labels: dict[str, str] | None = None
