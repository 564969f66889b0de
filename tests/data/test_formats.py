"""The formats that hold a whole graph, on generated files: their meaning, safety and damage."""

import collections
import gzip
import io
import json
import os
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import describe, limits, load_dataset

FEATURES = np.array([[1, 0, 0], [0, 0, 1], [1, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1]], "f4")
LABELS = np.array([0, 1, 0, 1, 0, 1])
EDGES = [(0, 1), (1, 2), (3, 2), (5, 4)]
ADJACENCY = scipy.sparse.csr_array((np.ones(4), tuple(zip(*EDGES, strict=True))), shape=(6, 6))
MASKS = np.repeat(np.eye(3, dtype=np.uint8), 2, axis=1)


def csr_parts(prefix, matrix):
    matrix = scipy.sparse.csr_array(matrix)
    return {prefix + p: getattr(matrix, p) for p in ("data", "indices", "indptr", "shape")}


def benchmark(folder, **changes):
    arrays = csr_parts("adj_", ADJACENCY) | csr_parts("attr_", FEATURES) | {"labels": LABELS}
    np.savez(folder / "g.npz", **arrays | changes)


def dotted(folder):
    names = np.array(list("012345"), object)
    arrays = csr_parts("adj_matrix.", ADJACENCY) | {"attr_matrix": FEATURES, "labels": LABELS}
    np.savez_compressed(folder / "g.npz", **arrays, node_names=names, class_names=None)


def heterophilous(folder, **changes):
    masks = {f"{p}_masks": m[None] for p, m in zip(("train", "val", "test"), MASKS, strict=True)}
    arrays = {"edges": EDGES, "node_features": FEATURES, "node_labels": LABELS}
    np.savez(folder / "g_directed.npz", **arrays | masks | changes)


def geom_gcn(folder, spell=lambda row: row.astype(int)):
    rows = [f"{k}\t{','.join(map(str, spell(FEATURES[k])))}\t{LABELS[k]}\n" for k in range(6)]
    (folder / "out1_node_feature_label.txt").write_text(
        "node_id\tfeature\tlabel\n" + "".join(rows[::-1])
    )
    (folder / "out1_graph_edges.txt").write_text(
        "node_id\tnode_id\n" + "".join(f"{a}\t{b}\n" for a, b in EDGES)
    )
    np.savez(
        folder / "g_split_0.6_0.2_0.npz", train_mask=MASKS[0], val_mask=MASKS[1], test_mask=MASKS[2]
    )


def geom_gcn_lists(folder):
    geom_gcn(folder, np.flatnonzero)


def linqs(folder):
    rows = ["\t".join(map(str, [k, *FEATURES[k], f"class {LABELS[k]}"])) for k in range(6)]
    (folder / "g.content").write_text("\n".join(rows))
    (folder / "g.cites").write_text("".join(f"{a}\t{b}\n" for a, b in EDGES))


def planetoid(folder, protocol=2):
    x, y = scipy.sparse.csr_matrix(FEATURES), np.eye(2, dtype=np.int32)[LABELS]
    graph = collections.defaultdict(
        list, {k: [np.int64(b) for a, b in EDGES if a == k] for k in range(6)}
    )
    parts = {
        "x": x[:2],
        "y": y[:2],
        "allx": x[:4],
        "ally": y[:4],
        "tx": x[[5, 4]],
        "ty": y[[5, 4]],
        "graph": graph,
    }
    for name, part in parts.items():
        (folder / f"ind.g.{name}").write_bytes(pickle.dumps(part, protocol))
    (folder / "ind.g.test.index").write_text("5\n4\n")


def planetoid_5(folder):
    planetoid(folder, protocol=5)


def ogb(folder):
    tables = {"raw/edge": EDGES, "raw/node-feat": FEATURES, "raw/node-label": LABELS}
    tables |= {"raw/num-node-list": [6], "raw/num-edge-list": [4]}
    tables |= {"split/time/train": [0, 1], "split/time/valid": [2, 3], "split/time/test": [4, 5]}
    for name, table in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", header=False, index=False)


def tables(folder):
    pd.DataFrame(EDGES, columns=["Source", "Target"]).to_csv(folder / "edges.csv")
    columns = {"a": FEATURES[:, 0], "b": FEATURES[:, 1], "c": FEATURES[:, 2], "label": LABELS}
    pd.DataFrame(columns).to_csv(folder / "nodes.csv", sep=";", decimal=",")


def snap(folder):
    np.savetxt(folder / "g_edges.txt", EDGES, "%d", header="FromNodeId ToNodeId")
    pd.DataFrame({"id": range(6), "target": LABELS}).to_csv(folder / "g_target.csv", index=False)
    lists = {k: np.flatnonzero(row).tolist() for k, row in enumerate(FEATURES)}
    (folder / "g_features.json").write_text(json.dumps(lists))


def arrays(folder):
    snap(folder)
    (folder / "g_features.json").unlink()
    np.save(folder / "g_features.npy", FEATURES)


WRITERS = [
    benchmark,
    dotted,
    heterophilous,
    geom_gcn,
    geom_gcn_lists,
    linqs,
    planetoid,
    planetoid_5,
    ogb,
    tables,
    snap,
    arrays,
]


@pytest.mark.parametrize("writer", WRITERS)
def test_every_format_gives_the_same_graph(tmp_path, edges_of, writer):
    writer(tmp_path)
    data = load_dataset(tmp_path, symmetrize="none")
    assert sorted((int(a), int(b)) for a, b in edges_of(data)) == EDGES
    np.testing.assert_array_equal(data.dense_features(), FEATURES)
    np.testing.assert_array_equal(data.labels, LABELS)
    if writer in (heterophilous, geom_gcn, geom_gcn_lists, planetoid, planetoid_5, ogb):
        assert [part.tolist() for part in data.splits[0]] == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("stray", ["RELEASE_v1.txt", "scores.csv", "drawing.graphml"])
def test_a_graph_in_raw_goes_before_a_stray_file(tmp_path, edges_of, stray):
    ogb(tmp_path)
    (tmp_path / stray).write_text("1 2\n2 3\n")
    assert sorted(edges_of(load_dataset(tmp_path, symmetrize="none"))) == EDGES


def damaged(content, rng):
    start = rng.integers(len(content))
    stop = start + rng.integers(4)
    tokens = [
        b"",
        b"\n",
        b",",
        b"\t",
        b'"',
        b"#",
        b"-",
        b"9" * 30,
        b"nan",
        b" ",
        b";",
        b"\xff",
        b"1e9",
    ]
    return [
        content[:start],
        content[:start] + rng.bytes(1) + content[start + 1 :],
        content[:start] + tokens[rng.integers(len(tokens))] + content[stop:],
        content[:start] + content[rng.integers(len(content)) :],
    ][rng.integers(4)]


def damaged_member(content, rng):
    """Damages an array but not the archive, whose checksum would otherwise catch it."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        victim = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), rng) if name == victim else old.read(name))
    return result.getvalue()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("writer", WRITERS)
def test_damaged_files_load_soundly_or_are_refused(tmp_path, monkeypatch, writer):
    monkeypatch.setattr(limits, "max_bytes", lambda: 10**7)
    writer(tmp_path)
    paths = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    rng, refused = np.random.default_rng(0), 0
    for _ in range(int(os.environ.get("JGCN_FUZZ_EXAMPLES", 60))):
        path = paths[rng.integers(len(paths))]
        content = path.read_bytes()
        damage = damaged_member if path.suffix == ".npz" and rng.random() < 0.7 else damaged
        path.write_bytes(damage(content, rng))
        try:
            data = load_dataset(tmp_path)
        except InputError:
            refused += 1
        else:
            assert np.isfinite(data.dense_features()).all()
            assert len(data.dense_features()) == len(data.labels) == data.graph.num_nodes
            assert data.labels.max() < data.num_classes
            json.dumps(describe(data), allow_nan=False)
        path.write_bytes(content)
    assert refused


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_pickles_cannot_run_code(tmp_path):
    trap = MakesAFolder(tmp_path / "ran")
    benchmark(tmp_path, class_names=np.array([trap]), metadata=np.array([trap]))
    assert "Skipped class_names" in " ".join(load_dataset(tmp_path / "g.npz").notes)
    benchmark(tmp_path, labels=np.array([trap]))
    with pytest.raises(InputError, match="asks to run.*mkdir"):
        load_dataset(tmp_path / "g.npz")
    planetoid(tmp_path)
    (tmp_path / "ind.g.graph").write_bytes(pickle.dumps(trap))
    with pytest.raises(InputError, match="ind.g.graph asks to run.*mkdir"):
        load_dataset(tmp_path / "ind.g")
    assert not trap.path.exists()


@pytest.mark.parametrize(
    ("writer", "changes", "message"),
    [
        (benchmark, {"adj_indices": [1, 2, 2, 6]}, "entry 4 is 6, outside 0 to 5"),
        (benchmark, {"adj_indptr": [0, 4, 2, 2, 3, 3, 4]}, "not a valid CSR"),
        (benchmark, {"adj_shape": [6, 7]}, "square"),
        (benchmark, {"attr_shape": [6, 2**31 - 1]}, "would take"),
        (benchmark, {"attr_data": np.full(9, np.nan)}, "feature 0 of node 0 is nan"),
        (benchmark, {"labels": [0, 1]}, "one label to each node"),
        (benchmark, {"labels": [0.5] * 6}, "every label is 0.5"),
        (heterophilous, {"edges": [(0, -1)]}, "is -1, outside"),
        (heterophilous, {"val_masks": MASKS[:1]}, "overlap.*training and validation"),
        (heterophilous, {"val_masks": MASKS[:1, :5]}, "each of the 6 nodes"),
    ],
)
def test_bad_arrays(tmp_path, monkeypatch, writer, changes, message):
    monkeypatch.setattr(limits, "max_bytes", lambda: 10**9)
    writer(tmp_path, **changes)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path)


def test_fractional_labels_of_an_npz_are_values(tmp_path):
    values = [0.5, 1.25, -2.0, 3.5, 0.75, 1.0]
    benchmark(tmp_path, labels=values)
    data = load_dataset(tmp_path)
    assert data.task == "regression" and np.ravel(data.labels).tolist() == values


def test_npz_weights_are_used_on_request(tmp_path, edges_of):
    benchmark(tmp_path, adj_data=[1, 2, 3, 4.0])
    assert edges_of(load_dataset(tmp_path))[5, 4] == 1
    assert edges_of(load_dataset(tmp_path, weight_column="weight"))[5, 4] == 4


def test_bombs_are_refused(tmp_path, write, monkeypatch):
    snap(tmp_path)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**7)}
    )
    with pytest.raises(InputError, match="would take 40,000.0 GB"):
        load_dataset(edges=tmp_path / "g_edges.txt", features=write("x.npy", header.getvalue()))
    with pytest.raises(InputError, match="would take"):
        monkeypatch.setattr(limits, "max_bytes", lambda: 10**6)
        load_dataset(edges=write("e.gz", gzip.compress(b"1,2\n" * 10**6)))
    monkeypatch.undo()
    monkeypatch.setattr("jgcn.data.files._RATIO_APPLIES_FROM", 10**6)
    with pytest.raises(InputError, match="decompression bomb"):
        load_dataset(edges=write("e.gz", gzip.compress(b"1" * 10**7)))
