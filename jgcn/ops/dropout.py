"""A dropout mask as a value: a hash of (key, row, column), which the fused kernel shares."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jgcn.graph import SparseMatrix
from jgcn.ops.hashing import grid_bits

Scalar = float | jax.Array


def is_off(rate: Scalar) -> bool:
    """Whether a rate is known to be 0 while tracing, so that its work can be left out."""
    return isinstance(rate, int | float) and rate == 0


class DropoutMask(NamedTuple):
    """`key_data` is that of a JAX key of any kind."""

    key_data: jax.Array
    rate: Scalar

    def __call__(self, x: Any, rows: jax.Array | None = None) -> Any:
        """An array [rows, ...] or a `SparseMatrix` -> the same.

        `rows` says which rows of a larger array `x` holds, so that they get that array's mask.
        """
        if isinstance(x, SparseMatrix):
            bits = grid_bits(self.key_data, x.pattern.rows, x.pattern.columns)
            return x.with_values(_drop(x.values, bits, self.rate))
        rows = jnp.arange(len(x)) if rows is None else jnp.asarray(rows)
        columns = jnp.arange(x.size // max(len(x), 1))
        bits = grid_bits(self.key_data, rows[:, None], columns[None])
        return _drop(x, bits.reshape(x.shape), self.rate)


NO_DROPOUT: Any = DropoutMask(np.zeros(2, np.uint32), 0.0)  # type: ignore[arg-type]


def drop_threshold(rate: Scalar) -> jax.Array:
    """How many of the 2²⁴ values of a hash's top bits drop an element."""
    return (jnp.asarray(rate, jnp.float32) * 2**24).astype(jnp.uint32)


def keep_scale(rate: Scalar, dtype: DTypeLike) -> jax.Array:
    return 1 / jnp.maximum(1 - jnp.asarray(rate, jnp.promote_types(dtype, jnp.float32)), 2**-24)


def _drop(x: jax.Array, bits: jax.Array, rate: Scalar) -> jax.Array:
    kept = (x * keep_scale(rate, x.dtype)).astype(x.dtype)
    return jnp.where(bits >> 8 >= drop_threshold(rate), kept, 0)
