"""Graph files as other programs write them, and those that are hostile, damaged or not ours."""

import io
import shutil
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import describe, load_dataset
from tests.speed import IS_SLOW

CASES = Path(__file__).parent / "cases"
PATH = scipy.sparse.csc_array(np.eye(6, k=1))
GRAPHML = """<graphml><key id="k" for="node" attr.name="kind" attr.type="string">
<default>oak</default>
</key><key id="n" for="node" attr.name="name" attr.type="string"/><graph edgedefault="undirected">
<node id="n0"><data key="n">ada</data></node><node id="n1"><data key="n">ben</data>
<data key="k">elm</data></node><edge source="n0" target="n1"/></graph></graphml>"""


def look(path, **options):
    return load_dataset(path, **options, for_training=False)


def matlab(variables, **options):
    scipy.io.savemat(file := io.BytesIO(), variables, **options)
    return file.getvalue()


def test_graphml_defaults_and_names(write, edges_of):
    data = look(write("g.xml", GRAPHML), label_column="kind", id_column="name")
    assert (data.class_names, data.labels.tolist()) == (("elm", "oak"), [1, 0])
    assert set(edges_of(data)) == {("ada", "ben"), ("ben", "ada")}


@pytest.mark.parametrize(
    ("name", "content", "edges"),
    [
        (
            "g.gml",
            'Creator "x"\ngraph\n[ directed 1 node [ id 1 ] node [ id 2 ] '
            "edge [ source 1 target 2 ] edge [ source 1 target 2 ] ]",
            ["12"],
        ),
        ("g.net", "*Vertices 3\n*Arcs\n1 2\n*Edges\n2 3\n", ["12", "23", "32"]),
        ("g.mtx", "%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 2\n", ["12"]),
        (
            "g.json",
            '{"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": 1, "target": 0}]}',
            ["10"],
        ),
        ("g.json", '{"1": [2, 3], "2": [3]}', ["12", "13", "23"]),
        ("g.sif", "1 pp 2 3\n4\n", ["12", "13"]),
    ],
)
def test_published_habits(write, edges_of, name, content, edges):
    assert (
        sorted(a + b for a, b in edges_of(look(write(name, content), symmetrize="none"))) == edges
    )


def test_matlab_features_labels_and_columns(write):
    variables = {"Network": PATH, "Attributes": PATH[:, :4], "Label": [[1], [2]] * 3}
    data = look(write("g.mat", matlab(variables)))
    assert (data.class_names, data.labels.tolist()) == (("1", "2"), [0, 1] * 3)
    np.testing.assert_array_equal(data.dense_features(), np.eye(6, 4, k=1))
    info = np.array([[1, 0], [1, 1], [2, 0]] * 2)
    data = look(
        write("g.mat", matlab({"A": PATH, "local_info": info})), label_column="local_info_1"
    )
    assert (data.labels.tolist(), data.dense_features().ravel().tolist()) == (
        [0, 0, 1] * 2,
        [0, 1, 0] * 2,
    )
    assert describe(look(write("g.mat", matlab({"Problem": {"A": PATH}}))))["edges"] == 5


@pytest.mark.parametrize("first", [0, 1])
def test_a_matrix_counts_as_its_label_file_does(write, edges_of, first):
    labels = write("l.txt", "".join(f"{k + first} {k % 2}\n" for k in range(6)))
    data = look(write("g.mat", matlab({"A": PATH})), labels=labels, symmetrize="none")
    assert set(edges_of(data)) == {(str(k + first), str(k + first + 1)) for k in range(5)}
    assert data.labels.tolist() == [0, 1] * 3


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 1
    book.save(file := io.BytesIO())
    return file.getvalue()


def pytorch():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("g/data.pkl", b"")
    return file.getvalue()


ENTITY = '<!DOCTYPE graphml [<!ENTITY a "{}">]>' + GRAPHML.replace("ada", "&a;")
BAD = [
    ("g.graphml", ENTITY, "declares XML entities"),
    ("g.graphml", ENTITY.encode("utf-16"), "declares XML entities"),
    ("g.graphml", ENTITY.replace('"{}"', 'SYSTEM "secret.txt"'), "declares XML entities"),
    ("g.xml", "<?xml version='1.0'?><svg/>", "not GraphML or GEXF"),
    ("g.edgelist", "1 2 {'weight': __import__('os').getcwd()}\n", "damaged"),
    ("g.pt", pytorch(), "PyTorch file.*from_pyg"),
    ("g.gpickle", b"\x80\x04.", "pickle.*from_networkx"),
    ("g.mat", b"MATLAB 7.3 MAT-file", "-v7"),
    ("g.mat", matlab({"a1": PATH, "a2": PATH}), "'a1', 'a2'.*'network'"),
    ("g.mtx", "%%MatrixMarket matrix array real general\n1000000 1000000\n1\n", "would take"),
    ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 3 1\n1 2 1\n", "square"),
    ("g.net", "*Vertices 2000000000\n*Edges\n1 2\n", "would take"),
    ("g.net", '*Vertices 2\n1 "a"\n2 "a"\n*Edges\n1 2\n', "its own name"),
    ("g.net", "*Vertices 3\n*Edgeslist\n1 2 3\n", "edgeslist"),
    ("g.json", '{"nodes": [{"id": "a"}], "links": [{"source": 0, "target": 1}]}', "different ids"),
    ("g.csv", "0,1,1,0,0,1\n1,0,0,0,1,1\n1,1,0,0,1,0\n0,0,1,1,1,1\n", "looks like a matrix"),
    ("g.xlsx", far_cell(), "would take"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=[message for *_, message in BAD])
def test_refusals(write, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        look(write(name, content))
    assert "\n" not in str(caught.value)


def test_a_packed_matlab_file_is_held_to_the_limit(write, monkeypatch):
    monkeypatch.setattr("jgcn.data.limits.max_bytes", lambda: 10**6)
    content = matlab({"Problem": {"A": np.zeros((1000, 1000))}}, do_compression=True)
    with pytest.raises(InputError, match="would take"):
        look(write("g.mat", content))


@pytest.mark.parametrize(
    "file",
    [
        "graph-markup/grove.graphml",
        "graph-markup/grove.gml",
        "graph-markup/grove.gexf",
        "matlab-file/grove.mat",
        "matrix-market/grove.mtx",
    ],
)
def test_a_file_cut_short_is_refused(tmp_path, file):
    path = Path(shutil.copy(CASES / file, tmp_path))
    content = path.read_bytes()
    first, cuts = (130, 3) if file.endswith("mat") else (60, 12)  # Each .mat takes a process.
    for size in np.linspace(first, len(content) - 8, 12 if IS_SLOW else cuts, dtype=int):
        path.write_bytes(content[:size])
        with pytest.raises(InputError):
            look(path)


def test_a_matlab_file_that_crashes_scipy_is_refused(write):
    content = bytearray(matlab({"A": np.eye(6)}))
    content[176] = 200  # The type of the matrix's numbers.
    with pytest.raises(InputError, match="damaged"):
        look(write("g.mat", bytes(content)))
