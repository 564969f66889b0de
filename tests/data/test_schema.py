"""What is inferred of each table, and the flags that overrule it."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments import describe as command
from jgcn import InputError
from jgcn.data import describe, load_dataset

CASES = Path(__file__).parent / "cases"
TABLES = {"edges": "edges.csv", "nodes": "nodes.csv"}
RING = {"nodes": 12, "edges": 15, "components": 1, "max_degree": 3}
EDGES = "source,target\n" + "".join(f"n{k},n{(k + 1) % 8}\n" for k in range(8))


def load(case, **options):
    with contextlib.chdir(CASES / case):
        return load_dataset(options.pop("dataset", "csbm"), **options, for_training=False)


@pytest.mark.parametrize(
    ("case", "options", "facts"),
    [
        ("coordinate-as-label", TABLES, {"labelled": 0}),
        ("features-taken-for-labels", TABLES, {"nodes": 40, "features": 50, "labelled": 0}),
        ("many-small-classes", TABLES | {"label_column": "county"}, {"nodes": 46, "classes": 27}),
        (
            "nested-graphml",
            {"edges": "g.graphml", "label_column": "team"},
            {"nodes": 31, "edges": 28},
        ),
        (
            "nodes-and-edges-in-one-table",
            {"dataset": "export.csv", "label_column": "_labels"},
            RING | {"classes": 2, "feature_columns": ["size"]},
        ),
        (
            "padded-ids-and-matrix",
            {"edges": "ties.dat", "nodes": "people.dat", "label_column": "3"},
            RING | {"nodes": 30, "edges": 33, "classes": 2},
        ),
        ("round-id-from-r", TABLES | {"label_column": "group"}, RING | {"classes": 2}),
        (
            "rows-of-members",
            {"edges": "edges.txt", "labels": "groups.txt"},
            RING | {"class_names": ["chess", "choir", "rowing"], "class_sizes": [4, 6, 5]},
        ),
        (
            "uneven-edge-rows",
            {"edges": "posts.edges", "source_column": 1, "target_column": 2},
            RING,
        ),
        ("uneven-edge-rows", {"edges": "posts.edges"}, RING),
    ],
)
def test_ordinary_files(case, options, facts):
    found = describe(load(case, **options))
    assert {name: found[name] for name in facts} == facts


def test_a_table_without_columns_of_ends_is_refused():
    with pytest.raises(InputError, match="no two of its columns look like the ends"):
        load("cytoscape-edge-table", edges="edges.csv")


def test_codes_are_categories():
    data = load("codes-as-numbers", **TABLES, label_column="plan")
    codes = pd.read_csv(CASES / "codes-as-numbers/nodes.csv", dtype=str)["zip"]
    block = data.blocks[0]
    assert (block.name, block.kind) == ("zip", "categories")
    np.testing.assert_array_equal(data.dense_features()[:, block.features], pd.get_dummies(codes))


@pytest.fixture
def tables(write):
    def tables(nodes, edges=EDGES, **options):
        paths = {"edges": write("e.csv", edges), "nodes": write("n.csv", nodes)}
        return load_dataset(**paths, **options)

    return tables


def node_rows(header, cells):
    return f"id,{header},label\n" + "".join(f"n{k},{cells(k)},{'ab'[k % 2]}\n" for k in range(8))


def test_a_zero_in_front_far_down_a_file_still_makes_codes(write):
    rows = [f"{k},{7000 + k % 3 if k < 290 else '0123'},1,2,{'ab'[k % 2]}\n" for k in range(300)]
    nodes = write("n.csv", "id,area,p,q,label\n" + "".join(rows))
    data = load_dataset(edges=write("e.csv", "source,target\n0,1\n"), nodes=nodes)
    assert [block.kind for block in data.blocks] == ["categories", "number", "number"]


def test_a_flag_makes_numbers_categories_on_this_graph_and_the_next(tables):
    nodes = node_rows("shop,p,q", lambda k: f"{[10, 20, 30][k // 3]},{k},{k * k}")
    assert tables(nodes).features.shape[1] == 3
    data = tables(nodes, categorical_columns="shop")
    np.testing.assert_array_equal(data.dense_features()[:, :3], np.eye(3)[np.arange(8) // 3])
    assert tables(nodes, encoding=data.encoding).fingerprint == data.fingerprint
    with pytest.raises(InputError, match="is the labels. Leave it out of --categorical_columns"):
        tables(nodes, categorical_columns="label", label_column="label")


def test_a_flag_names_the_split_or_says_that_there_is_none(tables):
    first, second = ["train"] * 4 + ["valid"] * 2 + ["test"] * 2, ["test"] * 2 + ["valid"] * 2
    second += ["train"] * 4
    nodes = node_rows("x,split,other", lambda k: f"{k},{first[k]},{second[k]}")
    assert tables(nodes).splits[0].test.tolist() == [6, 7]
    assert tables(nodes, split_column="other").splits[0].test.tolist() == [0, 1]
    assert tables(nodes, split_column="none").split.startswith("random")
    for column, message in (("x", "is no part of a split"), ("absent", "has no column 'absent'")):
        with pytest.raises(InputError, match=message):
            tables(nodes, split_column=column)


def test_flags_give_the_delimiter_and_the_encoding(tables):
    nodes = node_rows("city", lambda k: ["Москва", "Тверь"][k // 4])
    clean = tables(nodes)
    saved = [text.replace(",", ":").encode("cp1251") for text in (nodes, EDGES)]
    found = tables(*saved, delimiter=":", file_encoding="cp1251")
    assert (found.fingerprint, found.encoding) == (clean.fingerprint, clean.encoding)
    for name, value in (("delimiter", "::"), ("file_encoding", "x"), ("file_encoding", "utf-8")):
        with pytest.raises(InputError, match=f"--{name}"):
            tables(*saved, **{"delimiter": ":", name: value})


@pytest.mark.parametrize(
    ("first", "header", "rows"),
    [("0,1", None, 10), ("0,1", True, 9), ("from,to", None, 9), ("from,to", False, 10)],
)
def test_a_flag_says_whether_there_is_a_header(write, first, header, rows):
    path = write("e.csv", f"{first}\n" + "".join(f"{k},{k + 1}\n" for k in range(1, 10)))
    data = load_dataset(edges=path, header=header, for_training=False)
    assert (len(data.edges), data.schema[0].has_header) == (rows, rows == 9)


def test_describe_prints_the_schema(write, capsys):
    edges = write("e.csv", EDGES.replace("\n", ",5\n").replace("target,5", "target,amount"))
    nodes = "Staff list\n" + node_rows("age,joined", lambda k: f"{20 + k},2024-01-0{k + 1}")
    flags = [f"--edges={edges}", f"--nodes={write('n.csv', nodes.replace(',', ';'))}"]
    assert command.COMMAND.run([*flags, "--json"]) == 0
    of_edges, of_nodes = json.loads(capsys.readouterr().out)["schema"]
    assert [column["role"] for column in of_edges["columns"]] == ["source", "target", "of_edges"]
    assert of_nodes["text"] == {"encoding": "utf-8", "delimiter": ";", "skipped_lines": 1}
    assert [list(column.values()) for column in of_nodes["columns"]] == [
        ["id", "id", None],
        ["age", "feature", "number"],
        ["joined", "left_out", "dates"],
        ["label", "label", None],
    ]
    assert command.COMMAND.run(flags) == 0
    assert "n.csv, as nodes: utf-8, parted by ';', a header, 1 line" in capsys.readouterr().out
