"""The data with one thing shuffled, so that it tells nothing and still looks as it did."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from jgcn.data import Dataset, edge_columns, matrices, node_types, relations
from jgcn.data.blocks import blanked, columns_of
from jgcn.data.schema import Role

LABELS = "known labels"
_WIDEST_APART, _MOST_RELATIONS = 32, 32  # A wider array is shuffled as a whole.


class Shuffle(NamedTuple):
    """`of` is None for the known labels, which differ from fold to fold."""

    name: str
    kind: str
    of: Callable[[Dataset], Dataset] | None


def shuffles(data: Dataset, left_out: Collection[str]) -> list[Shuffle]:
    """In the order in which they are wanted, if time is short."""
    edges, bind = data.edges, functools.partial
    found = [Shuffle("graph", "graph", bind(_relation, None)), Shuffle(LABELS, "labels", None)]
    for block in data.blocks:
        columns = columns_of([block]) if len(block.features) <= _WIDEST_APART else [block]
        found += [
            Shuffle(own.name, "column", bind(_column, own.features))
            for own in columns
            if own.features and own.name not in (*left_out, node_types.INDICATOR)
        ]
    kind = relations.finest(edges)
    if kind == relations.TYPES:
        sizes = np.bincount(np.maximum(edges.types, 0), minlength=len(edges.type_names))  # type: ignore[arg-type]
        largest = np.argsort(-sizes, kind="stable")[:_MOST_RELATIONS].tolist()
        found += [Shuffle(edges.type_names[k], "relation", bind(_relation, k)) for k in largest]
    names = [block.name for block in edge_columns.blocks(edges)]
    names += _named(data, Role.WEIGHT, "weight") * (edges.weights is not None)
    names += _named(data, Role.EDGE_TIME, "time") * (edges.times is not None)
    found += [Shuffle(n, "edge column", bind(_edge_column, n)) for n in dict.fromkeys(names)]
    if kind and edges.is_directed:
        ways = [*relations.links(edges.take(slice(0)), kind)][: 2 * _MOST_RELATIONS]
        found += [
            Shuffle(relations.title(way, edges), "direction", bind(_direction, way)) for way in ways
        ]
    return found


def labels(data: Dataset, known: np.ndarray) -> Dataset:
    """Those of these nodes, among themselves."""
    shuffled = data.labels.copy()
    shuffled[known] = data.labels[np.random.default_rng(0).permutation(known)]
    return dataclasses.replace(data, labels=shuffled)


def _named(data: Dataset, role: Role, otherwise: str) -> list[str]:
    names = [c.name for table in data.schema for c in table.columns if c.role == role]
    return names[:1] or [otherwise]


def _order(data: Dataset) -> np.ndarray:
    """Of the nodes, each among those of its type."""
    ranges = [own.nodes for own in data.node_types] or [range(data.graph.num_nodes)]
    rng = np.random.default_rng(0)
    return np.concatenate([own.start + rng.permutation(len(own)) for own in ranges], dtype=np.int32)


def _column(positions: range, data: Dataset) -> Dataset:
    features, order = data.features, _order(data)
    if isinstance(features, np.ndarray):
        features, at = features.copy(), slice(positions.start, positions.stop)
        features[:, at] = features[order, at]
        return dataclasses.replace(data, features=features)
    others = blanked(features, [*positions])
    return dataclasses.replace(data, features=others + matrices.canonical(features - others)[order])


def _relation(index: int | None, data: Dataset) -> Dataset:
    """The edges of this type, or all, keep their pattern and join other nodes."""
    edges, order = data.edges, _order(data)
    is_moved = True if index is None else edges.types == index
    senders, receivers = (np.where(is_moved, order[e], e) for e in (edges.senders, edges.receivers))
    edges = dataclasses.replace(edges, senders=senders, receivers=receivers)
    return dataclasses.replace(data, edges=edges)


def _direction(name: str, data: Dataset) -> Dataset:
    """P merges the two directions, and stays."""
    edges = dataclasses.replace(data.edges, renumbered={name: _order(data)})
    return dataclasses.replace(data, edges=edges)


def _edge_column(name: str, data: Dataset) -> Dataset:
    """Among the edges of each type."""
    edges = data.edges
    types = np.zeros(len(edges)) if edges.types is None else edges.types
    order = np.empty(len(edges), int)
    draws = np.random.default_rng(0).random(len(edges))
    order[np.argsort(types, kind="stable")] = np.lexsort((draws, types))
    other = edges.take(order)
    changes: dict[str, Any] = {}
    if name in edges.columns:
        changes["columns"] = {**edges.columns, name: other.columns[name]}
    if name in _named(data, Role.WEIGHT, "weight") or _decides_ties(data, name):
        changes |= {"weights": other.weights, "is_tie": other.is_tie}
    if name in _named(data, Role.EDGE_TIME, "time"):
        changes["times"] = other.times
    return dataclasses.replace(data, edges=dataclasses.replace(edges, **changes))


def _decides_ties(data: Dataset, name: str) -> bool:
    """As a rating does, whose rows of 0 or less are no edges of P."""
    column, is_tie = data.edges.columns.get(name), data.edges.is_tie
    if column is None or is_tie is None or column.dtype.kind not in "iuf":
        return False
    return np.array_equal(~(column <= 0), is_tie)
