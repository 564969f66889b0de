"""PairNorm, which has a setting of its own since it may follow any other norm."""

import jax
import jax.numpy as jnp

from jgcn.ops.dropout import Scalar
from jgcn.ops.layer import node_mean


def pair_norm(h: jax.Array, mode: str, scale: Scalar, mask: jax.Array | None = None) -> jax.Array:
    """PairNorm (Zhao and Akoglu, ICLR 2020). With c = h − μ, μ the column means, and e = 1e-6:

    "pn": s·cᵢ / √(e + meanⱼ‖cⱼ‖²); "pn_si": s·cᵢ / √(e + ‖cᵢ‖²); "pn_scs": s·hᵢ / √(e + ‖hᵢ‖²) − μ.
    """
    wide = h.astype(jnp.promote_types(h.dtype, jnp.float32))
    mean = node_mean(wide, mask)[None]
    rows = wide if mode == "pn_scs" else wide - mean
    squares = jnp.sum(jnp.square(rows), axis=1, keepdims=True)
    if mode == "pn":
        squares = node_mean(squares, mask)[None]
    scaled = rows * (scale * jax.lax.rsqrt(1e-6 + squares))
    return (scaled - mean if mode == "pn_scs" else scaled).astype(h.dtype)
