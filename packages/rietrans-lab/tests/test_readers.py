import csv
import io
import unicodedata
import zipfile

import numpy as np
import pytest

from rietrans_lab._formats import opening
from rietrans_lab._formats.csv_output import csv_text
from rietrans_lab._formats.numpy_files import read_npz
from rietrans_lab._formats.source import Source
from rietrans_lab._reading.from_table import read_table
from rietrans_lab._reading.graphs import read_graph
from rietrans_lab._reading.wanted import Wanted
from rietrans_lab.edges import read_edges


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def table(path):
    found = read_table(Source(path, label="class"), Wanted(False, "classes"), print)
    return found.x.tolist(), found.y.tolist()


def graph_in(path, features, header, note):
    return read_graph(Source(path, features=features, header=header), note)


def edges(path, header=None):
    listed = read_edges(path, header=header)
    return [(listed.names[a], listed.names[b]) for a, b in listed.pairs]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,class\n1.5,-2,007\n1.234,4e2,NA\n0,7,Zoë\n",
        "\ufeffA;B;CLASS\r\n1,5;-2;007\r\n1,234;4e2;NA\r\n0;7;Zoë",
        "Trial 3, March;;\n;;\na;b;Class \n1,5;−2;007\n\n1,234;400;NA\n0;7;Zoë\n;;\n",
        "Class\n\na\tb\tclass\t\n1.5\t-2\t007\t\n1.234\t400\tNA\t\n0\t7\tZoë\t\n",
        'class, "a", b\n007, "1,5", -2\nNA, "1,234", 400\n"Zoë", 0, 7\n',
        ',a,b,note,class\n0,1.5,-2,"x; y",007\n1,1.234,400,"x; y",NA\n2,0,7,"x;\ny",Zoë\n',
        unicodedata.normalize("NFD", "sep=,\r# a,b,class\r1.5,-2,007\r1.234,400,NA\r0,7,Zoë\r"),
    ],
)
def test_tables_as_people_save_them(saved, text):
    assert table(saved(text)) == ([[1.5, -2], [1.234, 400], [0, 7]], ["007", "NA", "Zoë"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;class\n1,234;x\n5;y\n", "line 2: '1,234' may have a decimal or a thousands mark"),
        ("a;class\n5;x\n1.234;y\n", "line 3: '1.234' may have a decimal or a thousands mark"),
        ("a;class\n2,5;x\n1.234;y\n", "line 3: '1.234' has another decimal mark than '2,5'"),
        ("a,class\n1,x\nNaN,y\n", "line 3: the column 'a' holds 'NaN'"),
        ("a,class\n1 kg,x\n2 kg,y\n", "line 2: the column 'a' holds '1 kg'"),
        ("a,class\n1e999,x\n", "line 2: the column 'a' holds '1e999', not a plain finite"),
        ("a,class\n1,x\n\n,y\n", "line 4: the column 'a' is empty"),
        ("a,b,class\n1,2,x\n3,4", "line 3: the column 'class' is empty"),
        ('a,class\n1,x\n2,"y', "line 3: unexpected end of data"),
        ("a,class\n1,5,x\n", "line 2: 3 cells, but the table has 2"),
        ("Title\na,b\n1,2\n", "no column is named 'class' among 'a', 'b'"),
        ("a,a,class\n1,2,x\n", "two columns are named 'a'"),
        ("a,class\n", "no rows of data"),
        ("a,class\nx,y\n", "no column holds numbers"),
        ("\n,,\n", "is empty"),
        ("a,class\n1,é\n".encode("cp1252"), "save it as CSV UTF-8"),
    ],
)
def test_an_unclear_table_gets_its_line(saved, text, message):
    with pytest.raises(ValueError, match=message):
        table(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "007,NA\nNA,Zoë\n7,007\n",
        "\ufeffSOURCE;Target\r\n007;NA\r\n;\r\nNA;Zoë\r\n7;007",
        "Contacts, March\n\nparent_id,child_id\n007,NA\nNA,Zoë\n7,007\n",
        "# Nodes: 4\n# FromNodeId\tToNodeId\n007\tNA\nNA\tZoë\n7\t007\n",
        "007 NA\n# more\nNA Zoë\n7 007\n# end of list\n",
        "A list\t\n007\tNA\nNA\tZoë\n7\t007\n",
        " 007  NA\nNA Zoë \n7 007\n",
        '"007", "NA",\n"NA", "Zoë",\n"7", "007",\n',
        "id,from,to,weight\n1,007,NA,2\n2,NA,Zoë,\n3,7,007,1\n",
        unicodedata.normalize("NFD", "007,NA\nNA,Zoë\n7,007\n"),
    ],
)
def test_edge_lists_as_people_save_them(saved, text):
    assert edges(saved(text)) == [("007", "NA"), ("NA", "Zoë"), ("7", "007")]


def test_any_header_is_told_from_numbers(saved):
    assert edges(saved("Made in May, by us\nwho,whom\n0,1\n1,2\n")) == [("0", "1"), ("1", "2")]


@pytest.mark.parametrize("first", ["gene,disease", "parent,child", "0,1"])
def test_a_first_row_that_may_be_either_needs_a_word(saved, first):
    path = saved(f"{first}\nchild,b\nb,c\n")
    with pytest.raises(ValueError, match=r"line 1: .* say --header or --no-header"):
        edges(path)
    assert edges(path, True) == [("child", "b"), ("b", "c")]
    assert edges(path, False) == [tuple(first.split(",")), ("child", "b"), ("b", "c")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nb,c\nc", "line 3: an edge needs two nodes"),
        ("a,\na,b\nb,c\n", "line 1: an edge needs two nodes"),
        ("0,1,0.5\n1,2,0.5\n", "line 1: 3 cells.*--label"),
        ("height,weight,class\n1,2,x\n", "line 1: 3 cells.*--label"),
        ("source,target\n", "holds no edges"),
    ],
)
def test_a_bad_edge_list_gets_its_line(saved, text, message):
    with pytest.raises(ValueError, match=message):
        edges(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "node,u,v\nNA,3,4\n007,1.5,2\n7,5,6\nunused,0,0\n",
        "007,1.5,2\n7,5,6\nNA,3,4\n",
        ",0,1\n007,1.5,2\n7,5,6\nNA,3,4\n",
        "u,node,v\n3,NA,4\n1.5,007,2\n5,7,6\n",
        "id,0,1\n007,1.5,2\n7,5,6\nNA,3,4\n",
        "Features;;\nName;U;V\n7;5;6\n007;1,5;2\nNA;3;4\n",
    ],
)
def test_features_are_matched_by_name(saved, text):
    graph = graph_in(saved("NA,7\n007,NA\n7,NA\n7,7\n"), saved(text, "f.csv"), None, print)
    assert (graph.nodes, graph.edges.tolist()) == (["007", "7", "NA"], [[0, 2], [1, 2]])
    assert graph.features.tolist() == [[1.5, 2], [5, 6], [3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,1\nb,2\n", "no row for the node 'c'"), ("a,1\nb,2\nc,3\na,4\n", "line 4: the node 'a'")],
)
def test_features_need_one_row_per_node(saved, text, message):
    with pytest.raises(ValueError, match=message):
        graph_in(saved("a,b\nb,c\n"), saved(text, "f.csv"), None, print)


@pytest.mark.parametrize("text", ["0,1\n1,2\n", "0.0,1.0\n1.0,2.0\n", "0e0 1.000e+00\n1 2e0\n"])
def test_an_arrays_rows_are_the_nodes(saved, text, tmp_path):
    np.save(tmp_path / "f.npy", np.eye(4))
    assert graph_in(saved(text), tmp_path / "f.npy", None, print).edges.tolist() == [
        [0, 1],
        [1, 2],
    ]


def test_ids_with_a_point_in_one_column_only(saved):
    with pytest.raises(ValueError, match=r"line 2: '2\.0' and '2' may be one node or two"):
        graph_in(saved("1.0,2\n2.0,3\n"), None, None, print)
    with pytest.raises(ValueError, match=r"'1\.2E\+03' and '1200' may be one node or two"):
        graph_in(saved("7,1200\n1.2E+03,8\n7,8\n"), None, False, print)
    codes = graph_in(saved("250,250.0\n250,250.1\n"), None, None, print)
    assert codes.nodes == ["250", "250.0", "250.1"]


@pytest.mark.parametrize("other", ["NEW YORK", "New\xa0York", "New York.", "Ｎew York"])
def test_nodes_that_look_alike_stay_apart_with_a_note(saved, other):
    notes = []
    graph = graph_in(saved(f"007,New York\n007,{other}\n7,007\n"), None, None, notes.append)
    assert set(graph.nodes) == {"007", "7", "New York", other}
    (note,) = notes
    assert note.startswith(f"'New York' and {other!r} count as two nodes")


def test_formulas_stay_text():
    row = ["=1+1", "+A1", "-x", "@SUM(A1)", "\t=1", " =1", "-1", "a;=1", "007", -0.5]
    (line,) = csv_text([row])
    assert next(csv.reader([line])) == [*(f"'{cell}" for cell in row[:6]), *map(str, row[6:])]
    assert '"a;=1"' in line


def test_a_large_text_file_is_refused_unread(saved):
    with (path := saved("")).open("r+b") as file:
        file.truncate(opening.MOST_BYTES + 1)
    with pytest.raises(ValueError, match="beyond the limit of 268,435,456"):
        edges(path)


def test_too_many_lines_are_refused_unparsed(saved):
    with pytest.raises(ValueError, match="10,000,001 lines, beyond the limit"):
        edges(saved("a,b\n" * (opening.MOST_LINES + 1)))


def test_a_large_array_is_refused_by_its_header(tmp_path):
    header = io.BytesIO()
    description = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, description)
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(ValueError, match="1,000,000,000,000 numbers"):
        read_npz(tmp_path / "big.npz").get("x")


def test_arrays_in_any_letter_case_and_bytes_as_text(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", X=np.eye(2), Y=np.array([b"a", "é".encode()]))
    arrays = read_npz(tmp_path / "a.npz")
    assert {key: arrays.get(arrays.find(key)).tolist() for key in "xy"} == {
        "x": [[1, 0], [0, 1]],
        "y": ["a", "é"],
    }
