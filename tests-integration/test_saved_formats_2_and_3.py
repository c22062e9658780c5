"""What 0.2.0 and 0.3.0 stored must keep giving what it gave then. Never regenerate those files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import rietrans
import rietrans_hierarchy
import rietrans_lab
from rietrans import nn
from rietrans_grassmann import GrassmannONB, ProjectorLine
from rietrans_lab.signals import LearnedFilters, SecondMoments
from rietrans_lab.training._checkpoint import Checkpoint, read_parts
from rietrans_paper._reproduce.recipes import Experiment
from rietrans_paper._reproduce.store import kept
from rietrans_spd import MatrixPower

HERE = Path(__file__).parent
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


def limited(m):
    """The layers that record their limits, and the one that 0.2.0 lacked."""
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(m, 1, 2, 0.0), 1, nn.LayerNorm(m))
    moving = nn.Activation(m, torch.nn.Softplus()), nn.Dropout(m), nn.Translation(m)
    block = nn.Residual(m, nn.Linear(m, m, max_norm=None, fade=False))
    return nn.Sequential(nn.Embedding(3, m), *moving, nn.BatchNorm(m), block, encoder, nn.MLR(m, 2))


MODULES = {name: lambda m=m: Layers(m()) for name, m in GEOMETRIES.items()} | {
    "signals": lambda: torch.nn.Sequential(
        LearnedFilters(3, 2, 5),
        SecondMoments(2, cosines=1),
        MatrixPower(torch.nn.Parameter(torch.tensor(0.5))),
    ),
    "projector-line": lambda: ProjectorLine(GrassmannONB(4, 2)),
}
MODULES |= {f"limited-{name}": lambda m=m: limited(m()) for name, m in GEOMETRIES.items()}


def each(pattern):
    paths = sorted(HERE.glob(f"format-[23]/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: p.relative_to(HERE).as_posix())


@each("state-dicts/*")
def test_a_state_dict(path, close):
    state = load_file(path)
    x, wanted = state.pop("input"), state.pop("output")
    model = MODULES[path.stem]().eval()
    model.load_state_dict(state)
    close(model(x), wanted)


def outputs(folder, arguments):
    model = rietrans_lab.load(folder)
    return (model.predict_proba if hasattr(model, "predict_proba") else model.predict)(**arguments)


@each("*/model.json")
def test_a_model(path):
    recorded = json.loads(path.with_name("recorded.json").read_bytes())
    got = outputs(path.parent, recorded["arguments"])
    np.testing.assert_allclose(got, recorded["output"], atol=1e-6)


def test_a_model_keeps_the_names_of_its_channels():
    assert list(rietrans_lab.load(HERE / "format-3" / "epochs").channels_) == ["C3", "Cz", "C4"]


def test_a_hierarchy():
    folder = HERE / "format-3" / "hierarchy"
    found, recorded = rietrans_hierarchy.load(folder), (folder / "recorded.json").read_bytes()
    for name, wanted in json.loads(recorded).items():
        got = getattr(found, name)
        assert (got.tolist() if hasattr(got, "tolist") else got) == wanted


@pytest.mark.parametrize(
    "folder", [*(f"format-{k}/unfinished-run" for k in (1, 2, 3)), "format-3/unfinished-filters"]
)
def test_an_unfinished_command(folder, train, tmp_path, monkeypatch):
    """Each release stopped it after an epoch of three, and recorded how it would have ended."""
    run = shutil.copytree(HERE / folder, tmp_path / "run")
    recorded = json.loads((run / "recorded.json").read_bytes())
    epochs = []
    monkeypatch.setattr(Checkpoint, "write", lambda self, _: epochs.append(len(self.history.loss)))
    train(*run.glob("samples.*"), *recorded["options"], "--out", run, "--resume")
    assert epochs[0] == 2
    assert rietrans_lab.load(run).loss_curve_[0] == recorded["first_loss"]
    np.testing.assert_allclose(outputs(run, recorded["arguments"]), recorded["output"], atol=1e-4)


def test_a_finished_run_of_the_papers_tables(tmp_path):
    results = shutil.copytree(HERE / "format-3" / "reproduced", tmp_path / "results")
    (stored,) = (json.loads(file.read_bytes()) for file in results.rglob("*.json"))
    (cell,) = Experiment("hnn").cells(["disease"], ["mobius"])
    run = kept(results, cell, stored["inputs"], stored["code"], lambda: pytest.fail("run again"))
    assert vars(run).items() >= stored["run"].items()


def test_an_unfinished_command_with_filters(train, tmp_path):
    """0.2.0 stopped it after an epoch of three, beside a member that needs no descent now."""
    run = shutil.copytree(HERE / "format-2" / "unfinished-filters", tmp_path / "run")
    stored = read_parts(run / "unfinished" / "spd-lem%2Bfilters+rhythms.checkpoint")["history"]
    options = "--geometry=spd-lem", "--filters", "--epochs=3", "--out", run, "--resume"
    assert train(run / "trials.npz", *options)[-1]["test"] == 1
    curve = rietrans_lab.load(run).loss_curve_
    assert (curve[:1], len(curve)) == (stored["loss"].tolist(), 3)
