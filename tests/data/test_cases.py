"""Small files in the forms that practitioners publish, each with its right reading."""

import contextlib
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from jgcn.data import describe, from_arrays, load_dataset

CASES = Path(__file__).parent / "cases"
GROVE = {"nodes": 12, "edges": 15, "classes": 2, "components": 1, "max_degree": 4}
TABLES = "edges=edges.csv nodes=nodes.csv"
TU = "edges=GROVE_A.txt labels=GROVE_node_labels.txt features=GROVE_node_attributes.txt"
TASKS = {"nodes": 12, "edges": 15, "class_names": ["ash", "elm", "oak"], "class_sizes": [4, 7, 7]}
KARATE = {"nodes": 34, "edges": 78}


def load(case, flags):
    arguments = dict(flag.split("=") for flag in flags.split())
    with contextlib.chdir(CASES / case):
        return load_dataset(arguments.pop("dataset", "csbm"), **arguments, for_training=False)


@pytest.mark.parametrize(
    ("case", "flags", "facts"),
    [
        ("adjacency-list", "edges=networkx.adjlist labels=labels.csv", GROVE),
        ("adjacency-list", "edges=full.adjlist labels=labels.csv", GROVE),
        ("dates", "edges=ke.csv nodes=d.csv", {"feature_columns": ["x"], "features": 1}),
        ("graph-markup", "dataset=grove.graphml label_column=grove", GROVE | {"features": 1}),
        ("graph-markup", "dataset=grove.gml label_column=grove", GROVE | {"features": 1}),
        ("graph-markup", "dataset=grove.gexf label_column=grove", GROVE | {"features": 1}),
        ("hash-rows", "edges=h.csv", {"edges": 6}),
        ("hash-rows", "edges=e4.csv nodes=n4.csv", {"nodes": 5, "dangling_edges": 0}),
        ("headerless-words", "edges=w2.csv", {"edges": 4}),
        ("labels-file-ignored", "dataset=.", GROVE | {"labelled": 12}),
        ("labels-file-ignored", "dataset=grove.edgelist", GROVE | {"labelled": 12}),
        ("matlab-file", "dataset=grove.mat", GROVE | {"features": 0}),
        (
            "matrix-market",
            "edges=grove.mtx",
            {"nodes": 13, "edges": 15, "components": 2, "max_degree": 4, "self_loops": 0},
        ),
        (
            "missing-numbers",
            TABLES,
            GROVE | {"feature_columns": ["height", "girth"], "features": 4},
        ),
        ("multi-label", "edges=edges.csv labels=joined.csv", TASKS),
        ("multi-label", "edges=edges.csv labels=pairs.csv", TASKS),
        ("multi-label", "edges=edges.csv labels=ragged.txt", TASKS),
        ("multi-label", "edges=edges.csv labels=columns.csv", TASKS),
        ("multi-label", "edges=edges.csv nodes=columns.csv label_column=ash,elm,oak", TASKS),
        (
            "multiline-text",
            "edges=ke.csv nodes=f.csv label_column=label",
            {"classes": 2, "labelled": 34},
        ),
        ("na-ids", TABLES, GROVE | {"features": 1}),
        ("no-edges", "edges=ne.csv nodes=x.csv", {"nodes": 34, "edges": 0, "features": 1}),
        ("not-an-edge-list", "edges=adj.csv", KARATE),
        ("not-an-edge-list", "edges=ei.csv", KARATE),
        (
            "one-hot-zero-row",
            "dataset=onehot0.npz",
            {"classes": 3, "labelled": 33, "multilabel": False},
        ),
        (
            "parquet-list-column",
            "edges=edges.csv nodes=nodes.parquet",
            GROVE | {"features": 1200, "feature_nonzeros": 24},
        ),
        (
            "rows-without-ids",
            "edges=edges.txt nodes=nodes.csv label_column=grove",
            GROVE | {"features": 2},
        ),
        ("sif-middle-column", "edges=net.sif labels=labels.csv", GROVE),
        ("totals-row", "edges=edges.csv", {"edges_stored": 60}),
        ("tu-folder", "dataset=.", GROVE | {"features": 3}),
        ("tu-folder", TU, GROVE | {"features": 3}),
        ("vector-in-a-cell", TABLES, GROVE | {"features": 3}),
        ("vector-in-a-cell", "edges=edges.csv nodes=nodes_brackets.csv", GROVE | {"features": 3}),
        ("vector-in-a-cell", "edges=edges.csv nodes=nodes_indices.csv", GROVE | {"features": 14}),
        ("wrong-id-column", "dataset=. label_column=mature", GROVE | {"features": 14}),
        (
            "wrong-id-column",
            "edges=g_edges.csv nodes=g_target.csv features=g_features.json label_column=mature",
            GROVE | {"features": 14},
        ),
    ],
)
def test_facts(case, flags, facts):
    found = describe(load(case, flags))
    assert {name: found[name] for name in facts} == facts


@pytest.mark.parametrize(
    ("case", "flags", "note"),
    [
        ("na-ids", TABLES, "dropped 2 rows without an id"),
        ("one-hot-zero-row", "dataset=onehot0.npz", "row of zeros is no label: 1 node"),
        (
            "rows-without-ids",
            "edges=edges.txt nodes=nodes.csv label_column=grove",
            "row k is node k",
        ),
        ("totals-row", "edges=edges.csv", "Skipped the row 'Total'"),
        ("wrong-id-column", "dataset=. label_column=mature", "from column 'new_id'"),
    ],
)
def test_readings_are_said(case, flags, note):
    assert note in " ".join(load(case, flags).notes)


@pytest.mark.parametrize("file", ["adj.csv", "ei.csv"])
def test_matrices_give_the_karate_club(edges_of, file):
    expected = {(str(a), str(b)) for a, b in nx.karate_club_graph().to_directed().edges}
    assert set(edges_of(load("not-an-edge-list", f"edges={file}"))) == expected


def test_tu_rows_count_from_1():
    data = load("tu-folder", "dataset=.")
    raw = np.loadtxt(CASES / "tu-folder/GROVE_node_attributes.txt", delimiter=",")
    assert data.node_ids.tolist() == [str(k + 1) for k in range(12)]
    np.testing.assert_allclose(data.features, (raw - raw.mean(0)) / raw.std(0), atol=1e-6)
    assert data.fingerprint == load("tu-folder", TU).fingerprint


@pytest.mark.parametrize("file", ["joined.csv", "pairs.csv", "ragged.txt", "columns.csv"])
def test_each_node_gets_its_own_labels(file):
    data = load("multi-label", f"edges=edges.csv labels={file}")
    expected = pd.read_csv(CASES / "multi-label/columns.csv", index_col="id").loc[data.node_ids]
    np.testing.assert_array_equal(data.labels, expected)


def test_a_row_of_zeros_in_one_hot_arrays_is_no_label():
    labels = np.eye(3, dtype=int)[np.arange(12) % 3] * (np.arange(12) != 5)[:, None]
    data = from_arrays(range(11), range(1, 12), np.eye(12), labels)
    assert data.labels.tolist() == [0, 1, 2, 0, 1, -1, 0, 1, 2, 0, 1, 2]
