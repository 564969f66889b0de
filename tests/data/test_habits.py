"""Files as other programs write them, where a plain reading gives a plausible but wrong graph."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from jgcn.common.errors import InputError
from jgcn.data import load_dataset

SIZE = 24
NAMES = [f"n{k}" for k in range(SIZE)]
PAIRS = [(k, (k + step) % SIZE) for step in (1, 5) for k in range(SIZE)]
NAMED = [(NAMES[a], NAMES[b]) for a, b in PAIRS]
KINDS = ["oak", "elm", "elm"] * 8
HEIGHTS = [0.5, 1.5] * 12


def lines(rows, top="", between=","):
    return top + "".join(between.join(map(str, row)) + "\n" for row in rows)


def arcs(pairs):
    return {(str(a), str(b)) for a, b in pairs}


def kinds_of(data):
    return [data.class_names[k] for k in data.labels]


def look(*source, **options):
    return load_dataset(*source, **options, symmetrize="none", for_training=False)


def attributed():
    graph = nx.DiGraph()
    for name, kind, height in zip(NAMES, KINDS, HEIGHTS, strict=True):
        graph.add_node(name, kind=kind, height=height)
    graph.add_edges_from(NAMED)
    return graph


@pytest.mark.parametrize(
    ("name", "content", "pairs"),
    [
        ("counts.txt", lines(PAIRS, f"{SIZE} {len(PAIRS)}\n", " "), PAIRS),
        ("pandas.csv", lines(NAMED, "0,1\n"), NAMED),
        ("times.csv", lines((10**9 + k, *pair) for k, pair in enumerate(PAIRS)), PAIRS),
        ("counted.csv", lines((k, *pair) for k, pair in enumerate(PAIRS)), PAIRS),
        (
            "r.txt",
            lines(((f'"{k + 1}"', *p) for k, p in enumerate(PAIRS)), '"from" "to"\n', " "),
            PAIRS,
        ),
        ("records.json", json.dumps([{"source": a, "target": b} for a, b in NAMED]), NAMED),
        ("rows.json", json.dumps(PAIRS), PAIRS),
        ("e.jsonl", lines([json.dumps({"source": a, "target": b})] for a, b in NAMED), NAMED),
        ("nodexl.csv", lines(((*p, 2) for p in NAMED), ",,To\nVertex 1,Vertex 2,Width\n"), NAMED),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_edge_tables(write, edges_of, name, content, pairs):
    assert set(edges_of(look(edges=write(name, content)))) == arcs(pairs)


def test_rows_in_brackets_are_refused(write):
    with pytest.raises(InputError, match="brackets"):
        look(edges=write("e.txt", lines([pair] for pair in PAIRS)))


def test_a_matrix_with_the_column_names_of_r(write, edges_of):
    table = nx.to_pandas_adjacency(attributed()).set_axis(range(1, SIZE + 1), axis=1)
    data = look(edges=write("m.csv", table.add_prefix("V").to_csv()))
    assert set(edges_of(data)) == arcs(NAMED)


def test_files_without_ids_follow_the_node_table(write):
    order = np.random.default_rng(0).permutation(SIZE)
    data = load_dataset(
        edges=write("e.csv", lines(PAIRS)),
        nodes=write("n.csv", lines(zip(order, HEIGHTS, strict=True), "id,height\n")),
        labels=write("l.csv", lines(zip(KINDS), "label\n")),
    )
    assert (data.node_ids.tolist(), kinds_of(data)) == (list(map(str, order)), KINDS)
    assert "goes to the k-th row of the node table" in " ".join(data.notes)


def test_word2vec_counts_are_no_node(write):
    rows = [
        (name, k / 7, height) for k, (name, height) in enumerate(zip(NAMES, HEIGHTS, strict=True))
    ]
    features = write("x.emb", lines(rows, f"{SIZE} 2\n", " "))
    data = look(edges=write("e.csv", lines(NAMED)), features=features)
    assert (data.node_ids.tolist(), data.features.shape) == (NAMES, (SIZE, 2))


def test_a_feature_may_share_a_default_name_with_the_labels(write):
    data = load_dataset(
        edges=write("e.csv", lines(NAMED)),
        labels=write("l.csv", lines(zip(NAMES, KINDS, strict=True), "id,y\n")),
        features=write("x.csv", lines(zip(NAMES, range(SIZE), HEIGHTS, strict=True), "id,x,y\n")),
    )
    assert (kinds_of(data), data.features.shape) == (KINDS, (SIZE, 2))


def test_labels_as_a_json_object(write):
    labels = write("class_map.json", json.dumps(dict(zip(NAMES, KINDS, strict=True))))
    data = look(edges=write("e.csv", lines(NAMED)), labels=labels)
    assert dict(zip(data.node_ids, kinds_of(data), strict=True)) == json.loads(labels.read_text())


@pytest.mark.parametrize(
    ("name", "cells", "width"),
    [
        ("age", pd.cut(range(SIZE), [-1, 5, 12, 30]), 3),
        ("place", [(k, k + 3) for k in range(SIZE)], 2),
        ("price_index", np.arange(SIZE) * 3, 1),
        ("rank", np.arange(SIZE), 1),
    ],
)
def test_columns_that_resemble_lists_of_indices_or_ids(write, name, cells, width):
    table = pd.DataFrame({"id": NAMES, "label": KINDS, name: cells}).to_csv(index=False)
    data = load_dataset(edges=write("e.csv", lines(NAMED)), nodes=write("n.csv", table))
    assert data.features.shape == (SIZE, width)


def test_masks_for_validation_and_test_leave_the_rest_to_training(write):
    rows = np.arange(SIZE)
    table = pd.DataFrame({"id": NAMES, "label": KINDS, "val": rows < 4, "test": rows >= 18})
    table["height"] = HEIGHTS
    data = load_dataset(
        edges=write("e.csv", lines(NAMED)), nodes=write("n.csv", table.to_csv(index=False))
    )
    assert (data.splits[0].train.tolist(), data.features.shape[1]) == (list(range(4, 18)), 1)


def test_a_graph_takes_no_file_of_its_neighbour_in_the_folder(write):
    for name, pairs in (("g1", NAMED), ("g10", NAMED[:5])):
        write(f"{name}.graphml", "\n".join(nx.generate_graphml(nx.DiGraph(pairs))))
    path = write("g10_labels.csv", lines(zip(NAMES, KINDS, strict=True), "id,label\n"))
    assert look(path.with_name("g1.graphml")).num_classes == 0


@pytest.mark.parametrize("kind", ["graphml", "gexf", "cyjs"])
def test_how_a_node_is_drawn_is_no_feature(write, kind):
    graph = attributed()
    for k, (_, facts) in enumerate(graph.nodes(data=True)):
        facts |= {
            "graphml": dict.fromkeys(("x", "y", "size", "r", "g", "b"), k / 2),
            "gexf": {"viz": {"size": k, "position": dict.fromkeys("xyz", k)}},
            "cyjs": {"selected": k < 3},
        }[kind]
    content = {
        "graphml": lambda: "\n".join(nx.generate_graphml(graph)),
        "gexf": lambda: "\n".join(nx.generate_gexf(graph)),
        "cyjs": lambda: json.dumps(nx.cytoscape_data(graph)),
    }[kind]()
    data = load_dataset(write(f"g.{kind}", content), label_column="kind")
    assert (kinds_of(data), data.features.shape) == (KINDS, (SIZE, 1))


def test_a_gexf_attribute_called_label_is_not_the_display_name(write):
    content = "\n".join(nx.generate_gexf(attributed())).replace('title="kind"', 'title="label"')
    assert kinds_of(load_dataset(write("g.gexf", content))) == KINDS
