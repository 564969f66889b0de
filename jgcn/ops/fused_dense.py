"""dropout(relu(norm([S, side]·W + b))) in one pass over the needed rows, in float32 on a CPU.

`jax.grad` runs two kernels, and stores only the inputs and a bit per element.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.ops import primitive
from jgcn.ops.dropout import NO_DROPOUT, DropoutMask, drop_threshold, keep_scale
from jgcn.ops.kernels import library
from jgcn.ops.layer import LayerNormalization, matmul, node_moments
from jgcn.ops.rows import NeededRows

STRIP = 16  # The kernels compute whole strips of so many columns, whatever the width.
_ABSENT = np.zeros(0, np.float32)


class _Operands(NamedTuple):
    s: Any
    side: Any
    kernel: Any
    bias: Any
    norm: Any
    rate: Any
    key_data: Any
    hops: Any
    limit: Any


def dense(
    s: jax.Array,
    kernel: jax.Array | None,
    bias: jax.Array,
    dropout: DropoutMask | None,
    rows: NeededRows,
    norm: jax.Array | None = None,
    epsilon: float = 0.0,
    per_row: bool = False,
    side: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Returns the layer's output, and with batch norm the mean and biased variance of S·W.

    Args:
        kernel: W, or None for the identity.
        norm: [2, out], the scale and offset of layer norm if `per_row`. Otherwise they are batch
            norm's, which uses the batch's statistics, and so needs all rows and removes the bias.
        side: more columns of S.
    """
    key_data, rate = dropout or NO_DROPOUT
    arrays = (_ABSENT if array is None else array for array in (s, side, kernel, bias, norm))
    operands = *arrays, jnp.asarray(rate, jnp.float32), key_data, *rows
    out, moments, _ = _dense.bind(*operands, epsilon=epsilon, per_row=per_row)
    return out, moments


def _formula(*operands: Any, epsilon: float, per_row: bool) -> list[jax.Array]:
    o = _Operands(*operands)
    h = jnp.hstack([o.s, o.side]) if o.side.size else o.s
    h = matmul(h, o.kernel) if o.kernel.size else h
    moments = jnp.zeros((2, len(o.bias)), jnp.float32)
    if per_row:
        h = LayerNormalization(o.norm[0], o.norm[1], epsilon)(h + o.bias[None])
    elif o.norm.size:
        mean, var = node_moments(h, None)
        h = (h - mean[None]) * (o.norm[0] * jax.lax.rsqrt(var + epsilon))[None] + o.norm[1:]
        moments = jnp.stack([mean, var])
    else:
        h = h + o.bias[None]
    return [DropoutMask(o.key_data, o.rate)(jax.nn.relu(h)), moments]


def _shapes(*operands: Any, **_: Any) -> list[tuple[tuple[int, ...], Any]]:
    """Of the output, the moments, and the bits that say which elements passed."""
    o = _Operands(*operands)
    rows, (width,), dtype = o.s.shape[0], o.bias.shape, o.s.dtype
    padded = width + -width % STRIP
    return [((rows, width), dtype), ((2, width), dtype), ((rows, padded // 8), np.dtype("u1"))]


def _call(name: str, results: Any, o: _Operands, *more: Any, epsilon: float, per_row: bool) -> Any:
    layer = *o[:5], keep_scale(o.rate, jnp.float32), o.hops, o.limit
    call = library.call(name, [jax.ShapeDtypeStruct(*one) for one in results])
    return list(call(*layer, *more, epsilon=np.float32(epsilon), per_row=np.int32(per_row)))


def _forward(*operands: Any, **params: Any) -> list[jax.Array]:
    o = _Operands(*operands)
    return _call("dense_forward", _shapes(*o), o, o.key_data, drop_threshold(o.rate), **params)


def _saved(operands: Any, results: Any, per_row: bool, **_: Any) -> list[Any]:
    return [results[1] if _Operands(*operands).norm.size and not per_row else _ABSENT, results[2]]


def _backward(operands: Any, saved: Any, d_out: jax.Array, wrt: Any, **params: Any) -> Any:
    o = _Operands(*operands)
    # Input features need no gradient: one product less.
    d_s, d_side = (o[i] if i in wrt else _ABSENT for i in (0, 1))
    scratch = d_out if saved[0].size and d_s.shape != d_out.shape else _ABSENT
    like = d_s, d_side, o.kernel, o.bias, o.norm, scratch
    return _call("dense_backward", [(a.shape, a.dtype) for a in like], o, *saved, d_out, **params)


_dense = primitive.define_with_gradient(
    "jgcn_dense", _formula, _shapes, _forward, _backward, outputs=2, gradients=5, saved=_saved
)
