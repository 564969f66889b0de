"""How fast each model may approach the over-smoothed subspace, and how fast it does."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jgcn.common.errors import check_choice
from jgcn.graph import Graph
from jgcn.models.base import GraphModel
from jgcn.models.inspection import hidden_states
from jgcn.models.layers import affine_maps
from jgcn.models.layers.affine_maps import AffineMap, LayerMaps
from jgcn.theory import spectrum, weights
from jgcn.theory._checks import require, require_fraction
from jgcn.theory._scaling import States, frobenius, real_rows, spectral_norm
from jgcn.theory.layers import map_layers
from jgcn.theory.subspace import Subspace, smooth_subspace, subspace_distance

RULES = ("sgc", "gcn", "resgcn", "appnp", "gcnii", "dgcn")


class Contraction(NamedTuple):
    """d_M(H^ℓ) ≤ rate·d_M(H^(ℓ−1)) + offset."""

    rate: jax.Array
    offset: jax.Array

    @property
    def limit(self) -> jax.Array:
        """offset/(1 − rate), the most that d_M can be at great depth; infinite unless rate < 1."""
        return jnp.where(self.rate < 1, self.offset / (1 - self.rate), jnp.inf)


class SubspaceBound(NamedTuple):
    """d_M beside its bounds. Each field is [depth], for the layers 1 to L.

    Attributes:
        distance: d_M(H^ℓ) in evaluation mode.
        log10_gcn_bound: log₁₀ of (λ_L·λ_W)^ℓ·d_M(H⁰), with λ_W the largest ‖W_ℓ‖₂, or 1 if there
            is no kernel. It binds a GCN without biases or norms; for others it is a yardstick.
        log10_bound: log₁₀ of the bound for this very model, from each layer's own kernel, bias
            and batch norm. NaN if none is known.
        rate: each layer's r in d_M(H^ℓ) ≤ r·d_M(H^(ℓ−1)) + c; for DGCN, the r of its hops P^ℓ·S⁰.
            NaN if none is known.
    """

    distance: jax.Array
    log10_gcn_bound: jax.Array
    log10_bound: jax.Array
    rate: jax.Array


def contraction_rate(
    model: str,
    lambda_l: ArrayLike,
    lambda_w: ArrayLike = 1.0,
    *,
    propagation_weight: ArrayLike = 0.9,
    beta: ArrayLike = 0.1,
    initial_distance: ArrayLike = 1.0,
    bias_distance: ArrayLike = 0.0,
) -> Contraction:
    """Returns r and c in d_M(H^ℓ) ≤ r·d_M(H^(ℓ−1)) + c, for one layer of a model.

    With s = λ_W and s_β = βs + 1 − β:

    - "sgc", and the hops of "dgcn": r = λ_L
    - "gcn": r = λ_L·s
    - "resgcn": r = 1 + λ_L·s
    - "appnp": r = α·λ_L and c = (1 − α)·d_M(H⁰)
    - "gcnii": r = α·λ_L·s_β and c = (1 − α)·s_β·d_M(H⁰)

    Args:
        model: one of the names above.
        lambda_l: λ_L.
        lambda_w: s, the layer's ‖W‖₂.
        propagation_weight: α.
        beta: β.
        initial_distance: d_M(H⁰).
        bias_distance: d_M(1·bᵀ) of the layer's bias, which adds to c.

    >>> print(f"{contraction_rate('appnp', 0.5, propagation_weight=0.8).limit:.3f}")
    0.333
    """
    check_choice("model", model, RULES)
    require(lambda v: ~(v < 0), "at least 0", lambda_l=lambda_l, lambda_w=lambda_w)
    require_fraction(propagation_weight=propagation_weight, beta=beta)
    s, beta = jnp.asarray(lambda_w), jnp.asarray(beta)
    gain = {"gcn": s, "resgcn": s, "gcnii": beta * s + 1 - beta}.get(model, jnp.ones_like(s))
    alpha = propagation_weight if model in ("appnp", "gcnii") else 1.0
    return Contraction(
        rate=(model == "resgcn") + gain * alpha * lambda_l,
        offset=gain * (1 - alpha) * initial_distance + bias_distance,
    )


def subspace_bound(
    model: nn.Module,
    variables: Mapping[str, Any],
    graph: Graph,
    x: States,
    *,
    lambda_l: ArrayLike | None = None,
    subspace: Subspace | None = None,
) -> SubspaceBound:
    """Returns d_M of each layer beside its bounds.

    A bound of its own is known for every built-in model without PairNorm or a padded depth. It is
    read off the layers that the model runs. For other models H⁰ is taken to be X.

    Args:
        model: a module that sows `hidden`.
        variables: its variables.
        graph: a graph with a symmetric P.
        x: [nodes, features].
        lambda_l: `lambda_l(graph)`, which must be passed if the graph is traced.
        subspace: `smooth_subspace(graph)`, if you have it.
    """
    lambda_l = spectrum.lambda_l(graph) if lambda_l is None else lambda_l
    subspace = smooth_subspace(graph) if subspace is None else subspace

    def d_m(h: States) -> jax.Array:
        return subspace_distance(graph, h, subspace=subspace)

    distance = map_layers(d_m, hidden_states(model, variables, graph, x))
    numbers = jnp.arange(1, len(distance) + 1, dtype=distance.dtype)
    start, stretches = _affine_maps(model, variables, graph, real_rows(graph, x, "x"))
    initial, norms = d_m(start), weights.lambda_w(variables, model)
    gcn_rate = lambda_l * (norms.max() if norms.size else 1.0)
    gcn_bound = (numbers * jnp.log(gcn_rate) + jnp.log(initial)) / math.log(10)
    if stretches is None:
        unknown = jnp.full_like(distance, jnp.nan)
        return SubspaceBound(distance, gcn_bound, unknown, unknown)

    def growth(maps: Sequence[AffineMap]) -> Contraction:
        """Only P and the affine maps can lengthen d_M, since ReLU never does."""
        rate, offset = jnp.ones(()), jnp.zeros(())
        for one in maps:
            if one.alpha is not None:
                rate, offset = (one.alpha * lambda_l * term for term in (rate, offset))
                offset += 0 if one.anchor is None else (1 - one.alpha) * d_m(one.anchor)
            gain = jnp.ones(1) if one.gain is None else one.gain
            size = jnp.abs(gain).max() if one.kernel is None else spectral_norm(one.kernel * gain)
            rate, offset = size * rate + (one.skip is not None), size * offset
            offset += 0 if one.shift is None else ones * frobenius(one.shift)
        return Contraction(rate, offset)

    def step(log_bound: jax.Array, layer: LayerMaps) -> tuple[jax.Array, Any]:
        to_next, to_hidden = map(growth, layer)
        after, hidden = (
            jnp.logaddexp(log_bound + jnp.log(rate), jnp.log(offset)).astype(log_bound.dtype)
            for rate, offset in (to_next, to_hidden)
        )
        return after, (hidden, to_next.rate.astype(log_bound.dtype))

    ones = d_m(jnp.ones(graph.num_nodes, distance.dtype))  # d_M(1·bᵀ) = d_M(1)·‖b‖
    log_bound, found = jnp.log(initial), []
    for stretch in stretches:
        log_bound, outputs = jax.lax.scan(step, log_bound, stretch)
        found.append(outputs)
    bound, rate = map(jnp.concatenate, zip(*found, strict=True))
    return SubspaceBound(distance, gcn_bound, bound / math.log(10), rate)


def _affine_maps(model: Any, variables: Any, graph: Graph, x: jax.Array) -> tuple[Any, Any]:
    if type(model).__call__ is not GraphModel.__call__:  # It may compute anything.
        return x, None
    start, stretches = affine_maps.read(model, variables, graph, x)
    return start, None if model.active_depth is not None else stretches
