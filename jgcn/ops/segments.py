"""The back ends that need nothing but a pattern's arrays, on any platform.

They work through the entries in chunks, so that memory grows with nodes × width and
never with entries × width. Sums are kept in the type of `values`, which is at least float32.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jgcn.graph.sparse import Pattern

# Messages of this many elements always make one chunk, however few nodes there are.
SMALL_CHUNK = 1 << 24
# No more than this many entries are added into one segment, since a GPU's atomic adds to one
# address wait for each other.
_SEGMENT = 128

Multiply = Callable[[Pattern, jax.Array, jax.Array], jax.Array]


def entry_dots(pattern: Pattern, left: jax.Array, right: jax.Array) -> jax.Array:
    """Returns `left[..., row, :] · right[..., column, :]` for each entry, as [..., entries]."""
    dtype = jnp.promote_types(left.dtype, jnp.float32)

    @jax.checkpoint
    def dot(entry: tuple[jax.Array, jax.Array]) -> jax.Array:
        a, b = _take(left, entry[0], axis=-2), _take(right, entry[1], axis=-2)
        # A shard's padding is in column -1.
        return jnp.where(entry[1] >= 0, jnp.sum(a.astype(dtype) * b.astype(dtype), axis=-1), 0)

    size = _chunk_size(len(pattern.rows), left.shape[-2], left.size // max(left.shape[-2], 1))
    dots = jax.lax.map(dot, (pattern.rows, pattern.columns), batch_size=size)
    return jnp.moveaxis(dots, 0, -1)


def with_batch_in_width(
    multiply: Multiply, pattern: Pattern, values: jax.Array, x: jax.Array
) -> jax.Array:
    """[entries] or [..., entries], [..., columns, width] -> [..., rows, width].

    Moves batch axes beside the width, so that one gather and one sum serve the batch.
    """
    *batch, num_columns, width = x.shape
    num_rows, num_entries = len(pattern.starts) - 1, len(pattern.rows)
    if num_entries == 0 or x.size == 0:
        return jnp.zeros((*batch, num_rows, width), x.dtype)
    folded = jnp.moveaxis(x, -2, 0).reshape(num_columns, math.prod(batch) * width)
    y = multiply(pattern, values.reshape(-1, num_entries).T, folded).astype(x.dtype)
    return jnp.moveaxis(y.reshape(num_rows, *batch, width), 0, -2)


def by_segment_sum(pattern: Pattern, values: jax.Array, x: jax.Array) -> jax.Array:
    """Sums each row's entries in segments, then each row's segments.

    Entry e of row r goes to segment r + e // _SEGMENT. Those numbers ascend, and change with
    each new row and each new block of entries, which spreads a hub over many segments.
    """
    num_rows, num_entries = len(pattern.starts) - 1, len(pattern.rows)

    def add(sums: jax.Array, entries: jax.Array, rows: jax.Array, messages: jax.Array) -> jax.Array:
        segments = rows + entries // _SEGMENT
        return sums.at[segments].add(messages, indices_are_sorted=True, mode="drop")

    sums = _over_chunks(add, num_rows + num_entries // _SEGMENT + 1, pattern, values, x)
    first_segments = jnp.arange(num_rows, dtype=jnp.int32) + pattern.starts[:-1] // _SEGMENT
    y = sums.at[first_segments].get(indices_are_sorted=True, unique_indices=True, mode="clip")

    blocks = jnp.arange(-(-num_entries // _SEGMENT), dtype=jnp.int32)
    rows = pattern.rows[::_SEGMENT]
    continued = _take(pattern.starts, rows) < blocks * _SEGMENT
    later_segments = jnp.where(continued[:, None], _take(sums, rows + blocks), 0)
    return y.at[rows].add(later_segments, indices_are_sorted=True, mode="drop")


def by_segment_scan(pattern: Pattern, values: jax.Array, x: jax.Array) -> jax.Array:
    """Takes running sums that restart with each row, and reads each at the row's last entry."""

    def combine(
        a: tuple[jax.Array, jax.Array], b: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        return b[0], b[1] + jnp.where((a[0] == b[0])[:, None], a[1], 0)

    def add(y: jax.Array, entries: jax.Array, rows: jax.Array, messages: jax.Array) -> jax.Array:
        _, sums = jax.lax.associative_scan(combine, (rows, messages))
        first = jnp.maximum(pattern.starts[:-1], entries[0])
        last = jnp.minimum(pattern.starts[1:] - 1, entries[-1])
        return y + jnp.where((first <= last)[:, None], _take(sums, last - entries[0]), 0)

    return _over_chunks(add, len(pattern.starts) - 1, pattern, values, x)


def _over_chunks(
    add: Callable[[jax.Array, jax.Array, jax.Array, jax.Array], jax.Array],
    num_sums: int,
    pattern: Pattern,
    values: jax.Array,
    x: jax.Array,
) -> jax.Array:
    """Folds `add(sums, entries, rows, messages)` over chunks of entries, from zero sums."""
    num_entries, groups = values.shape
    size = _chunk_size(num_entries, len(pattern.starts) - 1, x.shape[1])

    def step(chunk: jax.Array | int, sums: jax.Array) -> jax.Array:
        # The last chunk ends with the last entry, and skips those that the one before it took.
        start = jnp.minimum(chunk * size, num_entries - size).astype(jnp.int32)
        entries = start + jnp.arange(size, dtype=jnp.int32)
        rows, columns, weights = (
            jax.lax.dynamic_slice_in_dim(part, start, size)
            for part in (pattern.rows, pattern.columns, values)
        )
        sources = _take(x, columns).astype(values.dtype).reshape(size, groups, -1)
        messages = (weights[:, :, None] * sources).reshape(size, -1)
        counts = (entries >= chunk * size) & (columns >= 0) & (columns < len(x))
        return add(sums, entries, rows, jnp.where(counts[:, None], messages, 0))

    zeros = jnp.zeros((num_sums, x.shape[1]), values.dtype)
    chunks = -(-num_entries // size)
    return step(0, zeros) if chunks == 1 else jax.lax.fori_loop(0, chunks, step, zeros)


def _chunk_size(num_entries: int, num_rows: int, width: int) -> int:
    """Equal chunks, whose messages take no more memory than the result, or than `SMALL_CHUNK`."""
    largest = max(num_rows, SMALL_CHUNK // max(width, 1), 1)
    chunks = max(-(-num_entries // largest), 1)
    return max(-(-num_entries // chunks), 1)


def _take(array: jax.Array, indices: jax.Array, axis: int = 0) -> jax.Array:
    return jnp.take(array, indices, axis=axis, mode="clip")
