"""Label propagation (Zhou et al., NIPS 2003), as Huang et al. run it (ICLR 2021)."""

import jax
import jax.numpy as jnp

from jgcn.common.settings import OPEN_WEIGHT, setting
from jgcn.models.base import GraphModel, formula
from jgcn.models.families import FAMILIES, Family
from jgcn.models.layers.ops import Ops
from jgcn.ops.dropout import Scalar
from jgcn.ops.layer import Features, to_dense


class LabelPropagation(GraphModel):
    """Hˡ = min(α·P·Hˡ⁻¹ + (1 − α)·Y, 1) from H⁰ = Y, with a P that has no self-loops.

    It has no parameters, and reads no features. In their place it takes Y: the training labels,
    one-hot, with zeros for the other nodes. It returns Hᴸ. Training and `predict` pass it Y, and
    turn Hᴸ into probabilities.

    Attributes:
        propagation_weight: α.
        normalize_by: whose degree divides an edge's weight: "both" (by their square roots),
            "sender" or "receiver".

    >>> import jgcn
    >>> graph, y = jgcn.Graph.from_edges([0, 2], [1, 3], 4), jnp.eye(4)[:, ::2]
    >>> LabelPropagation(depth=5).apply({}, graph, y).argmax(axis=1).tolist()
    [0, 0, 1, 1]
    """

    propagation_weight: Scalar = setting(0.9, OPEN_WEIGHT, traced=True)
    normalize_by: str = setting("both", ("both", "sender", "receiver"))

    families = dict.fromkeys(FAMILIES, Family(dropout_at=(), stem="labels"))
    takes_labels = True

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        y = to_dense(x, ops.dtype)

        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = jnp.minimum(ops.mix(h, y, self.propagation_weight), 1)
            return h, h

        ops.renormalize(self.normalize_by, loops=False)
        return ops.stack(layer, y)[0]
