"""Norms that neither overflow nor underflow: deep states and gradients do both when squared."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jgcn.common.errors import InputError
from jgcn.graph import Graph, SparseMatrix

States = ArrayLike | SparseMatrix


def as_float(x: ArrayLike) -> jax.Array:
    """Returns `x` in float32 or wider."""
    x = jnp.asarray(x)
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def real_rows(graph: Graph, h: States, name: str = "h") -> jax.Array:
    """Returns H as dense floats of shape [nodes, width], with zeros in the rows of padding."""
    if isinstance(h, SparseMatrix):
        h = jnp.zeros(h.shape, h.dtype).at[h.pattern.rows, h.pattern.columns].add(h.values)
    h = as_float(h)
    if h.ndim not in (1, 2) or len(h) != graph.num_nodes or not h.size:
        raise InputError(
            f"{name} must have shape ({graph.num_nodes}, width), a row for each node, got "
            f"{h.shape}. Use jax.vmap for a stack of layers or runs."
        )
    h = h.reshape(len(h), -1)
    return h if graph.node_mask is None else jnp.where(graph.node_mask[:, None], h, 0)


def rescaled(x: jax.Array, axis: int | None = None) -> tuple[jax.Array, jax.Array]:
    """Returns (x / s, s) for a power of two s near the largest |x|, so that nothing is rounded."""
    largest = jnp.max(jnp.abs(jax.lax.stop_gradient(x)), axis, initial=0, keepdims=axis is not None)
    limit = jnp.finfo(x.dtype).maxexp - 3  # Keeps both s and 1/s normal numbers.
    exponent = jnp.clip(jnp.frexp(largest)[1], -limit, limit)
    one = jnp.ones_like(largest)
    return x * jnp.ldexp(one, -exponent), jnp.ldexp(one, exponent)


def root(x: jax.Array) -> jax.Array:
    """√max(x, 0), with a gradient of 0 at 0. NaN stays NaN."""
    return jnp.where(x <= 0, 0, jnp.sqrt(jnp.where(x <= 0, 1, x)))


def ratio(numerator: jax.Array, denominator: jax.Array) -> jax.Array:
    """numerator / denominator, or 0 where the denominator is 0. NaN stays NaN."""
    return jnp.where(denominator == 0, 0, numerator / jnp.where(denominator == 0, 1, denominator))


def frobenius(x: ArrayLike) -> jax.Array:
    """‖x‖_F."""
    unit, scale = rescaled(as_float(x))
    return scale * root(jnp.sum(unit**2))


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    """a @ b at full precision, which is not the default on GPUs and TPUs."""
    return jnp.matmul(a, b, precision="highest")


def singular_values(x: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Returns (σ / s, s) for a matrix, with σ descending; σ is NaN unless `x` is finite."""
    unit, scale = rescaled(as_float(x))
    finite = jnp.isfinite(unit).all()
    # With full matrices, room for a rows × rows factor is set aside even though none is computed.
    values = jnp.linalg.svd(jnp.where(finite, unit, 0), full_matrices=False, compute_uv=False)
    return jnp.where(finite, values, jnp.nan), scale


def spectral_norm(x: ArrayLike) -> jax.Array:
    """‖x‖₂ of a matrix."""
    values, scale = singular_values(x)
    return values[0] * scale
