"""Computes a layer as its plan says."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from jgcn.ops import attention, fused_attention, fused_dense, fused_mix, fused_wide
from jgcn.ops.layer import Aggregation, BatchNormalization, Layer, LayerNormalization, matmul
from jgcn.ops.planning import Fusion, Plan, TermPlan
from jgcn.ops.propagation import PROPAGATED, propagate
from jgcn.ops.rows import ALL_ROWS, NeededRows


def compute(layer: Layer, plan: Plan, rows: NeededRows, nodes: jax.Array | None) -> Any:
    """`rows` are those that the output is needed on. `nodes` are the inputs' rows, if not all."""

    def aggregated(position: int, h: Any, is_last: bool) -> Any:
        aggregation, planned = layer.terms[position].aggregation, plan.terms[position]
        is_due = aggregation is not None and planned.aggregates_last == is_last
        return _aggregate(aggregation, planned, h, rows) if aggregation and is_due else h

    factors = [aggregated(k, term.inputs, is_last=False) for k, term in enumerate(layer.terms)]
    if plan.fusion == Fusion.ALL:
        kernel = jnp.vstack([term.kernel for term in layer.terms if term.kernel is not None])
        others = jnp.hstack(factors[1:]) if factors[1:] else None
        h = _fused(layer, rows, factors[0], kernel, others)
    else:
        products = _products(layer, plan, factors)
        first, *later = (aggregated(k, own, is_last=True) for k, own in enumerate(products))
        total = sum(later, first)
        is_fused = plan.fusion == Fusion.AFTER_PRODUCTS
        h = _fused(layer, rows, total) if is_fused else _plain(layer, total, nodes)
    return h if layer.residual is None else h + layer.residual


def _aggregate(aggregation: Aggregation, planned: TermPlan, h: Any, rows: NeededRows) -> jax.Array:
    graph, anchor, alpha, scoring = aggregation
    if scoring:
        scores = _scores(h, scoring.vectors)
        if planned.fuses_aggregation:
            return checkpoint_name(fused_attention.attend(graph, h, scores, rows), PROPAGATED)
        return checkpoint_name(attention.attend(graph, h, scores, scoring.dropout), PROPAGATED)
    if planned.fuses_aggregation:
        return checkpoint_name(fused_mix.mix(graph.operator, h, anchor, alpha, rows), PROPAGATED)
    spread = propagate(graph, h)
    if anchor is None:
        return spread
    return (alpha * spread + (1 - alpha) * anchor).astype(spread.dtype)


def _scores(z: jax.Array, vectors: jax.Array) -> jax.Array:
    """As one product with a block-diagonal matrix, since a sum over each head is slow."""
    _, heads, size = vectors.shape
    identity = jnp.eye(heads, dtype=z.dtype)
    blocks = jnp.einsum("ehs,hg->hseg", vectors, identity, precision="highest")
    return matmul(z, blocks.reshape(heads * size, 2 * heads)).reshape(len(z), 2, heads)


def _products(layer: Layer, plan: Plan, factors: list[Any]) -> list[Any]:
    """H·W for each term, or H for one without a kernel."""
    found = []
    for positions, is_wide in zip(plan.products, plan.is_wide, strict=True):
        h = factors[positions[0]]
        kernels: list[Any] = [layer.terms[k].kernel for k in positions]
        multiply = fused_wide.product if is_wide else matmul
        if len(kernels) > 1:
            found += jnp.split(multiply(h, jnp.hstack(kernels)), len(kernels), axis=1)
        else:
            found.append(h if kernels[0] is None else multiply(h, kernels[0]))
    return found


def _fused(
    layer: Layer, rows: NeededRows, s: Any, kernel: Any = None, side: Any = None
) -> jax.Array:
    """`kernel` has the rows of `s` and then of `side`, or is None if the products are done."""
    norm: Any = layer.norms[0] if layer.norms else None
    width = (s if kernel is None else kernel).shape[1]
    bias = jnp.zeros(width, s.dtype) if layer.bias is None else layer.bias[0]
    # relu(w·y) = w·relu(y), so the weight goes into the parameters and costs no pass.
    w = 1 if layer.weight is None else layer.weight.astype(s.dtype)
    per_row = isinstance(norm, LayerNormalization)
    if per_row or (norm and norm.update):
        affine = (w * jnp.stack([norm.scale, norm.offset])).astype(s.dtype)
        rows = rows if per_row else ALL_ROWS
        h, moments = fused_dense.dense(
            s, kernel, bias, layer.dropout, rows, affine, norm.epsilon, per_row, side
        )
        if not per_row:
            norm.update(moments[0] + jax.lax.stop_gradient(bias), moments[1], len(s))
        return h
    if norm:
        gain = norm.gain
        kernel, bias = kernel * gain[None], (bias - norm.mean) * gain + norm.offset
    kernel, bias = ((w * part).astype(s.dtype) for part in (kernel, bias))
    return fused_dense.dense(s, kernel, bias, layer.dropout, rows, side=side)[0]


def _plain(layer: Layer, h: Any, nodes: jax.Array | None) -> Any:
    """All that follows the sum of the terms, but for the residual."""
    if layer.bias is not None:
        first = next(iter(layer.norms), None)
        # Batch norm removes the bias, so its gradient is 0. Make that exact, since Adam would
        # turn rounding noise into full steps.
        removed = isinstance(first, BatchNormalization) and first.update
        h = h + (jax.lax.stop_gradient(layer.bias) if removed else layer.bias)
    for norm in layer.norms:
        h = norm(h)
    h = layer.activation(h) if layer.activation else h
    h = layer.dropout(h, nodes) if layer.dropout else h
    return h if layer.weight is None else layer.weight.astype(h.dtype) * h
