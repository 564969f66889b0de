"""The sparse product as a JAX primitive, bilinear in (values, x).

A primitive, since `custom_vjp` has no forward mode and `linear_call` cannot be batched. Its
operands are `values` ([entries], or with the batch axes of x), `x` ([..., columns, width]) and
the matrix's index arrays. The back end is chosen when the program is lowered for a platform.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jgcn.common.errors import InputError, check_choice
from jgcn.common.settings import IMPLEMENTATIONS
from jgcn.graph.row_groups import RowGroups
from jgcn.graph.sparse import Pattern, SparseMatrix
from jgcn.ops import back_ends, segments
from jgcn.ops.kernels import library
from jgcn.ops.primitive import LOWERED_AS, perturbed, run_eagerly

_product = Primitive("jgcn_sparse_product")


class _Indices(NamedTuple):
    """All of a matrix but its values. Its leaves are operands, and its structure a parameter."""

    pattern: Pattern
    transposed_pattern: Pattern
    transposed_order: jax.Array
    row_groups: tuple[RowGroups, RowGroups] | None


def multiply(matrix: SparseMatrix, x: jax.Array, implementation: str = "auto") -> jax.Array:
    """Returns `matrix @ x`, [columns, width] -> [rows, width], in the floating type of `x`."""
    check_choice("implementation", implementation, IMPLEMENTATIONS)
    if x.ndim != 2 or x.shape[0] != matrix.shape[1]:
        raise ValueError(f"Cannot multiply shape {matrix.shape} by shape {x.shape}.")
    indices, structure = jax.tree.flatten(_Indices(*(getattr(matrix, n) for n in _Indices._fields)))
    return _product.bind(
        matrix.values.astype(jnp.promote_types(x.dtype, jnp.float32)),
        x,
        *indices,
        structure=structure,
        transposed=False,
        symmetric=matrix.symmetric,
        implementation=matrix.implementation if implementation == "auto" else implementation,
    )


def resolve(implementation: str, platform: str) -> str:
    """Returns the back end that `implementation` stands for on a platform."""
    if implementation == "cusparse" and platform not in ("gpu", "cuda"):
        raise InputError("cuSPARSE runs on NVIDIA GPUs only. Use the implementation 'auto'.")
    if implementation not in ("auto", "csr"):
        return implementation
    if platform == "cpu" and library.available():
        return "csr"
    if implementation == "csr":
        cause = "could not be built" if platform == "cpu" else "runs on CPUs only"
        raise InputError(f"The CSR kernel {cause}. Use the implementation 'auto' or 'segment_sum'.")
    return "segment_sum"


def _by_kernel(pattern: Pattern, values: jax.Array, x: jax.Array) -> jax.Array:
    shape = (*x.shape[:-2], len(pattern.starts) - 1, x.shape[-1])
    call = library.call("csr_product", jax.ShapeDtypeStruct(shape, values.dtype))
    return call(pattern.starts, pattern.columns, values, x.astype(values.dtype)).astype(x.dtype)


def _back_end(name: str, platform: str, groups: RowGroups | None) -> segments.Multiply:
    if name in ("gather", "deterministic"):  # Neither form has a scatter.
        if groups is None:
            return segments.by_segment_scan
        return functools.partial(back_ends.by_gather, groups, platform)
    return {
        "segment_sum": segments.by_segment_sum,
        "cusparse": back_ends.by_cusparse,
        "dense": back_ends.by_dense_matrix,
    }[name]


def _compute(
    platform: str,
    values: jax.Array,
    x: jax.Array,
    *leaves: jax.Array,
    structure: Any,
    transposed: bool,
    symmetric: bool,
    implementation: str,
) -> jax.Array:
    indices, flips = structure.unflatten(leaves), transposed and not symmetric
    pattern = indices.transposed_pattern if flips else indices.pattern
    if flips:
        values = jnp.take(values, indices.transposed_order, axis=-1, mode="clip")
    if (name := resolve(implementation, platform)) == "csr":
        return _by_kernel(pattern, values, x)
    if name in ("cusparse", "dense") and values.ndim > 1:  # They would take one member at a time.
        name = "segment_sum"
    back_end = _back_end(name, platform, indices.row_groups and indices.row_groups[flips])
    return segments.with_batch_in_width(back_end, pattern, values, x)


@_product.def_abstract_eval
def _abstract_eval(values: Any, x: Any, *indices: Any, transposed: bool, **_: Any) -> Any:
    num_rows = indices[3 if transposed else 0].shape[0] - 1
    return x.update(shape=(*x.shape[:-2], num_rows, x.shape[-1]), weak_type=False)


def _jvp(operands: Any, tangents: Any, **params: Any) -> tuple[jax.Array, Any]:
    (values, x, *indices), y = operands, _product.bind(*operands, **params)
    terms, moved = [], perturbed(tangents)
    if 0 in moved:
        terms.append(_product.bind(tangents[0], x, *indices, **params | {"symmetric": False}))
    if 1 in moved:
        terms.append(_product.bind(values, tangents[1], *indices, **params))
    return y, sum(terms[1:], terms[0]) if terms else ad.Zero(jax.typeof(y).to_tangent_aval())


def _transpose(
    cotangent: Any, values: Any, x: Any, *indices: jax.Array, transposed: bool, **params: Any
) -> list[jax.Array | None]:
    result: list[jax.Array | None] = [None] * (2 + len(indices))
    if isinstance(cotangent, ad.Zero):
        return result
    if ad.is_undefined_primal(x):
        result[1] = _product.bind(values, cotangent, *indices, transposed=not transposed, **params)
    else:
        left, right = (x, cotangent) if transposed else (cotangent, x)
        dots = segments.entry_dots(Pattern(*indices[:3]), left, right)
        result[0] = dots.sum(tuple(range(dots.ndim - values.aval.ndim)))
    return result


def _batch(
    operands: list[jax.Array], axes: list[int | None], **params: Any
) -> tuple[jax.Array, int]:
    size = next(a.shape[axis] for a, axis in zip(operands, axes, strict=True) if axis is not None)

    def leading(i: int) -> jax.Array:
        return batching.bdim_at_front(operands[i], axes[i], size)

    if any(axis is not None for axis in axes[2:]):  # A pattern for each member of the batch.
        members = [leading(i) for i in range(len(operands))]
        return jax.lax.map(lambda member: _product.bind(*member, **params), members), 0
    values, x = operands[0], leading(1)
    if axes[0] is not None or values.ndim > 1:
        values = leading(0)
        values = jnp.expand_dims(values, range(1, x.ndim - values.ndim))
        values = jnp.broadcast_to(values, (*x.shape[:-2], values.shape[-1]))
    return _product.bind(values, x, *operands[2:], **params), 0


def _lowering(platform: str) -> Any:
    return mlir.lower_fun(LOWERED_AS[_product](platform), multiple_results=False)


run_eagerly(_product)
LOWERED_AS[_product] = lambda platform: functools.partial(_compute, platform)
ad.primitive_jvps[_product] = _jvp
ad.primitive_transposes[_product] = _transpose
batching.primitive_batchers[_product] = _batch
mlir.register_lowering(_product, _lowering("accelerator"))
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(_product, _lowering(_platform), platform=_platform)
