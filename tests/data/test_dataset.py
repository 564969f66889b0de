"""A `Dataset` keeps what the files held, and its parts stay in step."""

import dataclasses

import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import jgcn
from jgcn.data import from_networkx, load_dataset

RATINGS = """source,target,weight,kind
a,b,3,sale
b,a,-2,refund
a,b,1,sale
c,ghost,4,sale
c,d,5,gift
Total,,11,
"""
NODES = "id,age,city,label\na,20,Hull,x\nb,30,York,y\nc,40,Hull,x\nd,50,Hull,y\n"


@pytest.fixture
def data(write):
    paths = {"edges": write("e.csv", RATINGS), "nodes": write("n.csv", NODES)}
    return load_dataset(**paths, symmetrize="none")


def test_edges_keep_their_direction_repeats_and_columns(data, edges_of):
    edges = data.edges
    rows = zip(
        *data.node_ids[[edges.senders, edges.receivers]], *edges.columns.values(), strict=True
    )
    assert list(rows) == [
        ("a", "b", 3, "sale"),
        ("b", "a", -2, "refund"),
        ("a", "b", 1, "sale"),
        ("c", "d", 5, "gift"),
    ]
    assert edges_of(data) == {("a", "b"): 1, ("c", "d"): 1}


def test_edges_from_networkx_keep_their_attributes():
    graph = nx.karate_club_graph()
    edges = from_networkx(graph, label="club", synthetic_features="degree").edges
    assert not edges.is_directed and edges.weights is None
    assert edges.columns["weight"].tolist() == [weight for *_, weight in graph.edges(data="weight")]


def test_the_graph_and_the_edges_follow_each_other(data, edges_of):
    gifts = dataclasses.replace(data, edges=data.edges.take(data.edges.columns["kind"] == "gift"))
    assert edges_of(gifts) == {("c", "d"): 1}
    graph = jgcn.Graph.from_edges([0], [3], 4, symmetrize="none", self_loops=False)
    edges = dataclasses.replace(data, graph=graph).edges
    assert (edges.senders.tolist(), edges.receivers.tolist(), edges.columns) == ([0], [3], {})
    assert dataclasses.replace(data, name="other").edges is data.edges


def test_blocks_name_the_features(data):
    assert [block[:3] for block in data.blocks] == [
        ("age", "number", range(1)),
        ("city", "categories", range(1, 3)),
    ]
    (block,) = dataclasses.replace(data, features=np.eye(4)).blocks
    assert block[:3] == ("features", "array", range(4))


def test_sparse_features_stay_sparse(data):
    other = dataclasses.replace(data, features=scipy.sparse.eye(4))
    assert scipy.sparse.issparse(dataclasses.replace(other, name="copy").features)
    np.testing.assert_array_equal(other.dense_features(), np.eye(4))
