"""The trained shares in which a propagation without a kernel draws on each operator."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

_SPREAD = 2.0  # Of the first logits, so that columns start out along different paths.


class OperatorGates(nn.Module):
    """Holds logits of [operators, width], and returns their softmax over the operators."""

    operators: int
    width: int
    dtype: Any
    param_dtype: Any

    @nn.compact
    def __call__(self) -> jax.Array:
        def init(key: jax.Array) -> jax.Array:
            draws = jax.random.normal(key, (self.operators, self.width), jnp.float32)
            return (_SPREAD * draws).astype(self.param_dtype)

        return nn.softmax(self.param("logits", init), axis=0).astype(self.dtype)
