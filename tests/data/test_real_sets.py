"""Every real set against the facts counted independently in the data folder's facts.json."""

import json
import shutil

import numpy as np
import pytest

from jgcn.common.errors import InputError
from jgcn.data import describe, load_dataset
from jgcn.data.catalogue import ENTRIES

SOURCES = {
    "cora": "cora",
    "citeseer": "citeseer",
    "pubmed": "pubmed",
    "ogbn_arxiv": "ogbn-arxiv",
    "amazon_photo": "amazon-photo",
    "chameleon_filtered": "chameleon_filtered",
    "minesweeper": "minesweeper",
    "texas": "texas",
    "gnn_benchmark_citeseer": "gnn-benchmark-citeseer",
    "ppnp_citeseer": "ppnp-citeseer",
    "linqs_citeseer": "linqs-citeseer",
    "political_books": "political-books",
}
OUR_NAMES = {"undirected_edges": "edges", "repeated_entries": "repeated_edges"}


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr("jgcn.data.download._download", lambda url, _: pytest.fail(f"lacks {url}"))


@pytest.mark.parametrize(("key", "source"), SOURCES.items())
def test_counted_facts(data_dir, key, source):
    expected = json.loads((data_dir / "facts.json").read_text())[key]
    data = load_dataset(source, data_dir, for_training=False)
    facts = describe(data)

    assert facts["edge_homophily"] == pytest.approx(expected.pop("edge_homophily"), abs=5e-5)
    assert facts["nodes"] - facts["labelled"] == expected["unlabelled_nodes"]
    if expected["splits"] is None:
        assert facts["split"] == "random:0.6/0.2/0.2"
        del expected["splits"]
    shared = {OUR_NAMES.get(k, k): v for k, v in expected.items() if OUR_NAMES.get(k, k) in facts}
    assert len(shared) >= 12
    assert {name: facts[name] for name in shared} == shared
    assert data.metric == ("roc_auc" if key == "minesweeper" else "accuracy")
    width = 128 if key == "ogbn_arxiv" else facts["features"]
    sizes = facts["nodes"], data.graph.num_edges, width, data.num_classes
    assert ENTRIES[data.name].shape[:6] == (*sizes, "classification", 1)
    assert not any("--scale_features" in note for note in data.notes)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("facebook", (22_470, 170_823, 4_714, 4)),
        ("coauthor-cs", (18_333, 81_894, 6_805, 15)),
        ("tolokers", (11_758, 519_000, 10, 2)),
        ("usa-airports", (1_190, 13_599, 0, 4)),
    ],
)
def test_published_sizes(data_dir, name, sizes):
    facts = describe(load_dataset(name, data_dir, for_training=False))
    assert tuple(facts[key] for key in ("nodes", "edges", "features", "classes")) == sizes
    assert not any("--scale_features" in note for note in facts["warnings"])


@pytest.mark.parametrize("name", ["amazon-photo", "coauthor-cs", "facebook"])
def test_tuned_splits_are_found_in_the_data_folder(data_dir, name):
    (split,) = load_dataset(name, data_dir, split="tuned").splits
    with np.load(data_dir / f"splits/{name}_split.npz") as stored:
        for part, nodes in split._asdict().items():
            np.testing.assert_array_equal(nodes, stored[part])


def test_a_name_that_is_also_a_graphs_folder_is_refused(data_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cora").mkdir()
    assert load_dataset("cora", data_dir).graph.num_nodes == 2708
    for name in ("facebook", "texas"):
        shutil.copytree(data_dir / "geom_gcn/texas", name, copy_function=shutil.copyfile)
    with pytest.raises(InputError, match="write --dataset=./facebook"):
        load_dataset("facebook", data_dir)
    assert load_dataset("./facebook").graph.num_nodes == 183
    assert load_dataset("texas", ".").graph.num_nodes == 183  # That folder is the set's own.


def test_a_users_label_column_wins_over_the_sets(data_dir):
    with pytest.raises(InputError, match="colour"):
        load_dataset("political-books", data_dir, label_column="colour")


def test_linqs_and_npz_agree_on_citeseer(data_dir, edges_of):
    linqs = load_dataset(data_dir / "linqs/citeseer/citeseer.cites", symmetrize="none")
    npz = load_dataset(data_dir / "npz/ppnp_citeseer.npz", symmetrize="none")
    order = [linqs.node_ids.tolist().index(node) for node in npz.node_ids]
    assert edges_of(linqs) == edges_of(npz)
    np.testing.assert_array_equal(linqs.dense_features()[order], npz.dense_features())
    np.testing.assert_array_equal(linqs.labels[order], npz.labels)


def test_planetoid_matches_pyg(data_dir, edges_of):
    io = pytest.importorskip("torch_geometric.io")
    theirs = io.read_planetoid_data(str(data_dir / "planetoid"), "citeseer")
    ours = load_dataset("citeseer", data_dir)
    labelled = ours.labels >= 0
    np.testing.assert_array_equal(ours.dense_features(), theirs.x.numpy())
    np.testing.assert_array_equal(ours.labels[labelled], theirs.y.numpy()[labelled])
    assert set(edges_of(ours)) == set(map(tuple, theirs.edge_index.T.tolist()))
    masks = (theirs.train_mask, theirs.val_mask, theirs.test_mask)
    for part, mask in zip(ours.splits[0], masks, strict=True):
        np.testing.assert_array_equal(part, np.flatnonzero(mask.numpy()))


@pytest.mark.parametrize(("name", "first_valid"), [("cora", 1208), ("citeseer", 1812)])
def test_full_split_is_the_papers(data_dir, name, first_valid):
    train, valid, test = load_dataset(name, data_dir, split="full").splits[0]
    np.testing.assert_array_equal(train, np.arange(first_valid))
    np.testing.assert_array_equal(valid, first_valid + np.arange(500))
    assert len(test) == 1000


@pytest.mark.parametrize(
    "pattern",
    [
        "Cora/raw/ind.cora",
        "Planetoid/Cora/raw/ind.cora",
        "cora_v2_d697a464/ind.cora_v2",
        "ind.cora",
    ],
)
def test_finds_the_layouts_of_other_libraries(data_dir, tmp_path, monkeypatch, pattern):
    (tmp_path / pattern).parent.mkdir(parents=True, exist_ok=True)
    for file in data_dir.glob("planetoid/ind.cora.*"):
        shutil.copyfile(file, tmp_path / file.name.replace("ind.cora", pattern))
    monkeypatch.setenv("JGCN_DATA_DIR", str(tmp_path))
    assert load_dataset("Cora").fingerprint == load_dataset("cora", data_dir).fingerprint


def test_a_set_without_features_trains_only_on_request(data_dir):
    with pytest.raises(InputError, match="no node features.*--synthetic_features"):
        load_dataset(data_dir / "csv")
    data = load_dataset(data_dir / "csv", synthetic_features="random:8")
    assert (data.features.shape, data.synthetic_features) == ((105, 8), "random:8")
