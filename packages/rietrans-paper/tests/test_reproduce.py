import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from rietrans_lab.training import History
from rietrans_paper._data.samples import read_samples
from rietrans_paper._reproduce import command, runner, store
from rietrans_paper._reproduce.recipes import EXPERIMENTS, Experiment
from rietrans_paper._tasks import classes, links

HFC = "hnn --dataset disease --method hfc-h --epochs 3"


def stored():
    return {path: path.read_text() for path in Path("reproduced").rglob("*.json")}


def own_set(data, name="radar", **arrays):
    (data / name).mkdir(exist_ok=True)
    np.savez(data / name / f"{name}.npz", **arrays)


def signals(count=40):
    """Two classes that differ in which channels are loud."""
    y = np.arange(count) % 2
    loudness = 1 + 2 * (np.arange(6) % 2 == y[:, None])
    return loudness[..., None] * np.random.default_rng(0).normal(size=(count, 6, 50)), y


@pytest.mark.parametrize(
    ("experiment", "dataset", "methods"),
    [
        ("hnn", "disease", 11),
        ("rresnet", "disease", 4),
        ("nhgcn", "disease", 3),
        ("spdnn", "hdm05_11", 20),
        ("spdconvnet", "hdm05_11", 5),
        ("grnn", "hdm05_11", 7),
    ],
)
def test_every_system_trains_for_a_few_steps(reproduce, experiment, dataset, methods):
    rows = reproduce(f"{experiment} --dataset {dataset} --runs 1 --epochs 2")
    assert len({row["method"] for row in rows}) == methods
    for row in rows:
        assert (row["dataset"], row["epochs"], row["cut_short"]) == (dataset, [2], True)
        assert 0 <= row["mean"] <= 1
        assert (row["paper"] is not None) == (
            dataset == "disease" and "nobias" not in row["method"]
        )


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_all_methods_get_the_same_training_and_candidates(name):
    experiment = Experiment(name)
    for dataset in experiment.datasets:
        first, *others = experiment.cells([dataset], experiment.methods)
        for cell in others:
            assert cell.settings["training"] == first.settings["training"]
            if cell.method == "grnn-onb-nomap":
                assert cell.candidates == [c for c in first.candidates if "data" not in c]
            else:
                assert cell.candidates == first.candidates


@pytest.mark.parametrize(
    ("cell", "gammas"),
    [
        ("hnn --dataset disease --method hfc-h", 2 * 16),
        ("spdnn --dataset hdm05_11 --method spdnn-aim", 3 * 36),
        ("grnn --dataset hdm05_11 --method grnn-onb", 3 * 12 * 4),
    ],
)
def test_a_row_without_bias_lacks_only_the_gammas(reproduce, cell, gammas):
    Path("one.toml").write_text("candidates = []")
    flat = f"--method {cell.split()[-1]}-nobias"
    whole, without = reproduce(f"{cell} {flat} --runs 1 --epochs 1 --recipe one.toml")
    assert whole["parameters"] - without["parameters"] == gammas


def test_the_study_of_cora_runs(reproduce, data):
    study = Path(__file__).parents[1] / "studies" / "cora.toml"
    Path("mine.toml").write_text(f"model.relu = false\n{study.read_text()}")
    Path("ambient.py").write_text(study.with_name("ambient.py").read_text())
    methods = "--method base --method leak --method plain-features --method ambient-weights"
    reproduce(f"hnn --dataset disease {methods} --runs 1 --epochs 2 --recipe mine.toml")
    assert len(stored()) == 4


@pytest.mark.parametrize(
    "cell", ["nhgcn --dataset disease --method hfc-h", "grnn --dataset hdm05_11 --method grnet"]
)
def test_training_is_on_the_device_and_its_runs_are_kept_apart(reproduce, monkeypatch, cell):
    """The meta device stands in for a GPU: a tensor left on the CPU raises."""

    def step(network, x):
        out = network(x.to("meta"))
        assert all(g.is_meta for g in torch.autograd.grad(out.sum(), [*network.parameters()]))
        return History([1.0], [0.5])

    Path("one.toml").write_text("candidates = []")
    arguments = f"{cell} --runs 1 --epochs 1 --recipe one.toml"
    reproduce(arguments)
    monkeypatch.setattr(command, "usable_device", torch.device)
    monkeypatch.setattr(links, "train_links", lambda net, *_, **__: step(net, torch.arange(3)))
    monkeypatch.setattr(classes, "train_classifier", lambda net, x, *_, **__: step(net, x))
    monkeypatch.setattr(links, "link_auc", lambda *_: 0.25)
    monkeypatch.setattr(classes, "accuracy", lambda *_: 0.25)
    monkeypatch.setattr(runner.Meter, "epoch_seconds", lambda _: (1.0, 1.0))
    assert reproduce(f"{arguments} --device meta")[0]["mean"] == 0.25
    assert len(stored()) == 2


def test_hfc_learns_links(reproduce):
    (row,) = reproduce("hnn --dataset disease-raw --method hfc-p --runs 1 --epochs 20")
    assert row["mean"] > 0.9
    assert row["paper"] is None
    assert row["parameters"] == 4 * 16 + 16 * 16 + 4 * 16


def test_a_row_sums_up_its_runs_and_the_table_shows_the_papers_figure(reproduce):
    (row,) = reproduce(HFC)
    scores = [json.loads(text)["run"]["test"] for text in stored().values()]
    assert len(scores) == row["runs"] == 5
    assert (row["mean"], row["std"]) == pytest.approx((statistics.mean(scores), np.std(scores)))
    assert row["std"] > 0
    assert row["paper"] == 0.8293
    line = reproduce(HFC, text=True).splitlines()[1].split()
    mean, std = (f"{100 * row[key]:.2f}" for key in ("mean", "std"))
    assert line[:8] == ["disease", "hfc-h", mean, "±", std, "82.93", "384", "5*"]


def test_an_interrupted_table_goes_on_where_it_stopped(reproduce, monkeypatch):
    train, seeds = runner._train, []

    def interrupted(task, settings, seed, *rest):
        seeds.append(seed)
        if len(seeds) == 2:
            raise KeyboardInterrupt
        return train(task, settings, seed, *rest)

    monkeypatch.setattr(runner, "_train", interrupted)
    assert "Aborted" in reproduce(f"{HFC} --runs 3", fails=True)
    (resumed,) = reproduce(f"{HFC} --runs 3")
    assert seeds == [0, 1, 1, 2]
    assert resumed["scores"] == reproduce(f"{HFC} --runs 3 --results fresh")[0]["scores"]


def test_no_run_is_reused_for_other_settings_or_data(reproduce, data):
    reproduce(f"{HFC} --runs 1")
    reproduce(f"{HFC} --runs 1 --epochs 2")
    with (data / "disease_lp" / "disease_lp.edges.csv").open("a") as file:
        file.write("0,50\n")
    reproduce(f"{HFC} --runs 1")
    assert len(stored()) == 3


def test_no_run_is_reused_for_the_same_numbers_in_another_shape(reproduce, data):
    x, y = signals()
    for channels in (6, 10):
        own_set(data, x=x.reshape(40, -1, channels).mT, y=y)
        reproduce("spdnn --dataset radar --method spdnn-lem --runs 1 --epochs 1")
    assert len(stored()) == 4  # two candidates each


def test_a_misspelt_split_is_not_passed_over_in_silence(data):
    x, y = signals()
    own_set(data, x=x, y=y, splits=np.arange(40) % 3)
    with pytest.raises(ValueError, match="no `split`, but `splits`"):
        read_samples(data / "radar")


def test_time_before_channels_is_refused(data):
    x, y = signals()
    own_set(data, x=x.swapaxes(1, 2), y=y)
    with pytest.raises(ValueError, match=r"50 channels of 6 .*\[N, time, channels\]"):
        read_samples(data / "radar")


@pytest.mark.parametrize("edited", ["edited_layers", "edited_options"])
def test_no_run_is_reused_after_the_network_or_what_it_imports_was_edited(reproduce, edited):
    Path("edited_options.py").write_text("BIAS = True\n")
    Path("edited_layers.py").write_text(
        "import rietrans\n"
        "BIAS = True\n"
        "def layer(source, target):\n"
        "    import edited_options\n"
        "    return rietrans.nn.Linear(source, target, bias=BIAS and edited_options.BIAS)\n"
    )
    Path("mine.toml").write_text('methods.hfc-h.model.layer = "edited_layers:layer"')

    def parameters():
        (row,) = reproduce(f"{HFC} --runs 1 --recipe mine.toml")
        for name in ("edited_layers", "edited_options"):
            sys.modules.pop(name, None)
        assert not row["code_unknown"]
        return row["parameters"]

    first, before = parameters(), stored()
    assert (parameters(), stored()) == (first, before)
    path = Path(f"{edited}.py")
    path.write_text(path.read_text().replace("True", "False"))
    assert parameters() == first - 32
    assert stored().items() > before.items()


def test_a_run_without_a_record_of_its_code_is_kept_and_marked(reproduce):
    (row,) = reproduce(f"{HFC} --runs 1")
    ((path, text),) = stored().items()
    content = json.loads(text)
    del content["code"], content["run"]["code_unknown"]
    path.unlink()
    path.with_name(f"hfc-h-{store._key(content['inputs'])}.json").write_text(json.dumps(content))
    before = stored()
    assert reproduce(f"{HFC} --runs 1") == [row | {"code_unknown": True}]
    assert "without a record of its code" in reproduce(f"{HFC} --runs 1", text=True)
    assert stored() == before


def test_a_damaged_run_is_named_and_left_alone(reproduce):
    reproduce(f"{HFC} --runs 1")
    (path,) = stored()
    path.write_text("{")
    assert f"{path} is damaged" in reproduce(f"{HFC} --runs 1", fails=True)
    assert path.read_text() == "{"


def test_the_validation_score_chooses_among_candidates_and_not_the_test_score(reproduce):
    arguments = "nhgcn --dataset disease --method hfc-h --runs 1 --epochs 2"
    reproduce(arguments)
    for path, text in stored().items():
        content = json.loads(text)
        divided = content["inputs"]["data"]["row_sums"]
        content["run"] |= {"validation": 0.6 if divided else 0.7, "test": 0.9 if divided else 0.5}
        path.write_text(json.dumps(content))
    (row,) = reproduce(arguments)
    assert (row["mean"], row["chosen"]) == (0.5, {"data": {"row_sums": False}})


def test_with_trials_the_mean_over_seeds_chooses(reproduce):
    Path("mine.toml").write_text("trials = 2")
    arguments = "nhgcn --dataset disease --method hfc-h --runs 2 --epochs 1"
    reproduce(f"{arguments} --recipe mine.toml")
    for path, text in stored().items():
        content = json.loads(text)
        seed, divided = content["inputs"]["seed"], content["inputs"]["data"]["row_sums"]
        content["run"]["validation"] = (0.6, 0.9)[seed] if divided else 0.7
        path.write_text(json.dumps(content))
    rows = reproduce(arguments) + reproduce(f"{arguments} --recipe mine.toml")
    assert [row["chosen"]["data"]["row_sums"] for row in rows] == [False, True]


def test_a_researcher_adds_a_row_as_the_manual_says(reproduce):
    Path("my_layers.py").write_text(
        "import rietrans\n"
        "def plain(source, target):\n"
        "    return rietrans.nn.Linear(source, target, bias=False)\n"
    )
    Path("mine.toml").write_text('[methods.mine]\nlike = "hfc-h"\nmodel.layer = "my_layers:plain"')
    theirs, mine = reproduce(f"{HFC} --method mine --runs 1 --recipe mine.toml")
    assert (mine["method"], mine["paper"]) == ("mine", None)
    assert mine["parameters"] == theirs["parameters"] - 32


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("[methods", "mine.toml is not valid TOML"),
        ("[methods.hfc-h]\nmodle.dim = 3", "unknown key in methods.hfc-h: 'modle'"),
        ("methods.hfc-h.model = 3", "model must be a table"),
        ("methods.mobius.like = 'hfc-h'", "give yours a new name"),
        ("methods.a.like = 'b'\nmethods.b.like = 'a'", "is `like` itself"),
        ("methods.a.like = 'hfc'", "unknown method 'hfc'"),
        ("model.width = 3", "unexpected keyword argument 'width'"),
        ("data.width = 3", "unexpected keyword argument 'width'"),
        ("training.rate = 3", "unexpected keyword argument 'rate'"),
        ("network = 'absent:Net'", "No module named 'absent'"),
        ("training.patience = 0", "patience == 0, must be >= 1"),
        ("training.learning_rate = 'fast'", "learning_rate must be an instance of float"),
        ("datasets.disease.paper.hfc-h = 'high'", "paper.hfc-h must be a number"),
        ("training.batch_size = 1e2", "batch_size must be an instance of int"),
        ("training.gains = 3", "gains must be an instance of"),
        ("trials = 0", "trials must be a whole number from 1"),
        ("candidates = 3", "candidates must be a list"),
        ("datasets.disease.path = 'mine'", "there is no reader for"),
        ("datasets.disease.path = 3", "path must be a string"),
    ],
)
def test_a_bad_recipe_is_explained(reproduce, recipe, message):
    Path("mine.toml").write_text(recipe)
    assert message in reproduce("hnn --dataset disease --epochs 3 --recipe mine.toml", fails=True)


def cora_cell(tmp_path, recipe, method):
    (tmp_path / "mine.toml").write_text(recipe)
    return Experiment("hnn", tmp_path / "mine.toml").cells(["cora"], [method])[0]


@pytest.mark.parametrize("table", ["", "[datasets.cora]", "[methods.hfc-p]"])
def test_a_users_key_wins_over_built_in_tables_and_candidates(tmp_path, table):
    recipe = f"{table}\ntraining.weight_decay = 0.25\nmodel.relu = true\ndata.scale = 7"
    cell = cora_cell(tmp_path, recipe, "hfc-p")
    assert cell.settings["training"]["weight_decay"] == 0.25
    assert (cell.settings["model"]["relu"], cell.settings["data"]["scale"]) == (True, 7)
    assert cell.candidates == [{}, {"model": {"dropout": 0.1}}]


def test_a_change_to_a_built_in_method_reaches_only_it_and_the_users_own(tmp_path):
    recipe = "methods.mobius.model.dim = 3\nmethods.mine.like = 'mobius'"
    cells = [cora_cell(tmp_path, recipe, m) for m in ("mobius", "mine", "hfc-p")]
    assert [cell.settings["model"].get("dim") for cell in cells] == [3, 3, None]


def test_the_papers_figure_does_not_stand_beside_other_data(tmp_path):
    recipe = "[datasets.cora]\npath = 'airport'\npaper.lfc = 50"
    figures = [cora_cell(tmp_path, recipe, m).paper for m in ("mobius", "lfc")]
    assert figures == [None, 0.5]


def test_a_misspelt_name_in_a_recipe_gets_a_note(reproduce):
    Path("mine.toml").write_text("methods.hfc_h.model.dim = 2\ndatasets.disease_lp.model.dim = 2")
    notes = reproduce(f"{HFC} --recipe mine.toml --data absent", fails=True)
    assert "adds the method 'hfc_h', which this run leaves out" in notes
    assert "adds the data set 'disease_lp'" in notes


def test_a_network_that_changes_its_input_spoils_no_other_row(reproduce):
    Path("erasing.py").write_text(
        "from rietrans_paper.hyperbolic import HNN\n"
        "class Net(HNN):\n"
        "    def forward(self, x):\n"
        "        return super().forward(x.mul_(0.1))\n"
    )
    Path("mine.toml").write_text('[methods.mine]\nlike = "hfc-h"\nnetwork = "erasing:Net"')
    _, after = reproduce(f"--method mine {HFC} --runs 1 --recipe mine.toml")
    assert after["scores"] == reproduce(f"{HFC} --runs 1 --results fresh")[0]["scores"]


def test_a_recipe_may_come_from_notepad(reproduce):
    Path("mine.toml").write_text("[methods.hfc-h]\nmodel.dim = 2\n", "utf-8-sig", newline="\r\n")
    (row,) = reproduce(f"{HFC} --runs 1 --recipe mine.toml")
    assert row["parameters"] == (4 * 2 + 2 * 2) + (2 * 2 + 2 * 2)


def test_the_types_of_a_users_arrays_do_not_matter(reproduce, data):
    a = dict(np.load(data / "hdm05_11" / "hdm05_11.npz"))
    own_set(data, "hdm05", x=a["x"], offsets=a["offsets"], y=a["y"])
    arguments = "spdnn --dataset hdm05 --method spdnn-lem --runs 1 --epochs 1"
    wanted = reproduce(arguments)
    own_set(data, "hdm05", x=a["x"].astype(">f8"), offsets=1.0 * a["offsets"], y=1.0 * a["y"])
    assert reproduce(arguments) == wanted


@pytest.mark.parametrize("fault", ["geometry = 'klein'", "layer = 'opens_nothing:layer'"])
def test_one_failing_cell_leaves_the_others_their_results(reproduce, fault):
    Path("opens_nothing.py").write_text("def layer(source, target):\n    open('absent')")
    Path("mine.toml").write_text(f"methods.lfc.model.{fault}")
    error = reproduce(f"--method lfc {HFC} --runs 1 --recipe mine.toml", fails=True)
    assert "disease lfc: " in error
    assert [path.name[:5] for path in stored()] == ["hfc-h"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hnn --method hfc", "unknown method 'hfc'; choose from einstein, hfc-h"),
        ("hnn --dataset kora", "unknown data set 'kora'"),
        ("hnn --dataset disease --device cuda:99", "the device 'cuda:99' can't be used"),
        ("hnn", "airport; --download fetches it"),
        ("spdnn --dataset radar", "put your copy at"),
    ],
)
def test_wrong_names_and_missing_data_stop_it_before_any_run(reproduce, arguments, message):
    assert message in reproduce(arguments, fails=True)
    assert not stored()


@pytest.mark.parametrize("form", ["signals", "channels", "matrices"])
def test_a_users_copy_of_the_papers_set_gets_the_papers_figure(reproduce, data, form):
    x, y = signals(200)
    forms = {"signals": x, "channels": (x @ x.mT)[:, None], "matrices": x @ x.mT}
    own_set(data, x=forms[form], y=np.array(["a", "b"])[y])
    (row,) = reproduce("spdnn --dataset radar --method spdnn-lem --runs 1 --epochs 5")
    assert row["mean"] > 0.9
    assert row["paper"] == 0.9827


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros((40, 6))}, "x must be matrices"),
        ({"x": np.full((40, 6, 9), np.nan)}, "finite real numbers"),
        ({"x": -np.ones((40, 1, 1, 1))}, "not positive definite"),
        ({"x": np.ones((40, 2, 3))}, "sample 0 has fewer than 4 frames"),
        ({"x": np.ones((40, 6, 9))}, "radar: "),
        (
            {"x": np.ones((50, 6, 3)), "offsets": np.arange(41) * 9},
            "offsets must rise from 0 to 50",
        ),
        ({"x": np.ones((50, 6, 3)), "offsets": np.array([[0, 50]])}, "one row of whole numbers"),
        ({"x": np.ones((50, 6, 3)), "offsets": np.array([0, 2.5, 50])}, "whole numbers"),
        ({"x": np.ones((50, 6, 3)), "offsets": np.array([])}, "offsets must rise"),
        ({"x": np.ones((50, 6, 3)), "offsets": np.uint8([0, 60, 50])}, "offsets must rise"),
        ({"y": np.r_[np.ones(39), np.nan]}, "sample 39 has the label NaN"),
        ({"x": signals()[0][..., :6]}, "not symmetric"),
        ({"y": np.zeros(40)}, "at least two classes"),
        ({"split": np.arange(40) < 9}, "split must be 0"),
        ({"y": np.zeros(3)}, "y must be [40], got [3]"),
        ({"split": np.full(40, 3)}, "split must be 0"),
        ({"split": np.full(40, 2)}, "no sample is for training"),
        ({"y": np.array([{}] * 40)}, "not an .npz file of plain arrays"),
    ],
)
def test_a_bad_copy_is_explained(reproduce, data, change, message):
    own_set(data, **dict(zip("xy", signals(), strict=True)) | change)
    assert message in reproduce("spdnn --dataset radar --method spdnn-lem", fails=True)


def test_listing_the_commands_loads_none_of_this():
    program = (
        "import sys, rietrans; rietrans.manifolds();"
        "print(*sorted(m for m in sys.modules if m.startswith(('rietrans_paper', 'pooch'))))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert loaded == ["rietrans_paper", "rietrans_paper._plugin"]
