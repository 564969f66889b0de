"""A control that ignores the graph."""

import flax.linen as nn
import jax

from jgcn.models.base import GraphModel
from jgcn.models.ops import Input, Ops


class MLP(GraphModel):
    """Hˡ = δσ(Hˡ⁻¹·Wₗ + bₗ) from H⁰ = X, and Z = head(Hᴸ). The family `ogb` adds BN before σ.

    Its depth counts hidden layers, since it never multiplies by P.

    >>> MLP(depth=1, num_classes=7).depth
    1
    """

    @nn.nowrap
    def forward(self, ops: Ops, x: Input) -> jax.Array:
        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.transform("conv", h)
            return h, h

        first = ops.hidden(ops.transform("first", x))
        return ops.head(ops.stack(layer, first, first=2)[0])
