"""`Dataset`: one graph with its features, labels and splits."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from typing import Any, NamedTuple

import jax
import numpy as np

from jgcn.graph import Graph
from jgcn.sparse import as_input

UNLABELLED = -1


def task_of(labels: np.ndarray) -> str:
    return "multilabel" if labels.ndim == 2 else "classification"


class Split(NamedTuple):
    """Three disjoint vectors of labelled nodes' indices."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """A node classification task.

    Attributes:
        name: what results call it.
        graph: the graph.
        features: [nodes, features] floats.
        labels: [nodes] class indices, -1 where a node has no label; or, for a multi-label task,
            [nodes, tasks] of 0 and 1.
        splits: one or more. Seed k trains on split k mod `len(splits)`.
        num_classes: the number of logits per node.
        metric: the score that this data is usually reported in: "accuracy" or "roc_auc".
        synthetic_features: the recipe of the features, if they are not the data's own.
        node_ids: [nodes]. What the files call each node: text, or its index where they have no ids.
        class_names: what the files call each class, or each task.
        split: the recipe of `splits`, such as "public" or "random:0.6/0.2/0.2".
        encoding: how the files became arrays, as plain JSON values. Pass it to `load_dataset` to
            encode another graph in the same way.
        notes: sentences on what was dropped, merged or assumed. Warnings begin with "Warning:".
        edge_counts: of the edges as stored: "stored", "repeated", "self_loops" and "dangling".
    """

    name: str
    graph: Graph
    features: np.ndarray
    labels: np.ndarray
    splits: tuple[Split, ...]
    num_classes: int
    metric: str = "accuracy"
    synthetic_features: str | None = None
    node_ids: np.ndarray | None = None
    class_names: tuple[str, ...] = ()
    split: str | None = None
    encoding: dict[str, Any] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    edge_counts: dict[str, int] = dataclasses.field(default_factory=dict)

    @property
    def task(self) -> str:
        """Either "classification" or "multilabel"."""
        return task_of(self.labels)

    @functools.cached_property
    def x(self) -> Any:
        """The features as the models take them fastest. It is a copy, made on first use.

        That is a `SparseMatrix` for sparse features on a CPU, and otherwise an array on the device.
        """
        with jax.ensure_compile_time_eval():  # The first use may be inside `jit`.
            dtype = jax.dtypes.canonicalize_dtype(np.result_type(self.features, np.float32))
            return as_input(self.features, dtype, jax.default_backend() == "cpu")

    @property
    def fingerprint(self) -> str:
        """A hash of all that training sees. Results are reused only while it stays the same.

        It is computed at each use, since the arrays can be changed in place.
        """
        graph = self.graph
        digest = hashlib.sha256(f"{self.num_classes} {graph.normalization}".encode())
        indices = [graph.senders, graph.receivers, self.labels, *sum(self.splits, ())]
        groups: dict[str, list[Any]] = {"<i4": indices, "<f4": [graph.weights, self.features]}
        for dtype, arrays in groups.items():
            for array in arrays:
                digest.update(repr(array.shape).encode())
                digest.update(np.ascontiguousarray(array, dtype).data)
        return digest.hexdigest()[:16]
