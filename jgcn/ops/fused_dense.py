"""dropout(relu(batch_norm(S·W + b))) in one pass over the needed rows, in float32 on a CPU.

Three primitives share the work. The derivative of `_forward` is the linear map `_tangent`, whose
transpose is `_backward`. So `jax.grad` runs two kernels and stores only S and a bit per element,
while forward mode and higher derivatives go through `_formula`.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad

from jgcn.ops import primitive
from jgcn.ops.dropout import DropoutMask, drop_threshold, keep_scale
from jgcn.ops.kernels import library
from jgcn.ops.layer import matmul, node_moments
from jgcn.ops.rows import NeededRows

WIDTH_MULTIPLE = 16
_ABSENT = np.zeros(0, np.float32)
_NO_DROPOUT: Any = DropoutMask(np.zeros(2, np.uint32), 0.0)  # type: ignore[arg-type]


class _Operands(NamedTuple):
    s: Any
    kernel: Any
    bias: Any
    norm: Any
    rate: Any
    key_data: Any
    hops: Any
    limit: Any


_COUNT = len(_Operands._fields)
_KERNEL_GRADIENTS = {0, 1, 2, 3}  # Of S, W, b and the norm.


def dense(
    s: jax.Array,
    kernel: jax.Array,
    bias: jax.Array,
    dropout: DropoutMask | None,
    rows: NeededRows,
    norm: jax.Array | None = None,
    epsilon: float = 0.0,
) -> tuple[jax.Array, jax.Array]:
    """dropout(relu(S·W + b)); or, given batch norm's scale and offset as `norm` [2, out],
    dropout(relu(batch_norm(S·W))) with the batch's statistics, which need all rows.

    Returns that, and with a norm the mean and biased variance of S·W as [2, out].
    """
    key_data, rate = dropout or _NO_DROPOUT
    operands = s, kernel, bias, _ABSENT if norm is None else norm, jnp.asarray(rate, jnp.float32)
    out, moments, _ = _forward.bind(*operands, key_data, *rows, epsilon=epsilon)
    return out, moments


def is_saved(operation: Any, *_: Any, **__: Any) -> bool:
    """A `jax.checkpoint` policy: the gradient needs only the mask, which is not worth a rerun."""
    return operation is _forward


def _formula(*operands: Any, epsilon: float) -> list[jax.Array]:
    o = _Operands(*operands)
    h, moments = matmul(o.s, o.kernel), jnp.zeros((2, len(o.bias)), jnp.float32)
    if o.norm.size:
        mean, var = node_moments(h, None)
        h = (h - mean[None]) * (o.norm[0] * jax.lax.rsqrt(var + epsilon))[None] + o.norm[1:]
        moments = jnp.stack([mean, var])
    else:
        h = h + o.bias[None]
    return [DropoutMask(o.key_data, o.rate)(jax.nn.relu(h)), moments]


def _shapes(s: Any, kernel: Any, *_: Any, **__: Any) -> list[tuple[tuple[int, ...], Any]]:
    """Of the output, the moments, and the bits that say which elements passed."""
    rows, width = s.shape[0], kernel.shape[1]
    return [((rows, width), s.dtype), ((2, width), s.dtype), ((rows, width // 8), np.dtype("u1"))]


def _forward_plain(*operands: Any, epsilon: float) -> list[jax.Array]:
    return [*_formula(*operands, epsilon=epsilon), jnp.zeros(*_shapes(*operands)[2])]


def _forward_kernel(*operands: Any, epsilon: float) -> list[jax.Array]:
    o = _Operands(*operands)
    out, moments, mask = (jax.ShapeDtypeStruct(*shape) for shape in _shapes(*o))
    out, mask, moments = library.call("dense_forward", (out, mask, moments))(
        *_kernel_layer(o), o.key_data, drop_threshold(o.rate), epsilon=np.float32(epsilon)
    )
    return [out, moments, mask]


def _kernel_layer(o: _Operands) -> tuple[jax.Array, ...]:
    return o.s, o.kernel, o.bias, o.norm, keep_scale(o.rate, jnp.float32), o.hops, o.limit


def _forward_jvp(operands: Any, tangents: Any, epsilon: float) -> Any:
    out, moments, mask = _forward.bind(*operands, epsilon=epsilon)
    wrt, saved = primitive.perturbed(tangents), (moments if operands[3].size else _ABSENT, mask)
    moved = _tangent.bind(*operands, *saved, *(tangents[i] for i in wrt), epsilon=epsilon, wrt=wrt)
    unmoved = ad.Zero(jax.typeof(mask).to_tangent_aval())
    return [out, moments, mask], [*moved, unmoved]


def _restricted(operands: Any, epsilon: float, wrt: tuple[int, ...]) -> tuple[Any, list[Any]]:
    """The formula as a function of the operands `wrt`, and those operands."""
    formula = functools.partial(_formula, epsilon=epsilon)
    return primitive.varying(formula, operands[:_COUNT], wrt), [operands[i] for i in wrt]


def _tangent_plain(*operands: Any, epsilon: float, wrt: tuple[int, ...]) -> list[jax.Array]:
    return jax.jvp(*_restricted(operands, epsilon, wrt), list(operands[_COUNT + 2 :]))[1]


def _tangent_transpose(cotangents: Any, *operands: Any, epsilon: float, wrt: Any) -> list[Any]:
    known, (d_out, d_moments) = operands[: _COUNT + 2], cotangents
    if isinstance(d_moments, ad.Zero) and _KERNEL_GRADIENTS.issuperset(wrt):
        gradients = _backward.bind(*known, ad.instantiate_zeros(d_out), epsilon=epsilon, wrt=wrt)
    else:
        formula, moved = _restricted(operands, epsilon, wrt)
        gradients = jax.vjp(formula, *moved)[1]([*map(ad.instantiate_zeros, cotangents)])
    pairs = zip(gradients, operands[len(known) :], strict=True)
    return [None] * len(known) + [g if ad.is_undefined_primal(t) else None for g, t in pairs]


def _backward_plain(*operands: Any, epsilon: float, wrt: tuple[int, ...]) -> list[jax.Array]:
    formula, moved = _restricted(operands, epsilon, wrt)
    return list(jax.vjp(lambda *values: formula(*values)[0], *moved)[1](operands[-1]))


def _backward_kernel(*operands: Any, epsilon: float, wrt: tuple[int, ...]) -> list[jax.Array]:
    o, (moments, mask, d_out) = _Operands(*operands[:_COUNT]), operands[_COUNT:]
    d_s = o.s if 0 in wrt else _ABSENT  # Input features need no gradient: one product less.
    scratch = d_out if o.norm.size and d_s.shape != d_out.shape else _ABSENT
    like = d_s, o.kernel, o.bias, o.norm, scratch
    call = library.call("dense_backward", [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in like])
    gradients = call(*_kernel_layer(o), mask, moments, d_out, epsilon=np.float32(epsilon))
    return [gradients[i] for i in wrt]


_forward = primitive.define("jgcn_dense", _shapes, _forward_plain, _forward_kernel)
_tangent = primitive.define(
    "jgcn_dense_tangent", lambda *avals, **_: _shapes(*avals)[:2], _tangent_plain, _tangent_plain
)
_backward = primitive.define(
    "jgcn_dense_backward",
    lambda *avals, wrt, **_: [(avals[i].shape, avals[i].dtype) for i in wrt],
    _backward_plain,
    _backward_kernel,
)
ad.primitive_jvps[_forward] = _forward_jvp
ad.primitive_transposes[_tangent] = _tangent_transpose
