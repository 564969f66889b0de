import networkx as nx
import numpy as np
import pytest

import jgcn
from jgcn.data import structure


@pytest.mark.parametrize("block", [50, 1e9])
def test_structural_features_are_those_of_networkx(block, monkeypatch):
    monkeypatch.setattr(structure, "_WEDGES_PER_BLOCK", block)
    monkeypatch.setattr(structure, "_PAGERANK_STEPS", 100)
    simple = nx.powerlaw_cluster_graph(60, 4, 0.5, seed=0)
    senders, receivers = np.array(simple.edges).T
    weights = np.linspace(1, 2, len(senders))
    graph = jgcn.Graph.from_edges(senders, receivers, 61, weights, symmetrize="none")
    found = structure.structural_features(structure.simple_adjacency(graph), triangles=True)

    triangles, clustering = nx.triangles(simple), nx.clustering(simple)
    ranks = nx.pagerank(simple, tol=1e-10)
    for node in simple:
        degrees = np.array([simple.degree[other] for other in simple[node]])
        logs = np.log1p(degrees)
        expected = [np.log1p(simple.degree[node]), logs.mean(), logs.std(), logs.min(), logs.max()]
        expected += [np.log1p(degrees.sum()), np.log(60 * ranks[node])]
        expected += [np.log1p(triangles[node]), clustering[node]]
        np.testing.assert_allclose(found[node], expected, atol=1e-4)
    np.testing.assert_allclose(found[60], [0] * 6 + [np.log(0.15), 0, 0], atol=1e-6)


def test_a_graph_without_edges():
    nothing = np.zeros(0, int)
    graph = structure.simple_adjacency(jgcn.Graph.from_edges(nothing, nothing, 3))
    assert structure.can_count_triangles(graph)
    assert np.ptp(structure.structural_features(graph, True), axis=0).tolist() == [0] * 9
