"""Whether files belong together: their ids, the edges' ends, and what a folder leaves unread."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from jgcn.common.errors import InputError
from jgcn.data import describe, from_arrays, from_networkx, load_dataset

SIZE = 12
RING = [(k, (k + 1) % SIZE) for k in range(SIZE)]
KINDS = ["oak", "elm", "elm"] * 4
HEIGHTS = [0.5, 1.5] * 6


def lines(rows, top=""):
    return top + "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def load(write):
    def load(columns, edges=RING, **options):
        table = pd.DataFrame({**columns, "label": KINDS, "height": HEIGHTS})
        files = write("e.csv", lines(edges)), write("n.csv", table.to_csv(index=False))
        return load_dataset(edges=files[0], nodes=files[1], **options)

    return load


def test_the_column_that_matches_the_edges_gives_the_ids(load):
    order = np.random.default_rng(0).permutation(SIZE)
    data = load({"id": 500 + order, "position": order})
    assert data.node_ids.tolist() == list(map(str, order))
    assert data.features.shape == (SIZE, 1)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("columns", [{}, {"age": [3, 4, 5] * 4}, {"id": list("abcdefghijkl")}])
def test_row_k_is_node_k(load, columns, first):
    data = load(columns, np.add(RING, first))
    assert data.node_ids.tolist() == [str(k + first) for k in range(SIZE)]
    assert [data.class_names[k] for k in data.labels] == KINDS
    assert f"counted from {first}" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("columns", "edges", "flags"),
    [
        ({"id": range(1, SIZE + 1)}, RING, ["id", "row_from_0"]),
        ({}, RING[1:-2], ["row_from_0", "row_from_1"]),
        ({"id": range(50, 62), "a": range(SIZE), "b": range(SIZE)[::-1]}, RING, ["a", "b"]),
    ],
)
def test_two_readings_are_refused_until_the_flag_settles_it(load, columns, edges, flags):
    with pytest.raises(InputError, match=" or ".join(f"--id_column={flag}" for flag in flags)):
        load(columns, edges)
    firsts = [load(columns, edges, id_column=flag).node_ids[0] for flag in flags]
    assert firsts[0] != firsts[1]


def test_labels_of_other_ids_do_not_double_the_graph(write):
    labels = lines([(0, "oak"), *zip(range(900, 940), KINDS * 4, strict=False)], "id,label\n")
    with pytest.raises(InputError, match="only 8% of the ids match.*--id_column"):
        load_dataset(edges=write("e.csv", lines(RING)), labels=write("l.csv", labels))


def test_blank_lines_count_in_a_file_without_ids(write):
    labels = write("l.txt", "\noak\nelm\n\n" + "oak\nelm\n" * 4)
    data = load_dataset(edges=write("e.csv", lines(RING)), labels=labels, for_training=False)
    assert data.labels.tolist() == [-1, 1, 0, -1] + [1, 0] * 4


@pytest.mark.parametrize("first", [0, 1])
def test_arrays_alone(write, tmp_path, first):
    np.save(tmp_path / "x.npy", np.eye(SIZE))
    np.save(tmp_path / "y.npy", np.arange(SIZE) % 3)
    np.save(tmp_path / "edge_index.npy", np.transpose(RING) + first)
    data = load_dataset(tmp_path)
    assert (describe(data)["edges"], data.labels.tolist()) == (SIZE, [0, 1, 2] * 4)
    np.testing.assert_array_equal(data.dense_features(), np.eye(SIZE))


@pytest.mark.parametrize("top", ["", "head,relation,tail\n"])
def test_a_type_between_the_ends_is_no_node(write, edges_of, top):
    triples = [(f"n{a}", "likes" if a % 3 else "knows", f"n{b}") for a, b in RING]
    data = load_dataset(
        edges=write("e.csv", lines(triples, top)), symmetrize="none", for_training=False
    )
    assert set(edges_of(data)) == {(a, b) for a, _, b in triples}


def test_a_stranger_on_most_edges_is_refused(write):
    edges = write("e.csv", lines((a, 99, b) for a, b in RING))
    labels = write("l.csv", lines(enumerate(KINDS)))
    with pytest.raises(InputError, match="touch node '99'.*--target_column"):
        load_dataset(edges=edges, labels=labels, for_training=False)
    data = load_dataset(
        edges=edges, labels=labels, source_column="1", target_column="3", for_training=False
    )
    assert describe(data)["max_degree"] == 2


def test_converters_get_the_same_checks():
    graph = nx.Graph([(str(a), str(b)) for a, b in RING])
    graph.add_nodes_from((k, {"label": kind}) for k, kind in enumerate(KINDS))
    with pytest.raises(InputError, match="none of the 12 labelled nodes have an edge"):
        from_networkx(graph, synthetic_features="degree")
    star = from_arrays(range(SIZE), [SIZE] * SIZE, np.eye(SIZE + 1), [*KINDS, None])
    assert "100% of the edges touch node 12" in " ".join(star.notes)


def test_a_folder_and_flags_give_the_same_and_say_what_is_unread(write, tmp_path):
    rows = zip(range(SIZE), range(7000, 9000, 7), KINDS, strict=False)
    files = {
        "edges": write("fb_edges.csv", lines(RING, "id_1,id_2\n")),
        "nodes": write("fb_target.csv", lines(rows, "id,facebook_id,page_type\n")),
        "features": write("fb.json", json.dumps({k: [k % 5] for k in range(SIZE)})),
    }
    write("extra.csv", "a,b\n")
    write("README.txt", "Hello")
    data = load_dataset(tmp_path, label_column="page_type")
    np.testing.assert_array_equal(data.dense_features(), np.eye(5)[np.arange(SIZE) % 5])
    assert data.fingerprint == load_dataset(**files, label_column="page_type").fingerprint
    assert [note for note in data.notes if "not read" in note][0].startswith(
        "Warning: not read: 'extra.csv'."
    )


@pytest.mark.parametrize("kind", ["flags", "fractions", "entries"])
def test_features_by_id(write, kind):
    features = np.eye(4)[np.arange(SIZE) % 4] * (0.5 if kind == "fractions" else 1)
    if kind == "entries":
        rows = [(k, j, features[k, j]) for k in range(SIZE) for j in (k % 4, 3 - k % 4)]
        path = write("x.csv", lines(rows, "node_id,feature_id,value\n"))
    else:
        cells = features.astype(int) if kind == "flags" else features
        path = write("x.json", json.dumps(dict(enumerate(cells.tolist()))))
    files = {"edges": write("e.csv", lines(RING)), "features": path, "for_training": False}
    data = load_dataset(**files)
    np.testing.assert_array_equal(data.dense_features(), features)
    assert load_dataset(**files, encoding=data.encoding).fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("row", "edges", "warns"),
    [("# 3,7", 12, True), ("#3,7", 12, True), ("# the rest", 12, False), ('"# 3",7', 13, False)],
)
def test_a_comment_with_the_shape_of_a_row_gets_a_warning(write, row, edges, warns):
    data = load_dataset(edges=write("e.csv", lines(RING) + row + "\n"), for_training=False)
    assert (describe(data)["edges"], "could be rows" in " ".join(data.notes)) == (edges, warns)


def test_rows_of_neighbours_under_any_name(write, edges_of):
    graph = nx.karate_club_graph()
    path = write("g.txt", "\n".join(nx.generate_adjlist(graph)))
    expected = {(str(a), str(b)) for a, b in graph.to_directed().edges}
    assert set(edges_of(load_dataset(edges=path, for_training=False))) == expected
