"""A control that ignores the graph."""

import jax

from jgcn.models.base import GraphModel, formula
from jgcn.models.families import OGB, PLAIN
from jgcn.models.layers.ops import Ops
from jgcn.ops.layer import Features


class MLP(GraphModel):
    """Hˡ = δσ(Hˡ⁻¹·Wₗ + bₗ) from H⁰ = X, and Z = head(Hᴸ). The family `ogb` adds BN before σ.

    Its depth counts hidden layers, since it never multiplies by P.
    """

    families = {
        "plain": PLAIN._replace(bias="uniform"),
        "ogb": OGB,
        "original": PLAIN._replace(bias="uniform"),
    }

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.residual(ops.transform(h, skipped=h), h)
            return h, h

        h, _ = ops.stack(layer, x)
        return ops.head(h)
