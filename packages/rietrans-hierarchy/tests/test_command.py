"""`rietrans embed`: what it reads, asks and writes."""

import csv
import gzip
import json
import subprocess
import sys
from pathlib import Path

import matplotlib.text
import pytest
from click.testing import CliRunner

import rietrans_hierarchy
from rietrans._cli import main

ANIMALS = {("dog", "mammal"), ("cat", "mammal"), ("mammal", "animal")}
PATHS = {("A > B, b", "A"), ("A > B, b > C", "A > B, b"), ("D > C", "D")}
OBO = """format-version: 1.2

[Term]
id: X:1
name: animal
[Term]
id: X:2
name: mammal

is_a: X:1 ! animal

! a comment
[Term]
id: X:3
name: dog
is_a: X:2 {source="x"} ! mammal
is_a: Y:9
relationship: part_of X:5

[Term]
id: X:4
is_a: X:1
is_obsolete: true

[Term]
id: X:5
name: pack

[Typedef]
id: part_of
is_a: overlaps
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def embed(text, *flags, name="tree.txt"):
    data = text.encode()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return CliRunner().invoke(main, ["embed", name, *flags], catch_exceptions=False)


@pytest.fixture
def read(monkeypatch):
    """The edges by name, the saved result and the notes."""
    monkeypatch.setattr("rietrans_hierarchy._embedding.draw", lambda *_: None)

    def run(text, *flags, **name):
        result = embed(text, *flags, "--out", "run", **name)
        assert result.exit_code == 0, result.stderr
        found = rietrans_hierarchy.load("run")
        return {(found.names[a], found.names[b]) for a, b in found.edges}, found, result.stderr

    return run


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("child,parent\ndog,mammal\ncat,mammal\nmammal,animal\n", ""),
        ("Parent;Child\r\nmammal;dog\r\nmammal;cat\r\nanimal;mammal\r\n", ""),
        ("id,parent_id\nanimal,\ndog,mammal\ncat,mammal\nmammal,animal\n", ""),
        ("parent,id\nmammal,dog\nmammal,cat\nanimal,mammal\n,animal\n", ""),
        ("mammal\tdog\nmammal\tcat\nanimal\tmammal\n", ""),
        ("dog mammal\ncat mammal\nmammal animal\ndog animal\ncat animal\n", ""),
        ("a,b\ndog,mammal\ncat,mammal\nmammal,animal\nanimal,\n", "--header --parent b"),
        (",from,to\n0,mammal,dog\n1,mammal,cat\n2,animal,mammal\n", "--parent 2"),
        ("name,Parent\nanimal,\ndog,mammal\ncat,mammal\nmammal,animal\n", ""),
        ("legs,id,parentId\n,animal,\\N\n4,dog,mammal\n4,cat,mammal\n,mammal,animal\n", ""),
        (
            "employee_id,x,manager_id\nanimal,a,NULL\ndog,b,mammal\ncat,c,mammal\nmammal,d,animal\n",
            "",
        ),
        ("class,subClassOf\ndog,mammal\ncat,mammal\nmammal,animal\n", "--header"),
        ("node,parent_of\nmammal,dog\nmammal,cat\nanimal,mammal\n", "--header"),
        ("dog,mammal\nanimal,\ncat,mammal\nmammal,animal\n", "--parent 2 --no-header"),
        ("dog > mammal\ncat > mammal\nmammal > animal\n", "--delimiter >"),
    ],
)
def test_edge_lists(text, flags, read):
    assert read(text, *flags.split())[0] == ANIMALS


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("id,parent\n1,\n2,1.0\n3,2.0\n4,2\n", "2>1 3>2 4>2"),
        ("id;parent\n1;\n2;1,00\n3;2,00\n", "2>1 3>2"),
        ("id,parent\n001,\n002,1\n003,2\n", "002>001 003>002"),
        ("id,parent\n250.0,250\n250.1,250\n", "250.0>250 250.1>250"),
        ("id,parent\nUS,NA\nNA,World\n", "US>NA NA>World"),
    ],
)
def test_ids_that_look_like_numbers_or_nulls(text, wanted, read):
    assert read(text)[0] == {tuple(edge.split(">")) for edge in wanted.split()}


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("A > B, b > C\nD > C\nA\nE\nA > B, b\n", ""),
        ("\ufeff# Version: 1\r\n1 - A\r\n7 - A > B, b > C\r\n\r\n3 - D > C\r\n4 - E\r\n", ""),
        ('path,\n"A>B, b>C",\nE,\nD>C,\nD,\n', "--header"),
        ("Top > Sub\nA > B, b > C\nE\nD > C\n", "--header"),
        ("E\nA > B, b > C\nD > C\nD\n", "--keep E"),
    ],
)
def test_paths(text, flags, read):
    edges, found, _ = read(text, *flags.split())
    assert (edges, found.labels) == (PATHS, ["A", "B, b", "C", "D", "C", "E"])


@pytest.mark.parametrize("name", ["x.obo", "X.OBO.gz"])
def test_an_ontology(name, read):
    edges, found, notes = read(OBO, name=name)
    assert edges == {("X:2", "X:1"), ("X:3", "X:2"), ("X:3", "Y:9")}
    assert found.labels == ["animal", "mammal", "dog", "pack", "Y:9"]
    assert "not 1 part_of" in notes
    assert "1 parents such as 'Y:9' are obsolete or missing" in notes


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("a,b\nb,c\n", "", "Say --parent 1 if 'a' is above 'b', or --parent 2 if it is below"),
        ("from,to\na,b\nb,c\n", "", "Say --parent 'from' if 'a' is above 'b', or --parent 'to'"),
        ("from,to\na,b\n", "--parent up", "--parent up is neither end"),
        ("child,parent\na,b\nb,a\n", "", "'a' → 'b' → 'a'"),
        ("child,parent\na,b\nc,b\nTotal\n", "", "line 4: 'Total' has no parent and no child"),
        ("child,parent\na,b\n,b\n", "", "line 3: an edge needs two nodes"),
        ("id,parent\n1200,7\n8,1.2E+03\n", "", "'1.2E+03' and '1200' may be one node or two"),
        ("id,parent\n01,\n001,\n2,1\n", "", "line 4: the parent '1' could stand for several"),
        ("id,parent\nUS,NA\nPeru,SA\n", "", "line 2: 'NA' may stand for no parent"),
        ("mother,parent\nfather,parent\n", "", "may be a header or an edge"),
        ("path\nArt\nA > B\nA > C\n", "--header", "line 2: 'Art' may be a title"),
        ("A > B, 4\nA > C, 7\n", "", "has paths beside other cells"),
        ("a > b\nb > c\n", "", "say --delimiter '>', or if each whole line is a path"),
        ("A > B,4\nA > C,7\n", "", "has paths beside other cells"),
        ("x1 A > B\nx2 A > C\nx3 A > D\n", "", "no two paths that begin alike"),
        ("Products\nA > B\nA > C\n", "", "line 1: 'Products' may be a title"),
        ("A > B\nA > C\nTotal\n", "", "line 3: 'Total' may be"),
        ("A > B\nA > > C\n", "", "line 2: a level has no name"),
        ("a,b\n", "--format paths", "holds no paths"),
        ("A > B\n", "--format paths --parent 1", "--parent applies to edge lists"),
        ("[Term]\nid: a\n", "--format obo", "has no term with an is_a line"),
        ("[Term]\nid: a\nis_a: b the parent\n", "--format obo", "'b the parent' is no id"),
        ("[Term]\nid: a\nnam", "--format obo", "is cut short, damaged or not an OBO ontology"),
        ("", "", "is empty"),
    ],
)
def test_what_could_mean_two_things_or_nothing_stops_it(text, flags, message):
    result = embed(text, *flags.split(), "--out", "run")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert not Path("run").exists()


def test_what_it_writes(monkeypatch):
    drawn, draw = set(), matplotlib.text.Text.draw
    monkeypatch.setattr(
        matplotlib.text.Text, "draw", lambda text, to: (drawn.add(text.get_text()), draw(text, to))
    )
    edges = [("=1+1", "$\\top$"), ('"猫", x', "$\\top$"), ("007", "=1+1")]
    text = 'child,parent\n=1+1,$\\top$\n"""猫"", x",$\\top$\n007,=1+1\n'
    result = embed(text, "--dim", "3", "--seed", "1", "--json", "--out", "a/b", "--keep", "007")
    found, wanted = rietrans_hierarchy.load("a/b"), rietrans_hierarchy.embed_hierarchy(edges, 3, 1)
    assert "packing" in result.stderr
    assert (found.names, found.manifold.spec) == (wanted.names, wanted.manifold.spec)
    for name in ("points", "edges", "depths"):
        assert getattr(found, name).equal(getattr(wanted, name))
    saved = json.loads(Path("a/b/scores.json").read_bytes())
    assert json.loads(result.stdout) == saved == found.scores == wanted.scores
    header, *rows = csv.reader(Path("a/b/points.csv").read_text("utf-8").splitlines())
    assert header == ["name", "x0", "x1", "x2", "x3"]
    assert [row[0] for row in rows] == ['"猫", x', "$\\top$", "007", "'=1+1"]
    assert [list(map(float, row[1:])) for row in rows] == found.points.tolist()
    assert {*found.names} <= drawn
    assert Path("a/b/hierarchy.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_says_what_it_measures():
    lines = embed("child,parent\na,b\nc,b\n").stdout.splitlines()
    assert lines[1].split() == ["ancestors", "1.0000", "1.00"]
    assert [line.split()[0] for line in lines[2:4]] == ["direct", "ancestors,"]
    assert "reconstruction" in lines[4]


def test_nothing_is_replaced_unasked(read):
    text, other = "child,parent\na,b\n", "child,parent\nc,d\n"
    Path("run").mkdir()
    Path("run/scores.json").write_text("mine")
    assert "which no run there wrote" in embed(text, "--out", "run", "--overwrite").stderr
    Path("run/scores.json").rename("run/notes.json")
    read(text)
    assert "--overwrite" in embed(other, "--out", "run").stderr
    assert "is a file" in embed(other, "--out", "tree.txt").stderr
    assert "Not a directory" in embed(other, "--out", "tree.txt/run").stderr
    assert rietrans_hierarchy.load("run").names == ["a", "b"]
    assert read(other, "--overwrite")[0] == {("c", "d")}
    result = embed(text, "--out", "run", "--overwrite", name="run/points.csv")
    assert "has the name of a run's file" in result.stderr
    assert [Path("run", n).read_text() for n in ("points.csv", "notes.json")] == [text, "mine"]


def test_a_damaged_or_later_file_is_refused(read, monkeypatch):
    found, path = read("child,parent\na,b\n")[1], Path("run/hierarchy.safetensors")
    whole = path.read_bytes()
    for data in (whole[:-9], whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:]):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="is damaged"):
            rietrans_hierarchy.load("run")
    with monkeypatch.context() as later:
        later.setattr("rietrans_hierarchy._embedding._FORMAT", 4)
        found.save("run", overwrite=True)
    with pytest.raises(ValueError, match="format version 4"):
        rietrans_hierarchy.load("run")
    with pytest.raises(FileNotFoundError, match="rietrans embed"):
        rietrans_hierarchy.load(".")


def test_other_programs_dont_pay_for_it():
    code = "import sys, rietrans; rietrans.manifolds(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name for name in modules if "rietrans_hierarchy." in name} == {
        "rietrans_hierarchy._plugin"
    }


def test_googles_products(public_data):
    path = public_data("google_products/taxonomy-with-ids.en-US.txt")
    result = CliRunner().invoke(main, ["embed", str(path), "--json"])
    assert json.loads(result.stdout)["map"] == 1
    assert "5,595 nodes and 5,574 direct edges" in result.stderr
