"""Lines and columns that are no data: they are left out, or stop the command."""

import csv

import numpy as np
import pandas as pd
import pytest

import rietrans_lab
from rietrans_lab._formats.sheet import Row, Sheet
from rietrans_lab._formats.source import Source
from rietrans_lab._formats.table import Table
from rietrans_lab._reading.graphs import read_graph
from rietrans_lab.edges import read_edges

NUMBERED = [(str(a), str((a - 2 + step) % 20 + 2)) for a in range(2, 22) for step in (1, 2)]
NAMED = [(f"n{a}", f"n{b}") for a, b in NUMBERED]


def lines(pairs, form="{},{}"):
    return [form.format(*pair) for pair in pairs]


@pytest.fixture
def read(tmp_path):
    """The edges of a file with these lines, and the notes on it."""

    def run(lines, header=None, **options):
        (tmp_path / "edges.csv").write_text("\n".join(lines), "utf-8")
        notes = []
        listed = read_edges(tmp_path / "edges.csv", header=header, note=notes.append, **options)
        return [(listed.names[a], listed.names[b]) for a, b in listed.pairs], " ".join(notes)

    return run


@pytest.mark.parametrize(
    "pairs",
    [
        NUMBERED,
        NAMED,
        [("0", "1"), ("0", "2"), ("1", "2"), *NUMBERED],
        [(f"#{a}", b) for a, b in NUMBERED],
        [(f"#{a}", f"#{b}") for a, b in NAMED],
        [(a, f"{b}#1") for a, b in NUMBERED],
        [("a", "b"), *NAMED, ("a", "b")],
        [(f"Room #{a}", f"Room #{b}") for a, b in NUMBERED],
        [(f"({a})", f"({b})") for a, b in NUMBERED],
        [(f"n{child // 2}", f"n{child}") for child in range(2, 40)],
    ],
)
def test_a_clean_list_gets_no_note(read, pairs):
    assert read(lines(pairs)) == (pairs, "")


@pytest.mark.parametrize("form", ["{},{}", "{} {}", "{}\t{}"])
@pytest.mark.parametrize("place", [0, 7])
@pytest.mark.parametrize(
    "comment", [["#text"], ["#two", "words"], ["%", "sym"], ["%%a", "b", "c"], ["#3", "4"], ["%"]]
)
def test_comments_among_numbers_are_left_out(read, form, place, comment):
    text = lines(NUMBERED, form)
    text.insert(place, form[2].join(comment))
    assert read(text)[0] == NUMBERED


@pytest.mark.parametrize("form", ["{},{}", "{} {}"])
@pytest.mark.parametrize("comment", ["#text", "% made in May, by us", "%Nodes: 20, more, words"])
def test_comments_that_cannot_be_edges_are_left_out_among_names(read, form, comment):
    text = lines([("source", "target"), *NAMED], form)
    assert read([comment, *text[:7], comment, *text[7:]])[0] == NAMED


@pytest.mark.parametrize("form", ["{},{}", "{} {}", "{}\t{}"])
@pytest.mark.parametrize("comment", [" # old", "#old", " % old, or not", "\t# old"])
@pytest.mark.parametrize("place", [0, 7])
def test_comments_after_numbers_are_left_out(read, form, comment, place):
    text = lines(NUMBERED, form)
    text[place] += comment
    assert read(text)[0] == NUMBERED


@pytest.mark.parametrize(
    ("pairs", "stray"),
    [
        (NAMED, ("#two", "words")),
        (NAMED, ("--", "n3")),
        (NAMED, ("n3", "n4 # old")),
        (NAMED, ("(n3", "n4)")),
        (NAMED, ("20", "40")),
        (NUMBERED, ("3", "total")),
        (NUMBERED, ("3", "-1")),
        (NAMED, ("n3", "NA")),
        (NUMBERED, ("#DIV/0!", "3")),
    ],
)
def test_a_line_that_may_be_no_edge_stops_until_its_node_is_kept(read, pairs, stray):
    pairs = [*pairs[:7], stray, *pairs[7:]]
    with pytest.raises(ValueError, match=r"line 8: .* say --keep '"):
        read(lines(pairs))
    assert read(lines(pairs), keep=stray) == (pairs, "")


@pytest.mark.parametrize("first", [("20", "40"), ("22", "40"), ("0", "1")])
@pytest.mark.parametrize(
    "pairs", [NUMBERED, NUMBERED + [(b, a) for a, b in NUMBERED]], ids=["once", "both ways"]
)
def test_counts_or_a_numbered_header_need_a_word(read, first, pairs):
    text = lines([first, *pairs], "{} {}")
    with pytest.raises(ValueError, match=r"line 1: .* say --header or --no-header"):
        read(text)
    assert read(text, True) == (pairs, "")
    assert read(text, False) == ([first, *pairs], "")


@pytest.mark.parametrize("counts", ["20 40", "20", "20 20 40"])
@pytest.mark.parametrize("pairs", [NUMBERED, NAMED])
def test_no_line_of_counts_becomes_an_edge(read, counts, pairs):
    text = [counts, *lines(pairs, "{} {}")]
    assert read(text, True)[0] == pairs
    if (counts, pairs) == ("20", NAMED):  # no node has that name, so it is a title
        assert read(text)[0] == pairs
    else:
        with pytest.raises(ValueError, match=r"line 1: .*--header"):
            read(text)


def test_a_numbered_header_over_nodes_that_include_0_and_1(read):
    with pytest.raises(ValueError, match="--header"):
        read(lines([("0", "1"), *NUMBERED, ("0", "5"), ("1", "6")]))


@pytest.mark.parametrize("comment", ["%,sym", "#nodes,edges", "# nodes edges"])
def test_counts_below_a_comment(read, comment):
    with pytest.raises(ValueError, match=r"line 2: .* the numbers of nodes and edges"):
        read([comment, "22,40", *lines(NUMBERED)])


WEIGHTED = [(*pair, ("1", "0", "2.5", "0.0")[index % 4]) for index, pair in enumerate(NUMBERED)]


@pytest.mark.parametrize(
    ("head", "form", "options"),
    [
        (["source,target,Weight"], "{},{},{}", {}),
        (["% sym weighted"], "{} {} {}", {}),
        (["u,v,w"], "{},{},{}", {"source": "u", "target": "v", "weight": "w"}),
        ([], "{} {} {}", {"source": "1", "target": "2", "weight": "3"}),
    ],
)
def test_a_row_of_weight_0_is_no_edge(read, head, form, options):
    text = [*head, *lines(WEIGHTED, form)]
    pairs, notes = read(text, **options)
    assert pairs == NUMBERED[::2]
    assert "20 rows have the weight 0" in notes
    assert read(text, **options | {"weight": "none"})[0] == NUMBERED


@pytest.mark.parametrize(
    ("head", "form"),
    [([], "{} {} {}"), (["from,to,linked"], "{},{},{}"), ([], "{} {} {{'weight': {}}}")],
)
def test_a_zero_in_another_column_needs_a_word(read, head, form):
    with pytest.raises(
        ValueError, match=r"say --weight '\w+' if that means no edge, or --weight none"
    ):
        read([*head, *lines(WEIGHTED, form)], source="1", target="2")


@pytest.mark.parametrize("dash", ["-- ", "- ", "  * ", "\t- ", "├── ", "|-- "])
@pytest.mark.parametrize("header", [None, False])
@pytest.mark.parametrize("name", ["cat", "big cat"])
def test_an_outline_is_refused(read, dash, header, name):
    with pytest.raises(ValueError, match="is an outline"):
        read(["animal", *(f"{dash}{name}{number}" for number in range(30))], header)


def test_a_marked_header_is_still_a_header(read):
    assert read(["#source,target", *lines(NAMED)]) == (NAMED, "")
    assert read(["%who,whom", *lines(NUMBERED)], True) == (NUMBERED, "")
    assert read(["#id,from,to", *lines(NAMED, "#1,{},{}")])[0] == NAMED


def test_a_known_node_is_no_comment(read):
    assert read(["1,2", "#a,1"], keep={"1", "2", "#a"}) == ([("1", "2"), ("#a", "1")], "")


@pytest.mark.parametrize("header", [[], ["source,target"], ['"source","target"']])
@pytest.mark.parametrize("pairs", [NUMBERED, NAMED])
def test_joined_files_are_one_list(read, header, pairs):
    parts = ["\ufeff" + "\n".join(header + lines(part)) for part in (pairs[:9], pairs[9:])]
    assert read(parts)[0] == pairs


def test_joined_files_may_repeat_any_header_above_numbers(read):
    assert read(["who,whom", *lines(NUMBERED)] * 2)[0] == NUMBERED * 2


@pytest.mark.parametrize("form", ["({}, {})", "[{}, {}],", "('{}', '{}')", "({} {})", "{{{},{}}}"])
def test_pairs_in_brackets_are_refused(read, form):
    with pytest.raises(ValueError, match=r"line 1: .* without the brackets"):
        read(lines(NUMBERED, form))


@pytest.fixture
def with_features(tmp_path):
    """The features that are read from a saved frame, in the nodes' order, and the notes."""

    def run(frame, pairs=NUMBERED, ignore=(), **options):
        (tmp_path / "edges.csv").write_text("\n".join(lines(pairs)))
        frame.to_csv(tmp_path / "nodes.csv", **options)
        notes = []
        source = Source(
            tmp_path / "edges.csv", features=tmp_path / "nodes.csv", header=False, ignore=ignore
        )
        graph = read_graph(source, notes.append)
        return graph.features.tolist(), " ".join(notes)

    return run


def nodes(names):
    random = np.random.default_rng(0)
    return pd.DataFrame({"id": random.permutation(names), "size": random.normal(size=len(names))})


FROM_0 = [(int(a) - 2, int(b) - 2) for a, b in NUMBERED]


@pytest.mark.parametrize(
    ("pairs", "names"), [(FROM_0, range(20)), (NAMED, [f"n{a}" for a in range(2, 22)])]
)
@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame.sort_values("size"),
        lambda frame: frame.reset_index(names="Unnamed: 0"),
        lambda frame: frame.set_axis([0, 1], axis=1),
    ],
)
def test_features_saved_with_pandas_index(with_features, pairs, names, change):
    frame = nodes(names)
    wanted, notes = with_features(frame, pairs, index=False)
    assert not notes
    assert with_features(change(frame), pairs)[0] == wanted


def test_features_under_pandas_numbered_header(with_features):
    frame = nodes(range(20))
    wanted = with_features(frame, FROM_0, index=False)
    assert with_features(frame.set_axis([0, 1], axis=1), FROM_0, index=False) == wanted


def test_an_index_of_nodes_names_them(with_features):
    frame = nodes(range(20))
    wanted = with_features(frame, FROM_0, index=False)
    assert with_features(frame.set_index("id").rename_axis(None), FROM_0) == wanted


@pytest.mark.parametrize(
    ("options", "first"), [({"header": False}, "1"), ({"index_label": "row"}, "row")]
)
def test_two_columns_that_name_every_node_need_a_word(with_features, options, first):
    frame = nodes(range(20))
    with pytest.raises(ValueError, match=f"both name every node; say --ignore '{first}'"):
        with_features(frame, FROM_0, **options)
    wanted = with_features(frame, FROM_0, index=False)
    assert with_features(frame, FROM_0, [first], **options) == wanted


@pytest.fixture
def noise():
    """Sorted by class, after some rows were dropped."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(120, 2)), columns=["a", "b"])
    return frame.assign(y=np.repeat(["no", "yes"], 60)).drop([3, 70])


@pytest.mark.parametrize("heading", ["Unnamed: 0", "Unnamed: 0.1", "...1"])
def test_an_index_that_was_read_and_saved_again_is_no_feature(noise, tmp_path, train, heading):
    noise.to_csv(tmp_path / "clean.csv", index=False)
    noise.to_csv(tmp_path / "again.csv", index_label=heading)
    clean, again = (
        train(tmp_path / f"{name}.csv", "--label=y", "--epochs=2") for name in ("clean", "again")
    )
    assert again == clean


@pytest.mark.parametrize("heading", ["id", "Sample ID", "PassengerId", "row_id", "index"])
@pytest.mark.parametrize("seed", [None, 0])
def test_a_column_of_ids_is_no_feature(noise, tmp_path, train, heading, seed):
    frame = noise if seed is None else noise.sample(frac=1, random_state=seed)
    frame.to_csv(tmp_path / "clean.csv", index=False)
    frame.set_axis(7 * frame.index + 1).to_csv(tmp_path / "ids.csv", index_label=heading)
    clean, ids = (train(tmp_path / f"{n}.csv", "--label=y", "--epochs=2") for n in ("clean", "ids"))
    assert ids == clean
    assert train(tmp_path / "ids.csv", "--label=y", "--keep", heading)["test"] > 0.85


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(118) + 1),
        ("n", np.random.default_rng(0).permutation(130)[:118]),
        ("time", 1.7e9 - np.arange(118) / 4),
        ("who", np.arange(118) // 5),
        ("subject", np.arange(118) % 7),
    ],
)
def test_a_column_that_may_number_rows_needs_a_word(noise, tmp_path, train, refusal, name, values):
    (frame := noise.assign(**{name: values})).to_csv(path := tmp_path / "a.csv", index=False)
    line = refusal("train", path, "--label=y")
    assert all(f"--{flag} {name!r}" in line for flag in ("ignore", "groups", "keep"))
    kept, left = (train(path, "--label=y", "--epochs=1", f, name) for f in ("--keep", "--ignore"))
    assert kept["parameters"] == left["parameters"] + 64
    if name != "subject":
        np.savez(path := tmp_path / "a.npz", x=frame[["a", "b", name]], y=frame.y.to_numpy(str))
        assert "x[:, 2] may number the rows" in refusal("train", path)
        assert train(path, "--epochs=1", "--keep=2") == kept


def test_a_table_without_a_header(noise, tmp_path, train, command, refusal):
    named, bare, new = (tmp_path / f"{name}.csv" for name in ("named", "bare", "new"))
    frame = noise.assign(who=np.arange(118) % 9)[["y", "who", "a", "b"]].reset_index()
    frame.to_csv(named, index=False)
    frame.to_csv(bare, index=False, header=False)
    wanted = train(named, "--label=y", "--groups=who", "--ignore=index", "--out", tmp_path / "n")
    options = "--no-header", "--label=2", "--groups=3", "--ignore=1"
    assert train(bare, *options, "--out", tmp_path / "b") == wanted

    frame[["a", "b"]].to_csv(new, index=False, header=False)
    printed = command("predict", tmp_path / "n", named).stdout
    probabilities = rietrans_lab.load(tmp_path / "n").predict_proba(frame[["a", "b"]])
    rows = list(csv.reader(printed.splitlines()))[1:]
    assert [list(map(float, row[1:])) for row in rows] == probabilities.tolist()
    for run, path in (("b", bare), ("b", new), ("n", new)):
        assert command("predict", tmp_path / run, path, "--no-header").stdout == printed
    assert "say --no-header" in refusal("predict", tmp_path / "b", bare)
    assert "has 5 columns" in refusal("predict", tmp_path / "n", bare, "--no-header")
    for label in ("y", "0", "6"):
        assert "a number from 1 to 5" in refusal("train", bare, "--no-header", "--label", label)


def test_a_header_that_looks_like_a_sample_needs_a_word(noise, tmp_path, command, refusal):
    noise.to_csv(tmp_path / "a.csv", index=False, header=False)
    arguments = "train", tmp_path / "a.csv", "--label=no", "--epochs=1", "--geometry=euclidean"
    assert "line 1: it may be the header or a sample; say --header" in refusal(*arguments)
    assert command(*arguments, "--header").exit_code == 0
    noise.set_axis([400, 450.5, "NO"], axis=1).to_csv(tmp_path / "a.csv", index=False)
    assert command(*arguments).exit_code == 0


def test_a_wide_header_is_not_searched_anew_for_each_column(tmp_path):
    class Counted(list):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    names = [f"c{index}" for index in range(100)]
    (tmp_path / "a.csv").write_text(",".join(names) + "\n" + ",".join(map(str, range(100))))
    headings = Counted(names)
    table = Table(Sheet(Source(tmp_path / "a.csv"), print, bool), Row(1, headings))
    assert table.numbers([name.upper() for name in names]).tolist() == [list(range(100))]
    assert headings.passes < 5
