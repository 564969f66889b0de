"""Graph attention networks (Veličković et al., ICLR 2018)."""

import math

import flax.linen as nn
import jax

from jgcn.common.errors import InputError
from jgcn.common.settings import COUNT, setting
from jgcn.models.base import GraphModel, formula
from jgcn.models.families import Family, with_stem
from jgcn.models.layers.ops import Ops
from jgcn.ops.layer import Features

_PYG = Family(bias="zero", glorot=True)


class GAT(GraphModel):
    """Hˡ = δσ(Aₗ·Hˡ⁻¹·Wₗ + bₗ) from H⁰ = X, with an Aₗ for each head's share of the columns.

    Aₗ[r, s] is the softmax over r's edges of leaky_relu(a·(Hˡ⁻¹Wₗ)[s] + a′·(Hˡ⁻¹Wₗ)[r]), with slope
    0.2. The edges' weights and the graph's normalisation play no part.

    plain: Z = head(Hᴸ). tuned: the same, without biases. ogb: BN before σ, and the last layer gives
    the logits, with one head. original: so does it, σ is ELU, and δ also falls on X and on each Aₗ.

    Attributes:
        heads: must divide the width. By default 1 in the family `tuned`, and otherwise 8, or as
            many of 4, 2 and 1 as divide the width.
        stem: starts from H⁰ = X·W_in + b_in, with δ after it in the family `tuned`.

    >>> import jgcn, numpy as np
    >>> graph, x = jgcn.Graph.from_edges([0, 1], [1, 2], 3), np.eye(3, dtype="float32")
    >>> params = jax.eval_shape(GAT(2, 8, 2, heads=4).init, jax.random.key(0), graph, x)["params"]
    >>> params["first"]["attention"].shape
    (2, 4, 2)
    """

    heads: int | None = setting(None, COUNT)
    stem: bool = False

    families = {
        "plain": _PYG,
        "ogb": _PYG._replace(norm="batch", logits="last_layer"),
        "original": _PYG._replace(
            dropout_at=("input", "layer", "edges"), logits="last_layer", activation="elu"
        ),
        "tuned": _PYG._replace(bias=None),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.heads and self.width % self.heads:
            raise InputError(
                f"GAT's {self.heads} heads share its width, {self.width}. Make that a multiple."
            )

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        heads = self.heads or (1 if self.family == "tuned" else math.gcd(self.width, 8))

        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.residual(ops.convolve(h, heads=heads), h)
            return h, h

        has_head = ops.family.logits == "head"
        h, _ = ops.stack(layer, ops.stem(x), but_last=not has_head)
        return ops.head(h) if has_head else ops.last_layer(h, heads=1)

    @nn.nowrap
    def switches(self) -> Family:
        return with_stem(super().switches(), self.family) if self.stem else super().switches()
