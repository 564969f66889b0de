"""Graph random neural networks (Feng et al., NeurIPS 2020)."""

import flax.linen as nn
import jax

from jgcn.common.settings import POSITIVE, RATE, setting
from jgcn.models.base import GraphModel, formula
from jgcn.models.families import Family
from jgcn.models.layers.ops import Ops
from jgcn.ops.dropout import Scalar, is_off
from jgcn.ops.layer import Features


class GRAND(GraphModel):
    """X̄ = s·(X + P·X + … + Pᴸ·X) / (L + 1), and Z = head(δ norm σ(δ′ norm(X̄)·W_in + b_in)).

    It is trained with DropNode and consistency regularisation, which are therefore on by default.
    The family `ogb` has BN as its norm, and the others have none.

    Attributes:
        mean_dropout: the rate of δ′. Without it and a norm, X·W_in is propagated, which is faster.
        feature_scale: s. The authors' DropNode of ½ does not scale the kept nodes up, as ours does.
    """

    mean_dropout: Scalar = setting(0.0, RATE, traced=True)
    feature_scale: Scalar = setting(0.5, POSITIVE, traced=True)

    families = {"plain": Family(), "ogb": Family(norm="batch"), "original": Family()}
    training_defaults = {"drop_node_rate": 0.5, "consistency": 1.0}

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        kernel, bias = ops.weights("stem", (x.shape[1], self.width), "uniform")
        scale = jax.numpy.asarray(self.feature_scale, ops.dtype)
        if ops.has_norm:
            mean = ops.norm(scale * ops.average(x), "input_")
            h = ops.multiply(ops.dropout(mean, self.mean_dropout, "drop_mean"), kernel, bias)
        elif ops.train and not is_off(self.mean_dropout):
            h = ops.multiply(ops.average(x, self.mean_dropout), scale * kernel, bias)
        else:
            h = ops.average(ops.multiply(x, scale * kernel)) + bias
        return ops.head(ops.drop(ops.norm(nn.relu(h))))
