"""GCN with residual connections."""

import flax.linen as nn
import jax

from jgcn.models.base import GraphModel
from jgcn.models.ops import Input, Ops


class ResGCN(GraphModel):
    """Hˡ = δσ(P·Hˡ⁻¹·Wₗ) + Hˡ⁻¹, and Z = head(Hᴸ).

    plain: H⁰ = X, and the first layer has no skip. ogb: H⁰ = stem(X), with biases and BN before σ.

    Attributes:
        stem: gives the family `plain` a stem too, and so a skip at every layer.

    >>> ResGCN(depth=16, width=64, num_classes=7, family="ogb").depth
    16
    """

    stem: bool = False

    families = ("plain", "ogb")

    @nn.nowrap
    def forward(self, ops: Ops, x: Input) -> jax.Array:
        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.convolve("conv", h, bias=ops.layer_bias) + h
            return h, h

        if self.stem or self.family == "ogb":
            h, _ = ops.stack(layer, ops.linear("stem", x))
        else:
            h, _ = ops.stack(layer, ops.hidden(ops.at(1).convolve("first", x, bias=None)), first=2)
        return ops.head(h)

    @nn.nowrap
    def leading_steps(self, sparse: bool) -> int:
        return int(not (sparse or self.stem or self.family == "ogb"))
