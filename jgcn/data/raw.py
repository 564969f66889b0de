"""`RawData`: a graph as its files have it, and the checks that readers share."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import limits
from jgcn.data.dataset import Split
from jgcn.data.schema import TableSchema


@dataclasses.dataclass
class RawData:
    """What a reader returns. `assemble` checks it and makes a `Dataset` of it.

    Attributes:
        source: what messages call the data.
        undirected: whether each stored edge stands for both directions.
        labels: [nodes] class indices (negative or NaN for none) or class names ("" for none), or
            [nodes, tasks] of 0 and 1 (a row of -1 for none).
        class_names: the names of class indices.
        full_split: Planetoid's split with all spare nodes in training.
        times: [nodes] numbers by the name of their column, for a split by time.
        node_times: [nodes], when each came: the split's times, or else those of a usual column.
        edge_columns: [edges] each, by name. `spent_columns` are those that are no features.
        edge_types: [edges] of text.
        parts: where nodes have types, each type's nodes without edges, the predicted type first.
            The nodes of the whole are theirs, one type after another.
        schema: of the tables, whose features `assemble` fills in.
        unused_weights: [edges], that the source has and the user did not ask for.
        by_number: if a file's rows follow a node table whose ids are row numbers in another
            order, by "features" or "labels": that file's name, and each node's number from 0.
        dangling: how many edges of `edge_source` were dropped for naming `unknown_ids`.
        listed: [nodes], whether anything but an edge names the node. By default, its label.
        guessed_ends: whether other columns could have been the edges' ends.
        unread: files or fields that were left out, and `how_to_read` a sentence on using them.
        graph_ids: [nodes], the graph that each is in, if there are several.
        noun: what messages call a row.
        encoding: the reader's part of `Dataset.encoding`.
    """

    source: str
    num_nodes: int
    senders: np.ndarray
    receivers: np.ndarray
    weights: np.ndarray | None = None
    undirected: bool = False
    features: np.ndarray | scipy.sparse.csr_array | None = None
    labels: np.ndarray | None = None
    class_names: Sequence[str] = ()
    node_ids: np.ndarray | None = None
    splits: Sequence[Split] = ()
    full_split: Split | None = None
    times: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    metric: str = "accuracy"
    edge_columns: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    spent_columns: Sequence[str] = ()
    edge_types: np.ndarray | None = None
    edge_times: np.ndarray | None = None
    node_times: np.ndarray | None = None
    parts: dict[str, RawData] = dataclasses.field(default_factory=dict)
    schema: tuple[TableSchema, ...] = ()
    unused_weights: np.ndarray | None = None
    by_number: dict[str, tuple[str, np.ndarray]] = dataclasses.field(default_factory=dict)
    edge_source: str = ""
    dangling: int = 0
    unknown_ids: Sequence[str] | np.ndarray = ()
    listed: np.ndarray | None = None
    guessed_ends: bool = False
    unread: Sequence[str] = ()
    how_to_read: str = ""
    graph_ids: np.ndarray | None = None
    noun: str = "node"
    encoding: dict[str, Any] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def node(self, index: Any) -> str:
        """Names a node in a message."""
        return f"{self.noun} {index if self.node_ids is None else repr(str(self.node_ids[index]))}"


def checked_indices(what: str, values: np.ndarray, size: int) -> np.ndarray:
    """Returns `values` as an int32 vector, if all lie in `range(size)`."""
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        raise InputError(
            f"{what} must be a vector of integers, but is {values.dtype} of shape {values.shape}."
        )
    if values.size and (values.min() < 0 or values.max() >= size):
        first = np.argmax((values < 0) | (values >= size))
        raise InputError(
            f"{what}: entry {first + 1:,} is {values[first]}, outside 0 to {size - 1:,}. Indices "
            "count from 0, and all parts must belong to the same graph."
        )
    return values.astype(np.int32, copy=False)


def checked_csr(
    what: str, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: np.ndarray
) -> scipy.sparse.csr_array:
    """Builds a CSR matrix from untrusted parts. SciPy's own code does not check its bounds."""
    if (
        shape.shape != (2,)
        or shape.dtype.kind not in "iu"
        or not 0 <= min(shape) <= max(shape) < 2**31
    ):
        raise InputError(f"{what} has the shape {shape}. It must be two sizes below 2³¹.")
    indices = checked_indices(f"{what}, column indices", indices, int(shape[1]))
    indptr = checked_indices(f"{what}, row pointers", indptr, len(indices) + 1)
    if not (
        data.dtype.kind in "biuf"
        and data.shape == indices.shape
        and len(indptr) == int(shape[0]) + 1
        and (indptr[0], indptr[-1]) == (0, len(indices))
        and (np.diff(indptr) >= 0).all()
    ):
        raise InputError(f"{what} is not a valid CSR matrix: its parts disagree. Save it again.")
    data = data.astype(np.result_type(data.dtype, np.float32))
    return scipy.sparse.csr_array((data, indices, indptr), shape=tuple(shape.tolist()))


def dense(what: str, features: Any) -> np.ndarray:
    """Returns a dense or sparse matrix as a dense float32 one, if that fits in memory."""
    if features.ndim != 2 or features.dtype.kind not in "biuf":
        raise InputError(
            f"{what} must be numbers of shape [nodes, features], but are {features.dtype} of shape "
            f"{features.shape}."
        )
    limits.check_dense(what, features.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        if scipy.sparse.issparse(features):
            return features.astype(np.float32).toarray()
        return np.ascontiguousarray(features, np.float32)


def splits_from_masks(what: str, masks: Sequence[np.ndarray], num_nodes: int) -> list[Split]:
    """Takes the training, validation and test masks, each [nodes] or [splits, nodes]."""
    masks = [np.atleast_2d(mask) for mask in masks]
    for mask in masks:
        is_mask = mask.dtype.kind in "biuf" and np.isin(mask, (0, 1)).all()
        if mask.shape != (len(masks[0]), num_nodes) or not is_mask:
            raise InputError(
                f"{what}: each mask must hold a 0 or 1 for each of the {num_nodes:,} nodes, but "
                f"one is {mask.dtype} of shape {mask.shape}. Use the split of this graph."
            )
    return [Split(*map(np.flatnonzero, parts)) for parts in zip(*masks, strict=True)]
