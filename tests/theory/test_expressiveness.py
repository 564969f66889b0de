import collections

import jax
import networkx as nx
import numpy as np
import pytest

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.theory import accuracy_ceiling, color_refinement, distinct_embeddings, tree_count_bound


def partition(keys):
    groups = collections.defaultdict(set)
    for node, key in enumerate(keys):
        groups[key].add(node)
    return set(map(frozenset, groups.values()))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore:The hashes produced")
def test_colors_match_networkx(from_networkx, seed):
    rng = np.random.default_rng(seed)
    network = nx.gnm_random_graph(60, 50, seed)
    x, weights = rng.random((60, 2)) < 0.1, rng.integers(1, 2 + seed % 2, size=50)
    nx.set_node_attributes(network, {i: str(row.astype(int)) for i, row in enumerate(x)}, "x")
    nx.set_edge_attributes(network, dict(zip(network.edges, map(str, weights), strict=True)), "w")
    hashes = nx.weisfeiler_lehman_subgraph_hashes(
        network, edge_attr="w", node_attr="x", iterations=4, include_initial_labels=True
    )
    colors = np.asarray(color_refinement(from_networkx(network, weights=weights), x, 4))
    for level, row in enumerate(colors):
        expected = partition(hashes[node][level] for node in range(60))
        assert partition(row) == expected
        assert set(row) == set(range(len(expected)))


def test_a_gcn_sees_one_round_further_than_plain_refinement(from_networkx):
    graph = from_networkx(nx.path_graph(9))
    p, rng = graph.operator.to_scipy().toarray(), np.random.default_rng(0)
    h, counts = np.ones((9, 1)), [1]
    for _ in range(4):
        h = np.tanh(p @ h @ rng.normal(size=(h.shape[1], 8)))
        counts.append(int(distinct_embeddings(graph, h)))
    assert (color_refinement(graph, None, 4).max(axis=1) + 1).tolist() == [1, 2, 3, 4, 5]
    normalized = color_refinement(graph, None, 4, normalized=True)
    assert (normalized.max(axis=1) + 1).tolist() == counts == [1, 3, 4, 5, 5]


def test_padding_has_no_color_and_is_not_counted():
    graph = Graph.from_edges([1, 2], [2, 3], 5, node_mask=[False, True, True, True, False])
    x = np.array([np.nan, 1, 1, 1, 7])
    colors = jax.jit(color_refinement, static_argnums=2)(graph, x, 1)
    assert colors[0].tolist() == [-1, 0, 0, 0, -1]
    assert colors[1].tolist() in ([-1, 0, 1, 0, -1], [-1, 1, 0, 1, -1])
    assert distinct_embeddings(graph, x) == 1


@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e30])
def test_rounding_noise_makes_no_new_embedding(scale):
    rng = np.random.default_rng(0)
    h = rng.normal(size=(500, 16))[np.arange(3000) % 500] * (1 + 1e-6 * rng.normal(size=(3000, 16)))
    graph = Graph.from_edges([], [], 3000)
    assert distinct_embeddings(graph, scale * h) == (500 if scale else 1)
    assert distinct_embeddings(graph, scale * h, tolerance=0) == (3000 if scale else 1)


def test_a_split_reopens_earlier_columns():
    h = np.array([[0.0, 0], [0.08, 1], [0.16, 0]])
    assert distinct_embeddings(Graph.from_edges([], [], 3), h, tolerance=0.1) == 3


def test_ceiling_is_the_majority_vote_on_the_given_nodes():
    rng = np.random.default_rng(0)
    colors, labels = rng.integers(8, size=(3, 60)) * 100, rng.integers(-1, 4, size=60)
    nodes = rng.permutation(60)[:40]
    known = nodes[labels[nodes] >= 0]
    expected = [
        sum(np.bincount(labels[known][row == c]).max() for c in set(row)) / len(known)
        for row in colors[:, known]
    ]
    np.testing.assert_allclose(accuracy_ceiling(colors, labels, nodes), expected, rtol=1e-6)


def test_tree_count_bound():
    assert [tree_count_bound(d, 4) for d in range(4)] == [0, 0, 2, 16]
    assert tree_count_bound(np.int32(3), np.int32(200)) == 2**200
    with pytest.raises(InputError, match="depth must be at least 1"):
        tree_count_bound(3, 0)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_disjoint_trees_reach_the_bound(from_networkx, depth):
    tree = nx.balanced_tree(3, depth)
    graph = from_networkx(nx.disjoint_union_all([tree] * 20))
    x = np.random.default_rng(0).random(graph.num_nodes) < 0.5
    roots = color_refinement(graph, x, depth)[-1, :: len(tree)]
    assert len(set(roots.tolist())) >= tree_count_bound(3, depth)
