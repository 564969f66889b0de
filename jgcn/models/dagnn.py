"""DAGNN (Liu, Gao and Ji, KDD 2020)."""

import flax.linen as nn
import jax

from jgcn.models.base import GraphModel, formula
from jgcn.models.families import Family
from jgcn.models.layers.ops import Ops
from jgcn.ops.layer import Features


class DAGNN(GraphModel):
    """S⁰ = head(δσ stem(δX)); Sˡ = P·Sˡ⁻¹; Z = Σ_(ℓ=0..L) sigmoid(Sˡ·g + g₀) ⊙ Sˡ.

    One gate g serves all hops. The model is the same in every family.

    >>> import jgcn, numpy as np
    >>> graph, x = jgcn.Graph.from_edges([0, 1], [1, 2], 3), np.eye(3, dtype="float32")
    >>> params = jax.eval_shape(DAGNN(10, 8, 2).init, jax.random.key(0), graph, x)["params"]
    >>> params["gate"]["kernel"].shape
    (2, 1)
    """

    families = dict.fromkeys(
        ("plain", "ogb", "original"), Family(stem="relu", dropout_at=("input", "stem"))
    )

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        s0 = ops.head(ops.stem(x))
        gate, gate_bias = ops.weights("gate", (s0.shape[1], 1), "uniform")

        def hop(ops: Ops, s: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            s = ops.propagate(s)
            return ops.norm(s), s

        def term(ops: Ops, s: jax.Array, _: jax.Array | int) -> tuple[jax.Array, jax.Array]:
            return nn.sigmoid(ops.multiply(s, gate, gate_bias)) * s, s

        return ops.sum_hops(term, s0, start=term(ops, s0, 0)[0], hop=hop)
