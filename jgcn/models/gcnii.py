"""GCNII (Chen, Wei, Huang, Ding and Li, ICML 2020)."""

import jax
import jax.numpy as jnp

from jgcn.common.settings import NOT_NEGATIVE, WEIGHT, setting
from jgcn.models.base import GraphModel, formula
from jgcn.models.families import OGB, ORIGINAL, PLAIN
from jgcn.models.layers.ops import Ops
from jgcn.ops.dropout import Scalar
from jgcn.ops.layer import Features


class GCNII(GraphModel):
    """Hˡ = δσ((α·P·Hˡ⁻¹ + (1 − α)·H⁰)·(βₗWₗ + (1 − βₗ)I)), with βₗ = ln(1 + λ/ℓ); Z = head(Hᴸ).

    plain: H⁰ = stem(X). ogb: H⁰ = σ stem(X), with biases and BN before σ.
    original: H⁰ = σ stem(δX), and the first layer propagates δH⁰.

    Attributes:
        propagation_weight: α, the weight on P·H. PyG's `alpha` is 1 − α.
        identity_decay: λ, which is PyG's `theta`.
        kernel_weight: one β for all layers, in place of ln(1 + λ/ℓ).

    >>> import jgcn, numpy as np
    >>> graph, x = jgcn.Graph.from_edges([0, 1], [1, 2], 3), np.eye(3, dtype="float32")
    >>> params = jax.eval_shape(GCNII(16, 8, 2).init, jax.random.key(0), graph, x)["params"]
    >>> params["layers"]["conv"]["kernel"].shape
    (16, 8, 8)
    """

    propagation_weight: Scalar = setting(0.9, WEIGHT, traced=True)
    identity_decay: Scalar = setting(0.5, NOT_NEGATIVE, traced=True)
    kernel_weight: Scalar | None = setting(None, WEIGHT, traced=True)

    takes_relations = True
    families = {
        "plain": PLAIN._replace(stem="linear"),
        "ogb": OGB._replace(stem="relu"),
        "original": ORIGINAL._replace(stem="relu"),
    }

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        h0 = ops.stem(x)

        def layer(ops: Ops, h: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
            beta = self.kernel_weight
            if beta is None:
                beta = jnp.log1p(self.identity_decay / number.astype(float))
            h = ops.residual(ops.transform(ops.mix(h, h0, self.propagation_weight), beta, h), h)
            return h, h

        h, _ = ops.stack(layer, ops.drop(h0, "input"))
        return ops.head(h)
