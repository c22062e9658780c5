"""Reads an ontology in the format OBO."""

import io
import re
from collections import Counter
from pathlib import Path

import obonet

from rietrans_hierarchy._files.listing import Listing, Note
from rietrans_lab.internal import read_text, reporting_damage


def read_ontology(path: Path, note: Note) -> Listing:
    # obonet ends a stanza at a blank line, where the format ends it at the next heading.
    lines = (line.strip() for line in read_text(path).split("\n"))
    text = re.sub(r"(?m)^\[", "\n[", "\n".join(["ontology: any", *filter(None, lines)]))
    with reporting_damage(path, "an OBO ontology"):
        graph = obonet.read_obo(io.StringIO(text))
    edges = [(child, parent) for child, parent, kind in graph.edges(keys=True) if kind == "is_a"]
    if not edges:
        raise ValueError(f"{path} has no term with an is_a line, and only those are read as edges")
    if odd := next((term for edge in edges for term in edge if re.search(r"[\s!]", term)), None):
        raise ValueError(f"{path}: {odd!r} is no id; put a space and ! before a comment")
    if others := Counter(kind for *_, kind in graph.edges(keys=True) if kind != "is_a"):
        listed = ", ".join(f"{count:,} {kind}" for kind, count in others.most_common(3))
        note(f"{path}: only is_a counts, and not {listed}{', ...' * (len(others) > 3)}")
    labels = {term: about.get("name", term) for term, about in graph.nodes(data=True) if about}
    if unknown := sorted({parent for _, parent in edges} - labels.keys()):
        note(f"{path}: {len(unknown):,} parents such as {unknown[0]!r} are obsolete or missing")
    return Listing([*edges, *((term, term) for term in labels)], labels)
