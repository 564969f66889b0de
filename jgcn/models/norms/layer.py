"""Layer norm over each node's own state (Ba, Kiros and Hinton, 2016)."""

from typing import Any

import flax.linen as nn
import jax

from jgcn.models.layers.norm import Norm
from jgcn.ops.layer import LayerNormalization


class LayerNorm(Norm):
    """With a learned scale and offset per column, and PyTorch's epsilon."""

    epsilon: float = 1e-5

    scope_name = "ln"

    def setup(self) -> None:
        self.scale = self.param("scale", nn.initializers.ones, (self.width,), self.param_dtype)
        self.offset = self.param("offset", nn.initializers.zeros, (self.width,), self.param_dtype)

    def __call__(self, h: jax.Array, node_mask: jax.Array | None, train: bool) -> jax.Array:
        return LayerNormalization(self.scale, self.offset, self.epsilon)(h)

    @classmethod
    def is_per_node(cls, train: bool) -> bool:
        return cls is LayerNorm

    @nn.nowrap
    def describe(self, node_mask: jax.Array | None, train: bool) -> Any:
        """The kernel knows this very norm. A subclass may compute anything."""
        if type(self) is LayerNorm:
            return LayerNormalization(self.scale, self.offset, self.epsilon)
        return super().describe(node_mask, train)


NORM = LayerNorm
