"""Link prediction in the command: the encoders, and which edges can be held out."""

import itertools
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import rietrans
from rietrans import Manifold, nn
from rietrans.plugins import Kind, front_ends
from rietrans_lab._data.geometries import sized
from rietrans_lab._data.graph import Graph, in_spanning_forest, shuffled_edges
from rietrans_lab._data.samples import check_size
from rietrans_lab._formats.csv_output import write_csv
from rietrans_lab._formats.run_files import COORDINATES, DETAILS, DISK
from rietrans_lab._links.model import LinkModel
from rietrans_lab._links.tree_layout import tree_layout
from rietrans_lab._tasks.task import FoldResult, Metric, Settings, data_digest
from rietrans_lab.training import EdgeSplit, History, Recipe, Session, link_auc, train_links
from rietrans_lab.training._link_prediction import PAIRS_AT_ONCE, reciprocal_rank
from rietrans_lab.training._runtime import seeded

_HIDDEN = 16
_BATCH = 1 << 15  # edges, which bounds the memory of a step
_FEWEST_EPOCHS = 10


class _FeatureEncoder(torch.nn.Module):
    """The paper's network: features → exp0 → twice (Linear, translation, ReLU)."""

    features: Tensor

    def __init__(self, geometry: str, hidden: Manifold, features: Tensor) -> None:
        super().__init__()
        self.register_buffer("features", features.float(), persistent=False)
        size, direct = features.shape[1], "vectors" in front_ends(geometry)
        self.source = sized(geometry, size) if direct else rietrans.Euclidean(size)
        self.layers = nn.Sequential()
        for source in (self.source, hidden):
            linear = nn.Linear(source, hidden)
            torch.nn.init.normal_(linear.weight, std=(2 * source.dim * hidden.dim) ** -0.5)
            activation = nn.Activation(hidden, torch.nn.ReLU())
            self.layers.extend(nn.Sequential(linear, nn.Translation(hidden), activation))

    def forward(self, nodes: Tensor) -> Tensor:
        points: Tensor = self.layers(self.source.exp0(self.features[nodes]))
        return points


def _kept_and_spare_edges(
    graph: Graph, folds: int | None, seed: int
) -> tuple[Tensor, Tensor, bool]:
    """The edges that always train, those that may be held out, and whether they really are."""
    edges = shuffled_edges(graph.edges, seed)
    if graph.features is not None:
        return edges[:0], edges, True
    # An embedding knows a node only by its edges, so training must keep every node connected.
    needed = in_spanning_forest(edges, len(graph.nodes))
    spare = edges[~needed]
    if len(spare) >= max(3 * (folds or 1), len(edges) // 20):
        # The forest took the earliest edges, so the early spare ones are no fair sample.
        return edges[needed], spare[np.random.default_rng(seed).permutation(len(spare))], True
    return edges[:0], edges, False


class LinkTask:
    """A `Task`: embed a graph's nodes so that the ends of an edge lie near each other."""

    curve = "mean of AUC and precision"
    details = DETAILS["links"]
    kinds: tuple[Kind, ...] = ("vectors",)

    def __init__(self, graph: Graph, settings: Settings, device: torch.device) -> None:
        self.graph, self._settings, self._device = graph, settings, device
        nodes, edges, features = graph
        check_size("the embedding", (len(nodes), settings.hidden or _HIDDEN))
        self._kept, self._spare, self._held_out = _kept_and_spare_edges(
            graph, settings.folds, settings.seed
        )
        if settings.balanced or settings.drop_rare:
            flag = "--balanced" if settings.balanced else "--drop-rare"
            raise ValueError(f"{flag} does not apply to a graph without classes; name a --label")
        if settings.folds and not self._held_out:
            raise ValueError(
                f"this graph is a tree, or so near one that {settings.folds} folds can't be held "
                "out without cutting nodes off; leave out --folds"
            )
        if settings.folds and len(self._spare) < 3 * settings.folds:
            raise ValueError(f"{len(edges)} edges are too few for {settings.folds} folds")
        name = "auc" if self._held_out else "reconstruction_mrr"
        self.metric = Metric(name, higher_is_better=True, held_out=self._held_out)
        self.digest = data_digest(
            [nodes, edges.numpy(), None if features is None else features.numpy()]
        )
        split = self._split(0)
        given = "no" if features is None else f"{features.shape[1]:,}"
        self.summary = f"{len(nodes):,} nodes with {given} features, and {len(edges):,} edges: " + (
            f"{len(split.training):,} train, {len(split.validation.edges):,} validate and "
            f"{len(split.testing.edges):,} test{' in the first fold' if settings.folds else ''}"
            if self._held_out
            else "all train, since holding one out of a tree would cut nodes off. The scores tell "
            "how well the embedding keeps these edges, not how well it predicts new ones"
        )

    def _split(self, fold: int | None) -> EdgeSplit:
        """With no fold, nothing is left for a test."""
        spare, total, folds = self._spare, len(self.graph.edges), self._settings.folds
        testing = torch.zeros(len(spare), dtype=torch.bool)
        if fold is not None and folds:
            testing[fold::folds] = True
        elif fold is not None:
            testing[: min(total // 10, 2 * len(spare) // 3)] = True
        rest, validating = spare[~testing], min(total // 20, len(spare) // 3)
        training = torch.cat([self._kept, rest[validating:]]) if self._held_out else spare
        nodes, seed = len(self.graph.nodes), self._settings.seed
        parts = training, rest[:validating], spare[testing]
        return EdgeSplit(*parts, nodes, seed, reconstruct=not self._held_out)

    def _train(
        self, geometry: str, split: EdgeSplit, session: Session
    ) -> tuple[torch.nn.Module, Manifold, History]:
        (nodes, _, features), settings = self.graph, self._settings
        manifold = sized(geometry, settings.hidden or _HIDDEN)
        encoder: torch.nn.Module
        table = partial(nn.Embedding, max_norm=None)  # distances don't jump at a cut locus
        with seeded(settings.seed):
            if not self._held_out:
                encoder, steps, rate = table(len(nodes), manifold), 150, 0.03
                encoder.weight.data = tree_layout(split.training, len(nodes), manifold)
            elif features is None:
                encoder, steps, rate = table(len(nodes), manifold), 200, 0.1
                torch.nn.init.normal_(encoder.weight, std=0.1 / math.sqrt(manifold.dim))
            else:
                encoder, steps, rate = _FeatureEncoder(geometry, manifold, features), 5000, 0.01
        batches = math.ceil(len(split.training) / _BATCH)
        recipe = Recipe(
            settings.epochs or max(_FEWEST_EPOCHS, steps // batches),
            settings.learning_rate or rate,
            batch_size=_BATCH,
            cosine=features is None,
            patience=max(_FEWEST_EPOCHS, 100 // batches) if self._held_out else None,
            seed=settings.seed,
        )
        history = train_links(encoder.to(self._device), manifold, split, recipe, session=session)
        return encoder, manifold, history

    @torch.no_grad()
    def _model(self, encoder: torch.nn.Module, manifold: Manifold) -> LinkModel:
        nodes = self.graph.nodes
        parts = torch.arange(len(nodes), device=self._device).split(PAIRS_AT_ONCE)
        coordinates = torch.cat([manifold.log0(encoder(part)).cpu() for part in parts])
        return LinkModel(manifold.cpu(), nodes, coordinates.numpy())

    def _scores(
        self, encoder: torch.nn.Module, manifold: Manifold, split: EdgeSplit
    ) -> tuple[float, float]:
        """For validation and test. With nothing held out, they are one score."""
        if self._held_out:
            validation = link_auc(encoder, manifold, split.validation)
            return validation, link_auc(encoder, manifold, split.testing)
        # On edges that trained, every geometry's AUC is near 1.
        points = encoder(torch.arange(len(self.graph.nodes), device=self._device))
        score = reciprocal_rank(manifold, points, self.graph.edges.to(self._device), split.training)
        return score, score

    def run_fold(self, geometry: str, fold: int, session: Session) -> tuple[LinkModel, FoldResult]:
        split = self._split(fold)
        encoder, manifold, history = self._train(geometry, split, session)
        result = FoldResult(
            history,
            *self._scores(encoder, manifold, split),
            sum(p.numel() for p in encoder.parameters()),
            rietrans.which_backend(encoder),
        )
        return self._model(encoder, manifold), result

    def final(self, geometry: str, session: Session) -> LinkModel:
        encoder, manifold, _ = self._train(geometry, self._split(None), session)
        return self._model(encoder, manifold)

    def write_details(
        self, folder: Path, geometry: str, model: LinkModel, folds: list[FoldResult]
    ) -> dict[str, Any]:
        from rietrans_lab._links.picture import draw_disk  # matplotlib is slow to import

        seen = f", the main two of {model.manifold.dim} directions" * (model.manifold.dim > 2)
        title = f"{geometry}{seen}, in the Poincaré disk"
        draw_disk(folder / DISK, model, self.graph.edges.numpy(), title)
        header = ["node", *(f"c{index}" for index in range(model.manifold.dim))]
        rows = ([n, *c.tolist()] for n, c in zip(model.nodes, model.coordinates, strict=True))
        write_csv(folder / COORDINATES, itertools.chain([header], rows))
        return {}
