"""A data set as the arrays that a training program takes as an argument."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.data import Dataset, Split
from jgcn.errors import InputError
from jgcn.graph import Graph
from jgcn.sparse import MAX_INDEX, SparseMatrix

# With fewer non-zero features than this share, the sparse product beats the dense one.
SPARSE_BELOW = 0.15


class Subset(NamedTuple):
    """Labelled nodes, padded to one length over the splits.

    Attributes:
        nodes: [n] indices, or None for all nodes in their order.
        labels: [n] classes, or [n, tasks] of 0 and 1.
        present: [n]. False marks padding. [k, n] makes k subsets of the same nodes.
    """

    nodes: Any
    labels: jax.Array
    present: jax.Array


class Subsets(NamedTuple):
    """One split.

    Attributes:
        scored: the three subsets one after another, with `present` of shape [3, n].
        train_hops: [all nodes]. How many multiplications by P carry each to a training node. None
            where the subsets are masks over all nodes.
        scored_hops: the same, to any node of the three subsets.
    """

    train: Subset
    valid: Subset
    test: Subset
    scored: Subset
    train_hops: Any
    scored_hops: Any


class Task(NamedTuple):
    """The graph, the model's input, and the subsets, each with a leading axis over the splits."""

    graph: Graph
    features: Any
    splits: Subsets

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        dtype: Any = jnp.float32,
        allow_sparse: bool = True,
        masks: bool = False,
    ) -> "Task":
        """With `masks`, each subset has a row for every node, so that no row is gathered."""
        if not dataset.splits or not all(len(s.train) and len(s.valid) for s in dataset.splits):
            raise InputError(f"{dataset.name} lacks training or validation nodes. Choose a split.")
        graph, features = dataset.graph, cast(Any, dataset.features)
        if jnp.dtype(dtype) == np.float64 and graph.operator.dtype != np.float64:
            # The data was loaded in 32-bit mode, which rounded P.
            edges = graph.senders, graph.receivers, graph.num_nodes, graph.weights
            graph = Graph.from_edges(
                *edges, "none", False, graph.normalization, node_mask=graph.node_mask
            )
        if allow_sparse and np.count_nonzero(features) < SPARSE_BELOW * features.size:
            matrix = SparseMatrix.from_scipy(features)
            features = matrix.with_values(matrix.values.astype(dtype))
        else:
            features = jax.device_put(np.asarray(features, dtype))
        lengths = np.max([[max(len(nodes), 1) for nodes in split] for split in dataset.splits], 0)
        splits = [
            _masks(dataset, split) if masks else _subsets(dataset, split, lengths)
            for split in dataset.splits
        ]
        return cls(graph, features, jax.device_put(jax.tree.map(lambda *a: np.stack(a), *splits)))

    def split_of(self, seed: jax.Array) -> Subsets:
        """Seed k trains on split k mod n."""
        count = len(self.splits.train.labels)
        return jax.tree.map(lambda part: part[seed % count if count > 1 else 0], self.splits)


def _subsets(dataset: Dataset, split: Split, lengths: np.ndarray) -> Subsets:
    def subset(nodes: np.ndarray, present: np.ndarray) -> Any:
        labels: Any = np.maximum(dataset.labels[nodes], 0).astype(np.int32)
        return Subset(nodes.astype(np.int32), labels, present)  # type: ignore[arg-type]

    parts = [
        subset(
            np.append(nodes, np.full(n - len(nodes), split.train[0])).astype(int),
            np.arange(n) < len(nodes),
        )
        for nodes, n in zip(split, lengths, strict=True)
    ]
    nodes, _, present = map(np.concatenate, zip(*parts, strict=True))
    scored = subset(nodes, present & (np.repeat(range(3), lengths) == np.arange(3)[:, None]))
    return Subsets(
        *parts, scored, hops_to(dataset.graph, split.train), hops_to(dataset.graph, nodes)
    )  # type: ignore[call-arg]


def _masks(dataset: Dataset, split: Split) -> Subsets:
    labels: Any = np.maximum(dataset.labels, 0).astype(np.int32)
    present: Any = np.stack([np.bincount(nodes, minlength=len(labels)) > 0 for nodes in split])
    train, valid, test = (Subset(None, labels, row) for row in present)
    return Subsets(train, valid, test, Subset(None, labels, present), None, None)


def hops_to(graph: Graph, targets: np.ndarray) -> Any:
    """For each node, the fewest multiplications by P that carry its state to one of `targets`."""
    from scipy.sparse.csgraph import dijkstra

    sources = np.unique(targets)
    if len(sources) == graph.num_nodes:
        return np.zeros(graph.num_nodes, np.int32)
    hops = dijkstra(graph.operator.to_scipy(), indices=sources, unweighted=True, min_only=True)
    return np.minimum(hops, MAX_INDEX).astype(np.int32)
