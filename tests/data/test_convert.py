"""Objects from other libraries, and OGB's files against the ogb package's own loader."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import from_arrays, from_networkx, from_ogb, from_pyg, from_scipy, load_dataset

LABELS = [0, 1, 0, 1, 0, 1]


def test_arrays_take_masks_or_indices_and_any_labels():
    masks = np.repeat(np.eye(3, dtype=np.uint8), 2, axis=1)
    data = from_arrays(
        [0],
        [1],
        scipy.sparse.eye_array(6),
        ["b", "a", np.nan, "a", "b", None],
        splits=[masks, ([4, 3], [1], [0])],
    )
    assert (data.class_names, data.labels.tolist()) == (("a", "b"), [1, 0, -1, 0, 1, -1])
    splits = [[part.tolist() for part in split] for split in data.splits]
    assert splits == [[[0, 1], [3], [4]], [[4, 3], [1], [0]]]
    np.testing.assert_array_equal(data.dense_features(), np.eye(6))
    assert from_arrays([0], [1], np.eye(6), np.eye(2)[LABELS]).labels.tolist() == LABELS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"receivers": [6]}, "outside 0 to 5"),
        ({"receivers": [1, 2]}, "both ends"),
        ({"weights": [-1]}, "from node 0 to node 1 has the weight -1"),
        ({"node_ids": list("abcdea")}, "two nodes have the id 'a'"),
        ({"num_nodes": 10**12}, "32-bit"),
        ({"symmetrise": "max"}, "Did you mean 'symmetrize'"),
    ],
)
def test_bad_arrays(changes, message):
    with pytest.raises(InputError, match=message):
        from_arrays(
            **{"senders": [0], "receivers": [1], "features": np.eye(6), "labels": LABELS} | changes
        )


def test_scipy_keeps_direction_and_weights():
    dense = np.random.default_rng(0).integers(3, size=(6, 6))
    plain = {"symmetrize": "none", "self_loops": False, "normalization": "none"}
    data = from_scipy(scipy.sparse.csr_matrix(dense), np.eye(6), LABELS, **plain)
    np.testing.assert_array_equal(data.graph.operator.to_scipy().toarray(), dense.T)


def test_networkx():
    nx = pytest.importorskip("networkx")
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda node: ("member", node))
    for node in graph:
        graph.nodes[node].update(number=node[1], pair=[1, 2])
    plain = {"symmetrize": "none", "self_loops": False, "normalization": "none"}
    data = from_networkx(graph, ["number", "pair"], "club", weight="weight", **plain)
    np.testing.assert_array_equal(
        data.graph.operator.to_scipy().toarray(), nx.to_numpy_array(graph)
    )
    assert (data.node_ids[33], data.dense_features()[33].tolist()) == (("member", 33), [33, 1, 2])
    assert data.class_names[data.labels[33]] == "Officer"
    with pytest.raises(InputError, match="has None as 'age'"):
        from_networkx(graph, "age", "club")


def test_pyg(edges_of):
    torch = pytest.importorskip("torch")
    pyg = pytest.importorskip("torch_geometric.data")
    parts = torch.tensor([[0, 1], [0, 1], [1, 0], [1, 0], [2, 2], [2, 2]])
    theirs = pyg.Data(
        x=torch.eye(6).to_sparse(),
        edge_index=torch.tensor([[0, 2], [1, 5]]),
        edge_weight=torch.tensor([2.0, 3.0], requires_grad=True),
        y=torch.tensor(LABELS),
        train_mask=parts == 0,
        val_mask=parts == 1,
        test_mask=parts[:, 0] == 2,
    )
    data = from_pyg(theirs, symmetrize="none")
    assert edges_of(data) == {(0, 1): 2, (2, 5): 3}
    assert [part.tolist() for part in data.splits[1]] == [[2, 3], [0, 1], [4, 5]]
    np.testing.assert_array_equal(data.dense_features(), np.eye(6))


@pytest.mark.parametrize(
    ("name", "scheme"), [("arxiv", "time"), ("products", "sales_ranking"), ("proteins", "species")]
)
def test_ogb_files_and_objects_match_its_loader(tmp_path, monkeypatch, edges_of, name, scheme):
    loaders = pytest.importorskip("ogb.nodeproppred")
    monkeypatch.setattr("jgcn.data.readers.ogb._CHUNK_ROWS", 16)
    for download in ("jgcn.data.download._download", "ogb.nodeproppred.dataset.decide_download"):
        monkeypatch.setattr(download, lambda *_: pytest.fail("the files were not found"))
    rng, folder = np.random.default_rng(0), tmp_path / f"ogbn_{name}"
    tables = {"edge": rng.integers(39, size=(90, 2)), "num-node-list": [40], "num-edge-list": [90]}
    if name == "proteins":
        tables |= {"edge-feat": rng.random((90, 8)), "node_species": rng.integers(3, size=40)}
        tables["node-label"] = rng.integers(2, size=(40, 112))
    else:
        tables |= {"node-feat": rng.normal(size=(40, 5)), "node-label": np.arange(40) % 4}
        tables["node_year"] = 2000 + np.arange(40) // 4
    tables = {f"raw/{key}": table for key, table in tables.items()}
    for part, nodes in zip(
        ("train", "valid", "test"), np.split(rng.permutation(40), [20, 30]), strict=True
    ):
        tables[f"split/{scheme}/{part}"] = nodes
    for key, table in tables.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(table).to_csv(folder / f"{key}.csv.gz", header=False, index=False)
    (folder / "RELEASE_v1.txt").touch()
    (folder / "processed").mkdir()

    theirs = loaders.NodePropPredDataset(f"ogbn-{name}", str(tmp_path))
    graph, labels = theirs[0]
    features = graph["node_feat"]
    if name == "proteins":
        incident = graph["edge_index"][0] == np.arange(40)[:, None]
        features = incident @ graph["edge_feat"] / np.maximum(incident.sum(1, keepdims=True), 1)
    for data in (
        load_dataset(f"ogbn-{name}", tmp_path, symmetrize="none"),
        from_ogb(theirs, symmetrize="none"),
    ):
        assert set(edges_of(data)) == {(a, b) for a, b in graph["edge_index"].T.tolist() if a != b}
        np.testing.assert_allclose(data.dense_features(), features, rtol=1e-6)
        np.testing.assert_array_equal(data.labels, labels.squeeze())
        for part, nodes in theirs.get_idx_split().items():
            np.testing.assert_array_equal(getattr(data.splits[0], part), nodes)
        expected = (112, "roc_auc") if name == "proteins" else (4, "accuracy")
        assert (data.num_classes, data.metric) == expected
    if name == "arxiv":
        by_year = load_dataset(folder, split="time:year").splits[0]
        assert [part.tolist() for part in by_year] == [
            list(range(*r)) for r in ((24,), (24, 32), (32, 40))
        ]
