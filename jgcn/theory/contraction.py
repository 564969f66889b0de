"""How fast each model may approach the over-smoothed subspace, and how fast it does."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jgcn.errors import check_choice
from jgcn.graph import Graph
from jgcn.models.inspection import hidden_states
from jgcn.theory import spectrum, weights
from jgcn.theory._anatomy import Affine, anatomy
from jgcn.theory._checks import require, require_fraction
from jgcn.theory._scaling import States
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

    A bound of its own is known for each family of GCN, ResGCN, APPNP, GCNII, DGCN, LinearDGCN and
    SGC, without PairNorm or a padded depth. For other models H⁰ is taken to be X.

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
    start, layers = anatomy(model, variables, graph, x)
    initial, norms = d_m(start), weights.lambda_w(variables)
    gcn_rate = lambda_l * (norms.max() if norms.size else 1.0)
    gcn_bound = (numbers * jnp.log(gcn_rate) + jnp.log(initial)) / math.log(10)
    if not layers:
        unknown = jnp.full_like(distance, jnp.nan)
        return SubspaceBound(distance, gcn_bound, unknown, unknown)

    ones = d_m(jnp.ones(graph.num_nodes, distance.dtype))  # d_M(1·bᵀ) = d_M(1)·‖b‖

    def recursion(run: Affine) -> tuple[jax.Array, ...]:
        # The affine map holds β and the norm's gain, so APPNP is a case of GCNII, and SGC of GCN.
        rate, offset = contraction_rate(
            run.rule,
            lambda_l,
            run.gain,
            propagation_weight=getattr(model, "propagation_weight", 1.0),
            beta=1.0,
            initial_distance=initial,
            bias_distance=ones * run.shift,
        )
        return rate, offset, run.gain

    rate, offset, gain = map(jnp.concatenate, zip(*map(recursion, layers), strict=True))

    def step(bound: jax.Array, layer: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        bound = jnp.logaddexp(bound + jnp.log(layer[0]), jnp.log(layer[1])).astype(bound.dtype)
        return bound, bound

    if layers[0].rule == "dgcn":  # Its kernels act on each hop, and not on the next.
        hops = numbers * jnp.log(lambda_l) + jnp.log(initial)
        bound = jnp.logaddexp(hops + jnp.log(gain), jnp.log(offset))
    else:
        _, bound = jax.lax.scan(step, jnp.log(initial), (rate, offset))
    return SubspaceBound(distance, gcn_bound, bound / math.log(10), rate)
