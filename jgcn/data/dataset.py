"""`Dataset`: one graph with its features, labels and splits."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from typing import Any, NamedTuple

import numpy as np

from jgcn.graph import Graph

UNLABELLED = -1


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

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of all that training sees. Results are reused only while it stays the same."""
        graph = self.graph
        digest = hashlib.sha256(f"{self.num_classes} {graph.normalization}".encode())
        indices = [graph.senders, graph.receivers, self.labels, *sum(self.splits, ())]
        groups: dict[str, list[Any]] = {"<i4": indices, "<f4": [graph.weights, self.features]}
        for dtype, arrays in groups.items():
            for array in arrays:
                digest.update(repr(array.shape).encode())
                digest.update(np.ascontiguousarray(array, dtype).data)
        return digest.hexdigest()[:16]
