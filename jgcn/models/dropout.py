"""Dropout from a counter hash, on dense arrays and on the stored values of sparse ones."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jgcn.hashing import grid_bits
from jgcn.kernels.fused import NO_DROPOUT, Draw
from jgcn.sparse import SparseMatrix

Scalar = float | jax.Array


def is_off(rate: Scalar) -> bool:
    """Whether a rate is known to be 0 while tracing, so that its work can be left out."""
    return isinstance(rate, int | float) and rate == 0


class Dropout(nn.Module):
    """Inverted dropout that draws on the `dropout` stream. `rate` may be traced.

    The mask is a hash of (key, row, column). It costs little more than reading `x`, and a sparse
    `x` gets the mask that the dense one would.

    >>> y = Dropout(0.5).apply({}, jnp.ones((4, 8)), True, rngs={"dropout": jax.random.key(0)})
    >>> sorted(set(y.ravel().tolist()))
    [0.0, 2.0]
    """

    rate: Scalar

    def __call__(self, x: Any, train: bool, rows: jax.Array | None = None) -> Any:
        """An array [rows, ...] or a `SparseMatrix` -> the same.

        `rows` says which rows of a larger array `x` holds, so that they get that array's mask.
        """
        if not train or is_off(self.rate):
            return x
        key = self.make_rng("dropout")
        if isinstance(x, SparseMatrix):
            bits = grid_bits(key, x.pattern.rows, x.pattern.columns)
            return x.with_values(_drop(x.values, bits, self.rate))
        rows = jnp.arange(len(x)) if rows is None else jnp.asarray(rows)
        columns = jnp.arange(x.size // max(len(x), 1))
        return _drop(x, grid_bits(key, rows[:, None], columns[None]).reshape(x.shape), self.rate)

    def draw(self, train: bool) -> Draw:
        """The mask that a call would apply, for a kernel that applies it itself."""
        if not train or is_off(self.rate):
            return NO_DROPOUT
        key_data = jax.random.key_data(self.make_rng("dropout"))
        return Draw(key_data, _dropped(self.rate), _scale(self.rate, jnp.float32))


def _drop(x: jax.Array, bits: jax.Array, rate: Scalar) -> jax.Array:
    return jnp.where(bits >> 8 >= _dropped(rate), (x * _scale(rate, x.dtype)).astype(x.dtype), 0)


def _dropped(rate: Scalar) -> jax.Array:
    """How many of the 2²⁴ values of a hash's top bits drop an element."""
    return (jnp.asarray(rate, jnp.float32) * 2**24).astype(jnp.uint32)


def _scale(rate: Scalar, dtype: DTypeLike) -> jax.Array:
    return 1 / jnp.maximum(1 - jnp.asarray(rate, jnp.promote_types(dtype, jnp.float32)), 2**-24)
