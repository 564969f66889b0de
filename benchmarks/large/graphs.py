"""Generated graphs with skewed degrees and shuffled ids, whose classes need features and edges."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

_COMMUNITY = 250  # Nodes, on average.
_REACH = {1: 0.7, 30: 0.2}  # The edges that stay among so many communities. Others go anywhere.
_AS_THE_COMMUNITY = 0.75  # The share of nodes that have its class.
_SIGNAL = 2.5  # The length of a class's mean, in deviations of the noise.


class Sizes(NamedTuple):
    nodes: int
    edges: int
    features: int
    classes: int
    train: float
    valid: float


GRAPHS = {
    "products": Sizes(2_449_029, 61_859_140, 100, 47, 0.08, 0.016),
    "million": Sizes(1_000_000, 10_000_000, 64, 20, 0.1, 0.05),
    "classes": Sizes(100_000, 1_000_000, 64, 1000, 0.5, 0.2),
}


def write(name: str, path: Path) -> None:
    """As PyG's arrays, in an `.npz` file."""
    sizes, rng = GRAPHS[name], np.random.default_rng(0)
    count = max(sizes.nodes // _COMMUNITY, 2 * sizes.classes)
    shares = rng.lognormal(0, 0.7, count)
    communities = np.sort(rng.choice(count, sizes.nodes, p=shares / shares.sum()))
    ids, labels = rng.permutation(sizes.nodes), np.empty(sizes.nodes, np.int64)
    usual = rng.permutation(count)[communities] % sizes.classes
    is_usual = rng.random(sizes.nodes) < _AS_THE_COMMUNITY
    labels[ids] = np.where(is_usual, usual, rng.integers(sizes.classes, size=sizes.nodes))
    means = rng.normal(0, _SIGNAL / sizes.features**0.5, (sizes.classes, sizes.features))
    x = rng.standard_normal((sizes.nodes, sizes.features), np.float32)
    x += means.astype(np.float32)[labels]
    parts = np.searchsorted([sizes.train, sizes.train + sizes.valid], rng.random(sizes.nodes))
    masks = {f"{part}_mask": parts == k for k, part in enumerate(("train", "val", "test"))}
    edges = ids[_edges(sizes.edges, communities, rng)]
    np.savez(path, edge_index=edges, x=x, y=labels, **masks)


def _edges(count: int, communities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[2, count], all distinct. Both ends are drawn by a weight with a heavy tail."""
    nodes = len(communities)
    tickets = np.repeat(np.arange(nodes), np.ceil(4 * rng.lognormal(0, 1.1, nodes)).astype(int))
    firsts = np.searchsorted(communities[tickets], np.arange(communities[-1] + 2))
    found = np.zeros(0, np.int64)
    while (missing := count - len(found)) > 0:
        senders = tickets[np.sort(rng.integers(len(tickets), size=missing + count // 10))]
        shares = [*_REACH.values(), 1 - sum(_REACH.values())]
        reach = rng.choice([*_REACH, len(firsts)], len(senders), p=shares)
        low = communities[senders] // reach * reach
        receivers = tickets[rng.integers(firsts[low], firsts.take(low + reach, mode="clip"))]
        pairs = np.minimum(senders, receivers) * nodes + np.maximum(senders, receivers)
        found = np.sort(np.concatenate([found, pairs[senders != receivers]]))
        found = found[np.diff(found, prepend=-1) > 0]
    return np.stack(np.divmod(rng.permutation(found)[:count], nodes))


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
