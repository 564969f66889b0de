"""Jumping Knowledge networks (Xu, Li, Tian, Sonobe, Kawarabayashi and Jegelka, ICML 2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.models.base import GraphModel
from jgcn.models.ops import Input, Ops


class JKNet(GraphModel):
    """Hˡ = δσ(P·Hˡ⁻¹·Wₗ + bₗ) from H⁰ = X, and Z = head(concat(H¹ … Hᴸ)) or head(maxₗ Hˡ).

    Kernels are Glorot and biases start at 0, as in PyG. The family `ogb` adds BN before σ.

    Attributes:
        jump: "concat" or "max".

    >>> JKNet(depth=4, num_classes=7, jump="max").jump
    'max'
    """

    jump: str = "concat"

    # The head's shape depends on the depth, so depths cannot share a padded model.
    traced_settings = tuple(n for n in GraphModel.traced_settings if n != "active_depth")

    @nn.nowrap
    def forward(self, ops: Ops, x: Input) -> jax.Array:
        if self.active_depth is not None:
            raise ValueError("JKNet cannot be padded. Leave active_depth at None.")

        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.convolve("conv", h, bias="zero", glorot=True)
            return h, h

        first = ops.hidden(ops.at(1).convolve("first", x, bias="zero", glorot=True))
        _, later = ops.stack(layer, first, first=2)
        states = ops.select(jnp.concatenate([first[None], later]).swapaxes(0, 1))
        joined = states.max(axis=1) if self.jump == "max" else states.reshape(len(states), -1)
        return ops.head(joined, selected=True)

    @nn.nowrap
    def leading_steps(self, sparse: bool) -> int:
        return int(not sparse)
