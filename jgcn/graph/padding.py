"""Spare nodes and entries, which give graphs of about one size the same shapes.

Spare entries have the value 0, and join the last node, which is spare, to itself.
"""

import dataclasses
import threading
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from jgcn.graph.graph import Graph
from jgcn.graph.sparse import Pattern, SparseMatrix

_HEADROOM, _GROWTH = 1.125, 1.5  # Of a first size, and of one that follows a size too small.
_FEWEST_SPARE_NODES, _FEWEST_SPARE_ENTRIES = 64, 1024


class Padding:
    """Remembers the sizes that it has padded to, and keeps to them. Threads may share it."""

    def __init__(self) -> None:
        self._nodes: list[int] = []
        self._entries: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def nodes(self, count: int) -> int:
        """How many rows so many nodes get."""
        with self._lock:
            most = 2 * (count + _FEWEST_SPARE_NODES)
            if not (fitting := [size for size in self._nodes if count < size <= most]):
                fitting = [int(_HEADROOM * count) + _FEWEST_SPARE_NODES]
                self._nodes += fitting
            return min(fitting)

    def graph(self, graph: Graph, nodes: int, name: str = "") -> Graph:
        """It has a `node_mask` only if it had one."""
        entries = self._capacity((name, nodes), graph.num_edges)

        def padded(array: jax.Array | None, length: int) -> jax.Array | None:
            return None if array is None else jax.device_put(longer(array, length))

        return dataclasses.replace(
            graph,
            operator=_matrix(graph.operator, nodes, nodes, entries),
            weights=jax.device_put(longer(graph.weights, entries)),
            node_mask=padded(graph.node_mask, nodes),
            columns=padded(graph.columns, entries),
            relations={k: self.graph(own, nodes, f"/{k}") for k, own in graph.relations.items()},
        )

    def features(self, x: Any, nodes: int) -> Any:
        if not isinstance(x, SparseMatrix):
            return longer(x, nodes)
        entries = self._capacity((x.shape[1], nodes), len(x.values))
        return _matrix(x, nodes, x.shape[1], entries)

    def _capacity(self, key: Hashable, count: int) -> int:
        with self._lock:
            if self._entries.get(key, 0) <= count:
                factor = _GROWTH if key in self._entries else _HEADROOM
                self._entries[key] = int(factor * count) + _FEWEST_SPARE_ENTRIES
            return self._entries[key]


def longer(array: Any, length: int, fill: Any = 0) -> np.ndarray:
    """With more rows, on the host."""
    array = np.asarray(array)
    found = np.empty((length, *array.shape[1:]), array.dtype)
    found[: len(array)], found[len(array) :] = array, fill
    return found


def _matrix(matrix: SparseMatrix, rows: int, columns: int, entries: int) -> SparseMatrix:
    count = len(matrix.values)

    def pattern(own: Pattern, rows: int, columns: int) -> Pattern:
        starts = longer(own.starts, rows + 1, count)
        starts[-1] = entries
        ends = longer(own.rows, entries, rows - 1), longer(own.columns, entries, columns - 1)
        return jax.device_put(Pattern._make([starts, *ends]))

    own, is_shared = pattern(matrix.pattern, rows, columns), matrix.symmetric and rows == columns
    order = longer(matrix.transposed_order, entries, np.arange(count, entries))
    return SparseMatrix(
        jax.device_put(longer(matrix.values, entries)),
        own,
        own if is_shared else pattern(matrix.transposed_pattern, columns, rows),
        jax.device_put(order),
        symmetric=is_shared,
        implementation=matrix.implementation,
    )
