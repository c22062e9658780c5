"""`rietrans new` writes a plugin that installs and passes its own test."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import rietrans.testing
from rietrans._cli import main


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, ["new", *arguments])


@pytest.mark.thorough
def test_the_package_installs_and_passes_the_kit(new, tmp_path):
    assert "pip install" in new("my-cone").stdout
    folder, site = tmp_path / "rietrans-my-cone", tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "--quiet", "install", "--no-deps", "--target", site]
    subprocess.run([*pip, folder], check=True)
    paths = filter(None, [str(site), os.environ.get("PYTHONPATH")])
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    assert f"{2 * len(rietrans.testing.CHECKS)} passed" in done.stdout


@pytest.mark.parametrize("name", ["a", "so3", "class", "none", "tensor", "torch", "big-2-cone"])
def test_any_allowed_name_gives_a_geometry_and_a_readme_that_run(name, new, tmp_path, install):
    assert new(name, "--out", "my folder").exit_code == 0
    (source,) = tmp_path.glob("my folder/src/*/__init__.py")
    install(source.parent.name, source.read_text("utf-8"))
    example = (tmp_path / "my folder/README.md").read_text("utf-8").split("```")[1]
    exec(example.removeprefix("python"), names := {})
    assert names["m"].spec.name == name
    assert names["logits"].isfinite().all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "use lower-case letters") for name in ("Cone", "my_cone", "3d", "a-", "../a", "")),
        ("rietrans-cone", "without 'rietrans-'"),
        ("euclidean", "belongs to rietrans-core"),
        ("product", "belongs to rietrans-core"),
        ("corr-olm", "belongs to rietrans-correlation"),
        ("lab", "belongs to rietrans-lab"),
    ],
)
def test_a_bad_name_writes_nothing(name, message, new, tmp_path):
    result = new(name)
    assert (result.exit_code, message in result.stderr) == (1, True)
    assert not any(tmp_path.iterdir())


def test_nothing_is_overwritten(new, tmp_path):
    new("cone")
    (readme := tmp_path / "rietrans-cone/README.md").write_text("mine")
    assert "exists already" in new("cone").stderr
    assert readme.read_text() == "mine"
