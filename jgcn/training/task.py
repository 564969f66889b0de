"""A data set as the arrays that a training program takes as an argument."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.data import Dataset
from jgcn.errors import InputError
from jgcn.graph import Graph
from jgcn.sparse import SparseMatrix

# With fewer non-zero features than this share, the sparse product beats the dense one.
SPARSE_BELOW = 0.15


class Subset(NamedTuple):
    """Labelled nodes, padded to one length over the splits.

    Attributes:
        nodes: [n] indices.
        labels: [n] classes, or [n, tasks] of 0 and 1.
        present: [n]. False marks padding.
    """

    nodes: jax.Array
    labels: jax.Array
    present: jax.Array


class Subsets(NamedTuple):
    train: Subset
    valid: Subset
    test: Subset


class Task(NamedTuple):
    """The graph, the model's input, and the subsets, each with a leading axis over the splits."""

    graph: Graph
    features: Any
    splits: Subsets

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, dtype: Any = jnp.float32, allow_sparse: bool = True
    ) -> "Task":
        if not dataset.splits or not all(len(s.train) and len(s.valid) for s in dataset.splits):
            raise InputError(f"{dataset.name} lacks training or validation nodes. Choose a split.")
        features: Any = dataset.features
        if allow_sparse and np.count_nonzero(features) < SPARSE_BELOW * features.size:
            matrix = SparseMatrix.from_scipy(features)
            features = matrix.with_values(matrix.values.astype(dtype))
        else:
            features = jax.device_put(np.asarray(features, dtype))
        parts = (_subset(nodes, dataset.labels) for nodes in zip(*dataset.splits, strict=True))
        return cls(dataset.graph, features, jax.device_put(Subsets(*parts)))

    def split_of(self, seed: jax.Array) -> Subsets:
        """Seed k trains on split k mod n."""
        count = len(self.splits.train.nodes)
        return jax.tree.map(lambda part: part[seed % count if count > 1 else 0], self.splits)


def _subset(splits: Sequence[np.ndarray], labels: np.ndarray) -> Subset:
    lengths = np.array([len(nodes) for nodes in splits])
    present = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    nodes = np.zeros(present.shape, np.int32)
    nodes[present] = np.concatenate(splits)
    return Subset(nodes, np.maximum(labels[nodes], 0).astype(np.int32), present)  # type: ignore[arg-type]
