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

from jgcn.graph import Graph
from jgcn.ops import fused_dense, fused_mix
from jgcn.ops.kernels import library
from jgcn.ops.layer import (
    STATISTIC,
    Aggregation,
    BatchNormalization,
    Features,
    Layer,
    matmul,
)
from jgcn.ops.precomputed import FirstOperation, Precomputed
from jgcn.ops.propagation import PROPAGATED, active_implementation, propagate
from jgcn.ops.rows import ALL_ROWS, NeededRows, Targets, traced_hops_to
from jgcn.sparse import SparseMatrix

# The parts that `_dense` and `_plain` both know. One that `Layer` gains later is not fused.
_FUSIBLE = {"aggregation", "kernel", "bias", "norms", "activation", "dropout", "weight", "residual"}
_policies = jax.checkpoint_policies


def checkpoint_policy(remat: bool) -> Any:
    """What a layer stores for the backward pass. Element-wise work is cheaper to do again."""
    sparse = _policies.save_only_these_names(PROPAGATED, STATISTIC)
    least = _policies.save_from_both_policies(sparse, fused_dense.is_saved)
    return least if remat else _policies.save_from_both_policies(least, _policies.dots_saveable)


def kernels_serve(graph: Graph, dtype: Any) -> bool:
    """Whether the CPU kernels can take this graph, in the program that is being traced."""
    operator = graph.operator
    return (
        type(operator) is SparseMatrix
        and jnp.dtype(dtype) == operator.dtype == jnp.float32
        and jax.sharding.get_abstract_mesh().empty  # They have no rules for `shard_map`.
        and active_implementation(operator.implementation) == "csr"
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
    """

    fuses: bool
    nodes: jax.Array | None = None
    rows: NeededRows = ALL_ROWS
    precomputed: tuple[Graph, Precomputed] | None = None
    selected: bool = False
    steps: list[Step] = dataclasses.field(default_factory=list)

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
        h, aggregation, kernel = layer.inputs, layer.aggregation, layer.kernel
        ready = aggregation and not isinstance(h, SparseMatrix) and aggregation.anchor is None
        done = self.propagated(aggregation and aggregation.graph, h, 1 if ready else 0)
        if aggregation:
            self.rows = self.after(1).rows
        if done is not None:
            h, aggregation = done, None
        elif aggregation and not _narrows_first(layer):
            h, aggregation = self._aggregate(aggregation, h), None
        if aggregation is None and self._recognises(layer, h):
            output, lean = self._dense(layer, h), True
        else:
            h = h if kernel is None else matmul(h, kernel)
            output = self._plain(layer, self._aggregate(aggregation, h) if aggregation else h)
            lean = self.selected or parts.isdisjoint({"norms", "activation", "dropout"})
        output = output if layer.residual is None else output + layer.residual
        self.steps.append(Step(layer, output, lean))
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

    def _aggregate(self, aggregation: Aggregation, h: Any) -> jax.Array:
        graph, anchor, alpha = aggregation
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

    def _recognises(self, layer: Layer, h: Features) -> bool:
        """Whether the rest of the layer is dropout(relu(batch_norm(H·W + b))), in a fit shape."""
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
            and not any(map(jnp.ndim, scalars))
            and layer.activation is jax.nn.relu
            and [type(norm) for norm in norms] in ([], [BatchNormalization])
            and all(norm.node_mask is None for norm in norms)
            and not isinstance(h, SparseMatrix)
            and h.dtype == layer.kernel.dtype == jnp.float32
            and not any(size % fused_dense.WIDTH_MULTIPLE for size in layer.kernel.shape)
            and library.has_dense()
        )

    def _dense(self, layer: Layer, s: Any) -> jax.Array:
        kernel: Any = layer.kernel
        norm: Any = layer.norms[0] if layer.norms else None
        bias = jnp.zeros(kernel.shape[1], s.dtype) if layer.bias is None else layer.bias[0]
        # relu(w·y) = w·relu(y), so the weight goes into the parameters and costs no pass.
        w = 1 if layer.weight is None else layer.weight.astype(s.dtype)
        if norm and norm.update:
            affine = (w * jnp.stack([norm.scale, norm.offset])).astype(s.dtype)
            h, moments = fused_dense.dense(
                s, kernel, bias, layer.dropout, ALL_ROWS, affine, norm.epsilon
            )
            norm.update(moments[0] + jax.lax.stop_gradient(bias), moments[1], len(s))
            return h
        if norm:
            gain = norm.gain
            kernel, bias = kernel * gain[None], (bias - norm.mean) * gain + norm.offset
        kernel, bias = ((w * part).astype(s.dtype) for part in (kernel, bias))
        return fused_dense.dense(s, kernel, bias, layer.dropout, self.rows)[0]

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


def _narrows_first(layer: Layer) -> bool:
    """P·H·W costs least with P on the narrower side of W."""
    if layer.kernel is None or layer.aggregation is None or layer.aggregation.anchor is not None:
        return False
    return isinstance(layer.inputs, SparseMatrix) or layer.kernel.shape[1] < layer.kernel.shape[0]
