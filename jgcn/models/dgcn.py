"""The Decoupled GCN (Cong, Ramezani and Mahdavi, NeurIPS 2021), as run and in closed form."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.common.settings import NOT_NEGATIVE, OPEN_WEIGHT, RATE, setting
from jgcn.models.base import GraphModel, formula
from jgcn.models.families import OGB, Family
from jgcn.models.layers.hop_ops import HopOps
from jgcn.models.layers.ops import Ops
from jgcn.ops.dropout import Scalar, is_off
from jgcn.ops.layer import Features, Layer, matmul, to_dense

_HOP_PRIORS = {"plain": 0.1, "ogb": 0.2}


class DGCN(GraphModel):
    """Sˡ = P·Sˡ⁻¹; Hˡ = σ(Sˡ·(βₗWₗ + (1 − βₗ)I)); Z = head(Σₗ αₗHˡ). α and β are trained.

    plain: S⁰ = stem(X), with no dropout. ogb: S⁰ = δσBN(stem(X)), and each hop has a bias and δσBN.

    β = sigmoid(c) starts at ½. α is the first L of softmax(t) over L + 1 logits, as in the authors'
    code, so it sums to less than 1. It starts at αₗ = a(1 − a)ˡ⁻¹.

    Attributes:
        hop_prior: a. By default 0.1 in the family `plain`, and 0.2 in `ogb`.
        stem_relu: applies σ to S⁰. This and the next three are ours, and off in the paper.
        stem_dropout: the rate of a dropout on S⁰.
        head_dropout: the rate of a dropout on the sum.
        own_weight: adds σS⁰ to the sum with this weight, for graphs where neighbours differ.

    >>> import jgcn, numpy as np
    >>> graph, x = jgcn.Graph.from_edges([0, 1], [1, 2], 3), np.eye(3, dtype="float32")
    >>> model = DGCN(depth=3, width=8, num_classes=2)
    >>> alpha, beta = model.gates(model.init(jax.random.key(0), graph, x)["params"])
    >>> [round(a, 3) for a in alpha.tolist()], beta.tolist()
    ([0.1, 0.09, 0.081], [0.5, 0.5, 0.5])
    """

    hop_prior: Scalar | None = setting(None, OPEN_WEIGHT, traced=True)
    stem_relu: bool = False
    stem_dropout: Scalar = setting(0.0, RATE, traced=True)
    head_dropout: Scalar = setting(0.0, RATE, traced=True)
    own_weight: Scalar = setting(0.0, NOT_NEGATIVE, traced=True)

    takes_relations = True
    families = {"plain": Family(stem="linear", dropout_at=()), "ogb": OGB._replace(stem="layer")}

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        alpha, beta = self._own_gates(ops)

        def term(ops: Ops, s: jax.Array, number: jax.Array) -> Layer:
            return ops.layer(s, beta[number - 1])

        s0 = nn.relu(ops.stem(x)) if self.stem_relu else ops.stem(x)
        s0 = ops.dropout(s0, self.stem_dropout, "drop_stem")
        own = (self.own_weight * nn.relu(s0)).astype(s0.dtype)
        total = ops.sum_hops(term, s0, self.width if is_off(self.own_weight) else own, alpha)
        return ops.head(ops.dropout(total, self.head_dropout, "drop_head"))

    @nn.nowrap
    def from_hops(self, on: HopOps) -> jax.Array:
        alpha, beta = self._own_gates(on.ops)
        alpha = jnp.where(jnp.arange(self.depth) < on.ops.depth, alpha, 0)
        kernels, first = alpha[:, None, None] * on.layer_kernels(beta), 1  # α·σ(y) = σ(α·y)
        if not is_off(self.own_weight):
            own = self.own_weight * jnp.eye(self.width, dtype=kernels.dtype)
            kernels, first = jnp.concatenate([own[None], kernels]), 0
        total = on.sum(kernels, first, rectifies=True)
        return on.ops.head(on.dropout(total, self.head_dropout, "drop_head"))

    @nn.nowrap
    def couplings(self) -> list[str]:
        own = {"stem_relu": self.stem_relu, "stem_dropout": not is_off(self.stem_dropout)}
        return [*super().couplings(), *(name for name, is_on in own.items() if is_on)]

    @nn.nowrap
    def gates(self, params: dict) -> tuple[jax.Array, jax.Array]:
        """Returns α and β, each [depth], from the model's parameters."""
        alpha = _softmax_of_first(params["hop_logits"], self.active_depth, extra=1)
        return alpha[:-1], nn.sigmoid(params["beta_logits"])

    @nn.nowrap
    def _own_gates(self, ops: Ops) -> tuple[jax.Array, jax.Array]:
        hop_logits = self.param("hop_logits", lambda _: self._prior_logits(ops.depth))
        beta_logits = self.param("beta_logits", _zeros, self.depth, self.param_dtype)
        return self.gates({"hop_logits": hop_logits, "beta_logits": beta_logits})

    @nn.nowrap
    def _prior_logits(self, depth: jax.Array | int) -> jax.Array:
        a = _HOP_PRIORS[self.family] if self.hop_prior is None else self.hop_prior
        hops = jnp.arange(self.depth + 1)
        logits = hops * jnp.log1p(-a) + jnp.where(hops < depth, jnp.log(a), 0)
        return logits.astype(self.param_dtype)


class LinearDGCN(GraphModel):
    """Z = head(Σₗ αₗ·PˡX·(βₗWₗ + (1 − βₗ)I)): the closed form that the paper analyses.

    α = softmax over L logits and β = sigmoid(c) are trained, and start at 1/L and ½. The model is
    the same in every family, and has no δ. Each Wₗ is [features, features].

    Attributes:
        stem: replaces X by stem(X), which makes each Wₗ [width, width].
    """

    stem: bool = False

    families = dict.fromkeys(("plain", "ogb", "original"), Family(dropout_at=()))

    @formula
    def forward(self, ops: Ops, x: Features) -> jax.Array:
        alpha, beta = self._own_gates()
        s0 = ops.linear("stem", x) if self.stem else to_dense(x, ops.dtype)
        width, out = s0.shape[1], self.num_classes or s0.shape[1]
        head, bias = ops.weights("head", (width, out), "uniform") if self.num_classes else (None, 0)

        def hop(ops: Ops, s: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            s = ops.norm(ops.propagate(s))
            return s, s

        def term(ops: Ops, s: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
            kernel, _ = ops.weights("conv", (width, width), None, beta[number - 1])
            # All is linear, so the narrow head goes into the kernel before that meets the nodes.
            narrow = kernel if head is None else matmul(kernel, head)
            return ops.multiply(s, narrow), ops.multiply(s, kernel)

        return ops.sum_hops(term, s0, out, alpha, hop) + bias

    @nn.nowrap
    def from_hops(self, on: HopOps) -> jax.Array:
        (alpha, beta), (head, bias) = self._own_gates(), on.head_weights()
        return on.sum(alpha[:, None, None] * matmul(on.layer_kernels(beta), head[None]), 1) + bias

    @nn.nowrap
    def has_stem(self) -> bool:
        return self.stem

    @nn.nowrap
    def _own_gates(self) -> tuple[jax.Array, jax.Array]:
        names = ("hop_logits", "beta_logits")
        return self.gates({n: self.param(n, _zeros, self.depth, self.param_dtype) for n in names})

    @nn.nowrap
    def gates(self, params: dict) -> tuple[jax.Array, jax.Array]:
        """Returns α and β, each [depth], from the model's parameters."""
        alpha = _softmax_of_first(params["hop_logits"], self.active_depth, extra=0)
        return alpha, nn.sigmoid(params["beta_logits"])


_zeros = nn.initializers.zeros


def _softmax_of_first(logits: jax.Array, depth: jax.Array | int | None, extra: int) -> jax.Array:
    """The softmax over the logits that a model of this depth has, and 0 for the padding."""
    if depth is not None:  # As a sum, which keeps the rounding of the model without padding.
        logits = logits + jnp.where(jnp.arange(len(logits)) < depth + extra, 0, -jnp.inf)
    return nn.softmax(logits)
