"""What version 0.2.0 stored must keep giving what it gave then. Never regenerate those files."""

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
from rietrans_grassmann import GrassmannONB, ProjectorLine
from rietrans_lab.signals import LearnedFilters, SecondMoments
from rietrans_lab.training._checkpoint import Checkpoint, read_parts
from rietrans_spd import MatrixPower

SAVED = Path(__file__).parent / "format-2"
GEOMETRIES = {
    "euclidean": lambda: rietrans.manifold("euclidean", 4),
    "poincare": lambda: rietrans.manifold("poincare", 4, curvature=-0.7, learnable=True),
    "hyperboloid": lambda: rietrans.manifold("hyperboloid", 4),
    "spd-lem": lambda: rietrans.manifold("spd-lem", 3),
    "spd-bwm": lambda: rietrans.manifold("spd-bwm", 3),
    "grassmann-onb": lambda: rietrans.manifold("grassmann-onb", 4, 2),
    "sphere": lambda: rietrans.manifold("sphere", 4),
    "corr-ecm": lambda: rietrans.manifold("corr-ecm", 4),
    "corr-olm": lambda: rietrans.manifold("corr-olm", 4),
    "rotation": lambda: rietrans.manifold("rotation", 3),
    "product": lambda: rietrans.Product(
        rietrans.manifold("klein", 2), rietrans.manifold("spd-lcm", 2)
    ),
}


class Layers(torch.nn.Module):
    """Every layer with a state that 0.1.0 lacked, from features [3, 1, 1, 1, 3, dim] to logits."""

    def __init__(self, m):
        super().__init__()
        self.enter, self.graph = nn.Exp0(m, 1.0), nn.GraphAttention(m, m, 2)
        self.convolutions = torch.nn.ModuleList(
            [
                nn.ConvTranspose3d(m, m, 1, 1, (1, 1, 2)),
                nn.ConvTranspose2d(m, m, 1, 1, (1, 2), (1, 2)),
            ]
        )
        self.domains = nn.DomainBatchNorm(m, 2, 1)
        self.rest = nn.Sequential(
            nn.ConvTranspose1d(m, m, 1, 1, 2),
            nn.BatchNorm(m, 1, mean="centroid"),
            nn.MultiheadAttention(m, 2),
            nn.LayerNorm(m),
            nn.TransformerEncoderLayer(m, 2, 4, 0.0),
            nn.Residual(m, nn.Linear(m, m), shortcut=nn.Linear(m, m)),
            nn.MLR(m, 3),
        )

    def forward(self, c):
        x = self.graph(self.enter(c), torch.tensor([[0, 1, 2], [1, 2, 1]]))
        for convolution in self.convolutions:
            x = convolution(x).squeeze(2)
        return self.rest(self.domains(x, torch.tensor([0, 1, 0])))


MODULES = {name: lambda m=m: Layers(m()) for name, m in GEOMETRIES.items()} | {
    "signals": lambda: torch.nn.Sequential(
        LearnedFilters(3, 2, 5),
        SecondMoments(2, cosines=1),
        MatrixPower(torch.nn.Parameter(torch.tensor(0.5))),
    ),
    "projector-line": lambda: ProjectorLine(GrassmannONB(4, 2)),
}


@pytest.mark.parametrize("name", MODULES)
def test_a_state_dict(name, close):
    state = load_file(SAVED / "state-dicts" / f"{name}.safetensors")
    x, wanted = state.pop("input"), state.pop("output")
    model = MODULES[name]().eval()
    model.load_state_dict(state)
    close(model(x), wanted)


def outputs(folder, arguments):
    model = rietrans_lab.load(folder)
    predict = getattr(model, "predict_proba", model.predict)
    return predict(**arguments)


@pytest.mark.parametrize(
    "name",
    ["regression", "filters", "filters-domains", "domains", "medians", "nodes", "correlations"],
)
def test_a_model(name):
    recorded = json.loads((SAVED / name / "recorded.json").read_bytes())
    got = outputs(SAVED / name, recorded["arguments"])
    np.testing.assert_allclose(got, recorded["output"], atol=1e-6)


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_an_unfinished_command(folder, train, tmp_path, monkeypatch):
    """Each release stopped it after an epoch of three, and recorded how it would have ended."""
    run = shutil.copytree(SAVED.with_name(folder) / "unfinished-run", tmp_path / "run")
    recorded = json.loads((run / "recorded.json").read_bytes())
    epochs = []
    monkeypatch.setattr(Checkpoint, "write", lambda self, _: epochs.append(len(self.history.loss)))
    train(run / "samples.csv", *recorded["options"], "--out", run, "--resume")
    assert min(epochs) > 1
    assert rietrans_lab.load(run).loss_curve_[0] == recorded["first_loss"]
    np.testing.assert_allclose(outputs(run, recorded["arguments"]), recorded["output"], atol=1e-4)


def test_an_unfinished_command_with_filters(train, tmp_path):
    """0.2.0 stopped it after an epoch of three, beside a member that needs no descent now."""
    run = shutil.copytree(SAVED / "unfinished-filters", tmp_path / "run")
    stored = read_parts(run / "unfinished" / "spd-lem%2Bfilters+rhythms.checkpoint")["history"]
    options = "--geometry=spd-lem", "--filters", "--epochs=3", "--out", run, "--resume"
    assert train(run / "trials.npz", *options)[-1]["test"] == 1
    curve = rietrans_lab.load(run).loss_curve_
    assert (curve[:1], len(curve)) == (stored["loss"].tolist(), 3)
