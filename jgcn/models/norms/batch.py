"""Batch norm over the nodes (Ioffe and Szegedy, ICML 2015)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.models.layers.norm import Norm
from jgcn.ops.layer import BatchNormalization


class BatchNorm(Norm):
    """Batch norm per column. Unlike Flax's, it stores the unbiased variance, as PyTorch does."""

    momentum: float = 0.9
    epsilon: float = 1e-5

    scope_name = "bn"

    def setup(self) -> None:
        shape, stored = (self.width,), jnp.promote_types(self.param_dtype, jnp.float32)
        self.scale = self.param("scale", nn.initializers.ones, shape, self.param_dtype)
        self.offset = self.param("offset", nn.initializers.zeros, shape, self.param_dtype)
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, shape, stored)
        self.var = self.variable("batch_stats", "var", jnp.ones, shape, stored)

    def __call__(self, h: jax.Array, node_mask: jax.Array | None, train: bool) -> jax.Array:
        return self._as_value(node_mask, train)(h)

    @classmethod
    def is_per_node(cls, train: bool) -> bool:
        return cls is BatchNorm and not train

    @nn.nowrap
    def describe(self, node_mask: jax.Array | None, train: bool) -> Any:
        """The kernel knows this very norm. A subclass may compute anything."""
        if type(self) is BatchNorm:
            return self._as_value(node_mask, train)
        return super().describe(node_mask, train)

    def _as_value(self, node_mask: jax.Array | None, train: bool) -> BatchNormalization:
        arrays = self.scale, self.offset, self.mean.value, self.var.value
        return BatchNormalization(*arrays, self.epsilon, node_mask, self._update if train else None)

    def _update(self, mean: jax.Array, var: jax.Array, count: jax.Array | int) -> None:
        """Moves the running statistics towards a batch's mean and biased variance."""
        if self.is_initializing():
            return
        unbiased = var * count / jnp.maximum(count - 1, 1)
        for running, new in ((self.mean, mean), (self.var, unbiased)):
            blend = self.momentum * running.value + (1 - self.momentum) * new
            running.value = blend.astype(running.value.dtype)


NORM = BatchNorm
