"""SGC (Wu, Souza, Zhang, Fifty, Yu and Weinberger, ICML 2019)."""

import flax.linen as nn
import jax

from jgcn.models.base import GraphModel, formula
from jgcn.models.families import Family
from jgcn.models.layers.hop_ops import HopOps
from jgcn.models.layers.ops import Ops
from jgcn.ops.layer import Features


class SGC(GraphModel):
    """Hˡ = P·Hˡ⁻¹ and Z = head(Hᴸ), with no δ.

    plain: H⁰ = stem(X). original: H⁰ = X, so that a trainer computes PᴸX once.
    """

    families = {"plain": Family(stem="linear", dropout_at=()), "original": Family(dropout_at=())}

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        return ops.head(ops.smooth(ops.stem(x)))

    @nn.nowrap
    def from_hops(self, on: HopOps) -> jax.Array:
        head, bias = on.head_weights()
        return on.sum(head[None], first=on.ops.depth) + bias
