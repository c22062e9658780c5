"""Real data, through the command and through the library."""

import pytest
import scipy.io
import torch

import rietrans
from rietrans import nn
from rietrans.plugins import front_ends

LEAST_ACCURACY = {"spd": 0.96, "grassmann": 0.90}


def test_all_means_every_geometry_that_suits_the_data(train):
    results = train("digits", "--geometry", "all", "--epochs", 1)
    wanted = [name for name in rietrans.manifolds() if name != "rotation"]
    assert [result["geometry"] for result in results] == wanted


def test_several_geometries_can_be_named(train):
    names = "--geometry=sphere", "--geometry=euclidean", "--geometry=sphere"
    results = train("digits", *names, "--epochs", 1)
    assert [result["geometry"] for result in results] == ["sphere", "euclidean"]


@pytest.mark.quick_on("poincare", "spd-lem", "grassmann-onb")
@pytest.mark.parametrize("geometry", rietrans.manifolds())
def test_digits(geometry, train):
    (result,), family = train("digits", "--geometry", geometry), geometry.partition("-")[0]
    assert result["metric"] == "accuracy"
    assert result["test"] >= LEAST_ACCURACY.get(family, 0.95)
    plain = family in ("euclidean", "corr")
    assert result["backend"] == ("reference" if plain else "numba")


@pytest.mark.thorough
@pytest.mark.parametrize("geometry", ["poincare", "klein", "hyperboloid"])
def test_link_prediction_on_disease(geometry, public_data, train):
    (result,) = train(public_data("disease_lp"), "--geometry", geometry)
    assert (result["metric"], result["parameters"]) == ("auc", 496)
    assert result["test"] >= 0.95


@pytest.mark.parametrize("geometry", ["spd-lem", "spd-aim"])
def test_motor_imagery_eeg(geometry, public_data):
    file = public_data("bci4_2a_a09") / "MotorImagery.mat"
    data = scipy.io.loadmat(file, simplify_cells=True)["data"]
    x = torch.tensor(data["data"], dtype=torch.float32).permute(2, 0, 1)[:, None]
    labels, training, testing = (
        torch.tensor(data[key].astype(int)) - 1 for key in ("labels", "idxTraining", "idxTest")
    )
    front_end = front_ends(geometry)["covariances"](geometry, x[training])
    x, hidden = front_end(x), front_end.hidden
    model = nn.Sequential(nn.Linear(front_end.manifold, hidden, 1), nn.MLR(hidden, 4))
    optimiser = torch.optim.Adam(model.parameters(), 5e-3, weight_decay=1e-2, amsgrad=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 30)
    for _ in range(30):
        for batch in training[torch.randperm(len(training))].split(32):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(x[batch]), labels[batch]).backward()
            optimiser.step()
        schedule.step()
    accuracy = (model(x[testing]).argmax(-1) == labels[testing]).float().mean().item()
    print(f"{geometry}: {accuracy:.1%}")
    assert accuracy >= 0.75
