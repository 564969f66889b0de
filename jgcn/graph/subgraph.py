"""The subgraph on traced nodes, with static shapes.

Its last node is spare. Spare entries have the value 0, and join that node to itself.
"""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp

from jgcn.graph.graph import Graph
from jgcn.graph.sparse import Pattern, SparseMatrix
from jgcn.graph.traced import normalized

WHOLE = ""  # P's name, among those of the relations.


def subgraph(graph: Graph, nodes: jax.Array, capacities: Mapping[str, int]) -> Graph:
    """The edges among these nodes, normalised anew.

    Args:
        nodes: distinct indices. `num_nodes` makes a spare node, as the last must be.
        capacities: for P and each relation, at least the entries that these nodes' rows have.
    """
    places = jnp.full(graph.num_nodes, -1, jnp.int32)
    places = places.at[nodes].set(jnp.arange(len(nodes), dtype=jnp.int32), mode="drop")

    def among(own: Graph, capacity: int) -> Graph:
        matrix = own.operator
        starts, entries = _entries(matrix.pattern.starts, nodes, capacity)
        columns = places[matrix.pattern.columns.at[entries].get(mode="clip")]
        is_kept = (columns >= 0) & (entries < own.num_edges)
        before = jnp.cumulative_sum(is_kept, dtype=jnp.int32, include_initial=True)
        targets = jnp.where(is_kept, before[:-1], capacity)

        def kept(values: jax.Array, spare: int) -> jax.Array:
            return jnp.full(capacity, spare, jnp.int32).at[targets].set(values, mode="drop")

        entries = kept(entries, own.num_edges)
        weights, found = _take(own.weights, entries), kept(columns, len(nodes) - 1)
        # The CPU's kernel skips the spare entries if no row has them, which cuSPARSE may refuse.
        end = capacity if matrix.implementation == "cusparse" else before[-1]
        operator = _matrix(weights, before[starts].at[-1].set(end), found, len(nodes))
        values = normalized(operator.pattern, weights, own.normalization, matrix.symmetric)
        operator = dataclasses.replace(
            operator,
            values=values.astype(matrix.dtype),
            symmetric=matrix.symmetric,
            implementation=matrix.implementation,
        )
        cells = None if own.columns is None else _take(own.columns, entries)
        return Graph(operator, weights, normalization=own.normalization, columns=cells)

    relations = {name: among(own, capacities[name]) for name, own in graph.relations.items()}
    return dataclasses.replace(among(graph, capacities[WHOLE]), relations=relations)


def rows_of(x: jax.Array | SparseMatrix, nodes: jax.Array, capacity: int = 0) -> jax.Array:
    """These nodes' rows, and zeros for spare ones. A sparse `x` needs their entries' `capacity`."""
    if not isinstance(x, SparseMatrix):
        return _take(x, nodes)
    starts, entries = _entries(x.pattern.starts, nodes, capacity)
    columns = x.pattern.columns.at[entries].get(mode="fill", fill_value=x.shape[1] - 1)
    return _matrix(_take(x.values, entries), starts, columns, x.shape[1])  # type: ignore[return-value]


def _take(array: jax.Array, indices: jax.Array) -> jax.Array:
    if not len(array):
        return jnp.zeros((len(indices), *array.shape[1:]), array.dtype)
    return array.at[indices].get(mode="fill", fill_value=0)


def _entries(starts: jax.Array, rows: jax.Array, capacity: int) -> tuple[jax.Array, jax.Array]:
    """Of the matrix of these rows: its starts, and each entry's place in the whole, or its end."""
    firsts, ends = (starts.at[at].get(mode="clip") for at in (rows, rows + 1))
    own = jnp.cumulative_sum(ends - firsts, dtype=jnp.int32, include_initial=True)
    positions = jnp.arange(capacity, dtype=jnp.int32)
    entries = positions + (firsts - own[:-1])[_rows(own, capacity)]
    return own, jnp.where(positions < own[-1], entries, starts[-1])


def _rows(starts: jax.Array, capacity: int) -> jax.Array:
    """Each entry's row. Spare entries are in the last."""
    return jnp.cumsum(jnp.zeros(capacity, jnp.int32).at[starts[1:-1]].add(1, mode="drop"))


def _matrix(values: jax.Array, starts: jax.Array, columns: jax.Array, width: int) -> SparseMatrix:
    """XLA leaves out the sort for the transpose where no product needs it."""
    rows, order = _rows(starts, len(values)), jnp.argsort(columns, stable=True).astype(jnp.int32)
    by_column = jnp.searchsorted(columns[order], jnp.arange(width + 1, dtype=jnp.int32))
    pattern = Pattern(starts, rows, columns)
    transposed = Pattern(by_column.astype(jnp.int32), columns[order], rows[order])
    return SparseMatrix(values, pattern, transposed, order)
