"""The registry and the command, with plugins installed as pip would install them."""

import pytest
import torch
from click.testing import CliRunner

import rietrans
from rietrans._cli import main
from rietrans.plugins import PluginError

GEOMETRY = """
import rietrans

class Line(rietrans.Euclidean):
    def __init__(self, n, slope=1.0):
        super().__init__(n)
        self.slope = slope

    def exp0(self, c):
        return self.slope * c

@rietrans.plugins.hookimpl
def rietrans_manifolds():
    return {"line": Line}
"""
FRONT_END = """
import rietrans

class Raw(rietrans.plugins.FrontEnd):
    takes = "vectors"

@rietrans.plugins.hookimpl
def rietrans_front_ends():
    return {"euclidean": [Raw]}
"""
COMMAND = """
import rietrans

@rietrans.plugins.hookimpl
def rietrans_commands():
    return {"later": rietrans.plugins.Command("not_there:later", "Does it later.")}
"""


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_a_plugin_is_found_listed_and_checked(install):
    install("lines", GEOMETRY)
    assert rietrans.manifold("line", 2).spec == ("line", (2,), {"slope": 1.0})
    assert ["line", "lines", "none", "n,", "slope=1.0"] in map(
        str.split, run("list").stdout.splitlines()
    )
    assert run("check", "line", "2").exit_code == 0
    failed = run("check", "line", "2", "-o", "slope=2")
    assert failed.exit_code == 1
    assert "FAILED  basis_is_orthonormal" in failed.stdout


def test_a_narrow_terminal_cuts_no_name_short(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "72")
    rows = [line.split() for line in run("list").stdout.splitlines()[1:] if line[0] != " "]
    assert [row[0] for row in rows] == rietrans.manifolds()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import missing_thing", "No module named 'missing_thing'"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        (GEOMETRY.replace('{"line": Line}', "1 / 0"), "ZeroDivisionError"),
        (GEOMETRY.replace(": Line}", ": Line(2)}"), "a subclass of Manifold"),
        (GEOMETRY.replace("rietrans_manifolds", "rietrans_manifold"), "unknown hook"),
        (FRONT_END.replace('"vectors"', '"vector"'), "`takes` set to one of"),
    ],
)
def test_a_broken_plugin_leaves_the_others(install, source, cause):
    install("faulty", source)
    assert rietrans.manifold("euclidean", 2).dim == 2
    listed = run("list")
    assert (listed.exit_code, "euclidean" in listed.stdout) == (1, True)
    assert "the plugin faulty failed to load" in listed.stderr
    assert cause in listed.stderr
    checked = run("check", "euclidean", "2", "--quick")
    assert (checked.exit_code, "Warning" in checked.stderr) == (0, True)
    with pytest.raises(ValueError, match="faulty failed to load"):
        rietrans.manifold("line", 2)


def test_one_name_in_two_plugins_names_both(install):
    install("first", GEOMETRY)
    install("second", GEOMETRY)
    with pytest.raises(PluginError, match="claimed by first and second; uninstall"):
        rietrans.manifold("line", 2)
    assert rietrans.manifold("euclidean", 2).dim == 2
    assert run("list").exit_code == run("check", "line", "2").exit_code == 1


def test_two_front_ends_for_the_same_data_name_both(install):
    install("first", FRONT_END)
    install("second", FRONT_END.replace("vectors", "signals"))
    assert rietrans.plugins.front_ends("euclidean").keys() == {"vectors", "signals"}
    install("third", FRONT_END)
    with pytest.raises(PluginError, match="front ends for vectors from first and third"):
        rietrans.plugins.front_ends("euclidean")
    assert run("list").exit_code == 1
    (own,) = rietrans.plugins.front_ends("euclidean", package="third").values()
    assert own.__module__ == "third"


@pytest.mark.parametrize(
    ("listed", "suited"), [("{}", [1, 1]), ('{"line": [Raw]}', [1, 0]), ('{"line": []}', [0, 0])]
)
def test_the_front_ends_say_which_data_a_geometry_suits(install, listed, suited):
    install("first", GEOMETRY + FRONT_END.replace('{"euclidean": [Raw]}', listed))
    assert [rietrans.plugins.suits("line", kind) for kind in ("vectors", "signals")] == suited
    with pytest.raises(ValueError, match="kind must be one of"):
        rietrans.plugins.suits("line", "tables")


def test_another_plugins_name_for_a_geometry_changes_nothing_that_is_stored(install):
    before = rietrans.Euclidean(2).state_dict()
    install("alias", GEOMETRY.replace('"line": Line', '"affine": rietrans.Euclidean'))
    m = rietrans.manifold("affine", 2)
    assert m.spec.name == "euclidean"
    assert m.state_dict()["_extra_state"].equal(before["_extra_state"])


def test_a_checkpoint_from_before_a_geometry_was_registered_loads(install):
    def product(line):
        return rietrans.Product(rietrans.Euclidean(1), line)

    exec(GEOMETRY, script := {"__name__": "__main__"})
    state = product(script["Line"](2)).state_dict()
    install("lines", GEOMETRY)
    assert not product(rietrans.manifold("line", 2)).load_state_dict(state).missing_keys
    with pytest.raises(RuntimeError, match=r"Line\(2\)"):
        product(rietrans.Euclidean(2)).load_state_dict(state)


@pytest.mark.parametrize("slope", [1, 0.7, 1e-9])
def test_a_checkpoints_options_may_differ_by_rounding_only(install, slope):
    install("lines", GEOMETRY)
    exact, rounded, other = (rietrans.manifold("line", 2, slope * k) for k in (1, 1 - 1e-7, 1.0001))
    assert not exact.load_state_dict(rounded.state_dict()).missing_keys
    assert not rounded.load_state_dict(exact.state_dict()).missing_keys
    for one, another in ((exact, other), (other, exact)):
        with pytest.raises(RuntimeError, match="slope="):
            one.load_state_dict(another.state_dict())


def test_commands_load_only_when_called(install):
    install("lazy", COMMAND)
    assert "Does it later." in run("--help").stdout
    called = run("later")
    assert called.exit_code == 1
    assert "No module named 'not_there'); reinstall lazy" in called.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "euclidian", "2"], "Did you mean 'euclidean'?"),
        (["check", "zzz", "2"], f"Installed: {', '.join(rietrans.manifolds())}"),
        (["check", "euclidean"], "euclidean takes (n): missing"),
        (["check", "euclidean", "2", "3"], "euclidean takes (n): too many"),
        (["check", "euclidean", "0"], "n must be a whole number of at least 1"),
        (["check", "euclidean", "2", "-o", "k=1"], "unexpected keyword argument 'k'"),
        (["check", "euclidean", "2", "-o", "k"], "KEY=VALUE"),
        (["poincare"], "unknown command 'poincare'. Installed: check"),
        (["check", "predict", "2"], "unknown geometry 'predict'. Installed: "),
        (["lst"], "Did you mean 'list'?"),
    ],
)
def test_bad_arguments_get_one_line(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_quick_check_leaves_out_compilation():
    result = run("check", "euclidean", "2", "--quick")
    assert result.exit_code == 0
    assert "gradients_are_right" in result.stdout
    assert "compile" not in result.stdout


@pytest.mark.parametrize("lost", [[1, 0, 0, 0], [1, 1, 1, 1]])
def test_a_gap_is_filled_as_the_rest_typically_gives_it(lost):
    root, lost = torch.randn(4, 9).double(), torch.tensor([lost]).double()
    typical, kept = root @ root.T, torch.eye(4) - lost.pinverse() @ lost
    x = torch.stack([7 * kept @ typical @ kept, 3 * typical, 0 * typical])[:, None]
    with pytest.warns(UserWarning, match="lack a direction"):
        filled = rietrans.plugins.GapFilling(typical[None, None], typical)(x, typical)
    torch.testing.assert_close(filled[0, 0], 7 * typical)
    assert torch.equal(filled[1], x[1])
    torch.testing.assert_close(filled[2, 0], typical)
