"""GCN with residual connections."""

import flax.linen as nn
import jax

from jgcn.models.base import GraphModel, formula
from jgcn.models.families import OGB, PLAIN, Family
from jgcn.models.layers.ops import Ops
from jgcn.ops.layer import Features


class ResGCN(GraphModel):
    """Hˡ = δσ(P·Hˡ⁻¹·Wₗ) + Hˡ⁻¹, and Z = head(Hᴸ).

    plain: H⁰ = X, and the first layer has no skip. ogb: H⁰ = stem(X), with biases and BN before σ.

    Attributes:
        stem: gives the family `plain` a stem too, and so a skip at every layer.
    """

    stem: bool = False

    takes_relations = True
    families = {
        "plain": PLAIN._replace(residual="identity"),
        "ogb": OGB._replace(residual="identity", stem="linear"),
    }

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.residual(ops.convolve(h), h)
            return h, h

        h, _ = ops.stack(layer, ops.stem(x))
        return ops.head(h)

    @nn.nowrap
    def switches(self) -> Family:
        row = super().switches()
        return row._replace(stem="linear") if self.stem else row
