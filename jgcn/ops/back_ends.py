"""The sparse product by gathers alone, by cuSPARSE, and by a dense matrix.

Each takes `values` as [entries, members] and `x` as [columns, members × width], as `segments` does.
The last two take one member only.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jgcn.graph.row_groups import Bucket, RowGroups
from jgcn.graph.sparse import Pattern

# The terms that are summed at once. For a GPU, XLA would store more, and for a CPU any.
_AT_ONCE = {"cpu": 1, "cuda": 16, "accelerator": 16}


def by_gather(
    groups: RowGroups, platform: str, pattern: Pattern, values: jax.Array, x: jax.Array
) -> jax.Array:
    def messages(entries: jax.Array) -> jax.Array:
        columns = _take(pattern.columns, entries)
        sources = _take(x, columns).astype(values.dtype)
        sources = sources.reshape(*entries.shape, values.shape[1], -1)
        products = (_take(values, entries)[..., None] * sources).reshape(*entries.shape, -1)
        return jnp.where(_within(columns, x)[..., None], products, 0)

    terms, sums = messages, []
    for level in groups.levels:
        sums += [_sums(terms, level[size], size, _AT_ONCE[platform]) for size in sorted(level)]
        terms = jax.tree_util.Partial(_take, sums[-1])
    return _take(jnp.concatenate(sums), groups.positions)


def by_cusparse(pattern: Pattern, values: jax.Array, x: jax.Array) -> jax.Array:
    from jax.experimental import sparse

    # cuSPARSE checks no index, and takes the last row to end with the last entry.
    within, shape = _within(pattern.columns, x), (len(pattern.starts) - 1, len(x))
    starts = jnp.append(pattern.starts[:-1], jnp.int32(len(values)))
    indices = jnp.where(within, pattern.columns, 0), starts
    matrix = sparse.CSR((jnp.where(within, values[:, 0], 0), *indices), shape=shape)
    return sparse.csr_matmat(matrix, x.astype(values.dtype))


def by_dense_matrix(pattern: Pattern, values: jax.Array, x: jax.Array) -> jax.Array:
    """The matrix is made for each product, so that it never differs from `values`."""
    columns = jnp.where(pattern.columns < 0, len(x), pattern.columns)
    matrix = jnp.zeros((len(pattern.starts) - 1, len(x)), values.dtype)
    matrix = matrix.at[pattern.rows, columns].add(values[:, 0], mode="drop")
    return jnp.matmul(matrix, x.astype(values.dtype), precision="highest")


def _sums(
    terms: Callable[[jax.Array], jax.Array], bucket: Bucket, size: int, at_once: int
) -> jax.Array:
    def some(step: jax.Array | int) -> jax.Array:
        slots = step * at_once + jnp.arange(min(size, at_once), dtype=jnp.int32)
        found = terms(bucket.first[:, None] + slots[None])
        return jnp.where((slots[None] < bucket.count[:, None])[..., None], found, 0).sum(1)

    if size <= at_once:
        return some(0)
    zeros = jnp.zeros_like(jax.eval_shape(some, 0))
    return jax.lax.fori_loop(0, size // at_once, lambda step, total: total + some(step), zeros)


def _within(columns: jax.Array, x: jax.Array) -> jax.Array:
    return (columns >= 0) & (columns < len(x))


def _take(array: jax.Array, indices: jax.Array) -> jax.Array:
    return jnp.take(array, indices, axis=0, mode="clip")
