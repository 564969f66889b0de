"""GraphSAGE with the mean over all neighbours (Hamilton, Ying and Leskovec, NeurIPS 2017)."""

import flax.linen as nn
import jax

from jgcn.models.base import GraphModel, formula
from jgcn.models.families import OGB, PLAIN, Family, with_stem
from jgcn.models.layers.ops import Ops
from jgcn.ops.layer import Features

_PYG = PLAIN._replace(bias="uniform")


class SAGE(GraphModel):
    """Hˡ = δσ(D⁻¹A·Hˡ⁻¹·Wₗ + Hˡ⁻¹·Rₗ + bₗ), from H⁰ = X.

    The mean is by the edges' weights, whatever the graph's normalisation. It includes the node
    itself unless the graph has no self-loops.

    plain and tuned: Z = head(Hᴸ). original: the last layer gives the logits. ogb: so does it, and
    the others have BN before σ.

    Attributes:
        stem: starts from H⁰ = X·W_in + b_in, with δ after it in the family `tuned`.

    >>> import jgcn, numpy as np
    >>> graph, x = jgcn.Graph.from_edges([0, 1], [1, 2], 3), np.eye(3, dtype="float32")
    >>> params = jax.eval_shape(SAGE(2, 8, 2).init, jax.random.key(0), graph, x)["params"]
    >>> params["first"]["root"].shape
    (3, 8)
    """

    stem: bool = False

    takes_relations = True
    families = {
        "plain": _PYG,
        "ogb": OGB._replace(logits="last_layer"),
        "original": _PYG._replace(logits="last_layer"),
        "tuned": _PYG,
    }

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.residual(ops.convolve(h, root=True), h)
            return h, h

        ops.renormalize("receiver")
        has_head = ops.family.logits == "head"
        h, _ = ops.stack(layer, ops.stem(x), but_last=not has_head)
        return ops.head(h) if has_head else ops.last_layer(h, root=True)

    @nn.nowrap
    def switches(self) -> Family:
        return with_stem(super().switches(), self.family) if self.stem else super().switches()
