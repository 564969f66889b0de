"""GAT's softmax and weighted sum in one pass over the needed rows, in float32 on a CPU."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jgcn.graph import Graph
from jgcn.graph.sparse import Pattern, SparseMatrix
from jgcn.ops import attention, primitive
from jgcn.ops.kernels import library
from jgcn.ops.rows import NeededRows

HEAD_MULTIPLE = 8


class _Operands(NamedTuple):
    z: Any
    scores: Any
    weights: Any
    hops: Any
    limit: Any
    starts: Any
    rows: Any
    columns: Any
    transposed_starts: Any
    transposed_rows: Any
    transposed_columns: Any
    transposed_order: Any


def attend(graph: Graph, z: jax.Array, scores: jax.Array, rows: NeededRows) -> jax.Array:
    """As `attention.attend`, without dropout."""
    matrix = graph.operator
    indices = *matrix.pattern, *matrix.transposed_pattern, matrix.transposed_order
    weights = jax.lax.stop_gradient(graph.weights).astype(np.float32)
    return _attend.bind(z, scores, weights, *rows, *indices)[0]


def _formula(*operands: Any) -> list[jax.Array]:
    o = _Operands(*operands)
    matrix = SparseMatrix(o.weights, Pattern(*o[5:8]), Pattern(*o[8:11]), o.transposed_order)
    return [attention.attend(Graph(matrix, o.weights), o.z, o.scores)]


def _shapes(z: Any, scores: Any, *_: Any) -> list[tuple[tuple[int, ...], Any]]:
    """Of the output, and of each row's log-sum-exp."""
    return [(z.shape, z.dtype), ((z.shape[0], scores.shape[2]), z.dtype)]


def _forward(*operands: Any) -> list[jax.Array]:
    o = _Operands(*operands)
    call = library.call("attention_forward", [jax.ShapeDtypeStruct(*one) for one in _shapes(*o)])
    return list(call(o.starts, o.columns, *o[:5]))


def _backward(operands: Any, saved: Any, d_out: jax.Array, wrt: Any) -> Any:
    o = _Operands(*operands)
    shapes = o.z.shape, o.scores.shape, (len(o.columns), o.scores.shape[2])
    call = library.call("attention_backward", [jax.ShapeDtypeStruct(s, o.z.dtype) for s in shapes])
    return call(
        o.transposed_starts, o.transposed_columns, *o[:5], o.transposed_order, *saved, d_out
    )


_attend = primitive.define_with_gradient(
    "jgcn_attention", _formula, _shapes, _forward, _backward, outputs=1, gradients=2
)
