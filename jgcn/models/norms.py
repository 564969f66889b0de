"""Normalisation over the nodes: batch norm and PairNorm. Both leave masked nodes out."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from jgcn.models.dropout import Scalar

STATISTIC = "jgcn_statistic"  # The name by which a `jax.checkpoint` policy can save them.


class BatchNorm(nn.Module):
    """Batch norm per column. Unlike Flax's, it stores the unbiased variance, as PyTorch does."""

    width: int
    param_dtype: Any = jnp.float32
    momentum: float = 0.9
    epsilon: float = 1e-5

    def setup(self) -> None:
        shape, stored = (self.width,), jnp.promote_types(self.param_dtype, jnp.float32)
        self.scale = self.param("scale", nn.initializers.ones, shape, self.param_dtype)
        self.offset = self.param("offset", nn.initializers.zeros, shape, self.param_dtype)
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, shape, stored)
        self.var = self.variable("batch_stats", "var", jnp.ones, shape, stored)

    def __call__(self, h: jax.Array, mask: jax.Array | None, train: bool) -> jax.Array:
        """[nodes, width] -> [nodes, width]."""
        wide = h.astype(jnp.promote_types(h.dtype, jnp.float32))
        mean, var = self.mean.value, self.var.value
        if train:
            mean = _node_mean(wide, mask)
            var = _node_mean(jnp.square(wide - jax.lax.stop_gradient(mean)[None]), mask)
            self.record(mean, var, len(h) if mask is None else mask.sum())
        gain = self.scale * jax.lax.rsqrt(var + self.epsilon)
        return ((wide - mean[None]) * gain[None] + self.offset[None]).astype(h.dtype)

    def record(self, mean: jax.Array, var: jax.Array, count: jax.Array | int) -> None:
        """Moves the running statistics towards a batch's mean and biased variance."""
        if self.is_initializing():
            return
        for running, new in (
            (self.mean, mean),
            (self.var, var * count / jnp.maximum(count - 1, 1)),
        ):
            blend = self.momentum * running.value + (1 - self.momentum) * new
            running.value = blend.astype(running.value.dtype)

    def affine(self) -> jax.Array:
        """The scale and the offset, as [2, width]."""
        return jnp.stack([self.scale, self.offset])

    def folded(self, kernel: jax.Array, bias: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The linear map that this one followed by the norm amounts to, in evaluation mode."""
        gain = self.scale * jax.lax.rsqrt(self.var.value + self.epsilon)
        return kernel * gain[None], (bias - self.mean.value) * gain + self.offset


def pair_norm(h: jax.Array, mode: str, scale: Scalar, mask: jax.Array | None = None) -> jax.Array:
    """PairNorm (Zhao and Akoglu, ICLR 2020). With c = h − μ, μ the column means, and e = 1e-6:

    "pn": s·cᵢ / √(e + meanⱼ‖cⱼ‖²); "pn_si": s·cᵢ / √(e + ‖cᵢ‖²); "pn_scs": s·hᵢ / √(e + ‖hᵢ‖²) − μ.
    """
    if mode == "none":
        return h
    wide = h.astype(jnp.promote_types(h.dtype, jnp.float32))
    mean = _node_mean(wide, mask)[None]
    rows = wide if mode == "pn_scs" else wide - mean
    squares = jnp.sum(jnp.square(rows), axis=1, keepdims=True)
    if mode == "pn":
        squares = _node_mean(squares, mask)[None]
    scaled = rows * (scale * jax.lax.rsqrt(1e-6 + squares))
    return (scaled - mean if mode == "pn_scs" else scaled).astype(h.dtype)


def _node_mean(h: jax.Array, mask: jax.Array | None) -> jax.Array:
    if mask is None:
        return checkpoint_name(h.mean(axis=0), STATISTIC)
    total = jnp.where(mask[:, None], h, 0).sum(axis=0)
    return checkpoint_name(total / jnp.maximum(mask.sum(), 1), STATISTIC)
