"""An embedded hierarchy, and its folder."""

import json
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from rietrans_hierarchy._graph import Name
from rietrans_hierarchy._picture import draw
from rietrans_hyperbolic import Hyperboloid
from rietrans_lab.files import digest, errors_naming
from rietrans_lab.internal import read_tensors, write_csv, write_json, write_tensors

_WHOLE, _POINTS = "hierarchy.safetensors", "points.csv"
_SCORES, _PICTURE = "scores.json", "hierarchy.png"
FILES = _WHOLE, _POINTS, _SCORES, _PICTURE
_FORMAT = 3


@dataclass(frozen=True, eq=False)
class HierarchyEmbedding:
    """What `embed_hierarchy` and `load` give.

    Args:
        names: The nodes, sorted.
        points: One for each name, [nodes, dim + 1], in float64.
        manifold: The hyperboloid on which they lie.
        edges: The indices of child and parent, [edges, 2], without edges that others imply.
        depths: The length of each node's longest way to a root, [nodes].
        scores: Those of `score_hierarchy`; and `euclidean_map` and `euclidean_mean_rank`, of the
            same packing in Euclidean space.
        labels: A short or readable name for each node, if its file has one.

    Examples:
        >>> from rietrans_hierarchy import embed_hierarchy
        >>> found = embed_hierarchy([("dog", "mammal"), ("mammal", "animal"), ("dog", "animal")])
        >>> found.names, found.edges.tolist(), found.depths.tolist()
        (['animal', 'dog', 'mammal'], [[2, 0], [1, 2]], [0, 2, 1])
    """

    names: list[Name] = field(repr=False)
    points: Tensor = field(repr=False)
    manifold: Hyperboloid
    edges: Tensor = field(repr=False)
    depths: Tensor = field(repr=False)
    scores: dict[str, float]
    labels: list[str] | None = field(default=None, repr=False)

    def draw(self, path: str | os.PathLike[str]) -> None:
        """Write a PNG picture, with the top levels labelled."""
        if Path(path).suffix.lower() != ".png":
            raise ValueError(f"the picture is a PNG, so its name must end in .png, got {path}")
        c, labels = self.manifold.log0(self.points.detach()).numpy(), self.labels or self.names
        draw(Path(path), c, self.edges.numpy(), self.depths.numpy(), labels)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the files of `rietrans embed`. With `overwrite` they replace an earlier run's."""
        claim(folder := Path(folder), overwrite)
        about = {"names": self.names, "labels": self.labels, "scores": self.scores}
        text = json.dumps({"format_version": _FORMAT} | about).encode()
        tensors = {"about": _as_tensor(text), "points": self.points.detach()}
        tensors |= {"edges": self.edges, "depths": self.depths}
        write_tensors(folder / _WHOLE, tensors | {"sha256": _checksum(tensors)})
        for name in FILES[1:]:  # so that a stop here can't leave a mix of two runs
            (folder / name).unlink(missing_ok=True)
        write_json(folder / _SCORES, self.scores)
        texts = {"name": self.names} | ({"label": self.labels} if self.labels else {})
        header = [*texts, *(f"x{axis}" for axis in range(self.points.shape[1]))]
        pairs = zip(*texts.values(), tensors["points"].numpy(), strict=True)
        rows = ([*words, *point.tolist()] for *words, point in pairs)
        write_csv(folder / _POINTS, (row for part in ([header], rows) for row in part))
        self.draw(folder / _PICTURE)


def claim(folder: Path, overwrite: bool) -> None:
    """Make sure that the files can be written there, and would replace nothing unasked."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file; give a folder")
    taken = [name for name in FILES if os.path.lexists(folder / name)]
    if taken and _WHOLE not in taken:
        raise ValueError(
            f"{folder} holds {taken[0]}, which no run there wrote and this one would replace; move "
            "it, or choose another folder"
        )
    if taken and not overwrite:
        raise ValueError(
            f"{folder} already holds an embedding; choose another folder, or replace it with "
            "--overwrite (overwrite=True)"
        )
    nearest = next(
        path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()
    )
    with errors_naming(folder):
        tempfile.TemporaryFile(dir=nearest).close()


def load(folder: str | os.PathLike[str]) -> HierarchyEmbedding:
    """What `rietrans embed --out folder` or `save` wrote. Nothing in its files is executed.

    Args:
        folder: Holds `hierarchy.safetensors`, or is that file. The others are not needed.

    Examples:
        >>> import rietrans_hierarchy
        >>> rietrans_hierarchy.embed_hierarchy([("dog", "mammal")]).save("animals")
        >>> rietrans_hierarchy.load("animals").names
        ['dog', 'mammal']
    """
    if not (path := Path(folder) if Path(folder).is_file() else Path(folder) / _WHOLE).is_file():
        raise FileNotFoundError(
            f"{folder} holds no {_WHOLE}; `rietrans embed FILE --out {folder}` writes one"
        )
    tensors = read_tensors(path)
    stored = tensors.pop("sha256", None)
    if stored is None or stored.tolist() != _checksum(tensors).tolist():
        raise ValueError(f"{path} is damaged or was edited: its checksum is wrong; restore it")
    about, points = json.loads(tensors["about"].numpy().tobytes()), tensors["points"]
    if about["format_version"] > _FORMAT:
        raise ValueError(
            f"{path} has the format version {about['format_version']}, but this "
            f"rietrans-hierarchy reads up to {_FORMAT}; upgrade it"
        )
    m, graph = Hyperboloid(points.shape[1] - 1), (tensors["edges"], tensors["depths"])
    return HierarchyEmbedding(about["names"], points, m, *graph, about["scores"], about["labels"])


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _checksum(tensors: dict[str, Tensor]) -> Tensor:
    parts = [(f"{key} {t.dtype} {list(t.shape)}", t.numpy()) for key, t in sorted(tensors.items())]
    return _as_tensor(digest(part for pair in parts for part in pair).encode())
