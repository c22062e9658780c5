"""One table or graph, written in every format, is read as one and the same."""

import csv
import gzip
import sys
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from rietrans_lab._cli.tasks import read_source
from rietrans_lab._formats import frames, opening
from rietrans_lab._formats.source import Source

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("pyarrow")

NAMES = ["007", "7", "NA", "Zoë", "a b", "x;y", "p,q", "日本", 'say "hi"', "1e3", "-"]


def read(path, **options):
    notes = []
    return read_source(Source(str(path), **options), notes.append, False), " ".join(notes)


def pack(path):
    packed = path.with_name(path.name + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    return packed


def on_windows(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))


def as_r(frame, path, sep=" "):
    """Like `write.table`."""
    named = frame.set_axis([str(row + 1) for row in range(len(frame))])
    named.to_csv(path, sep=sep, index_label=False, quoting=csv.QUOTE_NONNUMERIC)


WRITERS = {
    "a.csv": lambda f, p: f.to_csv(p, index=False),
    "index.csv": lambda f, p: f.to_csv(p),
    "a.tsv": lambda f, p: f.to_csv(p, sep="\t", index=False),
    "windows.CSV": lambda f, p: (f.to_csv(p, index=False), on_windows(p)),
    "german.csv": lambda f, p: f.to_csv(p, sep=";", decimal=",", index=False, encoding="utf-8-sig"),
    "a.csv.gz": lambda f, p: f.to_csv(p, index=False),
    "r.txt": as_r,
    "r.csv": lambda f, p: as_r(f, p, ","),
    "a.xlsx": lambda f, p: f.to_excel(p, index=False),
    "index.xlsx": lambda f, p: f.to_excel(p, startrow=2),
    "a.parquet": lambda f, p: f.to_parquet(p),
    "index.parquet": lambda f, p: f.set_axis(f.index.to_numpy() ** 2).to_parquet(p),
}


def written(frame, folder, name):
    WRITERS[name](frame, folder / name)
    return folder / name


def random_table(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(5, 60), random.integers(1, 6)
    x = (random.normal(size=(rows, columns)) * 10.0 ** random.integers(-2, 5, columns)).round(6)
    x[1:][random.random(x[1:].shape) < 0.1 * (seed % 2)] = np.nan
    frame = pd.DataFrame(x).add_prefix("f ")
    frame.insert(random.integers(columns), "class", random.choice(NAMES[:2] + NAMES[3:], rows))
    return frame, x


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", WRITERS)
def test_a_random_table(tmp_path, name, seed):
    frame, x = random_table(seed)
    data, _ = read(written(frame, tmp_path, name), label="class", missing="median")
    np.testing.assert_array_equal(data.views["vectors"], x)
    assert data.y.tolist() == frame["class"].tolist()
    assert data.columns == [f"f {i}" for i in range(x.shape[1])]


def edges_of(graph):
    return {frozenset(graph.nodes[end] for end in edge) for edge in graph.edges.tolist()}


def random_graph(seed, names):
    random = np.random.default_rng(seed)
    pairs = random.choice(names, (random.integers(20, 80), 2))
    frame = pd.DataFrame(pairs, columns=["who", "whom"]).assign(w=random.random(len(pairs)) + 1)
    return frame, {frozenset(map(str, pair)) for pair in pairs if pair[0] != pair[1]}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", WRITERS)
def test_a_random_graph(tmp_path, name, seed):
    frame, wanted = random_graph(seed, NAMES if seed % 2 else np.arange(1, 15))
    path = written(frame[["w", "whom", "who"]], tmp_path, name)
    graph, notes = read(path, source="Who", target="whom")
    assert edges_of(graph) == wanted
    assert "only the columns" in notes
    plain = frame[["who", "whom"]].set_axis(["from", "to"], axis=1)
    assert edges_of(read(written(plain, tmp_path, name))[0]) == wanted


def as_matrix(frame):
    return scipy.sparse.coo_array((frame.w, (frame.who - 1, frame.whom - 1)), (20, 20))


def as_lines(head, form):
    return lambda f, p: p.write_text(head + "".join(form.format(*r) for r in f.itertuples(False)))


NUMBERED = {
    "a.mtx": lambda f, p: scipy.io.mmwrite(p, as_matrix(f)),
    "dense.mtx": lambda f, p: scipy.io.mmwrite(p, as_matrix(f).toarray()),
    "symmetric.mtx": lambda f, p: scipy.io.mmwrite(
        p, as_matrix(f) + as_matrix(f).T, "about", "pattern", symmetry="symmetric"
    ),
    "out.konect": as_lines("% sym unweighted\n% 40 14 14\n", "{} {}\n"),
    "out.timed": as_lines("% asym positive\n% 40 14 14\n", "{} {}\t{} 1082040961 \n"),
    "snap.txt": as_lines("# Directed graph\n# Nodes: 14\n# FromNodeId\tToNodeId\n", "{}\t{}\n"),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", NUMBERED)
def test_a_random_graph_of_numbered_nodes(tmp_path, name, seed):
    frame, wanted = random_graph(seed, np.arange(1, 15))
    NUMBERED[name](frame, path := tmp_path / name)
    assert edges_of(read(path)[0]) == wanted
    on_windows(path)
    assert edges_of(read(pack(path))[0]) == wanted


@pytest.mark.parametrize("name", ["a.mtx", "out.konect"])
@pytest.mark.parametrize("features", ["f.npy", "f.mat", "f.mtx"])
def test_formats_that_count_from_1_match_the_first_row_of_features(tmp_path, name, features):
    frame = pd.DataFrame({"who": [1, 2], "whom": [2, 20], "w": 1})
    NUMBERED[name](frame, tmp_path / name)
    x = np.eye(20)[:, [0, 19]]
    np.save(tmp_path / "f.npy", x)
    scipy.io.savemat(tmp_path / "f.mat", {"words": scipy.sparse.csc_array(x)})
    scipy.io.mmwrite(tmp_path / "f.mtx", x)
    graph, _ = read(tmp_path / name, features=tmp_path / features)
    assert edges_of(graph) == {frozenset(("1", "2")), frozenset(("2", "20"))}
    assert [graph.nodes[node] for node in graph.features.argmax(0)] == ["1", "20"]


def test_the_two_sides_of_a_bipartite_graph_stay_apart(tmp_path):
    (tmp_path / "out.b").write_text("% bip unweighted\n1 1\n1 2\n3 1\n")
    scipy.io.mmwrite(tmp_path / "b.mtx", scipy.sparse.coo_array([[1, 1], [0, 0], [1, 0]]))
    wanted = {frozenset((f"row {a}", f"column {b}")) for a, b in [(1, 1), (1, 2), (3, 1)]}
    for name in ("out.b", "b.mtx"):
        graph, notes = read(tmp_path / name)
        assert edges_of(graph) == wanted
        assert "bipartite" in notes


@pytest.mark.parametrize("name", WRITERS)
def test_features_of_nodes_in_every_format(tmp_path, name):
    (tmp_path / "edges.csv").write_text("source,target\n007,7\n7,Zoë\n", "utf-8")
    frame = pd.DataFrame({"id": ["Zoë", "007", "7"], "size": [2.5, 0.5, 1.5]})
    if name == "index.parquet":
        frame.set_index("id").rename_axis(None).to_parquet(tmp_path / name)
    else:
        written(frame, tmp_path, name)
    graph, _ = read(tmp_path / "edges.csv", features=tmp_path / name)
    assert graph.features.flatten().tolist() == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])


@pytest.fixture
def text(tmp_path):
    def save(content):
        (tmp_path / "a.txt").write_text(content)
        return tmp_path / "a.txt"

    return save


TRIANGLE = {frozenset(pair) for pair in ("ab", "bc", "ca")}


@pytest.mark.parametrize(
    ("content", "ends"),
    [
        ("a b 0.5\nb c 2\nc a 1\n", ("1", "2")),
        ("# made by us\n7 a b\n% more, and more\n8 b c # old\n9 c a\n", ("3", "2")),
        ("from,to,weight\na,b,0.5\nb,c,\nc,a,1\n", ("1", "2")),
        ("Ties\nu;v;w\na;b;0,5\nu;v;w\nb;c;1,5\nc;a;2,5\n", ("u", "2")),
        ("# u v w\na b 1\nb c 1\nc a 1\n", ("u", "v")),
        ("a b {}\nb c {'weight': 2}\nc a {}\n", ("1", "2")),
    ],
)
def test_two_columns_of_a_wider_list(text, content, ends):
    assert edges_of(read(text(content), source=ends[0], target=ends[1])[0]) == TRIANGLE


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a b 0.5\nb c 1\n", [], "--source 1 --target 2"),
        ("source target\n1 0 0.5\n2 0 1\n3 1 1\n", [], "--source 1 --target 2"),
        ("a b 1\nb c 1\n", ["--source=1", "--target=4"], "3 columns, so there is no column 4"),
        ("a b 1\nb c 1\n", ["--source=0", "--target=1"], "a number from 1"),
        ("u v w\nb c 1\n", ["--source=u", "--target=1"], "the same column"),
        ("u v w\na b 1\nc\n", ["--source=u", "--target=v"], "line 3: an edge needs two nodes"),
        ("u v w\na b 1\nNew York b 1\n", ["--source=u", "--target=v"], "line 3: 4 cells"),
        ("u v w\na b 1\n", ["--source=u", "--target=v", "--label=w"], "with --features FILE"),
        ("a,class\n1,5,x\n2,5,y\n3,5,x\n", ["--label=class"], "line 2: 3 cells"),
        ("a\tclass\t\nu\tx\t1\nv\ty\t2\n", ["--label=class"], "give each column a heading"),
        ("1,x;y\n2,x;z\n", ["--no-header", "--label=3"], "say --delimiter ','"),
    ],
)
def test_an_unclear_file_names_the_flag(text, refusal, content, options, message):
    assert message in refusal("train", text(content), *options)


def test_a_name_with_the_delimiter_among_picked_columns_is_refused(text):
    with pytest.raises(ValueError, match="line 3: 4 cells"):
        read(text("a b 1\nb c 1\nNew York b 1\nc a 1\n"), source="1", target="2")


def test_semicolons_within_the_cells_of_a_comma_separated_file(text):
    data, _ = read(text("size; cm,tags,class\n1.5,u;v,x;y\n2,u;v;w,z\n"), label="class")
    assert (data.views["vectors"].tolist(), data.y.tolist()) == ([[1.5], [2]], ["x;y", "z"])
    wanted, rows = {frozenset(("a;1", "b")), frozenset(("a;1", "c"))}, "a;1,b\na;1,c\n"
    assert edges_of(read(text("source,target\n" + rows))[0]) == wanted
    assert edges_of(read(text(rows), delimiter=",")[0]) == wanted
    with pytest.raises(ValueError, match="say --delimiter ',' or --delimiter ';'"):
        read(text(rows))


def test_commas_within_the_cells_of_a_semicolon_separated_file(text):
    data, _ = read(text("Trial 3, March\nweight, kg;class\n1,5;x\n2,5;y\n"), label="class")
    assert data.views["vectors"].tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize("comment", ["# source, target", "% sym unweighted"])
@pytest.mark.parametrize("mark", [";", "\t"])
def test_a_comment_does_not_change_the_delimiter_of_names(text, comment, mark):
    graph, _ = read(text(f"{comment}\n" + f"Doe, J{mark}Roe, R\n" * 3))
    assert graph.nodes == ["Doe, J", "Roe, R"]


def test_r_without_quotes(text):
    data, notes = read(
        text("a\tclass\ngene1\t1.5\tx\ngene2\tNA\ty\n"), label="class", missing="drop"
    )
    assert (data.views["vectors"].tolist(), data.y.tolist()) == ([[1.5]], ["x"])
    assert "of a name: column 1" in notes


@pytest.mark.parametrize("name", WRITERS)
def test_truth_values_are_features(tmp_path, name):
    frame = pd.get_dummies(
        pd.DataFrame({"colour": list("rgbr"), "class": list("aabb")}), columns=["colour"]
    )
    data, _ = read(written(frame, tmp_path, name), label="class")
    assert data.views["vectors"].tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0], [0, 0, 1]]


ARFF = """% By us
@RELATION flowers
@ATTRIBUTE 'petal length' REAL
@ATTRIBUTE stems INTEGER
@ATTRIBUTE class{Zoë,007,'a b'}
@DATA
1.5,2,Zoë
?,\t3, 007 % odd
% more
2.5,4,'a b'
"""


@pytest.mark.parametrize("change", [lambda path: None, on_windows])
def test_arff(tmp_path, refusal, change):
    (path := tmp_path / "a.arff").write_text(ARFF, "utf-8")
    change(path)
    data, _ = read(path, label="class", missing="median")
    np.testing.assert_array_equal(data.views["vectors"], [[1.5, 2], [np.nan, 3], [2.5, 4]])
    assert (data.columns, data.y.tolist()) == (["petal length", "stems"], ["Zoë", "007", "a b"])
    assert "ARFF; name its classes with --label" in refusal("train", path)
    assert "say --regress" in refusal("train", path, "--label=stems")
    assert "end its name in .arff" in refusal("train", path.rename(tmp_path / "a.txt"))
    path.write_text(ARFF.replace("INTEGER", "string"), "utf-8")
    assert "string attributes" in refusal("train", path, "--label=class")


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.gml", nx.write_gml), ("a.graphml", nx.write_graphml), ("a.net", nx.write_pajek)],
)
def test_what_networkx_writes(tmp_path, refusal, name, write):
    graph = nx.Graph([("007", "Zoë"), ("Zoë", "a b"), ("a b", "7")])
    wanted = set(map(frozenset, graph.edges))
    graph.add_edge("007", "7", weight=0)
    write(graph, path := tmp_path / name)
    assert edges_of(read(path)[0]) == wanted
    assert len(edges_of(read(path, weight="none")[0])) == 4
    on_windows(path)
    assert edges_of(read(pack(path))[0]) == wanted
    assert f"end its name in {path.suffix}" in refusal("train", path.rename(tmp_path / "a.txt"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.net", "1 2\n2 3\n"),
        (
            "igraph.gml",
            'graph [ node [ id 0 name "3" size NaN\n] node [ id 1 name "1" ] '
            'node [ id 2 name "2" ] edge [ source 1 target 2 ] edge [ source 2 target 0 ] '
            "edge [ source 1 target 0 Weight 0 ] ]",
        ),
        ("a.net", "% ours\n*Vertices 3\n*Edges\n1 2\n2 3\n"),
        (
            "a.net",
            '*Vertices 3\n1\n2 "2"\n3\n\n*Arcs :1 "likes"\n1 2 1\n*Edges :2 "knows"\n2 3 1\n',
        ),
        (
            "a.gml",
            'Creator "us"\ngraph\n[ node [ id 1 ] node [ id 2 ] node [ id 3 ] edge [ source 1 '
            "target 2 ] edge [ source 2 target 1 ] edge [ source 2 target 3 value 2 ] ]",
        ),
    ],
)
def test_graphs_as_other_programs_write_them(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert edges_of(read(tmp_path / name)[0]) == {frozenset("12"), frozenset("23")}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.net", "*Vertices 3\n*Edgeslist\n1 2 3\n", "Pajek's *Vertices, and then *Edges"),
        ("a.gml", "graph [ node [", "cut short, damaged or not GML"),
        ("a.json", '{"a": 1}', "is structured text"),
        ("a.rds", "x", "a file of R"),
        ("a.dot", "graph { a -- b }", "a format of graphs, which is not read"),
        ("a.mff/signal1.bin", "x", "a continuous recording"),
        ("bids/dataset_description.json", "{}", "a BIDS data set"),
        ("uea/A_TRAIN.ts", "x", "give its *_TRAIN.ts"),
        ("cora/ind.cora.graph", "x", "Planetoid"),
        ("mine/trials.npz", "x", "give one of its files: trials.npz"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, refusal, name, content, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(content)
    assert message in refusal("train", tmp_path / name.partition("/")[0])


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_a_date_is_no_number(tmp_path, refusal, name):
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=4), "class": list("aabb")})
    assert "'day' holds '2020-01-01" in refusal(
        "train", written(frame, tmp_path, name), "--label=class"
    )


def test_a_workbook_as_people_keep_it(tmp_path, refusal):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    sheet = book.create_sheet("Data")
    for row in (["Our\ntrial"], [], ["size", "class"], [1.5, 7], ["2.5", "007"]):
        sheet.append(row)
    book.create_sheet("Notes").append(["nothing"])
    book.save(path)
    data, notes = read(path, label="class")
    assert (data.views["vectors"].tolist(), data.y.tolist()) == ([[1.5], [2.5]], ["7", "007"])
    assert "only the sheet 'Data' is read" in notes
    sheet.append(["#N/A", 7])
    book.save(path)
    assert "row 6: the column 'size' holds '#N/A'" in refusal("train", path, "--label=class")


def test_parquet_keeps_whole_numbers_beside_gaps_and_a_named_index(tmp_path):
    frame = pd.DataFrame({"y": pd.array([1, None, 2], "Int64")}).rename_axis("size")
    frame.to_parquet(tmp_path / "a.parquet")
    data, _ = read(tmp_path / "a.parquet", label="y", missing="drop")
    assert (data.views["vectors"].tolist(), data.y.tolist()) == ([[0], [2]], ["1", "2"])


def test_predict_takes_every_format(tmp_path, train, command):
    frame, _ = random_table(0)
    frame["class"] = np.arange(len(frame)) % 2
    train(
        written(frame, tmp_path, "a.xlsx"), "--label=class", "--epochs=1", "--out", tmp_path / "r"
    )
    printed = {
        command("predict", tmp_path / "r", written(frame, tmp_path, n)).stdout for n in WRITERS
    }
    assert [text.count("\n") for text in printed] == [len(frame) + 1]


def test_predict_takes_every_format_of_a_graph(tmp_path, train, command):
    frame = random_graph(0, np.arange(1, 21))[0].drop_duplicates(["who", "whom"])
    for name in ("a.mtx", "out.timed"):
        NUMBERED[name](frame, tmp_path / name)
    train(tmp_path / "a.mtx", "--epochs=1", "--out", tmp_path / "r")
    picked = written(frame, tmp_path, "a.parquet"), "--source=who", "--target=2"
    asked = [tmp_path / "a.mtx"], [pack(tmp_path / "out.timed")], picked
    printed = {command("predict", tmp_path / "r", *arguments).stdout for arguments in asked}
    assert [text.count("\n") for text in printed] == [len(frame) + 1]


@pytest.mark.parametrize(
    ("name", "module"), [("a.xlsx", "openpyxl"), ("a.parquet", "pyarrow.parquet")]
)
def test_a_missing_library_is_named(tmp_path, refusal, monkeypatch, name, module):
    path = written(random_table(0)[0], tmp_path, name)
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install {module.partition('.')[0]}" in refusal("train", path, "--label=class")


def test_a_packed_file_meets_the_limit_before_it_fills_the_memory(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n" * (1 << 18)) * 1024)  # 1 GiB
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="unpacks to more than the limit of 268,435,456"):
            read(tmp_path / "a.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < opening.MOST_BYTES / 16
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_CELLS"])
def test_the_limits_hold_for_unpacked_cells(tmp_path, monkeypatch, name, limit):
    path = written(pd.DataFrame({"class": np.arange(2000) / 7}), tmp_path, name)
    monkeypatch.setattr(frames, limit, 1000)
    with pytest.raises(ValueError, match="unpacks to more than the limit of 1,000"):
        read(path, label="class")


@pytest.mark.parametrize(
    "size", ["coordinate real general\n9 9 99999999999", "array real general\n99999 99999"]
)
def test_a_large_matrix_is_refused_by_its_header(tmp_path, refusal, size):
    (tmp_path / "a.mtx").write_text(f"%%MatrixMarket matrix {size}\n")
    assert "limit of" in refusal("train", tmp_path / "a.mtx")
