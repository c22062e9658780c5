"""What version 0.1.0 stored must keep giving what it gave then. Never regenerate those files."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import rietrans
import rietrans_lab
from rietrans import nn
from rietrans_lab.training import Recipe, Session, train_classifier
from rietrans_paper._reproduce.recipes import Experiment
from rietrans_paper._reproduce.store import kept
from rietrans_paper._tasks.links import Links

SAVED = Path(__file__).parent / "format-1"
RECORDED = json.loads((SAVED / "predictions.json").read_text("utf-8"))
GEOMETRIES = {
    "euclidean": lambda: rietrans.manifold("euclidean", 3),
    "poincare": lambda: rietrans.manifold("poincare", 3, curvature=-0.7, learnable=True),
    "klein": lambda: rietrans.manifold("klein", 3),
    "hyperboloid": lambda: rietrans.manifold("hyperboloid", 3, curvature=-2),
    "spd-lem": lambda: rietrans.manifold("spd-lem", 3, alpha=2, beta=0.5),
    "spd-aim": lambda: rietrans.manifold("spd-aim", 3),
    "spd-pem": lambda: rietrans.manifold("spd-pem", 3),
    "spd-lcm": lambda: rietrans.manifold("spd-lcm", 3),
    "spd-bwm": lambda: rietrans.manifold("spd-bwm", 3),
    "grassmann-onb": lambda: rietrans.manifold("grassmann-onb", 5, 2),
    "grassmann-pp": lambda: rietrans.manifold("grassmann-pp", 5, 2),
    "sphere": lambda: rietrans.manifold("sphere", 3),
    "product": lambda: rietrans.Product(
        rietrans.manifold("klein", 2), rietrans.manifold("spd-lcm", 2)
    ),
}


class Stored(torch.nn.Module):
    """Every layer that has a state, from features [B, 2, 2, 2, 3, dim] to logits."""

    def __init__(self, m):
        super().__init__()
        self.enter, self.table, self.leave = nn.Exp0(m), nn.Embedding(3, m), nn.Log0(m)
        self.graph = nn.GraphConv(m, m)
        self.convolutions = torch.nn.ModuleList(
            [nn.Conv3d(m, m, 2, 1, (2, 1, 2)), nn.Conv2d(m, m, 1, 1, (2, 1))]
        )
        self.rest = nn.Sequential(
            nn.Conv1d(m, m, 1, 2, 2),
            nn.BatchNorm(m, 2),
            nn.Activation(m, torch.nn.Tanh()),
            nn.Dropout(m, 0.2),
            nn.AvgPool1d(m, 1),
            nn.Translation(m),
            nn.GlobalAvgPool(m),
            nn.Residual(m, nn.Linear(m, m, 2, 2)),
            nn.MLR(m, 3, 2),
        )

    def forward(self, c):
        x = self.enter(c + self.leave(self.table(torch.arange(3))))
        x = self.graph(x, torch.tensor([[0, 1, 2], [1, 2, 1]]))
        for convolution in self.convolutions:
            x = convolution(x).squeeze(2)
        return self.rest(x)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_a_state_dict(name, close):
    state = load_file(SAVED / "state-dicts" / f"{name}.safetensors")
    x, wanted = state.pop("input"), state.pop("output")
    model = Stored(GEOMETRIES[name]()).eval()
    model.load_state_dict(state)
    close(model(x), wanted)


@pytest.mark.parametrize("name", RECORDED)
def test_a_model_of_format_1(name):
    got = rietrans_lab.load(SAVED / name).predict_proba(RECORDED[name]["input"])
    np.testing.assert_allclose(got, RECORDED[name]["probabilities"], atol=1e-6)


def test_a_finished_run_of_the_papers_tables(tmp_path):
    results = shutil.copytree(SAVED / "reproduced", tmp_path / "results")
    (stored,) = (json.loads(file.read_bytes()) for file in results.rglob("*.json"))
    (cell,) = Experiment("hnn").cells(["disease"], ["mobius"])
    run = kept(results, cell, stored["inputs"], {}, lambda: pytest.fail("it was run again"))
    assert dataclasses.asdict(run).items() >= stored["run"].items()
    assert run.code_unknown


def test_a_finished_run_is_found_from_its_recipe_and_data(public_data):
    (stored,) = (json.loads(file.read_bytes()) for file in (SAVED / "reproduced").rglob("*.json"))
    (cell,) = Experiment("hnn").cells(["disease"], ["mobius"])
    digest = Links(public_data("disease_lp")).digest
    assert stored["inputs"] == cell.settings | {"seed": 1, "digest": digest}


def test_an_unfinished_training(tmp_path, close):
    """Its first epoch of three is in the checkpoint."""
    data = load_file(SAVED / "training" / "data.safetensors")
    path = shutil.copy(SAVED / "training" / "unfinished.checkpoint", tmp_path)
    network, recipe = nn.MLR(rietrans.Euclidean(3), 2), Recipe(3, 0.2, amsgrad=True, patience=3)
    samples = data["x"], data["y"]
    train_classifier(
        network, *samples, recipe, validation=samples, session=Session(checkpoint=path)
    )
    close(network(data["x"]), data["output"])


def test_an_unfinished_training_with_several_rates(tmp_path, close):
    """Its Adam had a group for each parameter, and so numbered them in another order."""
    data = load_file(SAVED / "training" / "data.safetensors")
    path = shutil.copy(SAVED / "training" / "several-rates.checkpoint", tmp_path)
    m, done = rietrans.Euclidean(3), []
    network = nn.Sequential(*(nn.Linear(m, m) for _ in range(3)), nn.MLR(m, 2))
    recipe = Recipe(3, 0.2, weight_decay=0.1, gains={"1.weight": 2.0})
    session = Session(checkpoint=path, progress=lambda epoch, _: done.append(epoch))
    train_classifier(network, data["x"], data["y"], recipe, session=session)
    assert done == [2, 3]
    close(network(data["x"]), load_file(SAVED / "training" / "several-rates.safetensors")["output"])
