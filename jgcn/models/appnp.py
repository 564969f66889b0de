"""APPNP (Gasteiger, Bojchevski and Günnemann, ICLR 2019)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.common.settings import WEIGHT, setting
from jgcn.models.base import GraphModel, formula
from jgcn.models.families import OGB, Family
from jgcn.models.layers.hop_ops import HopOps
from jgcn.models.layers.ops import Ops
from jgcn.ops.dropout import Scalar
from jgcn.ops.layer import Features


class APPNP(GraphModel):
    """Hˡ = α·P·Hˡ⁻¹ + (1 − α)·H⁰.

    plain: H⁰ = stem(X) and Z = head(Hᴸ), with no dropout. ogb: H⁰ = σ stem(δX), BN after each step,
    and Z = head(δHᴸ). original: H⁰ = δσ(δX·W_in)·W_out and Z = Hᴸ, with δ on P's entries.

    Attributes:
        propagation_weight: α, the weight on P·H. PyG's `alpha` is 1 − α.
    """

    propagation_weight: Scalar = setting(0.9, WEIGHT, traced=True)

    takes_relations = True
    families = {
        "plain": Family(stem="linear", dropout_at=()),
        "ogb": OGB._replace(stem="relu", dropout_at=("input", "head")),
        "original": Family(
            stem="relu", dropout_at=("input", "stem", "edges"), outer_bias=None, logits="head_first"
        ),
    }

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        head_first = ops.family.logits == "head_first"
        h0 = ops.head(ops.stem(x)) if head_first else ops.stem(x)

        def layer(ops: Ops, h: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
            mixed = ops.mix(h, h0, self.propagation_weight)
            h = ops.norm(mixed)
            if head_first and ops.has_norm:  # Never on the logits.
                h = jnp.where(number < ops.depth, h, mixed)
            return h, h

        h, _ = ops.stack(layer, h0)
        return h if head_first else ops.head(h)

    @nn.nowrap
    def from_hops(self, on: HopOps) -> jax.Array:
        """Hᴸ = αᴸ·PᴸH⁰ + (1 − α)·Σₗ αˡ·PˡH⁰, with ℓ from 0 to L − 1."""
        alpha, hops, last = self.propagation_weight, jnp.arange(self.depth + 1), on.ops.depth
        shares = jnp.where(hops < last, 1 - alpha, hops == last) * alpha**hops
        head, bias = on.head_weights()
        return on.sum(shares[:, None, None] * head[None], first=0) + bias
