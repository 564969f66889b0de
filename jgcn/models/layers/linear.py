"""The linear map of every model: PyTorch's initialisation, and GCNII's identity mapping."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.ops.dropout import Scalar
from jgcn.ops.layer import Aggregation, Features, Term


def uniform(bound: float) -> nn.initializers.Initializer:
    """U(±bound), drawn in float32 so that every precision starts from the same point."""

    def init(key: jax.Array, shape: Any, dtype: Any = None, out_sharding: Any = None) -> jax.Array:
        return jax.random.uniform(key, shape, jnp.float32, -bound, bound).astype(dtype)

    return init


class Linear(nn.Module):
    """Holds a kernel [in, out] and a bias, and returns them ready to use.

    Attributes:
        glorot: draws the kernel from U(±√(6 / (in + out))), not from U(±1/√in).
        bias: "uniform" for U(±1/√in), "zero", or None for no bias.
    """

    in_features: int
    out_features: int
    bias: str | None
    glorot: bool
    dtype: Any
    param_dtype: Any

    @property
    def bound(self) -> float:
        """Of the kernel's first values."""
        fans = self.in_features + self.out_features
        return math.sqrt(6 / fans) if self.glorot else 1 / math.sqrt(self.in_features)

    @nn.compact
    def __call__(
        self, beta: Scalar | None = None, *, gated: bool = False
    ) -> tuple[jax.Array, jax.Array | None]:
        """Returns (W, b) with b of shape [1, out]; or, given β, (βW + (1 − β)I, βb).

        If `gated`, each row of W is multiplied by a parameter that starts at 1.
        """
        shape = self.in_features, self.out_features
        default = uniform(1 / math.sqrt(self.in_features))
        kernel, bias = self.param("kernel", uniform(self.bound), shape, self.param_dtype), None
        if self.bias:
            init = default if self.bias == "uniform" else nn.initializers.zeros
            bias = self.param("bias", init, shape[1:], self.param_dtype)[None]
        if gated:
            ones = nn.initializers.ones
            kernel = self.param("gates", ones, shape[:1], self.param_dtype)[:, None] * kernel
        if beta is not None:
            kernel = beta * kernel + (1 - beta) * jnp.eye(*shape, dtype=kernel.dtype)
            bias = None if bias is None else beta * bias
        return kernel.astype(self.dtype), None if bias is None else bias.astype(self.dtype)


class LayerWeights(NamedTuple):
    kernel: jax.Array
    bias: jax.Array | None
    own_kernel: jax.Array | None
    attention: jax.Array | None
    relations: jax.Array | None

    def terms(self, h: Features, aggregation: Aggregation | None, own: Any) -> tuple[Term, ...]:
        """aggregation(H)·W, and the product of a node's `own` state if that has a kernel."""
        first = Term(h, aggregation, self.kernel)
        return (first,) if self.own_kernel is None else (first, Term(own, kernel=self.own_kernel))

    def terms_by_relation(self, h: Features, aggregations: list[Aggregation]) -> tuple[Term, ...]:
        """H·W for a node's own state, and Pᵣ·H·Wᵣ for each relation."""
        assert self.relations is not None
        own = self.kernel if self.own_kernel is None else self.kernel + self.own_kernel
        pairs = zip(aggregations, self.relations, strict=True)
        return Term(h, kernel=own), *(Term(h, aggregation, w) for aggregation, w in pairs)


class GraphLinear(Linear):
    """A graph layer's kernel and bias, with the other weights of that layer under the same name.

    Attributes:
        root: whether a node's own state has a kernel, as in SAGE.
        skip: whether it has a kernel and a bias as a linear residual.
        heads: of attention, if there is any.
        relations: how many have a kernel of their own.
    """

    root: bool = False
    skip: bool = False
    heads: int = 0
    relations: int = 0

    @nn.compact
    def __call__(self, beta: Scalar | None = None, own: Any = None, *, gated: bool = False) -> Any:
        """Returns `LayerWeights`. `own` is the input of the root and of the residual."""
        kernel, bias = super().__call__(beta, gated=gated)
        size, own_kernel, attention, relations = self.out_features, None, None, None

        def drawn(name: str, shape: tuple[int, ...], bound: float) -> jax.Array:
            return self.param(name, uniform(bound), shape, self.param_dtype).astype(self.dtype)

        if names := [name for name in ("root", "skip") if getattr(self, name)]:
            bound = 1 / math.sqrt(own.shape[1])
            first, *others = (drawn(name, (own.shape[1], size), bound) for name in names)
            own_kernel = sum(others, first)
        if self.skip:
            added = drawn("skip_bias", (size,), bound)[None]
            bias = added if bias is None else bias + added
        if self.heads:
            shape = 2, self.heads, size // self.heads
            attention = drawn("attention", shape, math.sqrt(6 / sum(shape[1:])))
        if self.relations:
            relations = drawn("relations", (self.relations, *kernel.shape), self.bound)
        return LayerWeights(kernel, bias, own_kernel, attention, relations)
