"""Edge lists and node tables: what they mean, and the ways in which people save them."""

import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import load_dataset

EDGES = "source,target,weight\n7,007,0.5\n007,12,2\n12,1000000000000,1.25\n3,7,4\n5,3,1\n"
NODES = """id,name,age,region,topic
7,Zoë,20.5,north,café
007,Bond,30,south,art
12,Cy,41,north,art
1000000000000,Di,52,south,café
3,Ed,28.25,north,art
5,Flo,60,north,café
9,Gus,33,,
"""
AGES = np.array([20.5, 30, 41, 52, 28.25, 60, 33])
WEIGHTS = {
    ("7", "007"): 0.5,
    ("007", "12"): 2,
    ("12", "1000000000000"): 1.25,
    ("3", "7"): 4,
    ("5", "3"): 1,
}


@pytest.fixture
def load(write):
    def load(edges=EDGES, nodes=NODES, **options):
        files = {"edges": write("edges.csv", edges), "nodes": nodes and write("nodes.csv", nodes)}
        return load_dataset(**files, **{"label_column": "topic", **options})

    return load


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


FORMS = {
    "clean": lambda t: t,
    "tabs": lambda t: t.replace(",", "\t"),
    "pipes": lambda t: t.replace(",", "|"),
    "semicolons": lambda t: t.replace(",", ";"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda t: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', t),
    "sep line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "bom": lambda t: t.encode("utf-8-sig"),
    "utf-16": lambda t: t.encode("utf-16"),
    "utf-16 without a mark": lambda t: t.encode("utf-16-be"),
    "windows-1252": lambda t: t.encode("cp1252"),
    "decomposed accents": lambda t: t.replace("é", "e\u0301"),
    "gzip": lambda t: gzip.compress(t.encode()),
    "no last newline": str.rstrip,
    "title": lambda t: "Export, May 2024,\n,,\n" + t,
    "comments": lambda t: "# Made by us\n" + t.replace("\n3,", "\n# it's \"odd\n3,"),
    "blank rows": lambda t: t.replace("\n", "\n\n,,\n"),
    "padded": lambda t: t.replace(",", " , "),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "trailing commas": each_line(lambda line: line + ",,,"),
    "margin": each_line(lambda line: "," + line),
    "recased header": header(lambda line: f" {line.upper()} "),
    "repeated header": lambda t: t.replace("\n3,", "\n" + t.partition("\n")[0] + "\n3,"),
    "float ids": lambda t: re.sub(r"(?m)^([1-9]\d*),", r"\1.0,", t),
    "pandas index": lambda t: "".join(
        f"{k - 1 if k else ''},{line}\n" for k, line in enumerate(t.splitlines())
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("file", ["edges", "nodes"])
def test_saved_forms_mean_the_same(load, edges_of, file, form):
    changed = FORMS[form](EDGES if file == "edges" else NODES)
    data = load(**{file: changed}, weight_column="weight", symmetrize="none")
    assert edges_of(data) == WEIGHTS
    assert data.node_ids.tolist() == ["7", "007", "12", "1000000000000", "3", "5", "9"]
    assert data.class_names == ("art", "café")
    assert data.labels.tolist() == [1, 0, 0, 1, 0, 1, -1]
    expected = [(AGES - AGES.mean()) / AGES.std(), [1, 0, 1, 0, 1, 1, 0], [0, 1, 0, 1, 0, 0, 0]]
    np.testing.assert_allclose(data.dense_features().T, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "edges",
    [
        EDGES.partition("\n")[2],
        EDGES.partition("\n")[2].replace(",", "  "),
        EDGES.partition("\n")[2].replace(",", " ").replace(".", ","),
        "# Nodes: 6 Edges: 5\n# FromNodeId\tToNodeId\tweight\n"
        + EDGES.partition("\n")[2].replace(",", "\t"),
        EDGES.replace("source,target", "buyer,seller"),
        EDGES.replace("source,target", "Export, May, 2024\nbuyer,seller"),
        EDGES.replace("0.5", "0.5  # a, b"),
        FORMS["pandas index"](EDGES).replace(",source,target", "id,u,v"),
        each_line(lambda line: ",".join(line.split(",")[::-1]))(EDGES),
    ],
)
def test_edge_lists_with_other_headers(load, edges_of, edges):
    assert edges_of(load(edges, weight_column="weight", symmetrize="none")) == WEIGHTS


def test_a_first_edge_with_a_text_id_is_no_header(write, edges_of):
    data = load_dataset(edges=write("e.txt", "x7 1\n1 2\n2 3\n"), for_training=False)
    assert ("x7", "1") in edges_of(data)


def test_floats_from_savetxt_are_exact_ids(tmp_path, edges_of):
    np.savetxt(tmp_path / "e.txt", [[0, 123456789012]])
    assert ("0", "123456789012") in edges_of(load_dataset(tmp_path / "e.txt", for_training=False))


def test_ids_are_the_column_that_the_edges_name(load):
    nodes = FORMS["pandas index"](NODES.replace("id,", "account,"))
    assert load(nodes=nodes).fingerprint == load().fingerprint


def test_parquet_with_ids_in_its_index(tmp_path, write):
    pytest.importorskip("pyarrow")
    table = pd.DataFrame({"x": range(6), "label": [0, 1] * 3}, pd.RangeIndex(1, 7))
    table.to_parquet(tmp_path / "n.parquet")
    data = load_dataset(edges=write("e.txt", "1 2\n5 6\n"), nodes=tmp_path / "n.parquet")
    assert (data.node_ids.tolist(), data.features.shape) == (list("123456"), (6, 1))


def test_parquet_with_damaged_text(tmp_path):
    pytest.importorskip("pyarrow")
    path = tmp_path / "e.parquet"
    pd.DataFrame({"from": ["ash", "elm"], "to": ["oak", "ash"]}).to_parquet(path, compression=None)
    path.write_bytes(path.read_bytes().replace(b"oak", b"o\xffk"))
    with pytest.raises(InputError, match=r"e\.parquet is damaged"):
        load_dataset(edges=path, for_training=False)


def test_parquet(tmp_path, load):
    pytest.importorskip("pyarrow")
    expected = load(weight_column="weight")
    ids = {"id": str, "source": str, "target": str}
    for name in ("edges", "nodes"):
        pd.read_csv(tmp_path / f"{name}.csv", dtype=ids).to_parquet(tmp_path / f"{name}.parquet")
    data = load_dataset(
        tmp_path / "edges.parquet",
        nodes=tmp_path / "nodes.parquet",
        label_column="topic",
        weight_column="weight",
    )
    assert data.fingerprint == expected.fingerprint


@pytest.mark.parametrize("spell", [str, "user-{:020}".format, "é{:060}".format, "#tag{}".format])
def test_ids_of_any_length_across_chunks(write, edges_of, monkeypatch, spell):
    monkeypatch.setattr("jgcn.data.tables.base.CHUNK_CELLS", 1)
    pairs = [
        (spell(a), spell(b)) for a, b in np.random.default_rng(0).integers(3000, size=(9000, 2))
    ]
    path = write("e.csv", "from,to\n" + "".join(f"{a},{b}\n" for a, b in pairs))
    data = load_dataset(edges=path, symmetrize="none", for_training=False)
    assert set(edges_of(data)) == {(a, b) for a, b in pairs if a != b}
    assert data.edge_counts["repeated"] == len(pairs) - len(set(pairs))


def test_ids_that_share_a_hash_stay_apart(load, edges_of, monkeypatch):
    monkeypatch.setattr("jgcn.data.tables.numbering._MULTIPLIER", np.uint64(0))
    assert edges_of(load(weight_column="weight", symmetrize="none")) == WEIGHTS


def test_counts_what_it_drops_and_merges(load, edges_of):
    data = load(EDGES + "3,7,1\n5,5,1\n5,ghost,1\n", NODES + "Total,,264.75,,\n", weight_column="3")
    assert data.edge_counts == {"stored": 8, "repeated": 1, "self_loops": 1, "dangling": 1}
    assert edges_of(data)["7", "3"] == 5
    notes = " ".join(data.notes)
    for part in ("1 repeated edge", "1 unknown node: 'ghost'", "'age', 'region'", "'name' (names"):
        assert part in notes
    assert set(edges_of(load()).values()) == {1}


@pytest.mark.parametrize("top", ["", "who,whom\n"])
def test_label_file_without_a_node_table(write, edges_of, top):
    edges = write("e.txt", top + "a,b\nb,c\nc,d\nd,e\ne,z\n")
    labels = write("l.txt", top + "a,NA\nb,=1+1\nc,NA\nd,=1+1\ne,?\nf,NA\n")
    data = load_dataset(edges=edges, labels=labels, keep_labels=["NA"], synthetic_features="degree")
    assert data.node_ids.tolist() == list("abcdefz")
    assert (data.class_names, data.labels.tolist()) == (("=1+1", "NA"), [1, 0, 1, 0, -1, 1, -1])
    assert len(edges_of(data)) == 10


@pytest.mark.parametrize("kind", ["npy", "csr", "csc", "coo", "json", "table"])
def test_feature_files(tmp_path, write, kind):
    features = np.array([[1, 0, 0], [0, 0, 1], [1, 1, 0], [0, 0, 0], [0, 1, 1], [1, 0, 1]])
    path = tmp_path / ("x.npy" if kind == "npy" else "x.npz")
    if kind == "npy":
        np.save(path, np.asfortranarray(features))
    elif kind == "json":
        lists = {k: np.flatnonzero(features[k]).tolist() for k in reversed(range(6))}
        path = write("x.json", json.dumps(lists))
    elif kind == "table":
        path = write("x.csv", pd.DataFrame(features).to_csv())
    else:
        scipy.sparse.save_npz(path, scipy.sparse.csr_array(features).asformat(kind))
    labels = write("l.txt", "".join(f"{k} {k % 2}\n" for k in reversed(range(6))))
    data = load_dataset(edges=write("e.txt", "5 4\n0 1\n"), labels=labels, features=path)
    np.testing.assert_array_equal(data.dense_features(), features)
    assert data.labels.tolist() == [0, 1] * 3


def with_column(name, cells):
    return "".join(f"{a},{b}\n" for a, b in zip(NODES.splitlines(), [name, *cells], strict=True))


def test_split_column(load):
    data = load(nodes=with_column("Split", ["train", "Train", "val", "test", "", "valid", "test"]))
    assert [part.tolist() for part in data.splits[0]] == [[0, 1], [2, 5], [3]]
    assert data.features.shape[1] == 3


def test_split_by_time_keeps_ties_together(load):
    days = [f"2024-0{month}-01" for month in (3, 1, 1, 2, 1, 1)]
    data = load(nodes=with_column("seen", [*days, ""]), split="time:seen")
    assert [part.tolist() for part in data.splits[0]] == [[1, 2, 4, 5], [3], [0]]
    with pytest.raises(InputError, match="line 2, column 'seen'.*year first"):
        load(nodes=with_column("seen", ["01/02/2024"] * 7), split="time:seen")


def test_warns_only_of_columns_that_give_the_label_away(load):
    rng = np.random.default_rng(0)
    fraud = np.arange(2000) >= 1990
    columns = {
        "id": range(2000),
        "noise": rng.normal(size=2000),
        "same": 1,
        "city": rng.choice(list("abcdef"), 2000),
        "refund": fraud * 50 + rng.random(2000),
        "verdict": np.where(fraud, "x", rng.choice(["y", "z"], 2000)),
        "topic": fraud,
    }
    files = ("1,2\n", pd.DataFrame(columns).to_csv(index=False))
    assert re.findall(r"'(\w+)' gives", " ".join(load(*files).notes)) == ["refund", "verdict"]
    data = load(*files, exclude_columns=["Refund", "verdict"])
    assert "gives" not in " ".join(data.notes)
    assert data.features.shape[1] == 8


def test_encoding_repeats_itself_on_a_new_graph(load, edges_of):
    trained = load(weight_column="weight", symmetrize="none")
    encoding = json.loads(json.dumps(trained.encoding))
    assert load(encoding=encoding, label_column=None).fingerprint == trained.fingerprint

    files = ("source,target,weight\na,b,3\n", "Region,id,extra,age\nsouth,a,1,30\neast,b,2,41\n")
    new = load(*files, encoding=encoding, label_column=None)
    np.testing.assert_array_equal(
        new.dense_features(), [trained.dense_features()[1], [trained.dense_features()[2, 0], 0, 0]]
    )
    assert (new.class_names, new.labels.tolist(), new.splits) == (trained.class_names, [-1, -1], ())
    assert edges_of(new) == {("a", "b"): 3}
    assert "'east'" in " ".join(new.notes)
    with pytest.raises(InputError, match="no column 'age', which training used"):
        load(files[0], "id,region\na,south\nb,north\n", encoding=encoding)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": ""}, "edges.csv is empty"),
        ({"nodes": "id,topic\n"}, "nodes.csv has no rows"),
        ({"edges": EDGES + "3,1"}, "edges.csv, line 7: the file ends"),
        ({"edges": gzip.compress(EDGES.encode())[:-12]}, "edges.csv is damaged, cut short"),
        ({"edges": EDGES + "\n# c\n3,,1\n"}, "line 9, column 'target': the node id is missing"),
        ({"edges": EDGES + "3,5,-1\n"}, "line 7, column 'weight': the weight -1 is negative"),
        ({"edges": EDGES + "3,5,1,5\n"}, "line 7: 4 fields"),
        ({"edges": EDGES + "3,5,1,5,5\n"}, "line 7: 5 fields"),
        ({"edges": EDGES + '"3,5,1\n'}, "line 7: a quote is never closed"),
        ({"edges": EDGES.replace("1000000000000", "1E+12")}, "line 4.*scientific notation"),
        ({"edges": 'source,target,weight\n3,5,"1,250"\n5,7,3\n'}, "line 2.*thousands"),
        ({"edges": "source,target,weight\na,b,1\n"}, "none of the ids match.*--id_column"),
        ({"edges": b"PK\x03\x04rest"}, "edges.csv is damaged"),
        ({"edges": EDGES.replace("1.25", "NaN")}, "edges.csv, line 4, column 'weight'.*NaN"),
        ({"nodes": NODES.replace("41", "inf")}, "nodes.csv, line 4, column 'age'.*infinite"),
        ({"nodes": NODES.replace("41", "4l")}, "line 4, column 'age': '4l' is not a number"),
        ({"nodes": NODES.replace("41", '"41,5"')}, "line 4, column 'age'.*decimal mark"),
        (
            {"nodes": NODES + "12.0,H,1,,\n"},
            "line 9, column 'id': the id '12' is already on line 4",
        ),
        ({"nodes": NODES.replace("café", "art")}, "column 'topic': there is a single class"),
        ({"nodes": with_column("split", ["trian"] * 7)}, "line 2, column 'split': 'trian'"),
        ({"nodes": with_column("train_mask,test_mask", ["1,1"] * 7)}, "overlap.*node '7'"),
        ({"nodes": with_column("age", "1234567")}, "several columns called 'age'"),
        ({"label_column": "topics"}, "no column 'topics'.*'topic'"),
        ({"label_column": None}, "no obvious labels.*--label_column"),
        ({"exclude_columns": ["size"]}, "no column 'size'"),
        ({"split": "public"}, "no split of its own"),
    ],
)
def test_bad_tables_get_one_message(load, arguments, message):
    with pytest.raises(InputError, match=message) as caught:
        load(**arguments, weight_column="weight")
    assert "\n" not in str(caught.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row", [0, 1, 2])
@pytest.mark.parametrize("more", [",x", ",x,y", ",,y", ", , ,y"])
def test_a_row_with_too_many_cells_is_refused_wherever_it_is(write, row, more):
    rows = ["a,b", "b,c", "c,d"]
    rows[row] += more
    with pytest.raises(InputError, match=rf"line {row + 2}: \d fields, where the table has 2"):
        load_dataset(edges=write("e.csv", "\n".join(["source,target", *rows])), for_training=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row", [0, 1, 2])
@pytest.mark.parametrize("more", [",", ",,,", " , , ", ',"",""', ', "", ""'])
def test_empty_cells_at_the_end_of_a_row_are_no_fields(write, edges_of, row, more):
    rows = ["a,b", "b,c", "c,d"]
    rows[row] += more
    path = write("e.csv", "\n".join(["source,target", *rows]))
    data = load_dataset(edges=path, symmetrize="none", for_training=False)
    assert set(edges_of(data)) == {("a", "b"), ("b", "c"), ("c", "d")}


@pytest.mark.filterwarnings("error")
def test_an_infinite_feature_gets_one_message_while_the_ids_are_sought(write):
    nodes = write("n.csv", "id,a,b,c,label\n0,1,1,1,x\n1,2,2,inf,y\n7,3,3,3,x\n")
    with pytest.raises(InputError, match="line 3, column 'c': the value is infinite"):
        load_dataset(edges=write("e.csv", "from,to\n0,1\n1,9\n"), nodes=nodes)
