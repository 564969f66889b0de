"""DAGNN (Liu, Gao and Ji, KDD 2020)."""

import flax.linen as nn
import jax

from jgcn.models.base import GraphModel
from jgcn.models.dgcn import Sums
from jgcn.models.linear import matmul
from jgcn.models.ops import Input, Ops


class DAGNN(GraphModel):
    """S⁰ = head(δσ stem(δX)); Sˡ = P·Sˡ⁻¹; Z = Σ_(ℓ=0..L) sigmoid(Sˡ·g + g₀) ⊙ Sˡ.

    One gate g serves all hops. The model is the same in every family.

    >>> DAGNN(depth=10, num_classes=7, dropout=0.8).depth
    10
    """

    @nn.nowrap
    def forward(self, ops: Ops, x: Input) -> jax.Array:
        s = ops.drop(nn.relu(ops.linear("stem", ops.drop(x))))
        if self.num_classes:
            s = ops.linear("head", s, self.num_classes)
        gate, gate_bias = ops.weights("gate", (s.shape[1], 1))

        def gated(s: jax.Array) -> jax.Array:
            s = ops.select(s)
            return nn.sigmoid(matmul(s, gate) + gate_bias) * s

        def layer(ops: Ops, sums: Sums, _: jax.Array) -> tuple[Sums, jax.Array]:
            s = ops.propagate(sums[0])
            return (ops.pair_norm(s), sums[1] + gated(s)), s

        (_, total), _ = ops.stack(layer, (s, gated(s)))
        return total
