"""Dropout from a counter hash, on dense arrays and on the stored values of sparse ones."""

from typing import Any

import flax.linen as nn
import jax

from jgcn.ops.dropout import DropoutMask, Scalar, is_off


class Dropout(nn.Module):
    """Inverted dropout that draws on the `dropout` stream. `rate` may be traced.

    The mask is a hash of (key, row, column). It costs little more than reading `x`, and a sparse
    `x` gets the mask that the dense one would.

    >>> x = jax.numpy.ones((4, 8))
    >>> y = Dropout(0.5).apply({}, x, True, rngs={"dropout": jax.random.key(0)})
    >>> sorted(set(y.ravel().tolist()))
    [0.0, 2.0]
    """

    rate: Scalar

    def __call__(self, x: Any, train: bool, rows: jax.Array | None = None) -> Any:
        """An array [rows, ...] or a `SparseMatrix` -> the same.

        `rows` says which rows of a larger array `x` holds, so that they get that array's mask.
        """
        mask = self.mask(train)
        return x if mask is None else mask(x, rows)

    def mask(self, train: bool) -> DropoutMask | None:
        """What a call would apply, as part of a layer's description."""
        if not train or is_off(self.rate):
            return None
        return DropoutMask(jax.random.key_data(self.make_rng("dropout")), self.rate)
