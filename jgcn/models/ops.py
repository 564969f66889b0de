"""The symbols of the models' formulas, bound to one call of one model."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.graph import Graph
from jgcn.models.dropout import Dropout, Scalar
from jgcn.models.linear import Linear, matmul
from jgcn.models.norms import BatchNorm, pair_norm
from jgcn.models.stack import Carry, Layer, layer_stack
from jgcn.propagation import propagate
from jgcn.sparse import SparseMatrix

if TYPE_CHECKING:
    from jgcn.models.base import GraphModel


class Propagated(NamedTuple):
    """Input features to which a model's leading multiplications by P have been applied."""

    features: jax.Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.features.shape

    @property
    def dtype(self) -> jnp.dtype:
        return self.features.dtype


Input = jax.Array | SparseMatrix | Propagated


@dataclasses.dataclass(frozen=True)
class Ops:
    """What a model's `forward` is written in. Modules created here belong to the caller."""

    model: GraphModel
    graph: Graph
    train: bool
    nodes: jax.Array | None
    dtype: Any

    @property
    def batch_norm(self) -> bool:
        return self.model.family == "ogb"

    @property
    def layer_bias(self) -> str | None:
        """How the family's b_ℓ starts, if it has one."""
        return "uniform" if self.batch_norm else None

    @property
    def depth(self) -> jax.Array | int:
        """L, which is traced in a padded model."""
        model = self.model
        return model.depth if model.active_depth is None else model.active_depth

    def propagate(self, h: jax.Array) -> jax.Array:
        """P·H"""
        return propagate(self.graph, h)

    def mix(self, h: jax.Array, h0: jax.Array, alpha: Scalar) -> jax.Array:
        """α·P·H + (1 − α)·H⁰"""
        return (alpha * self.propagate(h) + (1 - alpha) * h0).astype(h.dtype)

    def drop(self, h: Any) -> Any:
        """δ"""
        return Dropout(self.model.dropout)(h, self.train)

    def norm(self, h: jax.Array) -> jax.Array:
        """BN in the family `ogb`, then PairNorm if it is on."""
        if self.batch_norm:
            h = BatchNorm(self.model.param_dtype, name="bn")(h, self.graph.node_mask, self.train)
        return self.pair_norm(h)

    def pair_norm(self, h: jax.Array) -> jax.Array:
        return pair_norm(h, self.model.pair_norm, self.model.pair_norm_scale, self.graph.node_mask)

    def activate(self, h: jax.Array) -> jax.Array:
        """δσBN"""
        return self.drop(nn.relu(self.norm(h)))

    def weights(
        self,
        name: str,
        shape: tuple[int, int],
        bias: str | None = "uniform",
        glorot: bool = False,
        beta: Scalar | None = None,
        before_norm: bool = False,
    ) -> tuple[jax.Array, jax.Array | None]:
        """(W, b), or given β the identity mapping's (βW + (1 − β)I, βb)."""
        model = self.model
        kernel, b = Linear(*shape, bias, glorot, self.dtype, model.param_dtype, name=name)(beta)
        if before_norm and self.batch_norm and self.train:
            # Batch norm removes b, so its gradient is 0. Make that exact, since Adam would turn
            # rounding noise into full steps.
            b = jax.lax.stop_gradient(b)
        return kernel, b

    def linear(self, name: str, h: Input, width: int | None = None, **options: Any) -> jax.Array:
        """H·W + b, with the options of `weights`."""
        assert not isinstance(h, Propagated)
        kernel, bias = self.weights(name, (h.shape[1], width or self.model.width), **options)
        return _add(matmul(h, kernel), bias)

    def conv(self, name: str, h: Input, width: int | None = None, **options: Any) -> jax.Array:
        """P·H·W + b, multiplying by P on the narrower side of W."""
        kernel, bias = self.weights(name, (h.shape[1], width or self.model.width), **options)
        if isinstance(h, Propagated):
            return _add(matmul(h.features, kernel), bias)
        if isinstance(h, SparseMatrix) or kernel.shape[1] < kernel.shape[0]:
            return _add(self.propagate(matmul(h, kernel)), bias)
        return _add(matmul(self.propagate(h), kernel), bias)

    def select(self, h: jax.Array) -> jax.Array:
        """The rows that the caller asked for."""
        return h if self.nodes is None else h[self.nodes]

    def head(self, h: jax.Array, selected: bool = False) -> jax.Array:
        """H·W_out + b_out, on the rows that the caller asked for."""
        h = h if selected else self.select(h)
        return self.linear("head", h, self.model.num_classes) if self.model.num_classes else h

    def hidden(self, h: jax.Array) -> jax.Array:
        """Sows the hidden state of a layer that is outside the stack."""
        self.model.sow("intermediates", "hidden", h)
        return h

    def stack(
        self, layer: Layer, carry: Carry, first: int = 1, but_last: bool = False
    ) -> tuple[Carry, jax.Array]:
        """Applies the layers `first` to L, or to L − 1."""
        model = self.model
        return layer_stack(
            model,
            layer,
            carry,
            model.depth - but_last,
            first=first,
            active_depth=None if model.active_depth is None else model.active_depth - but_last,
            remat=model.remat,
        )

    @staticmethod
    def dense(x: Input, dtype: Any) -> jax.Array:
        if isinstance(x, SparseMatrix):
            entries = jnp.zeros(x.shape, dtype).at[x.pattern.rows, x.pattern.columns]
            return entries.add(x.values.astype(dtype), indices_are_sorted=True)
        return jnp.asarray(x.features if isinstance(x, Propagated) else x, dtype)


def _add(h: jax.Array, bias: jax.Array | None) -> jax.Array:
    return h if bias is None else h + bias
