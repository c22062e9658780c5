"""Link prediction in the command: the encoders, and which edges can be held out."""

import math

import numpy as np
import torch
from torch import Tensor

import rietrans
from rietrans import Manifold, nn
from rietrans.plugins import front_ends
from rietrans_lab._edge_split import EdgeSplit, in_spanning_forest, shuffled
from rietrans_lab._geometries import sized
from rietrans_lab._graph import Graph
from rietrans_lab._link_model import LinkModel
from rietrans_lab._link_prediction import PAIRS_AT_ONCE, link_auc, reciprocal_rank, train_links
from rietrans_lab._loop import History, Session
from rietrans_lab._recipe import Recipe
from rietrans_lab._runtime import seeded
from rietrans_lab._samples import within_limit
from rietrans_lab._task import Settings, Trial, digest_of
from rietrans_lab._tree_layout import tree_layout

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


def _parts(graph: Graph, folds: int | None, seed: int) -> tuple[Tensor, Tensor, bool]:
    """The edges that always train, those that may be held out, and whether they really are."""
    edges = shuffled(graph.edges, seed)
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
    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.graph, self._settings = graph, settings
        nodes, edges, features = graph
        within_limit("the embedding", (len(nodes), settings.hidden or _HIDDEN))
        self._kept, self._spare, self._held_out = _parts(graph, settings.folds, settings.seed)
        if settings.folds and not self._held_out:
            raise ValueError(
                f"this graph is a tree, or so near one that {settings.folds} folds can't be held "
                "out without cutting nodes off; leave out --folds"
            )
        if settings.folds and len(self._spare) < 3 * settings.folds:
            raise ValueError(f"{len(edges)} edges are too few for {settings.folds} folds")
        self.metric = "auc" if self._held_out else "reconstruction_mrr"
        self.digest = digest_of(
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

    def suits(self, geometry: str) -> bool:
        offered = front_ends(geometry)
        return not offered or "vectors" in offered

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
        self, geometry: str, split: EdgeSplit, device: torch.device, session: Session
    ) -> tuple[torch.nn.Module, Manifold, History]:
        (nodes, _, features), settings = self.graph, self._settings
        manifold = sized(geometry, settings.hidden or _HIDDEN)
        encoder: torch.nn.Module
        with seeded(settings.seed):
            if not self._held_out:
                encoder, steps, rate = nn.Embedding(len(nodes), manifold), 150, 0.03
                encoder.weight.data = tree_layout(split.training, len(nodes), manifold)
            elif features is None:
                encoder, steps, rate = nn.Embedding(len(nodes), manifold), 200, 0.1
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
        history = train_links(encoder.to(device), manifold, split, recipe, session=session)
        return encoder, manifold, history

    @torch.no_grad()
    def _model(
        self, encoder: torch.nn.Module, manifold: Manifold, device: torch.device
    ) -> LinkModel:
        nodes = self.graph.nodes
        parts = torch.arange(len(nodes), device=device).split(PAIRS_AT_ONCE)
        coordinates = torch.cat([manifold.log0(encoder(part)).cpu() for part in parts])
        return LinkModel(manifold.cpu(), nodes, coordinates.numpy())

    def _scores(
        self, encoder: torch.nn.Module, manifold: Manifold, split: EdgeSplit, device: torch.device
    ) -> tuple[float, float]:
        """For validation and test. With nothing held out, they are one score."""
        if self._held_out:
            validation = link_auc(encoder, manifold, split.validation)
            return validation, link_auc(encoder, manifold, split.testing)
        # On edges that trained, every geometry's AUC is near 1.
        points = encoder(torch.arange(len(self.graph.nodes), device=device))
        score = reciprocal_rank(manifold, points, self.graph.edges.to(device), split.training)
        return score, score

    def trial(
        self, geometry: str, fold: int, device: torch.device, session: Session
    ) -> tuple[LinkModel, Trial]:
        split = self._split(fold)
        encoder, manifold, history = self._train(geometry, split, device, session)
        trial = Trial(
            history,
            *self._scores(encoder, manifold, split, device),
            sum(p.numel() for p in encoder.parameters()),
            rietrans.which_backend(encoder),
        )
        return self._model(encoder, manifold, device), trial

    def final(self, geometry: str, device: torch.device, session: Session) -> LinkModel:
        encoder, manifold, _ = self._train(geometry, self._split(None), device, session)
        return self._model(encoder, manifold, device)
