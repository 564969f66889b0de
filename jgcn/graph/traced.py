"""`Graph.from_edges` for traced edges or weights: the same rules, with static shapes.

Every entry that the result might have gets a place: each edge, its reverse, and a loop per node.
Repeated and unused places keep the weight 0.
"""

import jax
import jax.numpy as jnp
from numpy.typing import ArrayLike

from jgcn.common.errors import InputError
from jgcn.graph.sparse import Pattern, SparseMatrix


def traced_operator(
    senders: ArrayLike,
    receivers: ArrayLike,
    num_nodes: int,
    weights: ArrayLike | None,
    symmetrize: str,
    self_loops: bool,
    normalization: str,
    node_mask: jax.Array | None,
) -> tuple[SparseMatrix, jax.Array]:
    """Returns P, and its entries before normalisation."""
    real = jnp.ones(num_nodes, bool) if node_mask is None else node_mask
    rows, columns, given = _usable_edges(senders, receivers, weights, real)
    zeros, nodes = jnp.zeros_like(given), jnp.arange(num_nodes, dtype=jnp.int32)
    places = [(rows, columns, jnp.stack([given, zeros], axis=1))]
    if symmetrize != "none":
        places += [
            (columns, rows, jnp.stack([zeros, jnp.where(rows == columns, 0, given)], axis=1))
        ]
    if self_loops:
        places += [(nodes, nodes, jnp.zeros((num_nodes, 2), given.dtype))]
    rows, columns, directions = (jnp.concatenate(parts) for parts in zip(*places, strict=True))

    order = jnp.lexsort((columns, rows))
    rows, columns = rows[order], columns[order]
    first = (jnp.diff(rows, prepend=-1) != 0) | (jnp.diff(columns, prepend=-1) != 0)
    pairs = jnp.cumsum(first) - 1
    sums = jax.ops.segment_sum(directions[order], pairs, len(rows), indices_are_sorted=True)[pairs]
    sums = jnp.minimum(sums, 1) if weights is None else sums
    joined = jnp.maximum(sums[:, 0], sums[:, 1]) if symmetrize == "max" else sums.sum(axis=1)
    joined = jnp.where(first, joined, 0)
    if self_loops:
        count = jnp.count_nonzero(joined)
        mean = jnp.where(count > 0, joined.sum() / jnp.maximum(count, 1), 1)
        missing = first & (rows == columns) & (joined == 0) & real[rows]
        joined = jnp.where(missing, 1 if weights is None else mean, joined)

    transposed = jnp.argsort(columns, stable=True).astype(jnp.int32)
    pattern = _pattern(rows, columns, num_nodes)
    operator = SparseMatrix(
        normalized(pattern, joined, normalization),
        pattern,
        _pattern(columns[transposed], rows[transposed], num_nodes),
        transposed,
        symmetric=symmetrize != "none" and normalization != "random_walk",
    )
    return operator, joined


def normalized(
    pattern: Pattern, weights: jax.Array, normalization: str, by_rows_alone: bool = False
) -> jax.Array:
    """P's entries from edge weights. `by_rows_alone` takes a sender's in-degree as its degree."""
    if normalization == "none":
        return weights

    def degrees(ends: jax.Array) -> jax.Array:
        size, ascending = len(pattern.starts) - 1, ends is pattern.rows
        sums = jax.ops.segment_sum(weights, ends, size, indices_are_sorted=ascending)
        return jnp.where(sums > 0, sums, 1)

    received = degrees(pattern.rows)
    if normalization == "random_walk":
        return weights / received[pattern.rows]
    sent = received if by_rows_alone else degrees(pattern.columns)
    return weights * jax.lax.rsqrt(received)[pattern.rows] * jax.lax.rsqrt(sent)[pattern.columns]


def _usable_edges(
    senders: ArrayLike, receivers: ArrayLike, weights: ArrayLike | None, real: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Rows, columns and weights. An edge with an end that is no real node gets the weight 0."""
    columns, rows = jnp.asarray(senders), jnp.asarray(receivers)
    given = jnp.ones(rows.shape) if weights is None else jnp.asarray(weights)
    if rows.ndim != 1 or not rows.shape == columns.shape == given.shape:
        raise InputError(
            "senders, receivers and weights must be vectors of one length, got shapes "
            f"{columns.shape}, {rows.shape} and {given.shape}."
        )
    if rows.size and not all(jnp.issubdtype(ends.dtype, jnp.integer) for ends in (rows, columns)):
        raise InputError(f"Node indices must be integers, got {columns.dtype} and {rows.dtype}.")
    ends = jnp.stack([rows, columns])
    inside = jnp.clip(ends, 0, len(real) - 1).astype(jnp.int32)
    usable = jnp.all((ends == inside) & real[inside], axis=0)
    return *inside, jnp.where(usable, given, 0).astype(jnp.promote_types(given.dtype, jnp.float32))  # type: ignore[return-value]


def _pattern(rows: jax.Array, columns: jax.Array, num_nodes: int) -> Pattern:
    starts = jnp.searchsorted(rows, jnp.arange(num_nodes + 1, dtype=jnp.int32))
    return Pattern(starts.astype(jnp.int32), rows, columns)
