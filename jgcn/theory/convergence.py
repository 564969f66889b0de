"""Theorem 2: gradient descent fits a wide enough GCN at a linear rate.

The setting is Ŷ = H^L·W_(L+1) with H^ℓ = ReLU(P·H^(ℓ−1)·W_ℓ), and the loss ½‖Ŷ − Y‖_F² over all
nodes. The promised rates are tiny, so use float64 to see them at work.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.ops import propagate
from jgcn.theory._checks import require, require_positive
from jgcn.theory._scaling import (
    States,
    as_float,
    frobenius,
    product,
    real_rows,
    singular_values,
    spectral_norm,
)


class ConvergenceBound(NamedTuple):
    """What Theorem 2 says of one initialisation. Unless it `holds`, it promises nothing.

    Attributes:
        wide_enough: whether the last hidden layer has at least as many units as there are nodes.
        smallest_singular_value: α₀, the N-th singular value of H^L; 0 if lost in rounding.
        log10_margins: [4]. By how many powers of ten each condition is met, negative if it fails:
            three on α₀, then the one on the learning rate.
        learning_rate: η, as given, or else the largest that the theorem allows.
        initial_loss: 𝓛₀.
        log10_time_constant: log₁₀ C(L), with C(L) = 8/(ηα₀²).
    """

    wide_enough: jax.Array
    smallest_singular_value: jax.Array
    log10_margins: jax.Array
    learning_rate: jax.Array
    initial_loss: jax.Array
    log10_time_constant: jax.Array

    @property
    def holds(self) -> jax.Array:
        """Whether the width and all four conditions are met."""
        return self.wide_enough & jnp.all(self.log10_margins >= 0, axis=-1)

    def loss_after(self, steps: ArrayLike) -> jax.Array:
        """(1 − 1/C(L))^steps·𝓛₀, the most that the loss can then be."""
        rate = jnp.minimum(10.0**-self.log10_time_constant, 1)
        return self.initial_loss * jnp.exp(jax.scipy.special.xlog1py(steps, -rate))

    def log10_steps_to(self, loss: ArrayLike) -> jax.Array:
        """log₁₀ of C(L)·ln(𝓛₀/loss), the number of steps that is sure to reach `loss`."""
        require_positive(loss=loss)
        folds = jnp.log(self.initial_loss) - jnp.log(loss)
        return jnp.where(folds <= 0, -jnp.inf, self.log10_time_constant + jnp.log10(folds))


def convergence_bound(
    graph: Graph,
    x: States,
    y: ArrayLike,
    kernels: Sequence[ArrayLike],
    *,
    learning_rate: ArrayLike | None = None,
    radius: ArrayLike = 1.0,
) -> ConvergenceBound:
    """Checks the conditions of Theorem 2, and returns the rate that follows.

    With λ_ℓ = ‖W_ℓ‖₂ + C_ℓ, Λ_k = λ_1⋯λ_k, S_k = Σ_(ℓ≤k) λ_ℓ⁻², x = ‖X‖_F and R = √(2𝓛₀):

    1. α₀² ≥ 16·x·R·max_ℓ Λ_(L+1)/(λ_ℓ·C_ℓ)
    2. α₀³ ≥ 32·x²·R·λ_(L+1)·Λ_L²·S_L
    3. α₀² ≥ 16·x²·λ_(L+1)²·Λ_L²·S_L
    4. η ≤ min{8/α₀², S_L/(x²·Λ_(L+1)²·S_(L+1)²)}

    Args:
        graph: a graph with symmetric normalisation, so that ‖P‖₂ ≤ 1.
        x: [nodes, features].
        y: [nodes, outputs] targets.
        kernels: W_1 … W_L and the output kernel W_(L+1) at initialisation, each [in, out].
        learning_rate: η. By default the largest that condition 4 allows.
        radius: C_ℓ, how far each kernel may move: one number, or L + 1. Any choice is valid.
    """
    if graph.normalization != "symmetric":
        raise InputError(
            "Theorem 2 needs ‖P‖₂ ≤ 1. Build the graph with normalization='symmetric'."
        )
    x, y, weights = _checked(graph, x, y, kernels)
    require_positive(radius=radius)
    if jnp.shape(jnp.asarray(radius)) not in ((), (len(weights),)):
        raise InputError(f"radius must be one number, or {len(weights)}: one for each kernel.")

    hidden = _last_hidden(graph, x, weights)
    nodes = jnp.asarray(graph.num_nodes if graph.node_mask is None else graph.node_mask.sum())
    wide_enough = nodes <= hidden.shape[1]
    values, scale = singular_values(hidden)
    smallest = values[jnp.minimum(nodes, len(values)) - 1]
    noise = values[0] * hidden.shape[1] * jnp.finfo(values.dtype).eps
    alpha = jnp.where(wide_enough & (smallest > noise), smallest * scale, 0)
    residual = frobenius(product(hidden, weights[-1]) - y)

    # From here on, every name stands for its logarithm.
    a, r, size = jnp.log(alpha), jnp.log(residual), jnp.log(frobenius(x))
    radius = jnp.asarray(radius)
    lambdas = jnp.log(jnp.stack([spectral_norm(w) for w in weights]) + radius)
    inner, whole, last = lambdas[:-1].sum(), lambdas.sum(), lambdas[-1]
    s_inner, s_whole = logsumexp(-2 * lambdas[:-1]), logsumexp(-2 * lambdas)
    largest = jnp.minimum(jnp.log(8) - 2 * a, s_inner - 2 * (size + whole + s_whole))
    if learning_rate is None:
        eta, learning_rate = largest, jnp.exp(largest)
    else:
        require_positive(learning_rate=learning_rate)
        eta = jnp.log(learning_rate)
    margins = [
        2 * a - (jnp.log(16) + size + r + jnp.max(whole - lambdas - jnp.log(radius))),
        3 * a - (jnp.log(32) + 2 * size + r + last + 2 * inner + s_inner),
        2 * a - (jnp.log(16) + 2 * (size + last + inner) + s_inner),
    ]
    margins = [jnp.where(alpha > 0, margin, -jnp.inf) for margin in margins] + [largest - eta]
    time_constant = jnp.where(alpha > 0, jnp.log(8) - eta - 2 * a, jnp.inf)
    return ConvergenceBound(
        wide_enough=wide_enough,
        smallest_singular_value=alpha,
        log10_margins=jnp.stack(margins) / jnp.log(10),
        learning_rate=jnp.asarray(learning_rate),
        initial_loss=residual**2 / 2,
        log10_time_constant=time_constant / jnp.log(10),
    )


def measure_convergence(
    graph: Graph,
    x: States,
    y: ArrayLike,
    kernels: Sequence[ArrayLike],
    *,
    learning_rate: ArrayLike,
    steps: int,
) -> jax.Array:
    """Runs gradient descent in the setting of `convergence_bound`, whose arguments it takes.

    Returns:
        [steps + 1] losses. Entry t follows t steps, and compares with `loss_after(t)`.
    """
    require_positive(learning_rate=learning_rate)
    require(lambda v: v >= 0, "at least 0", steps=steps)
    x, y, start = _checked(graph, x, y, kernels)

    def loss(weights: list[jax.Array]) -> jax.Array:
        return jnp.sum((product(_last_hidden(graph, x, weights), weights[-1]) - y) ** 2) / 2

    def step(weights: list[jax.Array], _: None) -> tuple[list[jax.Array], jax.Array]:
        value, gradients = jax.value_and_grad(loss)(weights)
        moved = jax.tree.map(
            lambda w, g: (w - learning_rate * g).astype(w.dtype), weights, gradients
        )
        return moved, value

    return jax.lax.scan(step, start, length=steps + 1)[1]


def _last_hidden(graph: Graph, h: jax.Array, weights: list[jax.Array]) -> jax.Array:
    for kernel in weights[:-1]:
        h = jax.nn.relu(propagate(graph, product(h, kernel)))
    return h


def _checked(
    graph: Graph, x: States, y: ArrayLike, kernels: Sequence[ArrayLike]
) -> tuple[jax.Array, jax.Array, list[jax.Array]]:
    x, y, weights = real_rows(graph, x, "x"), real_rows(graph, y, "y"), list(map(as_float, kernels))
    shapes = [w.shape for w in weights]
    if (
        len(shapes) < 2
        or any(len(shape) != 2 for shape in shapes)
        or [x.shape[1], *(s[1] for s in shapes)] != [*(s[0] for s in shapes), y.shape[1]]
    ):
        raise InputError(
            f"kernels must be two or more [in, out] matrices that lead from {x.shape[1]} features "
            f"to {y.shape[1]} outputs, the output kernel last; got shapes {shapes}."
        )
    return x, y, weights
