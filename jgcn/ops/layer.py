"""A layer as data: what a model hands to the `Executor`."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from jgcn.common.capacity import max_bytes
from jgcn.common.errors import InputError
from jgcn.graph import Graph, SparseMatrix
from jgcn.ops.dropout import DropoutMask, Scalar
from jgcn.ops.product import multiply

STATISTIC = "jgcn_statistic"  # The name by which a `jax.checkpoint` policy can save them.
Features = jax.Array | SparseMatrix


class Attention(NamedTuple):
    """GAT's weights on the edges, in place of P's.

    Attributes:
        vectors: [2, heads, size]. They score a node's H·W as a sender, and as a receiver.
        dropout: falls on the weights.
    """

    vectors: jax.Array
    dropout: DropoutMask | None = None


class Aggregation(NamedTuple):
    """P·H; or, given H⁰ as `anchor`, α·P·H + (1 − α)·H⁰."""

    graph: Graph
    anchor: jax.Array | None = None
    alpha: Scalar = 1.0
    attention: Attention | None = None


class Term(NamedTuple):
    """aggregation(inputs) · kernel. A node's own term, as in SAGE, has no aggregation."""

    inputs: Features
    aggregation: Aggregation | None = None
    kernel: jax.Array | None = None


class LayerNormalization(NamedTuple):
    scale: jax.Array
    offset: jax.Array
    epsilon: float

    def __call__(self, h: jax.Array) -> jax.Array:
        wide = h.astype(jnp.promote_types(h.dtype, jnp.float32))
        wide = wide - wide.mean(axis=1, keepdims=True)
        wide *= jax.lax.rsqrt(jnp.square(wide).mean(axis=1, keepdims=True) + self.epsilon)
        return (wide * self.scale[None] + self.offset[None]).astype(h.dtype)


class BatchNormalization(NamedTuple):
    """Batch norm per column, over the nodes that are not masked.

    Attributes:
        mean: the running mean, which evaluation uses.
        var: likewise.
        update: in training, takes the batch's mean, biased variance and size. Otherwise None.
    """

    scale: jax.Array
    offset: jax.Array
    mean: jax.Array
    var: jax.Array
    epsilon: float
    node_mask: jax.Array | None = None
    update: Callable[[jax.Array, jax.Array, Any], None] | None = None

    def __call__(self, h: jax.Array) -> jax.Array:
        wide, mask = h.astype(jnp.promote_types(h.dtype, jnp.float32)), self.node_mask
        mean, var = self.mean, self.var
        if self.update:
            mean, var = node_moments(wide, mask)
            self.update(mean, var, len(h) if mask is None else mask.sum())
        gain = self._replace(var=var).gain
        return ((wide - mean[None]) * gain[None] + self.offset[None]).astype(h.dtype)

    @property
    def gain(self) -> jax.Array:
        """In evaluation, the norm is (h − mean)·gain + offset."""
        return self.scale * jax.lax.rsqrt(self.var + self.epsilon)


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    """weight · dropout(activation(norms(Σ terms + bias))) + residual.

    Every part but one term may be left out.

    Attributes:
        bias: [1, out].
        norms: any functions of [nodes, width], in order.
        weight: a scalar that is not negative.
    """

    terms: tuple[Term, ...]
    bias: jax.Array | None = None
    norms: tuple[Callable[[jax.Array], jax.Array], ...] = ()
    activation: Callable[[jax.Array], jax.Array] | None = None
    dropout: DropoutMask | None = None
    weight: jax.Array | None = None
    residual: jax.Array | None = None

    @classmethod
    def of(
        cls,
        inputs: Features,
        aggregation: Aggregation | None = None,
        kernel: jax.Array | None = None,
        **parts: Any,
    ) -> "Layer":
        """A layer of one term."""
        return cls((Term(inputs, aggregation, kernel),), **parts)

    @property
    def parts(self) -> set[str]:
        """The names of the parts that it has beside its terms."""
        given = {name for name, part in vars(self).items() if part is not None}
        return given - {"terms"} - (set() if self.norms else {"norms"})

    @property
    def aggregates(self) -> bool:
        return any(term.aggregation is not None for term in self.terms)

    @property
    def is_identity(self) -> bool:
        first, *others = self.terms
        return not (others or self.parts or self.aggregates) and first.kernel is None


def matmul(x: Features, kernel: jax.Array) -> jax.Array:
    """`x @ kernel`. Accelerators round the operands only if `jax.default_matmul_precision` asks."""
    if isinstance(x, SparseMatrix):
        return multiply(x, kernel)
    return jnp.matmul(x, kernel, precision=jax.default_matmul_precision.value or "highest")


def check_densifiable(x: SparseMatrix, dtype: Any) -> None:
    if (size := x.shape[0] * x.shape[1] * jnp.dtype(dtype).itemsize) > max_bytes():
        raise InputError(
            f"This model propagates the features themselves, which would take {size / 1e9:,.1f} "
            "GB. Choose one that first maps them to its width, such as gcn or appnp."
        )


def to_dense(x: Features, dtype: Any) -> jax.Array:
    if isinstance(x, SparseMatrix):
        check_densifiable(x, dtype)
        entries = jnp.zeros(x.shape, dtype).at[x.pattern.rows, x.pattern.columns]
        return entries.add(x.values.astype(dtype), indices_are_sorted=True)
    return jnp.asarray(x, dtype)


def node_mean(h: jax.Array, mask: jax.Array | None) -> jax.Array:
    """Each column's mean over the nodes that are not masked."""
    if mask is None:
        return checkpoint_name(h.mean(axis=0), STATISTIC)
    total = jnp.where(mask[:, None], h, 0).sum(axis=0)
    return checkpoint_name(total / jnp.maximum(mask.sum(), 1), STATISTIC)


def node_moments(h: jax.Array, mask: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """Each column's mean and biased variance."""
    mean = node_mean(h, mask)
    return mean, node_mean(jnp.square(h - jax.lax.stop_gradient(mean)[None]), mask)
