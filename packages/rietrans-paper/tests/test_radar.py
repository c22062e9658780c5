"""The Radar front end. All echoes here are simulated or made up."""

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from rietrans_paper import prepare
from rietrans_paper._data.rotors import simulated_rotors
from rietrans_paper._tasks.classes import Classes
from rietrans_paper._tasks.front_ends import echo_covariances

QUICK = "--runs 1 --epochs 1"


@pytest.fixture(scope="module")
def rotors():
    return simulated_rotors()


@pytest.fixture
def radar(data, rotors):
    """Writes a few echoes, or other arrays, where a user's copy of Radar would be."""

    def write(name="radar", **changes):
        (data / name).mkdir(exist_ok=True)
        np.savez(data / name / f"{name}.npz", **{k: v[:30] for k, v in rotors.items()} | changes)
        return data / name

    return write


def by_numpy(echo, starts, window):
    real = np.cov(np.stack([echo[start : start + window] for start in starts], 1), bias=True).real
    return 0.99 * real + 0.01 * real.trace() / window * np.eye(window)


def test_the_matrices_are_the_real_parts_of_the_windows_covariances(rotors, close):
    echo, starts = rotors["x"][0].astype(complex), np.arange(0, 981, 10)
    wanted = np.stack([by_numpy(echo, part, 20) for part in (starts, starts[:50], starts[50:])])
    echoes = torch.from_numpy(echo)[None]
    close(echo_covariances(echoes, 20, True, None)[0], wanted[:1])
    close(echo_covariances(echoes, 20, False, None)[0], wanted)
    blocks = [by_numpy(echo, range(50 * i, 50 * i + 45, 3), 6) for i in range(20)]
    close(echo_covariances(echoes, 6, False, 20)[0], np.stack(blocks))


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"whole": True}, (1, 20, 20)),
        ({}, (3, 20, 20)),
        ({"window": 8}, (3, 8, 8)),
        ({"blocks": 40, "size": 3}, (40, 3, 3)),
        ({"blocks": 20, "size": 6}, (20, 6, 6)),
        ({"blocks": 5, "size": 12}, (5, 12, 12)),
        ({"rank": 4}, (3, 20, 4)),
    ],
)
def test_the_inputs_have_the_papers_shapes(radar, options, shape):
    assert Classes(radar(), **options).training[0].shape[1:] == shape


@pytest.mark.parametrize(
    "arguments",
    [
        "spdnn --method spdnet --method spdnn-lem",
        "spdconvnet --method spdconvnet-lem",
        "grnn --method grnn-onb",
    ],
)
@pytest.mark.filterwarnings("ignore:.*cut locus")  # GrNN takes its subspaces as they are
def test_each_input_tells_the_simulated_drones_apart(reproduce, data, arguments):
    made = CliRunner().invoke(prepare._main, ["simulated-rotors", "--data", str(data)])
    assert made.exit_code == 0, made.output
    for row in reproduce(f"{arguments} --dataset simulated-rotors --runs 1 --epochs 4"):
        assert row["mean"] > 0.6  # chance is a third
        assert row["paper"] is None


def test_one_file_of_echoes_serves_the_three_forms_that_have_no_folder(reproduce, radar, data):
    def sizes():
        rows = reproduce(f"spdconvnet --method spdconvnet-lcm {QUICK} --recipe mine.toml")
        return {row["dataset"]: row["parameters"] for row in rows if "radar" in row["dataset"]}

    (data.parent / "mine.toml").write_text(
        "candidates = []\ndatasets.emg.optional = true\ndatasets.msr_action3d.optional = true"
    )
    matrices = np.eye(2) * np.random.default_rng(0).uniform(1, 2, (30, 5, 1, 2))
    radar(x=matrices)
    assert not sizes()
    radar()
    pooled = sizes()
    assert [*pooled] == ["radar-40", "radar-20", "radar-5"]
    radar("radar-5", x=matrices)
    assert sizes()["radar-5"] < pooled["radar-5"]


@pytest.mark.parametrize("kind", ["<c16", ">c8", np.clongdouble])
def test_the_type_of_the_echoes_does_not_matter(radar, rotors, kind, close):
    wanted, other = Classes(radar()), Classes(radar(x=rotors["x"][:30].astype(kind)))
    assert other.digest == wanted.digest
    close(other.test[0], wanted.test[0])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones((30, 1, 99), complex), "must be echoes [N, time]"),
        (np.ones((30, 99)), "complex echoes [N, time]"),
        (np.ones((30, 59), complex), "have 59 time steps, but 2 covariances of windows of 20 need"),
        (np.ones((99, 30), complex), "y must be [99]"),
        (np.full((30, 99), complex(0, np.inf)), "finite"),
        (np.ones((30, 99), complex), "radar: "),
    ],
)
def test_bad_echoes_are_explained(reproduce, radar, x, message):
    radar(x=x)
    assert message in reproduce("spdnn --dataset radar --method spdnn-lem", fails=True)


def test_a_missing_set_says_where_it_comes_from(reproduce, data):
    assert "radar.npz" in reproduce("spdconvnet --dataset radar-5", fails=True)
    assert "prepare simulated-rotors" in reproduce("grnn --dataset simulated-rotors", fails=True)
    with pytest.raises(ValueError, match="emg needs SOURCE"):
        prepare.prepare("emg", None, data)
