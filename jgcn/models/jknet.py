"""Jumping Knowledge networks (Xu, Li, Tian, Sonobe, Kawarabayashi and Jegelka, ICML 2018)."""

import jax

from jgcn.common.settings import setting
from jgcn.models.base import GraphModel, formula
from jgcn.models.families import Family
from jgcn.models.layers.ops import Ops
from jgcn.ops.layer import Features

_PYG = Family(bias="zero", glorot=True)


class JKNet(GraphModel):
    """Hˡ = δσ(P·Hˡ⁻¹·Wₗ + bₗ) from H⁰ = X, and Z = head(concat(H¹ … Hᴸ)) or head(maxₗ Hˡ).

    Kernels are Glorot and biases start at 0, as in PyG. The family `ogb` adds BN before σ.

    Attributes:
        jump: "concat" or "max".

    >>> import jgcn, numpy as np
    >>> graph, x = jgcn.Graph.from_edges([0, 1], [1, 2], 3), np.eye(3, dtype="float32")
    >>> params = jax.eval_shape(JKNet(4, 8, 2).init, jax.random.key(0), graph, x)["params"]
    >>> params["head"]["kernel"].shape
    (32, 2)
    """

    jump: str = setting("concat", ("concat", "max"))

    families = {"plain": _PYG, "ogb": _PYG._replace(norm="batch"), "original": _PYG}
    # The head's shape depends on the depth, so depths cannot share a padded model.
    traced_settings = tuple(n for n in GraphModel.traced_settings if n != "active_depth")

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        if self.active_depth is not None:
            raise ValueError("JKNet cannot be padded. Leave active_depth at None.")

        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.residual(ops.convolve(h), h)
            return h, h

        states = ops.stack(layer, x)[1].swapaxes(0, 1)
        return ops.head(states.max(1) if self.jump == "max" else states.reshape(len(states), -1))
