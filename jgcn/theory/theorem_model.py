"""The five models in the form that Theorem 4 treats."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.common.errors import check_choice
from jgcn.graph import Graph
from jgcn.ops import propagate
from jgcn.theory._checks import require_fraction, require_positive
from jgcn.theory._scaling import States, real_rows
from jgcn.theory.bounds import THEOREM_MODELS

_uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # U(±1/√fan_in)


class TheoremModel(nn.Module):
    """A model without biases or stem, whose output is the score vᵀh_i^L, of shape [nodes, 1].

    With H⁰ = X, σ = ReLU, mix(H) = α·P·H + (1 − α)·H⁰ and W̃_ℓ = β·W_ℓ + (1 − β)·I:

    - "gcn": H^ℓ = σ(P·H^(ℓ−1)·W_ℓ)
    - "resgcn": H^ℓ = σ(P·H^(ℓ−1)·W_ℓ) + H^(ℓ−1)
    - "appnp": H⁰ = X·W_1 instead, and H^ℓ = mix(H^(ℓ−1))
    - "gcnii": H^ℓ = σ(mix(H^(ℓ−1))·W̃_ℓ)
    - "dgcn": H^ℓ = H^(ℓ−1) + P^ℓ·X·W̃_ℓ / L, starting from 0: linear, with frozen equal gates

    W_ℓ is the kernel of `conv_ℓ`. v is that of `head`, and starts with ‖v‖₂ ≤ 1.

    Attributes:
        rule: one of the five names above.
        depth: L.
        width: of "gcn" and "appnp". The other three add X to their states, so are as wide as X.
        propagation_weight: α.
        beta: β.
    """

    rule: str
    depth: int
    width: int = 16
    propagation_weight: float = 0.9
    beta: float = 0.1

    @nn.compact
    def __call__(self, graph: Graph, x: States, train: bool = False) -> jax.Array:
        check_choice("model of Theorem 4", self.rule, THEOREM_MODELS)
        require_positive(depth=self.depth, width=self.width)
        require_fraction(propagation_weight=self.propagation_weight, beta=self.beta)
        x = real_rows(graph, x, "x")
        width = self.width if self.rule in ("gcn", "appnp") else x.shape[1]
        dense = functools.partial(
            nn.Dense, use_bias=False, kernel_init=_uniform, param_dtype=x.dtype, precision="highest"
        )

        def linear(layer: int, h: jax.Array) -> jax.Array:
            return dense(width, name=f"conv_{layer}")(h)

        def near_identity(layer: int, h: jax.Array) -> jax.Array:
            return self.beta * linear(layer, h) + (1 - self.beta) * h

        def mix(h: jax.Array) -> jax.Array:
            alpha = self.propagation_weight
            return alpha * propagate(graph, h) + (1 - alpha) * start

        start = hop = linear(1, x) if self.rule == "appnp" else x
        h = jnp.zeros_like(x) if self.rule == "dgcn" else start
        for layer in range(1, self.depth + 1):
            if self.rule == "gcn":
                h = nn.relu(propagate(graph, linear(layer, h)))
            elif self.rule == "resgcn":
                h = nn.relu(propagate(graph, linear(layer, h))) + h
            elif self.rule == "appnp":
                h = mix(h)
            elif self.rule == "gcnii":
                h = nn.relu(near_identity(layer, mix(h)))
            else:
                hop = propagate(graph, hop)
                h = h + near_identity(layer, hop) / self.depth
            self.sow("intermediates", "hidden", h)
        return dense(1, name="head")(h)
