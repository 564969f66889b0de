"""`Dataset`: one graph with its features, labels and splits."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import matrices
from jgcn.data.blocks import FeatureBlock, blocks_of
from jgcn.data.edge_table import EdgeTable
from jgcn.data.examples import Graphs, Pairs
from jgcn.data.node_types import NodeType
from jgcn.data.schema import TableSchema
from jgcn.graph import Graph
from jgcn.graph.sparse import SPARSE_BELOW, SparseMatrix

UNLABELLED = -1
GRAPH_OPTIONS = ("symmetrize", "self_loops")  # The part of an encoding that P alone does not show.
DOMINANT_SHARE = 0.9  # Where one class has so many of the labels, accuracy says little.


def task_of(labels: np.ndarray, num_classes: int = 1) -> str:
    if labels.ndim == 2:
        return "multilabel"
    return "regression" if labels.dtype.kind == "f" and num_classes == 1 else "classification"


def is_labelled(labels: np.ndarray, num_classes: int = 1) -> np.ndarray:
    """[nodes] of booleans."""
    if task_of(labels, num_classes) == "regression":
        return ~np.isnan(labels)
    return (labels[:, 0] if labels.ndim == 2 else labels) >= 0


class Split(NamedTuple):
    """Three disjoint vectors of labelled nodes' indices. The last two may be empty."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


class Derivation(NamedTuple):
    """Features that `apply` has made of `base`, and so must make anew of an earlier graph."""

    base: Dataset
    apply: Callable[[Dataset], matrices.Matrix]


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """A graph whose nodes have labels to predict.

    Attributes:
        name: what results call it.
        graph: P, which is derived from `edges`. Replace either, and the other follows.
        features: [nodes, features] floats: a NumPy array, or a SciPy CSR array where the data is
            sparse.
        labels: [nodes] class indices, -1 where a node has no label; or, for a multi-label task,
            [nodes, tasks] of 0 and 1, with a row of -1 where a node has no label; or, for
            regression, [nodes] of floats, with NaN for none.
        splits: one or more. Seed k trains on split k mod `len(splits)`.
        num_classes: the number of outputs per node, which is 1 for regression.
        metric: the score that this data is usually reported in, such as "accuracy".
        synthetic_features: the recipe of the features, if they are not the data's own.
        node_ids: [nodes]. What the files call each node: text, or its index where they have no ids.
        typed_ids: the predicted nodes' ids as DataFrames had them, unless that is as text.
        class_names: what the files call each class, or each task.
        split: the recipe of `splits`, such as "public" or "random:0.6/0.2/0.2".
        encoding: how the files became arrays, as plain JSON values. Pass it to `load_dataset` to
            encode another graph in the same way.
        notes: sentences on what was dropped, merged or assumed. Warnings begin with "Warning:".
        edge_counts: of the edges as stored: "stored", "repeated", "self_loops" and "dangling".
        groups: [nodes] of integers, if some nodes are not independent, as copies are not. Those of
            one group never choose the epoch for each other.
        default_splits: the `splits` that loading drew, if neither the data nor the user gave any.
        edges: as the data has them, with their direction and their columns.
        blocks: which features came from which column. Features of another width are one block.
        schema: how each table was read.
        node_types: if there are several. The first is predicted, and its nodes come first.
        times: [nodes], when each came, with NaN where that is not known. Dates are in seconds.
        is_split_by_time: whether each part of a split sees the graph only as it stood at the time
            of its last node.
        examples: the pairs of nodes or the whole graphs that `labels` and `splits` then count in
            place of the nodes.
    """

    name: str
    graph: Graph
    features: matrices.Matrix = dataclasses.field(repr=False)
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
    groups: np.ndarray | None = None
    default_splits: tuple[Split, ...] = dataclasses.field(default=(), repr=False)
    edges: EdgeTable = dataclasses.field(default=None, repr=False)  # type: ignore[assignment]
    blocks: tuple[FeatureBlock, ...] = dataclasses.field(default=(), repr=False)
    schema: tuple[TableSchema, ...] = dataclasses.field(default=(), repr=False)
    node_types: tuple[NodeType, ...] = ()
    times: np.ndarray | None = dataclasses.field(default=None, repr=False)
    is_split_by_time: bool = False
    typed_ids: np.ndarray | None = dataclasses.field(default=None, repr=False)
    examples: Pairs | Graphs | None = dataclasses.field(default=None, repr=False)
    _derivation: Derivation | None = dataclasses.field(default=None, repr=False)
    # The two as they last agreed, which shows the one that `dataclasses.replace` has changed.
    _agreed: tuple[EdgeTable, Graph] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        is_sparse = scipy.sparse.issparse(self.features)
        features = matrices.canonical(self.features) if is_sparse else np.asarray(self.features)
        blocks, types, width = self.blocks, self.node_types, features.shape[1]
        if sum(len(block.features) for block in blocks) != width:
            blocks = blocks_of({}, width)
            types = tuple(own._replace(features=range(width)) for own in types)
        edges, graph = self._agreeing()
        vars(self).update(features=features, blocks=blocks, node_types=types)
        vars(self).update(edges=edges, graph=graph, _agreed=(edges, graph))

    def _agreeing(self) -> tuple[EdgeTable, Graph]:
        edges, graph = self._agreed or (None, None)
        if self.edges is None or (self.edges is edges and self.graph is not graph):
            return EdgeTable.of(self.graph), self.graph
        if self.graph is graph and self.edges is not edges:
            return self.edges, graph_of(self, self.edges, self.graph.num_nodes)
        return self.edges, self.graph

    @property
    def num_predicted(self) -> int:
        """The number of nodes of the type that has labels. They come first."""
        return len(self.node_types[0].nodes) if self.node_types else self.graph.num_nodes

    def dense_features(self) -> np.ndarray:
        """`features` as a NumPy array, if that fits in memory."""
        fix = "Use data.x, which on a CPU stays sparse, or data.features."
        return matrices.dense(f"{self.name}: dense features", self.features, fix)

    @property
    def task(self) -> str:
        """One of "classification", "multilabel", "regression" and "link"."""
        return "link" if self.predicts == "link" else task_of(self.labels, self.num_classes)

    @property
    def predicts(self) -> str:
        """One of "node", "link" and "graph"."""
        return self.examples.kind if self.examples else "node"

    @property
    def is_labelled(self) -> np.ndarray:
        """[nodes] of booleans."""
        return is_labelled(self.labels, self.num_classes)

    @functools.cached_property
    def x(self) -> Any:
        """The features as the models take them fastest. It is a copy, made on first use.

        That is a `SparseMatrix` for sparse features on a CPU, and otherwise an array on the device.
        """
        with jax.ensure_compile_time_eval():  # The first use may be inside `jit`.
            dtype = np.result_type(self.features.dtype, np.float32)
            on_cpu = jax.default_backend() == "cpu"
            x = as_input(self, jax.dtypes.canonicalize_dtype(dtype), on_cpu)
            return x if isinstance(x, SparseMatrix) else x.copy()

    @property
    def fingerprint(self) -> str:
        """A hash of all that training sees. Results are reused only while it stays the same.

        It is computed at each use, since the arrays can be changed in place.
        """
        digest, features = _all_but_features(self), self.features
        if isinstance(features, np.ndarray) and not matrices.is_vast(features):
            return _finished(digest, matrices.blocks(features))
        quick = _finished(digest, matrices.entries(features))
        if matrices.is_vast(features):
            return quick
        known = vars(self).setdefault("_fingerprints", {})  # Hashing the zeros can take seconds.
        if quick not in known:
            known[quick] = _finished(digest, matrices.blocks(features))
        return known[quick]


def check_dataset(what: str, given: object) -> None:
    """Refuses anything else, with the call that makes a `Dataset` of it."""
    if isinstance(given, Dataset):
        return
    is_path = isinstance(given, str | os.PathLike)
    fix = "jgcn.load_dataset(PATH)" if is_path else "jgcn.data.from_pandas(edges, nodes)"
    raise InputError(
        f"{what} takes a Dataset, got {type(given).__name__}. Make one with {fix}, or see the "
        "other converters in jgcn.data."
    )


def check_of_nodes(what: str, dataset: Dataset) -> None:
    if dataset.examples:
        raise InputError(
            f"{what} is for the labels of nodes, and in {dataset.name} {dataset.predicts}s are "
            "predicted. Those have depth_sweep, diagnose and predict."
        )


def one_or_several(what: str, given: Any) -> list[Dataset]:
    datasets = list(given) if isinstance(given, list | tuple) and given else [given]
    for one in datasets:
        check_dataset(what, one)
    return datasets


def graph_of(dataset: Dataset, edges: EdgeTable, num_nodes: int) -> Graph:
    """P of other edges, made as the data's was."""
    options = {name: value for name, value in dataset.encoding.items() if name in GRAPH_OPTIONS}
    return edges.to_graph(num_nodes, normalization=dataset.graph.normalization, **options)


def unlabelled(dataset: Dataset) -> np.ndarray:
    """The nodes that are to get a label."""
    return np.flatnonzero(~dataset.is_labelled[: dataset.num_predicted])


def quick_fingerprint(dataset: Dataset) -> str:
    """Another hash than `fingerprint`, of the same things, which visits no zero of sparse ones."""
    features = dataset.features
    is_sparse = matrices.count_nonzero(features) < SPARSE_BELOW * math.prod(features.shape)
    arrays = matrices.entries(features) if is_sparse else matrices.blocks(features)
    return _finished(_all_but_features(dataset), arrays)


def class_names(dataset: Dataset) -> list[str]:
    """The classes' own, or else their indices."""
    return list(dataset.class_names or map(str, range(dataset.num_classes)))


def groups_of(dataset: Dataset, nodes: np.ndarray) -> np.ndarray:
    return nodes if dataset.groups is None else dataset.groups[nodes]


def as_input(dataset: Dataset, dtype: Any, allow_sparse: bool) -> Any:
    """Puts the features on the device, as a `SparseMatrix` if that multiplies faster."""
    features = dataset.features
    if allow_sparse and matrices.count_nonzero(features) < SPARSE_BELOW * math.prod(features.shape):
        matrix = SparseMatrix.from_scipy(features)
        return matrix.with_values(matrix.values.astype(dtype))
    fix = (
        "They stay sparse on a CPU (--platform=cpu, without --graph_shards), for a built-in model "
        "or one that sets sparse_input = True."
    )
    features = matrices.dense(f"{dataset.name}: dense features", features, fix)
    return jax.device_put(np.asarray(features, dtype))


def _all_but_features(dataset: Dataset) -> Any:
    graph = dataset.graph
    digest = hashlib.sha256(f"{dataset.num_classes} {graph.normalization}".encode())
    indices = [graph.senders, graph.receivers, dataset.labels, *sum(dataset.splits, ())]
    groups: dict[str, list[Any]] = {"<i4": indices, "<f4": [graph.weights]}
    if dataset.task == "regression":
        groups["<f8"] = [np.nan_to_num(groups["<i4"].pop(2), nan=np.inf)]
    if dataset.examples:
        groups["<i4"].append(dataset.examples.indices)
    if dataset.is_split_by_time:
        edges = dataset.edges
        dated = [dataset.times, edges.senders, edges.receivers, edges.times]
        groups.setdefault("<f8", []).extend(np.nan_to_num(a) for a in dated if a is not None)
    for dtype, arrays in groups.items():
        for array in arrays:
            digest.update(repr(array.shape).encode())
            digest.update(np.ascontiguousarray(array, dtype).data)
    digest.update(repr(tuple(map(int, dataset.features.shape))).encode())
    return digest


def _finished(digest: Any, arrays: Iterable[np.ndarray]) -> str:
    digest = digest.copy()
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()[:16]
