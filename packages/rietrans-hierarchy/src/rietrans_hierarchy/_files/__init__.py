"""Reads a hierarchy from an edge list, from lines of paths or from an ontology."""

from pathlib import Path
from typing import Any, Literal

from rietrans_hierarchy._files.edge_lists import read_edge_list
from rietrans_hierarchy._files.listing import Listing, Note
from rietrans_hierarchy._files.ontologies import read_ontology
from rietrans_hierarchy._files.paths import holds_paths, read_paths
from rietrans_lab.internal import format_of

Form = Literal["edges", "paths", "obo"]
_FLAGS = {"paths": {"header", "keep"}, "obo": set()}


def read_hierarchy(path: Path, form: Form | None, note: Note, **options: Any) -> Listing:
    """`options` are `parent` and those of `read_edges`."""
    given = {name for name, value in options.items() if value is not None and value != ()}
    if not form and format_of(path) == ".obo":
        form = "obo"
    form = form or ("paths" if given <= _FLAGS["paths"] and holds_paths(path) else "edges")
    if form == "edges":
        return read_edge_list(path, note, **options)
    if idle := given - _FLAGS[form]:
        raise ValueError(f"--{min(idle)} applies to edge lists, but {path} is read as {form}")
    if form == "obo":
        return read_ontology(path, note)
    return read_paths(path, note, options["header"], options["keep"])
