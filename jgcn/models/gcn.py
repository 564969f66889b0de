"""GCN (Kipf and Welling, ICLR 2017)."""

from typing import Any

import flax.linen as nn
import jax

from jgcn.models.base import GraphModel
from jgcn.models.dropout import is_off
from jgcn.models.ops import Input, Ops


class GCN(GraphModel):
    """Hˡ = δσ(P·Hˡ⁻¹·Wₗ), from H⁰ = X.

    plain: Z = head(Hᴸ). ogb: with biases and BN before σ, and the last layer gives the logits,
    Z = P·Hᴸ⁻¹·W + b. original: like ogb but with Glorot kernels, no biases or BN, and H⁰ = δX.

    Attributes:
        stem: starts from H⁰ = X·W_in + b_in, as the paper's DropEdge and PairNorm runs do.
        bias: gives every layer a bias that starts at 0, in the families that have none.

    >>> import jgcn, numpy as np
    >>> graph, x = jgcn.Graph.from_edges([0, 1], [1, 2], 3), np.eye(3, dtype="float32")
    >>> model = GCN(depth=2, width=8, num_classes=2)
    >>> model.apply(model.init(jax.random.key(0), graph, x), graph, x).shape
    (3, 2)
    """

    stem: bool = False
    bias: bool = False

    @nn.nowrap
    def forward(self, ops: Ops, x: Input) -> jax.Array:
        original, conv_head = self.family == "original", self.family != "plain"
        options = {"bias": ops.layer_bias or ("zero" if self.bias else None), "glorot": original}

        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.convolve("conv", h, **options)
            return h, h

        h: Any = ops.drop(x) if original else x
        if self.stem:
            h, _ = ops.stack(layer, ops.linear("stem", h), but_last=conv_head)
        elif self.depth > 1 or not conv_head:
            h = ops.hidden(ops.at(1).convolve("first", h, **options))
            h, _ = ops.stack(layer, h, first=2, but_last=conv_head)
        if not conv_head:
            return ops.head(h)
        ops = ops.at(ops.depth)
        if not self.num_classes:
            return ops.select(ops.hidden(ops.propagate(ops.dense(h, ops.dtype))))
        return ops.select(ops.hidden(ops.conv("last", h, self.num_classes, **options)))

    @nn.nowrap
    def leading_steps(self, sparse: bool) -> int:
        drops_input = self.family == "original" and not is_off(self.dropout)
        return int(not (sparse or self.stem or drops_input or not self.num_classes))
