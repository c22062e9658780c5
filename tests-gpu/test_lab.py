"""The command and the estimators on the device."""

import json

import pytest
import torch
from click.testing import CliRunner

import rietrans
from rietrans._cli import main

pytest.importorskip("sklearn")
training = pytest.importorskip("rietrans_lab.training")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("name", ["poincare", "spd-aim", "grassmann-onb"])
def test_digits(name, device):
    arguments = "train", "digits", "--geometry", name, "--device", str(device), "--json"
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    print(result.stdout)
    report = json.loads(result.stdout)
    assert report["backend"] == "triton"
    assert report["test"] > 0.93


def test_signals_are_learned_on_the_device_and_predicted_without_it(device):
    from rietrans_lab import SignalClassifier

    x, y = torch.randn(160, 4, 64), torch.arange(160) % 2
    x[y == 1, 0] *= 2
    model = SignalClassifier(epochs=5, device=device, random_state=0)
    assert model.fit(x[:100].numpy(), y[:100].numpy()).score(x[100:].numpy(), y[100:].numpy()) > 0.9


def test_a_seed_governs_dropout_and_leaves_the_generator_as_it_was(device):
    from rietrans_lab.training._runtime import seeded

    def drawn(seed):
        torch.rand(3, device=device)
        before = torch.cuda.get_rng_state(device)
        with seeded(seed, device):
            numbers = torch.rand(3, device=device).tolist()
        assert torch.equal(torch.cuda.get_rng_state(device), before)
        return numbers

    assert drawn(1) == drawn(1) != drawn(2)


def test_dropout_goes_on_after_an_interruption_as_it_would_have(device, tmp_path):
    m, x, labels = rietrans.Euclidean(4), torch.randn(40, 4), torch.arange(40) % 2

    def train(progress=lambda *_: None, checkpoint=None):
        torch.manual_seed(0)
        network = rietrans.nn.Sequential(rietrans.nn.Dropout(m, 0.5), rietrans.nn.MLR(m, 2))
        session = training.Session(progress=progress, checkpoint=checkpoint)
        recipe = training.Recipe(4)
        return training.train_classifier(network.to(device), x, labels, recipe, session=session)

    with pytest.raises(ZeroDivisionError):
        train(lambda *_: 1 / 0, tmp_path / "checkpoint")
    assert train(checkpoint=tmp_path / "checkpoint").loss == train().loss
