"""Random data with the sizes of real data sets. Every process makes the same."""

import functools
from typing import NamedTuple

import numpy as np

import jgcn
from jgcn.data.catalogue import ENTRIES, Shape


class Recipe(NamedTuple):
    """What the catalogue does not say of a data set.

    Attributes:
        tail: degrees fall with this power of their rank, which gives about the real largest one.
        density: the share of the features that are not zero.
        split: the shares of the training, validation and test nodes.
        small_nodes: the size on a CPU.
    """

    tail: float
    density: float
    split: tuple[float, float, float]
    small_nodes: int


RECIPES = {
    "cora": Recipe(0.58, 0.0127, (0.0517, 0.1846, 0.3693), 500),
    "tolokers": Recipe(0.43, 1, (0.5, 0.25, 0.25), 1_000),
    "ogbn-arxiv": Recipe(0.67, 1, (0.537, 0.176, 0.287), 4_000),
}


def shape(name: str, small: bool) -> Shape:
    """A small one keeps the mean degree."""
    if name == "star":
        nodes = 5_000 if small else 200_000
        return Shape(nodes, 3 * nodes - 2, 0, 0)
    real = ENTRIES[name].shape
    assert real
    nodes = RECIPES[name].small_nodes if small else real.nodes
    edges = (real.entries - real.nodes) // 2 * nodes // real.nodes
    return real._replace(nodes=nodes, entries=2 * edges + nodes)


@functools.cache
def graph(name: str, small: bool) -> "jgcn.Graph":
    nodes, entries, *_ = shape(name, small)
    if name == "star":
        return jgcn.Graph.from_edges(np.arange(1, nodes), np.zeros(nodes - 1, int), nodes)
    rng, edges = np.random.default_rng(0), (entries - nodes) // 2
    shares = np.arange(1, nodes + 1) ** -RECIPES[name].tail
    shares, pairs = shares / shares.sum(), np.zeros(0, np.int64)
    while len(pairs) < edges:
        low, high = np.sort(rng.choice(nodes, (2, edges * 5 // 4), p=shares), axis=0)
        pairs = np.union1d(pairs, (low * nodes + high)[low < high])
    senders, receivers = np.divmod(rng.permutation(pairs)[:edges], nodes)
    order = rng.permutation(nodes)  # Or the hubs would lie together in memory.
    return jgcn.Graph.from_edges(order[senders], order[receivers], nodes)


def dataset(name: str, small: bool) -> "jgcn.Dataset":
    recipe, (nodes, _, width, classes, *_) = RECIPES[name], shape(name, small)
    rng = np.random.default_rng(1)
    if recipe.density < 1:
        features = (rng.random((nodes, width)) < recipe.density).astype(np.float32)
    else:
        features = rng.standard_normal((nodes, width), np.float32)
    ends = np.rint(np.cumsum(recipe.split) * nodes).astype(int)
    split = jgcn.data.Split(*map(np.sort, np.split(rng.permutation(nodes), ends)[:3]))
    labels = rng.integers(classes, size=nodes)
    return jgcn.Dataset(f"{name}-shaped", graph(name, small), features, labels, (split,), classes)
