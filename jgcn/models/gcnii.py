"""GCNII (Chen, Wei, Huang, Ding and Li, ICML 2020)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.models.base import GraphModel
from jgcn.models.dropout import Scalar
from jgcn.models.ops import Input, Ops


class GCNII(GraphModel):
    """Hˡ = δσ((α·P·Hˡ⁻¹ + (1 − α)·H⁰)·(βₗWₗ + (1 − βₗ)I)), with βₗ = ln(1 + λ/ℓ); Z = head(Hᴸ).

    plain: H⁰ = stem(X). ogb: H⁰ = σ stem(X), with biases and BN before σ.
    original: H⁰ = σ stem(δX), and the first layer propagates δH⁰.

    Attributes:
        propagation_weight: α, the weight on P·H. PyG's `alpha` is 1 − α.
        identity_decay: λ, which is PyG's `theta`.
        kernel_weight: one β for all layers, in place of ln(1 + λ/ℓ).

    >>> GCNII(depth=64, num_classes=7, family="original", dropout=0.6).identity_decay
    0.5
    """

    propagation_weight: Scalar = 0.9
    identity_decay: Scalar = 0.5
    kernel_weight: Scalar | None = None

    @nn.nowrap
    def forward(self, ops: Ops, x: Input) -> jax.Array:
        original = self.family == "original"
        h0 = ops.linear("stem", ops.drop(x) if original else x)
        if self.family != "plain":
            h0 = nn.relu(h0)

        def layer(ops: Ops, h: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
            beta = self.kernel_weight
            if beta is None:
                beta = jnp.log1p(self.identity_decay / number.astype(float))
            s = ops.mix(h, h0, self.propagation_weight)
            h = ops.transform("conv", s, beta=beta, bias=ops.layer_bias)
            return h, h

        h, _ = ops.stack(layer, ops.drop(h0) if original else h0)
        return ops.head(h)
