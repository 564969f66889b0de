"""α·P·H + (1 − α)·H⁰ in one pass over the needed rows, in float32 on a CPU."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad

from jgcn.graph.sparse import Pattern, SparseMatrix
from jgcn.ops import primitive
from jgcn.ops.kernels import library
from jgcn.ops.product import multiply
from jgcn.ops.rows import NeededRows

_NO_ANCHOR, _ANY_ORDER = np.zeros(0, np.float32), np.zeros(0, np.int32)


def mix(
    matrix: SparseMatrix, h: jax.Array, anchor: jax.Array | None, alpha: Any, rows: NeededRows
) -> jax.Array:
    """Without an anchor, α·P·H. `rows` must count hops along P's entries."""
    order = _ANY_ORDER if matrix.row_order is None else matrix.row_order
    indices = *matrix.pattern, *matrix.transposed_pattern, matrix.transposed_order, order
    (mixed,) = _mix.bind(
        h,
        _NO_ANCHOR if anchor is None else anchor,
        jnp.asarray(alpha, jnp.float32),
        matrix.values,
        *rows,
        *indices,
        symmetric=matrix.symmetric,
    )
    return mixed


def _matrix(values: jax.Array, indices: Any, symmetric: bool) -> SparseMatrix:
    return SparseMatrix(
        values, Pattern(*indices[:3]), Pattern(*indices[3:6]), indices[6], symmetric
    )


def _plain(h: Any, anchor: Any, alpha: Any, values: Any, *rest: Any, symmetric: bool) -> Any:
    product = alpha * multiply(_matrix(values, rest[2:], symmetric), h)
    return [product + (1 - alpha) * anchor if anchor.size else product]


def _kernel(h: Any, anchor: Any, alpha: Any, values: Any, *rest: Any, symmetric: bool) -> Any:
    hops, limit, starts, _, columns = rest[:5]
    call = library.call("csr_mix", jax.ShapeDtypeStruct(h.shape, h.dtype))
    return [call(starts, columns, values, h, anchor, alpha, hops, limit, rest[-1])]


def _jvp(operands: Any, tangents: Any, symmetric: bool) -> Any:
    """The kernel is linear in (H, H⁰). The terms of α and of P's values are plain products."""
    h, anchor, alpha, values, *rest = operands
    d_h, d_anchor, d_alpha, d_values = (
        None if isinstance(tangent, ad.Zero) else tangent for tangent in tangents[:4]
    )
    terms = []
    if d_h is not None:
        moved = d_h, _NO_ANCHOR if d_anchor is None else d_anchor
        terms += _mix.bind(*moved, alpha, values, *rest, symmetric=symmetric)
    elif d_anchor is not None:
        terms.append((1 - alpha) * d_anchor)
    if d_alpha is not None:
        product = multiply(_matrix(values, rest[2:], symmetric), h)
        terms.append(d_alpha * (product - anchor if anchor.size else product))
    if d_values is not None:
        terms.append(alpha * multiply(_matrix(d_values, rest[2:], False), h))
    return _mix.bind(*operands, symmetric=symmetric), [sum(terms[1:], terms[0])]


def _transpose(cotangents: Any, *operands: Any, symmetric: bool) -> list[jax.Array | None]:
    (cotangent,), (h, anchor, alpha, values, hops, limit, *indices) = cotangents, operands
    results: list[jax.Array | None] = [None] * len(operands)
    if isinstance(cotangent, ad.Zero):
        return results
    if ad.is_undefined_primal(h):
        transposed = _matrix(values, indices, symmetric).transposed()
        results[0] = mix(transposed, cotangent, None, alpha, NeededRows(hops, limit + 1))
    if ad.is_undefined_primal(anchor):
        results[1] = (1 - alpha) * cotangent
    return results


_mix = primitive.define("jgcn_mix", lambda h, *_, **__: [(h.shape, h.dtype)], _plain, _kernel)
ad.primitive_jvps[_mix] = _jvp
ad.primitive_transposes[_mix] = _transpose
