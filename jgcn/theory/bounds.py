"""Theorems 3 and 4 and Table 1: uniform stability, and the generalisation bound that follows.

On real graphs ε overflows float64, so every constant is kept as a logarithm. The functions
broadcast over arrays. They compute in NumPy's float64, or with JAX if an argument is traced.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jgcn.common.errors import check_choice
from jgcn.graph import Graph
from jgcn.theory._checks import is_traced, require, require_fraction, require_positive
from jgcn.theory._scaling import States, frobenius, real_rows, spectral_norm

THEOREM_MODELS = ("gcn", "resgcn", "appnp", "gcnii", "dgcn")
LN2, LN10 = math.log(2), math.log(10)

Number = Any  # A float, or an array of NumPy's or JAX's.


class BoundConstants(NamedTuple):
    """What Theorem 4 needs to know of the graph, the features and the weights.

    Attributes:
        max_degree: d, the most entries in a row of P. √d must bound every row sum of P.
        feature_norm: B_x, the largest ‖x_i‖₂.
        weight_norm: B_w, the largest ‖W_ℓ‖₂ at any time in training.
    """

    max_degree: Number
    feature_norm: Number
    weight_norm: Number


class StabilityBound(NamedTuple):
    """The base-10 logarithms of C₁, C₂, ρ_f, G_f, L_f and ε. `str` gives ε and its meaning."""

    log10_c1: Number
    log10_c2: Number
    log10_lipschitz: Number
    log10_gradient: Number
    log10_smoothness: Number
    log10_epsilon: Number

    @property
    def vacuous(self) -> Number:
        """Whether ε fails to be below 1, as every change in a probability is."""
        return _not_negative(self.log10_epsilon)

    def __str__(self) -> str:
        return _describe("ε", self.log10_epsilon, "no output can change by more than 1")


class GeneralizationBound(NamedTuple):
    """The base-10 logarithm of Theorem 3's limit on the test error. `str` gives its meaning."""

    log10_error: Number

    @property
    def vacuous(self) -> Number:
        """Whether the limit fails to be below 1, as every error rate is."""
        return _not_negative(self.log10_error)

    def __str__(self) -> str:
        return _describe("test error limit", self.log10_error, "no error rate exceeds 1")


def bound_constants(graph: Graph, x: States, kernels: Sequence[ArrayLike]) -> BoundConstants:
    """Measures d, B_x and B_w.

    Args:
        graph: the graph. If it is not normalised, d is raised until √d bounds the row sums of P.
        x: [nodes, features].
        kernels: the W_ℓ, such as `jgcn.models.layer_kernels(params)`. With none, B_w is 1.
            Trained weights only estimate B_w from below: the theorem means all of training.
    """
    degree = jnp.diff(graph.operator.pattern.starts).max()
    if graph.normalization == "none":
        degree = jnp.maximum(degree, graph.degrees.max() ** 2)
    return BoundConstants(
        max_degree=jnp.maximum(degree, 1),
        feature_norm=jax.vmap(frobenius)(real_rows(graph, x, "x")).max(),
        weight_norm=jnp.array([spectral_norm(kernel) for kernel in kernels] or [1.0]).max(),
    )


def stability_bound(
    model: str,
    constants: BoundConstants,
    *,
    depth: Number,
    learning_rate: Number,
    steps: Number,
    num_train: Number,
    margin: Number = 1.0,
    propagation_weight: Number = 0.9,
    beta: Number = 0.1,
    form: str = "explicit",
) -> StabilityBound:
    """Theorem 4: ε = (2ηρ_f·G_f / m) Σ_(t=1..T) (1 + ηL_f)^(t−1).

    After T steps of full-batch gradient descent on the ramp loss, exchanging a training node for a
    test node is said to change no output by more than ε. The docs list the constants of
    each model, and two corners in which they are too small.

    Args:
        model: "gcn", "resgcn", "appnp", "gcnii" or "dgcn", in the form of `TheoremModel`.
        constants: d, B_x and B_w, given or from `bound_constants`.
        depth: L.
        learning_rate: η.
        steps: T.
        num_train: m.
        margin: γ of the ramp loss.
        propagation_weight: α of APPNP and GCNII, the weight on P·H.
        beta: β of GCNII, the weight on W_ℓ.
        form: "explicit" for the constants of the paper's lemmas, or "table" for its Table 1 with
            each O(x) read as x.

    >>> cora = BoundConstants(max_degree=169, feature_norm=1, weight_norm=1)
    >>> print(stability_bound("gcn", cora, depth=2, learning_rate=1e-3, steps=200, num_train=140))
    ε = 10^1130.7: vacuous, since no output can change by more than 1
    """
    check_choice("model of Theorem 4", model, THEOREM_MODELS)
    check_choice("form", form, ("explicit", "table"))
    d, b_x, b_w = constants
    require(lambda v: v >= 1, "at least 1", max_degree=d, depth=depth, num_train=num_train)
    # A diverged run has a weight norm of NaN. Its bound is NaN, and vacuous.
    require(lambda v: ~(v < 0), "at least 0", feature_norm=b_x, weight_norm=b_w, steps=steps)
    require_positive(learning_rate=learning_rate, margin=margin)
    require_fraction(propagation_weight=propagation_weight, beta=beta)
    xp, (*settings, eta, steps, m) = _as_floats(
        d, b_x, b_w, depth, margin, propagation_weight, beta, learning_rate, steps, num_train
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        c1, c2, rho, g, smoothness = _log_constants(xp, model, form == "explicit", *settings)
        growth = xp.logaddexp(0, xp.log(eta) + smoothness)
        epsilon = xp.log(2 * eta / m) + rho + g + _log_geometric_sum(xp, growth, steps)
    return StabilityBound(*(value / LN10 for value in (c1, c2, rho, g, smoothness, epsilon)))


def generalization_bound(
    log10_epsilon: Number,
    *,
    train_loss: Number,
    num_train: Number,
    num_test: Number,
    margin: Number = 1.0,
    failure_probability: Number = 0.05,
) -> GeneralizationBound:
    """Theorem 3: R_u ≤ R_m + (2/γ)·ε·√(Q ln(1/δ)) + ln(1/δ)/√Q, with Q = mu/(m + u).

    The paper leaves the factors of the last two terms open. They are 1 here, so the result is an
    indicator of how the bound scales, and no guarantee.

    Args:
        log10_epsilon: from `stability_bound`, or the logarithm of a measured change.
        train_loss: R_m, the mean ramp loss of the training nodes.
        num_train: m.
        num_test: u.
        margin: γ.
        failure_probability: δ, over the random split.
    """
    require_positive(num_train=num_train, num_test=num_test, margin=margin)
    require(lambda v: ~((v < 0) | (v > 1)), "a ramp loss, from 0 to 1", train_loss=train_loss)
    require(lambda v: (v > 0) & (v < 1), "between 0 and 1", failure_probability=failure_probability)
    xp, (epsilon, loss, m, u, gamma, delta) = _as_floats(
        log10_epsilon, train_loss, num_train, num_test, margin, failure_probability
    )
    q, confidence = m * u / (m + u), -xp.log(delta)
    with np.errstate(invalid="ignore"):
        total = xp.logaddexp(
            epsilon * LN10 + xp.log(2 / gamma * xp.sqrt(q * confidence)),
            xp.log(loss + confidence / xp.sqrt(q)),
        )
    return GeneralizationBound(total / LN10)


def _log_constants(xp: Any, model: str, explicit: bool, *settings: Number) -> tuple[Number, ...]:
    """Returns the natural logarithms of C₁, C₂, ρ_f, G_f and L_f."""
    d, b_x, b_w, depth, gamma, alpha, beta = settings
    log, add, root_d = xp.log, xp.logaddexp, xp.sqrt(d)
    q = log(2 / gamma * (depth + 1)) if explicit else 0.0

    if model in ("gcn", "resgcn"):
        c1 = log(xp.maximum(1, root_d * b_w) if model == "gcn" else 1 + root_d * b_w)
        c2 = log(root_d * (1 + b_x))
        k = depth * c1 + c2
        return c1, c2, k, q + k, q + k + add(log(depth + 2) + k, LN2)

    if model == "gcnii":
        mixed = beta * b_w + 1 - beta
        teleport = (1 - alpha) * depth
        reach = xp.maximum(beta * (teleport + alpha * root_d), teleport * mixed + 1)
        c1, c2 = log(xp.maximum(1, alpha * root_d * mixed)), log(root_d + reach * b_x)
        k = depth * c1 + c2
        inner = alpha * beta * depth + 2 + (beta * b_w if explicit else 0)
        outer = log(alpha * beta) + (q + log(root_d) if explicit else 0)
        rho = log(beta) + k
        return c1, c2, rho, q + rho, outer + k + add(log(inner) + k, log(2 * beta))

    c2 = log(xp.maximum(1, b_w))
    if model == "appnp":
        step = log(alpha * root_d)
        c1 = add(log(1 - alpha) + _log_geometric_sum(xp, step, depth), depth * step) + log(b_x)
        rho, g = c1 + log(b_w), log(4 / gamma) + c1
    else:
        c1 = depth * log(root_d) + log(b_x)
        rho, g = c1, q + c1
    if explicit:
        return c1, c2, rho, g, g + add(c1 + c2, 0)
    return c1, c2, c1, c1, add(2 * c1 + c2, 0)


def _log_geometric_sum(xp: Any, log_ratio: Number, terms: Number) -> Number:
    """ln Σ_(k<terms) r^k, for r on either side of 1 and at it."""
    size = xp.maximum(xp.abs(log_ratio), 1e-30)
    relative_to_largest = xp.log(xp.expm1(-terms * size) / xp.expm1(-size))
    return (terms - 1) * xp.maximum(log_ratio, 0) + relative_to_largest


def _as_floats(*values: Number) -> tuple[Any, list[Number]]:
    xp = jnp if is_traced(values) else np
    return xp, [xp.asarray(value, dtype=float) for value in values]


def _not_negative(value: Number) -> Number:
    return (jnp if is_traced(value) else np).logical_not(value < 0)


def _describe(name: str, log10_value: Number, reason: str) -> str:
    worst = float(np.max(np.asarray(log10_value)))
    name = name if np.size(log10_value) == 1 else f"largest {name}"
    number = f"10^{worst:.1f}" if worst > 6 else f"{10**worst:.3g}"
    return f"{name} = {number}" + ("" if worst < 0 else f": vacuous, since {reason}")
