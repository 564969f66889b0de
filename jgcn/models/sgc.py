"""SGC (Wu, Souza, Zhang, Fifty, Yu and Weinberger, ICML 2019)."""

import flax.linen as nn
import jax

from jgcn.models.base import GraphModel
from jgcn.models.ops import Input, Ops, Propagated


class SGC(GraphModel):
    """Hˡ = P·Hˡ⁻¹ and Z = head(Hᴸ), with no δ.

    plain: H⁰ = stem(X). original: H⁰ = X, so that a trainer computes PᴸX once.

    >>> SGC(depth=2, num_classes=7, family="original").depth
    2
    """

    families = ("plain", "original")

    @nn.nowrap
    def forward(self, ops: Ops, x: Input) -> jax.Array:
        if isinstance(x, Propagated):
            return ops.head(x.features)

        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.pair_norm(ops.propagate(h))
            return h, h

        h = ops.linear("stem", x) if self.family == "plain" else ops.dense(x, ops.dtype)
        return ops.head(ops.stack(layer, h)[0])

    @nn.nowrap
    def leading_steps(self, sparse: bool) -> int:
        fixed = self.family == "original" and self.pair_norm == "none" and self.active_depth is None
        return self.depth if fixed else 0
