"""A graph's edges, as a file lists them."""

from dataclasses import dataclass
from pathlib import Path

from rietrans_lab._data.samples import Array


@dataclass(frozen=True)
class EdgeList:
    """Edges in the file's order and direction, with any repeats and loops.

    Args:
        names: The nodes, as text.
        pairs: Indices into `names`, [edges, 2].
        path: The file.
        lines: Each edge's line, if the format has lines.
        headings: Those of the two columns, if the file has a header.
        columns: Their numbers, from 1.
        first_number: That of the first node, where the format counts them.

    Examples:
        >>> import pathlib
        >>> from rietrans_lab.edges import read_edges
        >>> _ = pathlib.Path("tree.csv").write_text("child,parent\\ndog,mammal\\ncat,mammal\\n")
        >>> edges = read_edges("tree.csv")
        >>> edges.headings, edges.place(edges.names.index("cat"))
        (('child', 'parent'), 'tree.csv, line 3')
    """

    names: list[str]
    pairs: Array
    path: Path
    lines: Array | None = None
    headings: tuple[str, str] | None = None
    columns: tuple[int, int] = (1, 2)
    first_number: int = 0

    def place(self, node: int) -> str:
        """Where the node with this index first occurs, for a message."""
        if self.lines is None:
            return str(self.path)
        return f"{self.path}, line {self.lines[(self.pairs == node).any(1).argmax()]}"
