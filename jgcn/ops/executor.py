"""Runs the layers of a model's call, on the rows that can reach the nodes that were asked for."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from jgcn.graph import Graph, SparseMatrix
from jgcn.ops import fused_mean, primitive
from jgcn.ops.computing import compute
from jgcn.ops.hops import sum_over
from jgcn.ops.kernels import library
from jgcn.ops.layer import STATISTIC, Features, Layer, Term, check_densifiable
from jgcn.ops.padding import ACTIVE
from jgcn.ops.planning import Fusion, Kernels, plan
from jgcn.ops.precomputed import FirstOperation, Hops, Precomputed
from jgcn.ops.propagation import PROPAGATED, takes_kernel
from jgcn.ops.rows import ALL_ROWS, NeededRows, Targets, traced_hops_to

_policies = jax.checkpoint_policies


def checkpoint_policy(remat: bool) -> Any:
    """What a layer stores for the backward pass. Element-wise work is cheaper to do again."""
    sparse = _policies.save_only_these_names(PROPAGATED, STATISTIC)
    least = _policies.save_from_both_policies(sparse, primitive.has_gradient_kernel)
    return least if remat else _policies.save_from_both_policies(least, _policies.dots_saveable)


def active_layers(numbers: jax.Array, active_depth: jax.Array | int) -> jax.Array:
    """Which layers count. A scan that reads this must leave its carry alone where it is false."""
    return checkpoint_name(numbers <= active_depth, ACTIVE)


class Step(NamedTuple):
    """A layer that has run. `lean` says that differentiating it stores no needless array."""

    layer: Layer
    output: Any
    lean: bool


@dataclasses.dataclass(frozen=True)
class Executor:
    """Runs the layers of one call of a model, or of one layer in a scan. `steps` lists them."""

    _kernels: Kernels
    _is_formula: bool = False
    _precomputed: tuple[Graph, Precomputed] | None = None
    _nodes: jax.Array | None = None  # Those that the caller asked for. None is all.
    _selects_early: bool = False  # Then a state's length tells whether it holds those alone.
    _rows: NeededRows = ALL_ROWS  # Where the first step's inputs are needed.
    _products: list[tuple[int, ...]] = dataclasses.field(default_factory=list)  # The call's.
    steps: list[Step] = dataclasses.field(default_factory=list)

    @classmethod
    def of(
        cls,
        graph: Graph,
        dtype: Any,
        *,
        in_plain_jax: bool,
        is_formula: bool = False,
        precomputed: tuple[Graph, Precomputed] | None = None,
    ) -> Executor:
        """
        Args:
            is_formula: promises that nodes meet only in norms, and in one aggregation per layer.
            precomputed: with the graph that it belongs to.
        """
        kernels = Kernels.NONE if in_plain_jax else _usable_kernels(graph, dtype)
        return cls(kernels, is_formula, precomputed)

    def asked_for(
        self, nodes: Any, graph: Graph, depth: int, active_depth: Any, has_local_norms: bool
    ) -> Executor:
        """One whose `output` has the rows of these nodes. A local norm treats each row alone."""
        if not isinstance(nodes, Targets):
            nodes = Targets(jnp.arange(graph.num_nodes)[nodes], None)
        (indices, hops), rows = nodes, ALL_ROWS
        if self._is_formula and has_local_norms:
            if hops is None and self._kernels:
                hops = traced_hops_to(graph, indices, depth)
            if hops is not None:
                rows = NeededRows(hops, jnp.asarray(active_depth, jnp.int32))
        is_early = self._is_formula and len(indices) != graph.num_nodes
        return dataclasses.replace(self, _nodes=indices, _selects_early=is_early, _rows=rows)

    def at_layer(self, number: Any) -> Executor:
        """A new one, for the layer of this number from 1."""
        return dataclasses.replace(self, _rows=self._rows.closer(number - 1), steps=[])

    def run(self, layer: Layer) -> Any:
        if layer.is_identity:
            return layer.terms[0].inputs
        first, *others = layer.terms
        left = dataclasses.replace(layer, terms=(self._unless_precomputed(first), *others))
        hops = sum(one.aggregates for one in (*(step.layer for step in self.steps), layer))
        is_selected = self._is_selected(first.inputs)
        planned = plan(left, self._kernels, not is_selected, is_first_product=not self._products)
        rows = self._rows.closer(hops) if hops else self._rows
        output = compute(left, planned, rows, self._nodes if is_selected else None)
        is_linear = layer.parts.isdisjoint({"norms", "activation", "dropout"})
        is_lean = planned.fusion != Fusion.NOTHING or is_selected or is_linear
        self.steps.append(Step(layer, output, is_lean))
        if first.kernel is not None:
            self._products.append(first.kernel.shape)
        return output

    def run_last(self, h: jax.Array, kernel: jax.Array, bias: jax.Array | None) -> jax.Array:
        """H·W + b, as the model's output."""
        if self._nodes is not None and 2 * len(self._nodes) <= len(h):
            h = self.for_output(h)  # Of more rows, the narrow ones gather faster.
        return self.for_output(self.run(Layer.of(h, kernel=kernel, bias=bias)))

    def for_output(self, h: jax.Array) -> jax.Array:
        """A state from which each node's output follows without any other node's."""
        return self.output(h) if self._selects_early else h

    def output(self, h: jax.Array) -> jax.Array:
        if self._nodes is None or self._is_selected(h):
            return h
        return checkpoint_name(h[self._nodes], PROPAGATED)

    def needs_no_checkpoint(self, trace_layer: Callable[[], Executor]) -> bool:
        """Whether a layer stores the least that it can as it is. It may be traced to find out."""
        may_be_lean = self._kernels > Kernels.NONE and self._is_formula
        return may_be_lean and all(step.lean for step in trace_layer().steps)

    def propagated(self, graph: Graph | None, x: Features, steps: int) -> jax.Array | None:
        """Pˢᵗᵉᵖˢ·x, if it was computed ahead."""
        if self._precomputed is None:
            return None
        own_graph, known = self._precomputed
        applies = graph is own_graph and x is known.features
        if known.propagated is None:
            raise FirstOperation(steps if applies else 0)
        return known.propagated if applies and steps == known.steps else None

    def averaged(self, graph: Graph, x: Features, steps: int, dropout: Any) -> jax.Array | None:
        """dropout(the mean of P⁰·x to Pˢᵗᵉᵖˢ·x), if that can be had in one step."""
        if self._kernels != Kernels.DENSE or not isinstance(x, SparseMatrix):
            return None
        self.propagated(graph, x, 0)
        check_densifiable(x, jnp.float32)
        operator: Any = graph.operator
        return fused_mean.mean(operator, x, steps, dropout) if x.dtype == jnp.float32 else None

    def sum_over(
        self, hops: Hops, rows: jax.Array, kernels: jax.Array, first: Any, rectifies: bool
    ) -> jax.Array:
        """Σₖ σ(table[rows, first + k] · kernels[k])"""
        return sum_over(hops, rows, kernels, first, rectifies, self._kernels == Kernels.DENSE)

    def _is_selected(self, h: Any) -> bool:
        if self._nodes is None or isinstance(h, SparseMatrix):
            return False
        return self._selects_early and len(h) == len(self._nodes)

    def _unless_precomputed(self, term: Term) -> Term:
        h, aggregation, kernel = term
        is_plain = aggregation and aggregation.anchor is None and not aggregation.attention
        steps = 1 if is_plain and not isinstance(h, SparseMatrix) else 0
        done = self.propagated(aggregation.graph if aggregation else None, h, steps)
        return term if done is None else Term(done, kernel=kernel)


def _usable_kernels(graph: Graph, dtype: Any) -> Kernels:
    """In the program that is being traced."""
    if (
        jnp.dtype(dtype) == graph.operator.dtype == jnp.float32
        and jax.sharding.get_abstract_mesh().empty  # They have no rules for `shard_map`.
        and takes_kernel(graph)
    ):
        return Kernels.DENSE if library.has_dense() else Kernels.SPARSE
    return Kernels.NONE
