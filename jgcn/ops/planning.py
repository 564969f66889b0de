"""Which kernels compute a layer. It follows from the layer's description and shapes alone.

The rules are allow-lists. A part of a `Layer` that they do not recognise runs in plain JAX, so a
new norm or activation is correct before it is fast.
"""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jgcn.graph import SparseMatrix
from jgcn.ops import fused_attention, fused_wide
from jgcn.ops.fused_dense import STRIP
from jgcn.ops.layer import BatchNormalization, Layer, LayerNormalization, Term

# The parts that the dense kernel knows. One that `Layer` gains later is not fused.
_FUSIBLE = {"bias", "norms", "activation", "dropout", "weight", "residual"}


class Kernels(enum.IntEnum):
    """Those that may be used. Each includes the ones before it."""

    NONE = 0
    SPARSE = 1
    DENSE = 2


class Fusion(enum.Enum):
    """What the dense kernel computes of dropout(relu(norm(Σ H·W + b)))."""

    NOTHING = enum.auto()
    AFTER_PRODUCTS = enum.auto()
    ALL = enum.auto()


class TermPlan(NamedTuple):
    """
    Attributes:
        aggregates_last: whether H·W is made first, and then aggregated.
        fuses_aggregation: whether the aggregation has a kernel.
    """

    aggregates_last: bool
    fuses_aggregation: bool


class Plan(NamedTuple):
    """
    Attributes:
        products: the terms of each product, by position. Those that share one read H once.
        is_wide: for each product, whether it takes the kernel for wide features.
    """

    terms: tuple[TermPlan, ...]
    fusion: Fusion
    products: tuple[tuple[int, ...], ...] = ()
    is_wide: tuple[bool, ...] = ()


def plan(
    layer: Layer, kernels: Kernels, has_all_rows: bool = True, is_first_product: bool = False
) -> Plan:
    """Reads no value of an array, so `jax.ShapeDtypeStruct`s may stand for them.

    Args:
        has_all_rows: whether the inputs have a row for each node.
        is_first_product: whether no kernel has come before, so that the inputs need no gradient.
    """
    terms = tuple(_plan_term(term, kernels) for term in layer.terms)
    is_fusible = kernels == Kernels.DENSE and has_all_rows and _has_dense_form(layer)
    if is_fusible and all(map(_is_dense_factor, layer.terms, terms)):
        return Plan(terms, Fusion.ALL)
    positions = tuple(range(len(terms)))
    is_shared = _share_wide_inputs(layer.terms, terms)
    products = (positions,) if is_shared else tuple((k,) for k in positions)
    is_wide = tuple(
        kernels == Kernels.DENSE
        and _is_wide_product([layer.terms[k] for k in own], is_first_product)
        for own in products
    )
    fusion = Fusion.AFTER_PRODUCTS if is_fusible and _has_much_left(layer) else Fusion.NOTHING
    return Plan(terms, fusion, products, is_wide)


def _plan_term(term: Term, kernels: Kernels) -> TermPlan:
    h, aggregation, kernel = term
    if aggregation is None:
        return TermPlan(aggregates_last=False, fuses_aggregation=False)
    shape, dtype = h.shape, h.dtype
    if is_last := _narrows_first(term):
        assert kernel is not None
        shape, dtype = (shape[0], kernel.shape[1]), jnp.result_type(dtype, kernel.dtype)
    if scoring := aggregation.attention:
        has_whole_heads = not scoring.vectors.shape[2] % fused_attention.HEAD_MULTIPLE
        fits = kernels == Kernels.DENSE and has_whole_heads and scoring.dropout is None
    else:
        anchor = aggregation.anchor
        is_alike = anchor is None or (anchor.shape, anchor.dtype) == (shape, dtype)
        is_mix = len(shape) == 2 and 0 not in shape and _is_scalar(aggregation.alpha)
        fits = kernels >= Kernels.SPARSE and is_alike and is_mix
    return TermPlan(aggregates_last=is_last, fuses_aggregation=fits and dtype == jnp.float32)


def _narrows_first(term: Term) -> bool:
    """P·H·W costs least with P on the narrower side of W. Attention always scores H·W."""
    h, aggregation, kernel = term
    if kernel is None or aggregation is None or aggregation.anchor is not None:
        return False
    is_narrower = kernel.shape[1] < kernel.shape[0]
    return bool(aggregation.attention) or isinstance(h, SparseMatrix) or is_narrower


def _has_dense_form(layer: Layer) -> bool:
    """Whether it is dropout(relu(norm(Σ H·W + b))) in float32, and over half a strip wide."""
    rate = layer.dropout.rate if layer.dropout else None
    return (
        layer.parts <= _FUSIBLE
        and all(
            kernel is not None
            and 0 not in kernel.shape
            and kernel.shape[1] > STRIP // 2
            and h.dtype == kernel.dtype == jnp.float32
            for h, _, kernel in layer.terms
        )
        and _is_scalar(rate)
        and _is_scalar(layer.weight)
        and layer.activation is jax.nn.relu
        and [type(norm) for norm in layer.norms] in ([], [BatchNormalization], [LayerNormalization])
        and all(getattr(norm, "node_mask", None) is None for norm in layer.norms)
    )


def _is_dense_factor(term: Term, planned: TermPlan) -> bool:
    """Wide features have a kernel of their own, which is faster unless they fill whole strips."""
    assert term.kernel is not None
    inputs, width = term.kernel.shape
    if planned.aggregates_last or isinstance(term.inputs, SparseMatrix):
        return False
    return not (inputs % STRIP and _is_wide(inputs, width))


def _has_much_left(layer: Layer) -> bool:
    """Whether a norm's statistics repay a call of the dense kernel after the products."""
    return any(
        isinstance(norm, LayerNormalization) or getattr(norm, "update", None)
        for norm in layer.norms
    )


def _share_wide_inputs(terms: tuple[Term, ...], plans: tuple[TermPlan, ...]) -> bool:
    h = terms[0].inputs
    return not isinstance(h, SparseMatrix) and all(
        term.inputs is h
        and (term.aggregation is None or planned.aggregates_last)
        and term.kernel is not None
        and term.kernel.shape[0] > 4 * term.kernel.shape[1]
        for term, planned in zip(terms, plans, strict=True)
    )


def _is_wide_product(terms: list[Term], is_first: bool) -> bool:
    h, _, kernel = terms[0]
    if kernel is None or isinstance(h, SparseMatrix) or len(h.shape) != 2:
        return False
    width = len(terms) * kernel.shape[1]
    # The kernel has no gradient for H, so its padding repays for the features alone.
    repays = not width % STRIP or (width > STRIP and is_first)
    return repays and _is_wide(kernel.shape[0], width) and h.dtype == kernel.dtype == jnp.float32


def _is_wide(inputs: int, width: int) -> bool:
    return inputs >= max(fused_wide.LEAST_WIDTH, 2 * width)


def _is_scalar(value: Any) -> bool:
    return not getattr(value, "shape", ())
