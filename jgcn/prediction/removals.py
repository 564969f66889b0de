"""A graph without one of the things that a node's prediction may rest on."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jgcn.data import Dataset, matrices
from jgcn.data.dataset import graph_of

_NONE = np.zeros(0, np.int64)


class Kind(enum.StrEnum):
    COLUMN = "column"
    NEIGHBOURS_COLUMN = "neighbours' column"
    NEIGHBOUR = "neighbour"
    RELATION = "relation"
    KNOWN_LABEL = "known label"


class Removal(NamedTuple):
    """
    Attributes:
        node: the neighbour, or the node whose label is hidden.
        nodes: those whose `features` get the `usual` values.
        edges: the rows of the edge table that go.
    """

    name: Any
    kind: Kind
    node: int | None = None
    nodes: np.ndarray = _NONE
    features: range = range(0)
    usual: np.ndarray = _NONE
    edges: np.ndarray = _NONE

    @property
    def labels(self) -> list[int]:
        return [self.node] if self.kind == Kind.KNOWN_LABEL and self.node is not None else []


def without(
    data: Dataset, known: np.ndarray, removals: Sequence[Removal]
) -> tuple[Dataset, np.ndarray]:
    """The data without all of these, and the nodes whose labels are still known."""
    gone = np.concatenate([_NONE, *(own.edges for own in removals)])
    edges = (
        data.edges.take(np.delete(np.arange(len(data.edges)), gone)) if len(gone) else data.edges
    )
    features = _replaced(data.features, [(own.nodes, own) for own in removals])
    hidden = [node for own in removals for node in own.labels]
    if features is not data.features or edges is not data.edges:
        data = dataclasses.replace(data, features=features, edges=edges)
    return data, known[~np.isin(known, hidden)]


def copies(
    data: Dataset, known: np.ndarray, nodes: np.ndarray, removals: Sequence[Removal]
) -> tuple[Dataset, np.ndarray]:
    """As `without`, for a graph of unjoined copies of the subgraph on these nodes, which ascend.

    Each copy lacks one removal, and a last lacks none. The k-th copy of `nodes[i]` is the node
    `i * (len(removals) + 1) + k`.
    """
    count, places = len(removals) + 1, np.full(data.graph.num_nodes, -1)
    places[nodes] = count * np.arange(len(nodes))
    rows = np.flatnonzero((places[data.edges.senders] >= 0) & (places[data.edges.receivers] >= 0))
    kept_rows = [*(np.setdiff1d(rows, own.edges, assume_unique=True) for own in removals), rows]
    edges = data.edges.take(np.concatenate(kept_rows))
    copy = np.repeat(np.arange(count), [*map(len, kept_rows)])
    senders, receivers = (
        (places[e] + copy).astype(np.int32) for e in (edges.senders, edges.receivers)
    )
    edges = dataclasses.replace(edges, senders=senders, receivers=receivers)

    def in_copy(k: int, own: Any) -> np.ndarray:
        return (found := places[own])[found >= 0] + k

    every = np.repeat(nodes, count)
    changes = [(in_copy(k, own.nodes), own) for k, own in enumerate(removals)]
    is_known = np.isin(every, known)
    for k, own in enumerate(removals):
        is_known[in_copy(k, own.labels)] = False
    ids = every if data.node_ids is None else data.node_ids[every]
    types = tuple(
        own._replace(nodes=range(*np.searchsorted(every, [own.nodes.start, own.nodes.stop])))
        for own in data.node_types
    )
    joined = dataclasses.replace(
        data,
        graph=graph_of(data, edges, len(every)),
        edges=edges,
        features=_replaced(data.features[every], changes),
        labels=data.labels[every],
        times=None if data.times is None else data.times[every],
        node_ids=ids,
        node_types=types,
        splits=(),
        typed_ids=None,
        groups=None,
    )
    return joined, np.flatnonzero(is_known)


def _replaced(
    features: matrices.Matrix, changes: Sequence[tuple[np.ndarray, Removal]]
) -> matrices.Matrix:
    """Each change gives some rows a removal's usual values. No two have a cell in common."""
    changes = [(rows, own) for rows, own in changes if len(rows)]
    if not changes:
        return features
    if isinstance(features, np.ndarray):
        features = features.copy()
        for rows, own in changes:
            features[rows, own.features.start : own.features.stop] = own.usual
        return features
    cells = []
    for rows, own in changes:
        old = features[rows][:, own.features.start : own.features.stop].tocoo()
        filled = np.flatnonzero(own.usual)
        at = np.repeat(rows, len(filled)), np.tile(filled, len(rows)) + own.features.start
        new = np.tile(own.usual[filled], len(rows))
        cells.append(((rows[old.row], old.col + own.features.start, old.data), (*at, new)))

    def matrix(parts: Any) -> scipy.sparse.csr_array:
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return scipy.sparse.csr_array((values, (rows, columns)), features.shape, features.dtype)

    old, new = map(matrix, zip(*cells, strict=True))
    return features - old + new
