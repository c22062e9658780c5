"""The examples of the README and the docs run: today's, and those of each release."""

import importlib.util
import re
import shlex
import sys
import types
from pathlib import Path

import click
import matplotlib
import pytest
from matplotlib.image import imread

from rietrans._cli import main

ROOT = Path(__file__).parents[1]
RELEASED = "tests-integration/manual-*"
BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)


def pages(*patterns):
    paths = (path for pattern in patterns for path in sorted(ROOT.glob(pattern)))
    return {path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8") for path in paths}


PAGES = pages(f"{RELEASED}/pages.md", "README.md", "docs/*.md")
EXAMPLES = {
    code: f"{name}-{number}"
    for name, text in PAGES.items()
    for number, code in enumerate(BLOCK.findall(text))
}
COMMANDS = re.findall(r"(?m)^ *(?:\$ )?rietrans ([a-z]+\b.*)", "".join(PAGES.values()))


@pytest.mark.parametrize("line", sorted(set(COMMANDS)))
def test_the_command_has_the_flags_that_are_shown(line):
    name, *arguments = shlex.split(re.sub(r"[][|]", " ", line), comments=True)
    command = main.get_command(None, name)
    assert (
        command.make_parser(click.Context(command)).parse_args(arguments)[1] == []
    )  # or it raises


@pytest.mark.parametrize("code", EXAMPLES, ids=EXAMPLES.get)
def test_the_example_runs(code, request, monkeypatch):
    if "import geoopt" in code:
        request.getfixturevalue("geoopt")
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    exec(code, vars(module))
    assert {"rietrans", "rietrans_lab", "rietrans_hierarchy"} & set(vars(module))


LEAST_ACCURACY = {"first-network": 0.8, "signals": 0.75, "hierarchy": 1}
TUTORIALS = {
    "".join(BLOCK.findall(text)): name
    for name, text in pages(f"{RELEASED}/tutorials/*.md", "docs/tutorials/*.md").items()
}


@pytest.mark.parametrize("code", TUTORIALS, ids=TUTORIALS.get)
def test_the_tutorial_runs_in_order_and_draws_its_picture(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    exec(code, names := {})
    name = Path(TUTORIALS[code]).stem
    assert names["accuracy"] >= LEAST_ACCURACY[name]
    assert imread(f"{name}.png").std() > 0.05
    assert (ROOT / "docs" / "tutorials" / f"{name}.png").exists()


# The data, and the least test accuracy: Cora's is required, and the others are far above chance.
SCRIPTS = {
    "cora.py": ("cora", 0.78),
    "digits.py": (None, 0.95),
    "eeg.py": ("ssvep_exo/ssvep_exo.npz", 0.65),
    "hyperbolic_head.py": ("bci4_2a_a09/MotorImagery.mat", 0.7),
    "image_sets.py": ("eth80/eth80.npz", 0.75),
    "mammals.py": ("wordnet_mammals/mammal_closure.csv", 0.927),
    "mutag.py": ("mutag/MUTAG.txt", 0.75),
    "p300.py": ("p300/p300.npz", 0.7),
    "prototypes.py": ("icd10/icd_10_v2019.xml", 0.4),
    "resnet.py": ("mnist5k/mnist_5k.csv.gz", 0.9),
    "skeletons.py": ("msr_action3d/msr_action3d.npz", 0.5),
    "transformer.py": ("mnist5k/mnist_5k.csv.gz", 0.9),
}
_PATHS = [*sorted(ROOT.glob(f"{RELEASED}/*.py")), *sorted(ROOT.glob("docs/examples/*.py"))]
DIFFERENT = list({path.read_bytes(): path for path in _PATHS}.values())


@pytest.mark.filterwarnings("ignore:Please import `csr_matrix`")  # Cora's pickles are old
@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch_geometric")
@pytest.mark.parametrize("script", DIFFERENT, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_script_is_short_and_learns(script, public_data, monkeypatch):
    data, least = SCRIPTS[script.name]
    assert len(script.read_text(encoding="utf-8").splitlines()) < 60
    monkeypatch.setattr(sys, "argv", [script.name, *([str(public_data(data))] if data else [])])
    spec = importlib.util.spec_from_file_location(script.stem, script)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert module.accuracy >= least
