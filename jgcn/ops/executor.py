"""The one place that decides whether a layer is fused, and which of its rows are skipped.

Both are allow-lists. A part of a `Layer` that is not recognised here runs in plain JAX, on every
row, so a new norm or activation is correct before it is fast.
"""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from jgcn.graph import Graph, SparseMatrix
from jgcn.ops import (
    attention,
    fused_attention,
    fused_dense,
    fused_mean,
    fused_mix,
    fused_wide,
    primitive,
)
from jgcn.ops.fused_dense import STRIP
from jgcn.ops.kernels import library
from jgcn.ops.layer import (
    STATISTIC,
    Aggregation,
    BatchNormalization,
    Features,
    Layer,
    LayerNormalization,
    check_densifiable,
    matmul,
)
from jgcn.ops.padding import ACTIVE
from jgcn.ops.precomputed import FirstOperation, Precomputed
from jgcn.ops.propagation import PROPAGATED, propagate, takes_kernel
from jgcn.ops.rows import ALL_ROWS, NeededRows, Targets, traced_hops_to

# The parts that `_dense` and `_plain` both know. One that `Layer` gains later is not fused.
_FUSIBLE = {
    *("aggregation", "kernel", "side", "bias", "norms"),
    *("activation", "dropout", "weight", "residual"),
}
_policies = jax.checkpoint_policies


def checkpoint_policy(remat: bool) -> Any:
    """What a layer stores for the backward pass. Element-wise work is cheaper to do again."""
    sparse = _policies.save_only_these_names(PROPAGATED, STATISTIC)
    least = _policies.save_from_both_policies(sparse, primitive.has_gradient_kernel)
    return least if remat else _policies.save_from_both_policies(least, _policies.dots_saveable)


def active_layers(numbers: jax.Array, active_depth: jax.Array | int) -> jax.Array:
    """Which layers count. A scan that reads this must leave its carry alone where it is false."""
    return checkpoint_name(numbers <= active_depth, ACTIVE)


def kernels_serve(graph: Graph, dtype: Any) -> bool:
    """Whether the CPU kernels can take this graph, in the program that is being traced."""
    return (
        jnp.dtype(dtype) == graph.operator.dtype == jnp.float32
        and jax.sharding.get_abstract_mesh().empty  # They have no rules for `shard_map`.
        and takes_kernel(graph)
    )


class Step(NamedTuple):
    """A layer that has run. `lean` says that differentiating it stores no needless array."""

    layer: Layer
    output: Any
    lean: bool


@dataclasses.dataclass
class Executor:
    """Runs the layers of one call of a model, or of one layer in a scan.

    Attributes:
        fuses: whether the kernels may be used.
        nodes: the rows that the caller asked for. None is all.
        rows: the rows that the states so far are needed on. Each aggregation brings the nodes a
            hop closer, and so lowers its limit.
        precomputed: with the graph that it belongs to.
        selected: whether the states hold the rows of `nodes` alone by now.
        steps: all that has run.
        kernels: the shape of each layer's W so far. All executors of a call share this list.
    """

    fuses: bool
    nodes: jax.Array | None = None
    rows: NeededRows = ALL_ROWS
    precomputed: tuple[Graph, Precomputed] | None = None
    selected: bool = False
    steps: list[Step] = dataclasses.field(default_factory=list)
    kernels: list[tuple[int, ...]] = dataclasses.field(default_factory=list)

    def ask_for(self, nodes: Any, graph: Graph, depth: int, hops_left: Any, local: bool) -> None:
        """Says which rows the output needs.

        `local` promises that nodes affect each other only through the `hops_left` aggregations to
        come, of which there are at most `depth`. Without it, no row is skipped.
        """
        if not isinstance(nodes, Targets):
            nodes = Targets(jnp.arange(graph.num_nodes)[nodes], None)
        self.nodes, hops = nodes
        if local and self.fuses and hops is None:
            hops = traced_hops_to(graph, nodes.nodes, depth)
        if local and hops is not None:
            self.rows = NeededRows(hops, jnp.asarray(hops_left, jnp.int32))

    def after(self, aggregations: Any) -> Executor:
        """A new executor, for the layer that follows so many more aggregations."""
        rows = self.rows._replace(limit=jnp.asarray(self.rows.limit - aggregations, jnp.int32))
        return dataclasses.replace(self, rows=rows, steps=[])

    def select(self, h: jax.Array) -> jax.Array:
        """The rows that the caller asked for. All later layers get those rows alone."""
        if self.nodes is None or self.selected:
            return h
        self.selected = True
        return checkpoint_name(h[self.nodes], PROPAGATED)

    def run_last(self, layer: Layer) -> jax.Array:
        """Runs a layer that treats each row alone, and selects before it or after."""
        inputs: Any = layer.inputs
        if self.nodes is not None and 2 * len(self.nodes) <= len(inputs):
            layer = dataclasses.replace(layer, inputs=self.select(inputs))
        return self.select(self.run(layer))  # Of most rows, the narrow ones gather faster.

    def run(self, layer: Layer) -> Any:
        if not (parts := layer.parts):
            return layer.inputs
        h, aggregation, side = layer.inputs, layer.aggregation, layer.side
        narrows = _narrows_first(layer)
        ready = aggregation and aggregation.anchor is None and not aggregation.attention
        ready = ready and not isinstance(h, SparseMatrix)
        done = self.propagated(aggregation and aggregation.graph, h, 1 if ready else 0)
        if aggregation:
            self.rows = self.after(1).rows
        if done is not None:
            h, aggregation = done, None
        elif aggregation and not narrows:
            h, aggregation = self._aggregate(aggregation, h), None
        factors = [h, *([side.inputs] if side else [])]
        if aggregation is None and self._recognises(layer, factors):
            kernel: Any = layer.kernel
            kernel = jnp.vstack([kernel, side.kernel]) if side else kernel
            output, lean = self._dense(layer, kernel, *factors), True
        else:
            h, added = self._products(layer, h)
            h = self._aggregate(aggregation, h) if aggregation else h
            h = h if added is None else h + added
            if _has_much_left(layer) and self._recognises(layer, [h]):
                output, lean = self._dense(layer, None, h), True
            else:
                output = self._plain(layer, h)
                lean = self.selected or parts.isdisjoint({"norms", "activation", "dropout"})
        output = output if layer.residual is None else output + layer.residual
        self.steps.append(Step(layer, output, lean))
        if layer.kernel is not None:
            self.kernels.append(layer.kernel.shape)
        return output

    def propagated(self, graph: Any, x: Features, steps: int) -> jax.Array | None:
        """Pˢᵗᵉᵖˢ·x, if it was computed ahead."""
        if self.precomputed is None:
            return None
        own_graph, known = self.precomputed
        applies = graph is own_graph and x is known.features
        if known.propagated is None:
            raise FirstOperation(steps if applies else 0)
        return known.propagated if applies and steps == known.steps else None

    def averaged(self, graph: Graph, x: Features, steps: int, dropout: Any) -> jax.Array | None:
        """dropout(the mean of P⁰·x to Pˢᵗᵉᵖˢ·x), if the kernel can take it."""
        if not (self.fuses and isinstance(x, SparseMatrix) and library.has_dense()):
            return None
        self.propagated(graph, x, 0)
        check_densifiable(x, jnp.float32)
        operator: Any = graph.operator
        return fused_mean.mean(operator, x, steps, dropout) if x.dtype == jnp.float32 else None

    def _aggregate(self, aggregation: Aggregation, h: Any) -> jax.Array:
        graph, anchor, alpha, scoring = aggregation
        if scoring:
            return checkpoint_name(self._attend(graph, h, *scoring), PROPAGATED)
        alike = anchor is None or (anchor.shape, anchor.dtype) == (h.shape, h.dtype)
        if (
            self.fuses
            and alike
            and not jnp.ndim(alpha)
            and h.ndim == 2
            and h.size
            and h.dtype == jnp.float32
        ):
            mixed = fused_mix.mix(graph.operator, h, anchor, alpha, self.rows)
            return checkpoint_name(mixed, PROPAGATED)
        h = propagate(graph, h)
        return h if anchor is None else (alpha * h + (1 - alpha) * anchor).astype(h.dtype)

    def _attend(self, graph: Graph, z: jax.Array, vectors: jax.Array, dropout: Any) -> jax.Array:
        _, heads, size = vectors.shape
        # As one product with a block-diagonal matrix, since a sum over each head is slow.
        blocks = jnp.einsum(
            "ehs,hg->hseg", vectors, jnp.eye(heads, dtype=z.dtype), precision="highest"
        )
        scores = matmul(z, blocks.reshape(heads * size, 2 * heads)).reshape(len(z), 2, heads)
        fits = z.dtype == jnp.float32 and not size % fused_attention.HEAD_MULTIPLE
        if self.fuses and fits and dropout is None and library.has_dense():
            return fused_attention.attend(graph, z, scores, self.rows)
        return attention.attend(graph, z, scores, dropout)

    def _products(self, layer: Layer, h: Any) -> tuple[Any, jax.Array | None]:
        """H·W, and the side's product. Wide dense features are read once for both."""
        kernel, side = layer.kernel, layer.side
        is_shared = side and side.inputs is h and not isinstance(h, SparseMatrix)
        if kernel is not None and side and is_shared and len(kernel) > 4 * kernel.shape[1]:
            own, added = jnp.split(self._multiply(h, jnp.hstack([kernel, side.kernel])), 2, axis=1)
            return own, added
        return h if kernel is None else self._multiply(h, kernel), side and self._multiply(*side)

    def _multiply(self, h: Any, kernel: jax.Array) -> jax.Array:
        width = kernel.shape[1]
        is_wide = _is_wide(*kernel.shape) and isinstance(h, jax.Array) and h.ndim == 2
        # The kernel has no gradient for H, so its padding repays for the features alone.
        repays = not width % STRIP or (width > STRIP and not self.kernels)
        fits = h.dtype == kernel.dtype == jnp.float32
        if self.fuses and is_wide and repays and fits and library.has_dense():
            return fused_wide.product(h, kernel)
        return matmul(h, kernel)

    def _recognises(self, layer: Layer, factors: list[Any]) -> bool:
        """Whether the rest of the layer is dropout(relu(norm(factors·W + b))), in a fit shape."""
        norms: Any = layer.norms
        scalars = (
            layer.dropout.rate if layer.dropout else 0,
            0 if layer.weight is None else layer.weight,
        )
        return (
            self.fuses
            and not self.selected
            and layer.parts <= _FUSIBLE
            and layer.kernel is not None
            and layer.kernel.size > 0
            and not any(map(jnp.ndim, scalars))
            and layer.activation is jax.nn.relu
            and [type(norm) for norm in norms] in ([], [BatchNormalization], [LayerNormalization])
            and all(getattr(norm, "node_mask", None) is None for norm in norms)
            and not any(isinstance(h, SparseMatrix) for h in factors)
            and all(h.dtype == jnp.float32 for h in (*factors, layer.kernel))
            and all(_fuses_widths(h.shape[1], layer.kernel.shape[1]) for h in factors)
            and library.has_dense()
        )

    def _dense(self, layer: Layer, kernel: Any, s: Any, side: Any = None) -> jax.Array:
        """`kernel` has the rows of both factors, or is None if the products are done."""
        norm: Any = layer.norms[0] if layer.norms else None
        width = (s if kernel is None else kernel).shape[1]
        bias = jnp.zeros(width, s.dtype) if layer.bias is None else layer.bias[0]
        # relu(w·y) = w·relu(y), so the weight goes into the parameters and costs no pass.
        w = 1 if layer.weight is None else layer.weight.astype(s.dtype)
        per_row = isinstance(norm, LayerNormalization)
        if per_row or (norm and norm.update):
            affine = (w * jnp.stack([norm.scale, norm.offset])).astype(s.dtype)
            rows = self.rows if per_row else ALL_ROWS
            h, moments = fused_dense.dense(
                s, kernel, bias, layer.dropout, rows, affine, norm.epsilon, per_row, side
            )
            if not per_row:
                norm.update(moments[0] + jax.lax.stop_gradient(bias), moments[1], len(s))
            return h
        if norm:
            gain = norm.gain
            kernel, bias = kernel * gain[None], (bias - norm.mean) * gain + norm.offset
        kernel, bias = ((w * part).astype(s.dtype) for part in (kernel, bias))
        return fused_dense.dense(s, kernel, bias, layer.dropout, self.rows, side=side)[0]

    def _plain(self, layer: Layer, h: Any) -> Any:
        """All that follows the aggregation and the kernel, but for the residual."""
        if layer.bias is not None:
            first = next(iter(layer.norms), None)
            # Batch norm removes the bias, so its gradient is 0. Make that exact, since Adam would
            # turn rounding noise into full steps.
            removed = isinstance(first, BatchNormalization) and first.update
            h = h + (jax.lax.stop_gradient(layer.bias) if removed else layer.bias)
        for norm in layer.norms:
            h = norm(h)
        h = layer.activation(h) if layer.activation else h
        h = layer.dropout(h, self.nodes if self.selected else None) if layer.dropout else h
        return h if layer.weight is None else layer.weight.astype(h.dtype) * h


def _is_wide(inputs: int, width: int) -> bool:
    return inputs >= max(fused_wide.LEAST_WIDTH, 2 * width)


def _fuses_widths(inputs: int, width: int) -> bool:
    """Whether the dense kernel takes a factor of so many columns. It can take any.

    Wide features have a kernel of their own, and half a strip is mostly faster in plain JAX. Into a
    width of whole strips other inputs are not fused, as that would change stored runs' last bits.
    """
    if not width % STRIP:
        return not inputs % STRIP
    return width > STRIP // 2 and not (inputs % STRIP and _is_wide(inputs, width))


def _narrows_first(layer: Layer) -> bool:
    """P·H·W costs least with P on the narrower side of W. Attention always scores H·W."""
    if layer.kernel is None or layer.aggregation is None or layer.aggregation.anchor is not None:
        return False
    is_narrower = layer.kernel.shape[1] < layer.kernel.shape[0]
    return (
        bool(layer.aggregation.attention) or isinstance(layer.inputs, SparseMatrix) or is_narrower
    )


def _has_much_left(layer: Layer) -> bool:
    """Whether the kernel is called for a layer's norm alone, after its products.

    Not for a plain convolution's batch norm, where it would change the last bits of stored runs.
    """
    norm: Any = next(iter(layer.norms), None)
    is_other = bool(layer.side or (layer.aggregation and layer.aggregation.attention))
    return isinstance(norm, LayerNormalization) or (
        is_other and bool(getattr(norm, "update", None))
    )
