"""The edges kept apart by direction or by type, as a model's operators."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import edge_columns
from jgcn.data.dataset import Dataset
from jgcn.data.edge_table import EdgeTable
from jgcn.graph import Graph

DIRECTION, TYPES = "direction", "types"
_MOST_TYPES = 128
_ONE_WAY = 0.01  # With fewer of its pairs joined one way only, a graph has no direction.


class Links(NamedTuple):
    """One operator's edges, along which senders reach receivers, and their `rows` in the table."""

    senders: np.ndarray
    receivers: np.ndarray
    rows: np.ndarray


def links(edges: EdgeTable, relations: str) -> dict[str, Links]:
    """By direction they are "in" and "out". By type they have its name, and "NAME reversed".

    An undirected table has one operator for each type, and a table without types the type "edges".
    """
    if relations == DIRECTION and not edges.is_directed:
        raise InputError(
            "relations=direction needs directed edges, and these are undirected. Give a directed "
            "graph, or leave it out."
        )
    by_name = {"edges": np.arange(len(edges))}
    if relations == TYPES and edges.types is not None:
        by_name = {n: np.flatnonzero(edges.types == k) for k, n in enumerate(edges.type_names)}
    found: dict[str, Links] = {}
    for name, rows in by_name.items():
        forward = Links(edges.senders[rows], edges.receivers[rows], rows)
        backward = Links(forward.receivers, forward.senders, rows)
        if relations == DIRECTION:
            found |= {"in": forward, "out": backward}
        elif edges.is_directed:
            found |= {name: forward, f"{name} reversed": backward}
        else:
            apart = forward.senders != forward.receivers
            found[name] = Links(*map(np.append, forward, (part[apart] for part in backward)))
    for name in found.keys() & edges.renumbered.keys():
        senders, receivers, rows = found[name]
        found[name] = Links(
            edges.renumbered[name][senders], edges.renumbered[name][receivers], rows
        )
    return found


def title(name: str, edges: EdgeTable) -> str:
    """Of one of `links`, as the node that receives along it has it."""
    if name in ("in", "out") and name not in edges.type_names:
        return f"edges, {'incoming' if name == 'in' else 'outgoing'}"
    if not edges.is_directed:
        return name
    is_forward = name in (*edges.type_names, "edges")
    return f"{name}, incoming" if is_forward else f"{name.removesuffix(' reversed')}, outgoing"


def finest(edges: EdgeTable) -> str | None:
    """The `relations` that keep the most apart, or None if P merges nothing."""
    if 1 < len(edges.type_names) <= _MOST_TYPES:
        return TYPES
    return DIRECTION if edges.reciprocity() < 1 - _ONE_WAY else None


def fingerprint(edges: EdgeTable) -> str:
    """A hash of all that the edges hold, of which `Dataset.fingerprint` covers P alone."""
    digest = hashlib.sha256(json.dumps([edges.is_directed, edges.type_names]).encode())
    arrays = [edges.senders, edges.receivers, edges.weights, edges.is_tie, edges.types, edges.times]
    for array in (*arrays, *(edge_columns.values(edges, step) for step in edges.plan)):
        for block in () if array is None else np.array_split(array, 1 + len(array) // 2**18):
            digest.update(np.nan_to_num(block.astype("<f8"), nan=np.inf).tobytes())
        digest.update(b";")
    return digest.hexdigest()[:16]


class Operators(NamedTuple):
    """What a model asks of the graph beyond P, by its fields `relations` and `edge_input`."""

    relations: str | None = None
    with_columns: bool = False

    @classmethod
    def of(cls, model: object, settings: Mapping[str, Any] = {}) -> Operators:
        """Of a model, or of a class with these settings."""
        relations, edge_input = (
            settings.get(name, getattr(model, name, None)) for name in ("relations", "edge_input")
        )
        is_asked = isinstance(relations, str) and relations in (DIRECTION, TYPES)
        return cls(relations, edge_input == "columns") if is_asked else cls()

    def check(self, dataset: Dataset) -> None:
        edges = dataset.edges
        if self.relations:
            links(edges.take(slice(0)), self.relations)
        if self.relations == TYPES and len(edges.type_names) > _MOST_TYPES:
            raise InputError(
                f"{dataset.name} has {len(edges.type_names):,} types of edge, and relations=types "
                f"takes {_MOST_TYPES}. Join the rare ones, or give relations=direction."
            )
        if self.with_columns and not edges.plan:
            raise InputError(
                f"The edges of {dataset.name} have no columns of numbers or categories. Leave out "
                "edge_input."
            )

    def graph(self, dataset: Dataset) -> Graph:
        """The data's, with its `relations`. Its P joins whatever any of those does."""
        if not self.relations:
            return dataset.graph
        self.check(dataset)
        graph, edges = dataset.graph, dataset.edges.ties()
        if edges.weights is not None:
            edges = edges.take(edges.weights > 0)
        if edges.is_directed and not graph.operator.symmetric:
            graph = edges.to_graph(graph.num_nodes, normalization=graph.normalization)
        # Between nodes of two types, only the mean is on the scale of what it averages.
        is_mean = self.relations == TYPES and graph.normalization == "symmetric"
        normalization = "random_walk" if is_mean else graph.normalization
        cells = edge_columns.scaled(edges) if self.with_columns else None

        def operator(own: Links) -> Graph:
            weights = None if edges.weights is None else edges.weights[own.rows]
            found = Graph.from_edges(
                *own[:2], graph.num_nodes, weights, "none", False, normalization
            )
            if cells is None:
                return found
            columns = _by_entry(own, cells, graph.num_nodes).astype(found.operator.dtype)
            return dataclasses.replace(found, columns=jax.device_put(columns))

        named = {name: operator(own) for name, own in links(edges, self.relations).items()}
        return dataclasses.replace(graph, relations=named)


MERGED = Operators()


def graph_for(dataset: Dataset, model: object) -> Graph:
    """The graph that a model takes: the data's, with the `relations` that the model asks for.

    >>> import jgcn
    >>> data = jgcn.data.from_arrays([0, 1, 2], [1, 2, 3], np.eye(6), ["a", "b"] * 3)
    >>> graph = graph_for(data, jgcn.GCN(2, 8, 2, relations="direction"))
    >>> graph.relations["in"].receivers.tolist(), graph.relations["out"].receivers.tolist()
    ([1, 2, 3], [0, 1, 2])
    """
    return Operators.of(model).graph(dataset)


def _by_entry(own: Links, cells: np.ndarray, count: int) -> np.ndarray:
    """[entries, columns], in an operator's order. Repeated edges give their mean."""
    pairs = own.receivers.astype(np.int64) * count + own.senders
    _, entries, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
    sums = [np.bincount(entries, column, len(sizes)) for column in cells[own.rows].T]
    return np.stack(sums, axis=1) / sizes[:, None]
