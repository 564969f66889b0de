"""The two fused operations of a layer in float32 on a CPU: `mix` and `dense`.

They have a first derivative in reverse mode, in the hidden states and parameters alone. So only
the trainer uses them, and `jgcn.models.ops` has the twin in plain JAX beside each call.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from jgcn.kernels import library
from jgcn.sparse import SparseMatrix

WIDTH_MULTIPLE = 16
_NO_FLOATS = np.zeros(0, np.float32)


class Reach(NamedTuple):
    """The rows that matter: those with `hops` at most `limit`. The others come out as 0."""

    hops: Any  # [nodes], or empty for all rows
    limit: Any


EVERYWHERE = Reach(np.zeros(0, np.int32), np.int32(0))


class Draw(NamedTuple):
    """A dropout mask as `jgcn.models.dropout` defines it, and the factor on what is kept."""

    key_data: Any
    dropped: Any
    scale: Any


NO_DROPOUT = Draw(np.zeros(2, np.uint32), np.uint32(0), np.float32(1))


@jax.custom_vjp
def mix(
    matrix: SparseMatrix, h: jax.Array, anchor: jax.Array | None, alpha: jax.Array, reach: Reach
) -> jax.Array:
    """α·P·H + (1 − α)·anchor. `reach` must count hops along P's entries."""
    starts, _, columns = matrix.pattern
    anchor = _NO_FLOATS if anchor is None else anchor  # type: ignore[assignment]
    call = library.call("csr_mix", _floats(*h.shape))
    return call(starts, columns, matrix.values, h, anchor, alpha, *reach)


def _mix_forward(matrix: SparseMatrix, h: Any, anchor: Any, alpha: Any, reach: Reach) -> Any:
    anchored = None if anchor is None else ()
    return mix(matrix, h, anchor, alpha, reach), (matrix, anchored, alpha, reach)


def _mix_backward(saved: Any, gradient: jax.Array) -> Any:
    matrix, anchored, alpha, reach = saved
    d_h = mix(matrix.transposed(), gradient, None, alpha, Reach(reach.hops, reach.limit + 1))
    return None, d_h, None if anchored is None else (1 - alpha) * gradient, None, None


mix.defvjp(_mix_forward, _mix_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def dense(
    epsilon: float,
    s: jax.Array,
    kernel: jax.Array,
    bias: jax.Array,
    norm: jax.Array | None,
    draw: Draw,
    reach: Reach,
) -> tuple[jax.Array, jax.Array]:
    """δσ(S·W + b); or, given batch norm's scale and offset as `norm` [2, out], δσBN(S·W).

    Returns that, and the mean and biased variance of S·W as [2, out], which have no gradient.
    """
    return _dense(epsilon, s, kernel, bias, norm, draw, reach)[0]


def _dense(
    epsilon: float, s: Any, kernel: Any, bias: Any, norm: Any, draw: Draw, reach: Reach
) -> Any:
    rows, width = len(s), kernel.shape[1]
    layer = s, kernel, bias, _NO_FLOATS if norm is None else norm, draw.scale, *reach
    bits = jax.ShapeDtypeStruct((rows, width // 8), jnp.uint8)
    call = library.call("dense_forward", (_floats(rows, width), bits, _floats(2, width)))
    out, mask, moments = call(*layer, draw.key_data, draw.dropped, epsilon=np.float32(epsilon))
    return (out, moments), (*layer, mask, _NO_FLOATS if norm is None else moments)


def _dense_forward(epsilon: float, s: Any, *rest: Any) -> Any:
    results, saved = _dense(epsilon, *custom_vjp_primal_tree_values((s, *rest)))
    return results, (saved, () if s.perturbed else None)


def _dense_backward(epsilon: float, residuals: Any, gradients: Any) -> Any:
    (saved, varies), d_out = residuals, gradients[0]
    if isinstance(d_out, SymbolicZero):
        return (None,) * 6
    s, kernel, bias, norm = saved[:4]
    d_s = _NO_FLOATS if varies is None else s  # Input features need no gradient: one product less.
    scratch = d_out if norm.size and d_s.shape != d_out.shape else _NO_FLOATS
    call = library.call(
        "dense_backward", [_floats(*a.shape) for a in (d_s, kernel, bias, norm, scratch)]
    )
    *found, _ = call(*saved, d_out, epsilon=np.float32(epsilon))
    return *(gradient if gradient.size else None for gradient in found), None, None


dense.defvjp(_dense_forward, _dense_backward, symbolic_zeros=True)


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)
