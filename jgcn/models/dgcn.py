"""The Decoupled GCN (Cong, Ramezani and Mahdavi, NeurIPS 2021), as run and in closed form."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.models.base import GraphModel
from jgcn.models.dropout import Dropout, Scalar, is_off
from jgcn.models.linear import matmul
from jgcn.models.ops import Input, Ops

Sums = tuple[jax.Array, jax.Array]  # Sˡ, and the weighted sum of the hops so far.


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

    hop_prior: Scalar | None = None
    stem_relu: bool = False
    stem_dropout: Scalar = 0.0
    head_dropout: Scalar = 0.0
    own_weight: Scalar = 0.0

    families = ("plain", "ogb")
    traced_settings = (*GraphModel.traced_settings, "stem_dropout", "head_dropout", "own_weight")

    @nn.nowrap
    def forward(self, ops: Ops, x: Input) -> jax.Array:
        ogb = self.family == "ogb"
        alpha, beta = self.gates(
            {
                "hop_logits": self.param("hop_logits", lambda _: self._prior_logits(ops.depth)),
                "beta_logits": self.param("beta_logits", _zeros, self.depth, self.param_dtype),
            }
        )
        # Unless a norm joins the nodes, a hop is needed on the rows asked for alone.
        by_row = not ogb and self.pair_norm == "none"
        rows = ops.select if by_row else lambda h: h

        def layer(ops: Ops, sums: Sums, number: jax.Array) -> tuple[Sums, jax.Array]:
            s, a, b = ops.propagate(sums[0]), alpha[number - 1], beta[number - 1]
            if ogb:
                hop, h = ops.weighted_transform("conv", s, a, beta=b)
            else:
                h = nn.relu(ops.norm(ops.linear("conv", rows(s), beta=b, bias=None)))
                hop = a.astype(h.dtype) * h
            return (s, sums[1] + hop), h

        s = ops.transform("stem", x) if ogb else ops.linear("stem", x)
        s = nn.relu(s) if self.stem_relu else s
        s = Dropout(self.stem_dropout, name="drop_stem")(s, ops.train)
        own = jnp.zeros_like(rows(s))
        if not is_off(self.own_weight):
            own = (self.own_weight * nn.relu(rows(s))).astype(s.dtype)
        (_, total), _ = ops.stack(layer, (s, own))
        total = Dropout(self.head_dropout, name="drop_head")(
            total, ops.train, ops.nodes if by_row else None
        )
        return ops.head(total, selected=by_row)

    @nn.nowrap
    def gates(self, params: dict) -> tuple[jax.Array, jax.Array]:
        """Returns α and β, each [depth], from the model's parameters."""
        alpha = _softmax_of_first(params["hop_logits"], self.active_depth, extra=1)
        return alpha[:-1], nn.sigmoid(params["beta_logits"])

    @nn.nowrap
    def _prior_logits(self, depth: jax.Array | int) -> jax.Array:
        default = 0.2 if self.family == "ogb" else 0.1
        a = default if self.hop_prior is None else self.hop_prior
        hops = jnp.arange(self.depth + 1)
        logits = hops * jnp.log1p(-a) + jnp.where(hops < depth, jnp.log(a), 0)
        return logits.astype(self.param_dtype)


class LinearDGCN(GraphModel):
    """Z = head(Σₗ αₗ·PˡX·(βₗWₗ + (1 − βₗ)I)): the closed form that the paper analyses.

    α = softmax over L logits and β = sigmoid(c) are trained, and start at 1/L and ½. The model is
    the same in every family, and has no δ. Each Wₗ is [features, features].

    Attributes:
        stem: replaces X by stem(X), which makes each Wₗ [width, width].

    >>> LinearDGCN(depth=8, num_classes=7, stem=True).stem
    True
    """

    stem: bool = False

    @nn.nowrap
    def forward(self, ops: Ops, x: Input) -> jax.Array:
        names = ("hop_logits", "beta_logits")
        alpha, beta = self.gates(
            {n: self.param(n, _zeros, self.depth, self.param_dtype) for n in names}
        )
        s = ops.linear("stem", x) if self.stem else ops.dense(x, ops.dtype)
        width, out = s.shape[1], self.num_classes or s.shape[1]
        head, bias = ops.weights("head", (width, out)) if self.num_classes else (None, None)

        def layer(ops: Ops, sums: Sums, number: jax.Array) -> tuple[Sums, jax.Array]:
            s = ops.pair_norm(ops.propagate(sums[0]))
            kernel, _ = ops.weights("conv", (width, width), bias=None, beta=beta[number - 1])
            # All is linear, so the narrow head goes into the kernel before that meets the nodes.
            hop = matmul(ops.select(s), kernel if head is None else matmul(kernel, head))
            return (s, sums[1] + alpha[number - 1].astype(s.dtype) * hop), matmul(s, kernel)

        (_, total), _ = ops.stack(layer, (s, jnp.zeros((len(ops.select(s)), out), s.dtype)))
        return total if bias is None else total + bias

    @nn.nowrap
    def gates(self, params: dict) -> tuple[jax.Array, jax.Array]:
        """Returns α and β, each [depth], from the model's parameters."""
        alpha = _softmax_of_first(params["hop_logits"], self.active_depth, extra=0)
        return alpha, nn.sigmoid(params["beta_logits"])


_zeros = nn.initializers.zeros


def _softmax_of_first(logits: jax.Array, depth: jax.Array | int | None, extra: int) -> jax.Array:
    """The softmax over the logits that a model of this depth has, and 0 for the padding."""
    return nn.softmax(
        logits, where=None if depth is None else jnp.arange(len(logits)) < depth + extra
    )
