"""PˡX for some nodes, computed once, and the one operation by which models read it.

Pˡ(XW + b) = (PˡX)W + (Pˡ1)b. So a model that is linear up to its last propagation needs no graph,
given these rows of Pˡ[X 1].
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from jgcn.graph import Graph
from jgcn.ops import primitive
from jgcn.ops.fused_dense import STRIP
from jgcn.ops.kernels import library
from jgcn.ops.layer import matmul
from jgcn.ops.precomputed import Hops
from jgcn.ops.propagation import propagate

_COLUMNS = 128  # Propagated at once. Fewer would read P more often, and more gain nothing.


def fill(table: np.ndarray, graph: Graph, features: Any, nodes: np.ndarray) -> None:
    """Writes these nodes' rows of a table. It holds two narrow arrays of the graph's size."""
    step, width = jax.jit(propagate), features.shape[1]
    for first in range(0, width + 1, _COLUMNS):
        own = features[:, first : first + _COLUMNS]
        h: Any = np.ones((graph.num_nodes, min(_COLUMNS, width + 1 - first)), graph.operator.dtype)
        h[:, : own.shape[1]] = own.toarray() if scipy.sparse.issparse(own) else own
        for hop in range(table.shape[1]):
            h = step(graph, h) if hop else h
            table[:, hop, first : first + _COLUMNS] = np.asarray(h[nodes])


def sum_over(
    hops: Hops, rows: jax.Array, kernels: jax.Array, first: Any, rectifies: bool, is_fused: bool
) -> jax.Array:
    """Σₖ σ(table[rows, first + k] · kernels[k]), where σ is ReLU if it `rectifies`."""
    operands = kernels, hops.table, rows.astype(jnp.int32), jnp.asarray(first, jnp.int32)
    return (_sum.bind if is_fused else _formula)(*operands, rectifies=rectifies)[0]


def _formula(kernels: Any, table: Any, rows: Any, first: Any, *, rectifies: bool) -> list[Any]:
    @functools.partial(jax.checkpoint, prevent_cse=False)  # Or the rows of all hops are copied.
    def term(kernel: jax.Array, hop: jax.Array) -> jax.Array:
        h = matmul(table.at[rows, hop].get(mode="clip"), kernel)
        return jax.nn.relu(h) if rectifies else h

    zeros = jnp.zeros((len(rows), kernels.shape[2]), kernels.dtype)
    each = kernels, first + jnp.arange(len(kernels), dtype=jnp.int32)
    return [jax.lax.scan(lambda total, own: (total + term(*own), None), zeros, each)[0]]


def _shapes(kernels: Any, _: Any, rows: Any, *__: Any, rectifies: bool) -> list[tuple[Any, Any]]:
    """Of the sum, and of the bits that say which elements passed."""
    (hops, _, width), (count,) = kernels.shape, rows.shape
    bits = hops, count, (width + -width % STRIP) // 8
    return [((count, width), kernels.dtype), (bits, np.dtype("u1"))]


def _forward(*operands: Any, rectifies: bool) -> list[jax.Array]:
    results = [jax.ShapeDtypeStruct(*one) for one in _shapes(*operands, rectifies=rectifies)]
    return list(library.call("hops_forward", results)(*operands, rectifies=np.int32(rectifies)))


def _backward(operands: Any, saved: Any, d_out: jax.Array, *_: Any, **__: Any) -> list[jax.Array]:
    result = jax.ShapeDtypeStruct(operands[0].shape, operands[0].dtype)
    return [library.call("hops_backward", result)(*operands, *saved, d_out)]


_sum = primitive.define_with_gradient(
    "jgcn_hop_sum",
    _formula,
    _shapes,
    _forward,
    _backward,
    outputs=1,
    gradients=1,
    saved=lambda _, results, **__: results[1:],
)
