"""`rietrans_lab.training`, with networks that lab did not build."""

import dataclasses

import pytest
import torch
from safetensors.torch import save_file

import rietrans
from rietrans_lab.training import Pairs, Recipe, Session, accuracy, link_auc, train_classifier

X = torch.randn(40, 3, generator=torch.Generator().manual_seed(0))
Y = X.argmax(1)
RECIPE = Recipe(3, batch_size=8, gains={"1.weight": 2.0})


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(3, 3))


def interrupt(done, epochs):
    raise KeyboardInterrupt


def test_scores_are_taken_without_dropout_and_leave_the_modes_alone():
    model = torch.nn.Sequential(torch.nn.Dropout(0.9), torch.nn.Linear(3, 3, bias=False).eval())
    torch.nn.init.eye_(model[1].weight)
    assert accuracy(model, X, Y) == 1
    assert [part.training for part in model] == [True, False]

    line = torch.nn.Embedding.from_pretrained(torch.arange(40.0)[:, None])
    starts = torch.arange(30)[:, None]
    pairs = Pairs(starts + torch.tensor([0, 1]), starts + torch.tensor([0, 2]))
    assert link_auc(torch.nn.Sequential(line, model[0]), rietrans.Euclidean(1), pairs) == 1


@pytest.mark.parametrize("call", [accuracy, lambda *given: train_classifier(*given, RECIPE)])
@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, Y[:, None], r"x is \[40, 3\] and labels is \[40, 1\]"),
        (X, Y[:30], r"labels is \[30\]"),
        (X[:0], Y[:0], "there must be some"),
        (X, Y / 1, "integers from 0; got torch.float32"),
        (X, Y - 1, "from -1"),
        (X, Y + 1, "labels up to 3"),
        (X[:, None], Y, r"got \[\d+, 1, 3\]"),
        (X.numpy(), Y, "must be tensors"),
    ],
)
def test_labels_that_do_not_fit_are_refused(call, x, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(network(), x, y)


def test_any_integers_are_labels():
    wanted = train_classifier(network(), X, Y, RECIPE)
    assert train_classifier(network(), X, Y.int(), RECIPE) == wanted


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epochs": 0}, "epochs == 0, must be >= 1"),
        ({"batch_size": -1}, "batch_size == -1"),
        ({"learning_rate": float("nan")}, "learning_rate must lie above 0"),
        ({"weight_decay": -1}, "weight_decay must be finite and not negative"),
        ({"gains": {"1.weight": 0}}, "the gain of 1.weight"),
        ({"gains": {"weight": 2}}, "the network's parameters are 1.weight, 1.bias"),
        ({"patience": 2}, "patience needs validation data"),
    ],
)
def test_a_recipe_that_cannot_be_followed_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        train_classifier(network(), X, Y, dataclasses.replace(RECIPE, **change))


def test_dropout_goes_on_after_an_interruption_as_it_would_have(tmp_path):
    wanted, path = train_classifier(network(), X, Y, RECIPE), str(tmp_path / "state")
    with pytest.raises(KeyboardInterrupt):
        train_classifier(network(), X, Y, RECIPE, session=Session(interrupt, path))
    assert train_classifier(network(), X, Y, RECIPE, session=Session(checkpoint=path)) == wanted


@pytest.mark.parametrize(
    ("count", "change", "message"),
    [
        (40, {"epochs": 9}, "epochs = 3, not 9"),
        (40, {"seed": 1}, "seed = 0, not 1"),
        (40, {"gains": {}}, r"gains\['1.weight'\] = 2, not 0"),
        (30, {}, "samples = 40, not 30"),
    ],
)
def test_a_checkpoint_of_another_training_is_refused_and_kept(tmp_path, count, change, message):
    session = Session(checkpoint=tmp_path / "state")
    train_classifier(network(), X, Y, RECIPE, session=session)
    before, recipe = session.checkpoint.read_bytes(), dataclasses.replace(RECIPE, **change)
    with pytest.raises(ValueError, match=message):
        train_classifier(network(), X[:count], Y[:count], recipe, session=session)
    assert session.checkpoint.read_bytes() == before


def test_a_file_of_weights_is_no_checkpoint(tmp_path):
    save_file(network().state_dict(), tmp_path / "weights")
    with pytest.raises(ValueError, match="is not a checkpoint"):
        train_classifier(network(), X, Y, RECIPE, session=Session(checkpoint=tmp_path / "weights"))
