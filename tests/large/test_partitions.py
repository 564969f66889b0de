"""Clusters, the subgraphs on them, and training on those."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jgcn
from jgcn.common.errors import InputError
from jgcn.data import Split
from jgcn.graph import clustering
from jgcn.models.registry import BUILT_IN
from jgcn.ops import fused_mix
from jgcn.ops.kernels import library
from jgcn.ops.layer import matmul
from jgcn.ops.rows import ALL_ROWS
from jgcn.results.folder import ResultFolder
from jgcn.training.clusters import Clusters
from tests.large.test_hops import assert_alike, train
from tests.speed import slow_but


class ByEdges(nn.Module):
    """A user's model that reads the edges' ends and not their weights."""

    depth: int
    width: int
    num_classes: int

    @nn.compact
    def __call__(self, graph, x, train):
        h = jax.ops.segment_sum(x[graph.senders], graph.receivers, graph.num_nodes)
        return nn.Dense(self.num_classes)(h)


def planted(groups, size, across, seed=0):
    """Dense groups of nodes with shuffled ids, and so many edges between them."""
    rng, nodes = np.random.default_rng(seed), groups * size
    ids = rng.permutation(nodes).reshape(groups, size)
    inside = [ids[:, rng.integers(size, size=8 * size)].ravel() for _ in range(2)]
    ends = np.hstack([inside, rng.integers(nodes, size=(2, across))])
    data = jgcn.data.from_arrays(*ends, rng.normal(size=(nodes, 5)), rng.integers(3, size=nodes))
    known = ids[:, : size // 2]
    split = Split(known[:, 1:].ravel(), known[:, 0], ids[:, size // 2 :].ravel())
    return dataclasses.replace(data, splits=(split,)), ids


@pytest.mark.parametrize("most_entries", [2**24, 100])
def test_planted_groups_are_found_also_from_a_sample_of_the_edges(most_entries, monkeypatch):
    monkeypatch.setattr(clustering, "_MOST_ENTRIES", most_entries)
    data, ids = planted(6, 50, across=20)
    found = clustering.equal_clusters(data.graph, 6)
    assert sorted(found.tolist()) == sorted(np.sort(ids).tolist())


@pytest.mark.parametrize(
    "edges", [([], []), ([0] * 100, range(1, 101)), (range(100), range(1, 101))]
)
def test_clusters_have_each_node_once_and_one_size(edges, capfd):
    ends = (np.array(own, int) for own in edges)
    found = clustering.equal_clusters(jgcn.Graph.from_edges(*ends, 101, symmetrize="none"), 12)
    assert sorted(found[found < 101]) == list(range(101))
    assert set((found < 101).sum(axis=1)) == {8, 9} and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("symmetrize", "normalization"),
    [("max", "symmetric"), ("none", "symmetric"), ("max", "random_walk")],
)
def test_a_partition_is_the_subgraph_normalised_anew(symmetrize, normalization):
    rng, nodes = np.random.default_rng(0), 523
    ends, weights = rng.integers(nodes, size=(2, 4000)), rng.uniform(1, 2, 4000)
    graph = jgcn.Graph.from_edges(*ends, nodes, weights, symmetrize, True, normalization)
    x = scipy.sparse.random_array((nodes, 7), density=0.3, rng=rng).astype("f").tocsr()
    whole = np.zeros((nodes + 1, nodes + 1))
    whole[graph.receivers, graph.senders] = graph.weights
    sparse = jgcn.SparseMatrix.from_scipy(x)
    clusters = jax.device_put(Clusters.of(graph, sparse, 3))
    drawn = [np.asarray(clusters.partitions(jax.random.key(k))) for k in range(4)]
    assert all(sorted(own[own < nodes]) == list(range(nodes)) for own in drawn)
    assert len({frozenset(map(frozenset, own.tolist())) for own in drawn}) > 1

    @jax.jit
    def products(own):
        found, rows = clusters.cut_out(graph, sparse, own)
        identity = jnp.eye(len(own))
        p, backward = jax.vjp(lambda h: jgcn.propagate(found, h), identity)
        features, back = jax.vjp(lambda w: matmul(rows, w), jnp.eye(7))
        return p, backward(identity)[0], features, back(identity[:, :7])[0]

    for own in drawn[0]:
        at = np.minimum(own, nodes)
        a, rows = whole[np.ix_(at, at)], np.r_[x.toarray(), np.zeros((1, 7))][at]
        received, sent = (np.maximum(a.sum(axis), 1e-9) for axis in (1, 0))
        is_mean = normalization == "random_walk"
        p = a / received[:, None] if is_mean else a / np.sqrt(np.outer(received, sent))
        for found, expected in zip(products(own), (p, p.T, rows, rows[:7].T), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-6)


CUT_NOTHING = [
    *("gcnii:norm=layer", "gcn:relations=direction", f"{__name__}.ByEdges"),
    *(name for name in BUILT_IN if name not in ("grand", "gin")),
    *("gat:heads=1", "grand:consistency=0:drop_node_rate=0"),
    "gin:norm=layer",  # Batch norm has each partition's own statistics.
]


@pytest.mark.parametrize("model", slow_but(CUT_NOTHING[:3], CUT_NOTHING))
def test_where_no_edge_is_cut_a_step_on_all_partitions_is_a_full_batch(model):
    data, _ = planted(3, 40, across=0)
    model, settings = ByEdges if "ByEdges" in model else model, {"dropout": 0, "width": 16}
    found = train(data, model, partitions=3, partitions_per_step=3, **settings)
    assert_alike(found, train(data, model, **settings), 1e-4)


def test_partitions_without_labels_batch_statistics_and_resuming():
    data, ids = planted(4, 70, across=60)
    data = dataclasses.replace(data, splits=(Split(ids[0, :30], ids[1], ids[2]),))
    settings = {"family": "ogb", "partitions": 2, "drop_edge_rate": 0.2, "label_input": 0.5}
    folder = ResultFolder.in_memory()
    train(data, "resgcn", folder=folder, epochs=2, **settings)
    expected = train(data, "resgcn", **settings)
    assert_alike(train(data, "resgcn", folder=folder, **settings), expected, 0)


def test_scores_are_of_the_whole_graph():
    data = jgcn.load_dataset("csbm:nodes=400:features=16", split="random:0.4/0.2/0.4")
    run = jgcn.train(jgcn.GCN(2, 16, 2), data, epochs=10, partitions=4)
    p, params = data.graph.operator.to_scipy(), run.variables["params"]
    h = np.maximum(p @ data.features @ params["first"]["kernel"], 0)
    h = np.maximum(p @ h @ params["layers"]["conv"]["kernel"][0], 0)
    predicted = (h @ params["head"]["kernel"] + params["head"]["bias"]).argmax(axis=1)
    expected = np.mean((predicted == data.labels)[data.splits[0].test])
    assert run.result["test_score"] == pytest.approx(expected) and expected > 0.65


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partitions": 100}, "at most partitions=15"),
        ({"partitions": 5, "partitions_per_step": 2}, "a multiple of partitions_per_step"),
        ({"partitions": 2, "batch_size": 5}, "Give one"),
    ],
)
def test_steps_that_cannot_be_taken_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        train(planted(3, 40, 0)[0], "dgcn", **settings)


@pytest.mark.skipif(not library.available(), reason="needs the kernels")
def test_the_kernel_takes_its_rows_in_any_order():
    data, _ = planted(5, 131, across=300)
    order = np.random.default_rng(0).permutation(700).astype(np.int32)
    operator = dataclasses.replace(data.graph.operator, row_order=jnp.asarray(order))
    h, anchor = np.random.default_rng(1).normal(size=(2, 655, 77)).astype("f")
    expected = 0.8 * (operator.to_scipy() @ h) + 0.2 * anchor
    found = fused_mix.mix(operator, h, anchor, 0.8, ALL_ROWS)
    np.testing.assert_allclose(found, expected, atol=1e-5)
