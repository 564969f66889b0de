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

        def convolve(name: str, h: Input) -> jax.Array:
            return ops.activate(ops.conv(name, h, bias="zero", glorot=True, before_norm=True))

        def layer(h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = convolve("conv", h)
            return h, h

        first = ops.hidden(convolve("first", x))
        _, later = ops.stack(layer, first, first=2)
        states = ops.select(jnp.concatenate([first[None], later]).swapaxes(0, 1))
        joined = states.max(axis=1) if self.jump == "max" else states.reshape(len(states), -1)
        return ops.head(joined, selected=True)

    @nn.nowrap
    def leading_steps(self, sparse: bool) -> int:
        return int(not sparse)
