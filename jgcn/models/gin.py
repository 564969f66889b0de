"""GIN-0 (Xu, Hu, Leskovec and Jegelka, ICLR 2019)."""

import jax

from jgcn.models.base import GraphModel, formula
from jgcn.models.families import OGB
from jgcn.models.layers.ops import Ops
from jgcn.ops.layer import Features

_ROW = OGB._replace(stem="linear")


class GIN(GraphModel):
    """Hˡ = δσ BN(σ BN(A·Hˡ⁻¹·Uₗ + aₗ)·Wₗ + bₗ), from H⁰ = stem(X), and Z = head(Hᴸ).

    A has the edges' weights and the self-loops, whatever the graph's normalisation. All families
    have the batch norm, since the sums would grow without it. original: δ falls before the head.
    """

    families = {
        "plain": _ROW,
        "ogb": _ROW,
        "original": _ROW._replace(dropout_at=("head",)),
    }

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            inner = ops.hidden("inner", ops.propagate(h))
            h = ops.residual(ops.transform(inner, skipped=h), h)
            return h, h

        ops.renormalize("none")
        h, _ = ops.stack(layer, ops.stem(x))
        return ops.head(h)
