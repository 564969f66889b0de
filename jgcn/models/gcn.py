"""GCN (Kipf and Welling, ICLR 2017)."""

import flax.linen as nn
import jax

from jgcn.models.base import GraphModel, formula
from jgcn.models.families import OGB, ORIGINAL, PLAIN, TUNED, Family, with_stem
from jgcn.models.layers.ops import Ops
from jgcn.ops.layer import Features


class GCN(GraphModel):
    """Hˡ = δσ(P·Hˡ⁻¹·Wₗ), from H⁰ = X.

    plain: Z = head(Hᴸ). ogb: with biases and BN before σ, and the last layer gives the logits,
    Z = P·Hᴸ⁻¹·W + b. original: like ogb but with Glorot kernels, no biases or BN, and H⁰ = δX.
    tuned: like plain, with Glorot kernels and biases. Its stem is followed by δ.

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

    takes_relations = True
    families = {
        "plain": PLAIN,
        "ogb": OGB._replace(logits="last_layer"),
        "original": ORIGINAL._replace(glorot=True, logits="last_layer"),
        "tuned": TUNED,
    }

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.residual(ops.convolve(h), h)
            return h, h

        has_head = ops.family.logits == "head"
        h, _ = ops.stack(layer, ops.stem(x), but_last=not has_head)
        return ops.head(h) if has_head else ops.last_layer(h)

    @nn.nowrap
    def switches(self) -> Family:
        row = super().switches()
        bias = row.bias or ("zero" if self.bias else None)
        return (
            with_stem(row._replace(bias=bias), self.family)
            if self.stem
            else row._replace(bias=bias)
        )
