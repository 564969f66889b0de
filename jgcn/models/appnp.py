"""APPNP (Gasteiger, Bojchevski and Günnemann, ICLR 2019)."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.models.base import GraphModel
from jgcn.models.dropout import Scalar
from jgcn.models.ops import Input, Ops


class APPNP(GraphModel):
    """Hˡ = α·P·Hˡ⁻¹ + (1 − α)·H⁰.

    plain: H⁰ = stem(X) and Z = head(Hᴸ), with no dropout. ogb: H⁰ = σ stem(δX), BN after each step,
    and Z = head(δHᴸ). original: H⁰ = δσ(δX·W_in)·W_out and Z = Hᴸ, with δ on P's entries.

    Attributes:
        propagation_weight: α, the weight on P·H. PyG's `alpha` is 1 − α.

    >>> APPNP(depth=10, num_classes=7, propagation_weight=0.8).propagation_weight
    0.8
    """

    propagation_weight: Scalar = 0.9

    @nn.nowrap
    def forward(self, ops: Ops, x: Input) -> jax.Array:
        if self.family == "original":
            return self._predict_then_propagate(ops, x)
        ogb = self.family == "ogb"
        h0 = nn.relu(ops.linear("stem", ops.drop(x))) if ogb else ops.linear("stem", x)

        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.norm(ops.mix(h, h0, self.propagation_weight))
            return h, h

        h, _ = ops.stack(layer, h0, fusable=not ogb)
        return ops.head(ops.drop(h) if ogb else h)

    @nn.nowrap
    def _predict_then_propagate(self, ops: Ops, x: Input) -> jax.Array:
        h0 = ops.drop(nn.relu(ops.linear("stem", ops.drop(x), bias=None)))
        if self.num_classes:
            h0 = ops.linear("head", h0, self.num_classes, bias=None)

        def layer(ops: Ops, h: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
            thinned = dataclasses.replace(ops.graph, operator=ops.drop(ops.graph.operator))
            h = dataclasses.replace(ops, graph=thinned).mix(h, h0, self.propagation_weight)
            h = jnp.where(number < ops.depth, ops.pair_norm(h), h)  # Never on the logits.
            return h, h

        return ops.select(ops.stack(layer, h0, fusable=False)[0])
