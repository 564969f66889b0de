"""dropout((X + P·X + … + Pᴸ·X) / (L + 1)) for a wide sparse X, in float32 on a CPU."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.graph import SparseMatrix
from jgcn.ops import primitive
from jgcn.ops.dropout import NO_DROPOUT, DropoutMask, drop_threshold, keep_scale
from jgcn.ops.kernels import library
from jgcn.ops.layer import to_dense
from jgcn.ops.product import multiply


def mean(p: SparseMatrix, x: SparseMatrix, steps: int, dropout: DropoutMask | None) -> jax.Array:
    key_data, rate = dropout or NO_DROPOUT
    operands, tree = jax.tree.flatten((p, x, DropoutMask(key_data, jnp.asarray(rate, np.float32))))
    return _mean.bind(*operands, tree=tree, steps=steps)[0]


def _formula(*operands: Any, tree: Any, steps: int) -> list[jax.Array]:
    p, x, dropout = jax.tree.unflatten(tree, operands)
    start = to_dense(x, np.float32)
    total = jax.lax.fori_loop(0, steps, lambda _, h: start + multiply(p, h), start)
    return [dropout(total / (steps + 1))]


def _shapes(*operands: Any, tree: Any, steps: int) -> list[tuple[tuple[int, ...], Any]]:
    return [(jax.tree.unflatten(tree, operands)[1].shape, np.float32)]


def _kernel(*operands: Any, tree: Any, steps: int) -> list[jax.Array]:
    p, x, (key_data, rate) = jax.tree.unflatten(tree, operands)
    by_column = x.transposed_pattern
    return library.call("power_mean", [jax.ShapeDtypeStruct(x.shape, np.float32)])(
        p.pattern.starts,
        p.pattern.columns,
        p.values,
        by_column.starts,
        by_column.columns,
        x.values[x.transposed_order],
        key_data,
        drop_threshold(rate),
        keep_scale(rate, np.float32),
        steps=np.int32(steps),
    )


_mean = primitive.define("jgcn_power_mean", _shapes, _formula, _kernel)
