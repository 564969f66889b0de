"""The symbols of the models' formulas, bound to one call of one model."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from jgcn.graph import Graph
from jgcn.kernels import fused, library
from jgcn.models.dropout import Dropout, Scalar
from jgcn.models.linear import Linear, matmul
from jgcn.models.norms import BatchNorm, pair_norm
from jgcn.models.stack import Carry, layer_stack
from jgcn.propagation import PROPAGATED, active_implementation, propagate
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


class Targets(NamedTuple):
    """The nodes that a trainer wants logits for, and its leave to use the fused kernels.

    Attributes:
        nodes: indices.
        hops: [all nodes]. The fewest multiplications by P that carry each node to one of `nodes`.
    """

    nodes: jax.Array
    hops: jax.Array


Input = jax.Array | SparseMatrix | Propagated


@dataclasses.dataclass(frozen=True)
class Ops:
    """What a model's `forward` is written in. Modules created here belong to the caller.

    Attributes:
        reach: the rows that the current layer is needed on, if the fused kernels are in use.
    """

    model: GraphModel
    graph: Graph
    train: bool
    nodes: jax.Array | None
    dtype: Any
    reach: fused.Reach | None = None

    @classmethod
    def of(
        cls,
        model: GraphModel,
        graph: Graph,
        train: bool,
        nodes: jax.Array | Targets | None,
        dtype: Any,
    ) -> Ops:
        if not isinstance(nodes, Targets):
            return cls(model, graph, train, nodes, dtype)
        ops = cls(model, graph, train, nodes.nodes, dtype)
        suits = jnp.dtype(dtype) == jnp.dtype(model.param_dtype) == jnp.float32
        suits &= model.width % fused.WIDTH_MULTIPLE == 0
        suits &= model.pair_norm == "none" and graph.node_mask is None
        if not suits or active_implementation(graph.operator.implementation) != "csr":
            return ops
        every_row = train and ops.batch_norm  # The batch statistics depend on them all.
        reach = fused.EVERYWHERE if every_row else fused.Reach(nodes.hops, jnp.int32(ops.depth))
        return dataclasses.replace(ops, reach=reach) if library.has_dense() else ops

    def at(self, number: jax.Array | int) -> Ops:
        """The operations of one layer, which is needed within L − `number` hops of a target."""
        if self.reach is None:
            return self
        return dataclasses.replace(
            self, reach=self.reach._replace(limit=jnp.int32(self.depth - number))
        )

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
        return self.mix(h, None, 1.0)

    def mix(self, h: jax.Array, h0: jax.Array | None, alpha: Scalar) -> jax.Array:
        """α·P·H + (1 − α)·H⁰"""
        if self.reach and self.graph.operator.dtype == h.dtype:
            mixed = fused.mix(self.graph.operator, h, h0, jnp.float32(alpha), self.reach)
            return checkpoint_name(mixed, PROPAGATED)
        h = propagate(self.graph, h)
        return h if h0 is None else (alpha * h + (1 - alpha) * h0).astype(h.dtype)

    def drop(self, h: Any) -> Any:
        """δ"""
        return Dropout(self.model.dropout)(h, self.train)

    def norm(self, h: jax.Array) -> jax.Array:
        """BN in the family `ogb`, then PairNorm if it is on."""
        if self.batch_norm:
            h = self._batch_norm(h.shape[1])(h, self.graph.node_mask, self.train)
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
    ) -> tuple[jax.Array, Any]:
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

    def transform(self, name: str, s: Input, **options: Any) -> jax.Array:
        """δσBN(S·W + b), with the options of `weights`."""
        return self.weighted_transform(name, s, None, **options)[1]

    def weighted_transform(
        self, name: str, s: Input, weight: jax.Array | None, **options: Any
    ) -> tuple[jax.Array, jax.Array]:
        """`transform` times a positive weight, and `transform` itself."""
        s = s.features if isinstance(s, Propagated) else s
        kernel, bias = self.weights(
            name, (s.shape[1], self.model.width), before_norm=True, **options
        )
        if not self.reach or isinstance(s, SparseMatrix) or s.shape[1] % fused.WIDTH_MULTIPLE:
            h = self.activate(_add(matmul(s, kernel), bias))
            return h if weight is None else weight.astype(h.dtype) * h, h

        # σ(w·y) = w·σ(y), so the weight goes into the parameters and costs no pass over the nodes.
        w = 1 if weight is None else weight
        bias = jnp.zeros(self.model.width, s.dtype) if bias is None else bias[0]
        norm = self._batch_norm(self.model.width) if self.batch_norm else None
        rest = Dropout(self.model.dropout).draw(self.train), self.reach
        if norm and self.train:
            h, moments = fused.dense(norm.epsilon, s, kernel, bias, w * norm.affine(), *rest)
            norm.record(moments[0] + bias, moments[1], len(s))
        else:
            kernel, bias = norm.folded(kernel, bias) if norm else (kernel, bias)
            h, _ = fused.dense(0.0, s, w * kernel, w * bias, None, *rest)
        return h, h if weight is None else h / weight

    def convolve(self, name: str, h: Input, **options: Any) -> jax.Array:
        """δσBN(P·H·W + b)"""
        if isinstance(h, Propagated):
            return self.transform(name, h, **options)
        if isinstance(h, SparseMatrix) or h.shape[1] > self.model.width:
            return self.activate(self.conv(name, h, before_norm=True, **options))
        return self.transform(name, self.propagate(h), **options)

    def select(self, h: jax.Array) -> jax.Array:
        """The rows that the caller asked for."""
        return h if self.nodes is None else checkpoint_name(h[self.nodes], PROPAGATED)

    def head(self, h: jax.Array, selected: bool = False) -> jax.Array:
        """H·W_out + b_out, on the rows that the caller asked for."""
        classes = self.model.num_classes
        if classes and not selected and self.nodes is not None and 2 * len(self.nodes) > len(h):
            return self.select(self.linear("head", h, classes))  # Narrow rows gather faster.
        h = h if selected else self.select(h)
        return self.linear("head", h, classes) if classes else h

    def hidden(self, h: jax.Array) -> jax.Array:
        """Sows the hidden state of a layer that is outside the stack."""
        self.model.sow("intermediates", "hidden", h)
        return h

    def stack(
        self,
        layer: Callable[[Ops, Carry, jax.Array], tuple[Carry, jax.Array]],
        carry: Carry,
        first: int = 1,
        but_last: bool = False,
        fusable: bool = True,
    ) -> tuple[Carry, jax.Array]:
        """Applies the layers `first` to L, or to L − 1. Each gets the operations for its number.

        Fused operations store the least that they can, so a stack of nothing else is `fusable`,
        and has nothing to gain from computing anything twice.
        """
        model = self.model
        return layer_stack(
            model,
            lambda carry, number: layer(self.at(number), carry, number),
            carry,
            model.depth - but_last,
            first=first,
            active_depth=None if model.active_depth is None else model.active_depth - but_last,
            remat=None if self.reach and fusable else model.remat,
        )

    def _batch_norm(self, width: int) -> BatchNorm:
        return BatchNorm(width, self.model.param_dtype, name="bn")

    @staticmethod
    def dense(x: Input, dtype: Any) -> jax.Array:
        if isinstance(x, SparseMatrix):
            entries = jnp.zeros(x.shape, dtype).at[x.pattern.rows, x.pattern.columns]
            return entries.add(x.values.astype(dtype), indices_are_sorted=True)
        return jnp.asarray(x.features if isinstance(x, Propagated) else x, dtype)


def _add(h: jax.Array, bias: jax.Array | None) -> jax.Array:
    return h if bias is None else h + bias
