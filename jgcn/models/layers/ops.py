"""The symbols of the models' formulas, bound to one call of one model.

Each creates the variables that it needs, describes its work as a `Layer`, and hands that to the
`Executor`.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.graph import Graph
from jgcn.graph.graph import each_relation
from jgcn.models.families import Family
from jgcn.models.layers import affine_maps
from jgcn.models.layers.dropout import Dropout
from jgcn.models.layers.linear import GraphLinear, Linear
from jgcn.models.layers.norm import describe_norm
from jgcn.models.layers.operator_gates import OperatorGates
from jgcn.models.layers.pair_norm import pair_norm
from jgcn.models.layers.relational import Relations, operators
from jgcn.models.layers.stack import scan_layers, sow_hidden
from jgcn.models.norms import norm_class
from jgcn.ops.dropout import Scalar
from jgcn.ops.executor import Executor
from jgcn.ops.layer import Aggregation, Attention, Features, Layer, Term, matmul, to_dense
from jgcn.ops.propagation import renormalized

# (the layer's own operations, its input, its number) -> (the next layer's input, Hˡ)
LayerFormula = Callable[["Ops", Any, jax.Array], tuple[Any, jax.Array]]


@dataclasses.dataclass
class Ops:
    """What a model's `forward` is written in. Modules created here belong to the caller.

    Attributes:
        model: the `GraphModel`.
        family: its switches.
        is_formula: whether its `forward` is marked as a `formula`.
        inspected: whether the caller wants to see inside, so that every state must be whole.
        relations: if its layers keep the graph's apart.
        layer_name: what the current layer's kernel is stored under.
        finished: whether the layers are done.
    """

    model: Any
    family: Family
    graph: Graph
    train: bool
    dtype: Any
    executor: Executor
    is_formula: bool
    inspected: bool
    relations: Relations | None = None
    layer_name: str = "conv"
    finished: bool = False
    is_renormalized: bool = False

    @classmethod
    def of(
        cls, model: Any, graph: Graph, train: bool, dtype: Any, nodes: Any, precomputed: Any
    ) -> Ops:
        inspected = model.is_mutable_collection("intermediates") or affine_maps.are_wanted(model)
        is_formula = hasattr(model.forward, "is_formula") and not inspected
        executor = Executor.of(
            graph,
            dtype,
            in_plain_jax=inspected or model.is_initializing(),
            is_formula=is_formula,
            precomputed=None if inspected else precomputed,
        )
        ops = cls(model, model.switches(), graph, train, dtype, executor, is_formula, inspected)
        ops.relations = Relations.of(graph, ops.family, dtype)
        if nodes is not None:
            norm = norm_class(ops.family.norm)
            is_local = model.pair_norm == "none" and (norm is None or norm.is_per_node(train))
            ops.executor = executor.asked_for(nodes, graph, model.depth, ops.depth, is_local)
        return ops

    @property
    def depth(self) -> jax.Array | int:
        """L, which is traced in a padded model."""
        model = self.model
        return model.depth if model.active_depth is None else model.active_depth

    @property
    def has_norm(self) -> bool:
        return self.family.norm != "none" or self.model.pair_norm != "none"

    def propagate(self, h: jax.Array) -> jax.Array:
        """P·H; or with relations a mean of H and each Pᵣ·H, by trained shares for each column."""
        if self.relations is None:
            return self.executor.run(Layer.of(h, self._aggregation()))
        aggregations, width = [None, *self._by_relation()], h.shape[1]
        types = self.dtype, self.model.param_dtype
        gates = OperatorGates(len(aggregations), width, *types, name="operators")()
        terms = (Term(h * own[None], a) for own, a in zip(gates, aggregations, strict=True))
        total = self.executor.run(Layer(tuple(terms))) / matmul(self.relations.present, gates)
        edges = self.relations.edge_terms("edges", width, self.model.param_dtype)
        return total + self.executor.run(Layer(edges)) if edges else total

    def mix(self, h: jax.Array, h0: jax.Array, alpha: Scalar) -> jax.Array:
        """α·P·H + (1 − α)·H⁰"""
        if self.relations:
            return (alpha * self.propagate(h) + (1 - alpha) * h0).astype(h.dtype)
        return self.executor.run(Layer.of(h, self._aggregation(h0, alpha)))

    def norm(self, h: jax.Array, prefix: str = "") -> jax.Array:
        """The family's norm, then PairNorm if it is on. A `prefix` tells several apart."""
        return self.executor.run(Layer.of(h, norms=self._norms(h.shape[1], prefix)))

    def renormalize(self, by: str, loops: bool = True) -> None:
        """Makes P from the edges' weights anew, for all that follows. See `renormalized`."""
        relations = each_relation(self.graph, lambda own: renormalized(own, by, loops))
        self.graph = dataclasses.replace(renormalized(self.graph, by, loops), relations=relations)
        self.is_renormalized = True

    def drop(self, h: Any, at: str | None = None) -> Any:
        """δ; or, given a place, δ if the family has dropout there."""
        return self.executor.run(Layer.of(h, dropout=self._mask(at)))

    def dropout(self, h: jax.Array, rate: Scalar, name: str) -> jax.Array:
        """A dropout with a rate of its own."""
        return self.executor.run(Layer.of(h, dropout=Dropout(rate, name=name).mask(self.train)))

    def residual(self, new: jax.Array, h: jax.Array) -> jax.Array:
        """`new` + H, if the family has identity residuals. A layer that reads X has none."""
        if self.family.residual != "identity" or self.layer_name == "first":
            return new
        return self.executor.run(Layer.of(new, residual=h))

    def weights(
        self, name: str, shape: tuple[int, int], bias: str | None, beta: Scalar | None = None
    ) -> tuple[jax.Array, Any]:
        """(W, b), or given β the identity mapping's (βW + (1 − β)I, βb)."""
        glorot = self.family.glorot and name not in ("stem", "head")
        linear = Linear(*shape, bias, glorot, self.dtype, self.model.param_dtype, name=name)
        return linear(beta, gated=self._is_gated(name))

    def multiply(self, h: Features, kernel: jax.Array, bias: jax.Array | None = None) -> jax.Array:
        """H·W + b"""
        return self.executor.run(Layer.of(h, kernel=kernel, bias=bias))

    def linear(self, name: str, h: Features, width: int | None = None) -> jax.Array:
        """H·W + b, with new weights."""
        shape = h.shape[1], width or self.model.width
        return self.multiply(h, *self.weights(name, shape, self.family.outer_bias))

    def hidden(self, name: str, h: jax.Array) -> jax.Array:
        """σ norm(H·W + b), with new weights and a norm of its own."""
        width = self.model.width
        kernel, bias = self.weights(name, (h.shape[1], width), self.family.outer_bias)
        norms = self._norms(width, f"{name}_")
        return self.executor.run(
            Layer.of(h, None, kernel, bias=bias, norms=norms, activation=nn.relu)
        )

    def layer(
        self,
        s: Features,
        beta: Scalar | None = None,
        name: str | None = None,
        skipped: Features | None = None,
        **kind: Any,
    ) -> Layer:
        """δσ norm(S·W + b) as a description. Given β, W and b are the identity mapping's.

        A linear residual, if the family has those, maps `skipped`. For `kind`, see `convolve`.
        """
        width, activation = self.model.width, getattr(nn, self.family.activation)
        layer = self._affine(name or self.layer_name, s, width, beta, skipped, **kind)
        return dataclasses.replace(
            layer, norms=self._norms(width), activation=activation, dropout=self._mask("layer")
        )

    def transform(
        self, s: Features, beta: Scalar | None = None, skipped: Features | None = None
    ) -> jax.Array:
        """δσ norm(S·W + b)"""
        return self.executor.run(self.layer(s, beta, skipped=skipped))

    def convolve(self, h: Features, root: bool = False, heads: int = 0) -> jax.Array:
        """δσ norm(P·H·W + b). A `root` adds H·R, and with `heads` attention takes P's place."""
        return self.executor.run(self.layer(h, skipped=h, aggregates=True, root=root, heads=heads))

    def stem(self, x: Features) -> Any:
        """H⁰, as the family makes it from X."""
        x, kind = self.drop(x, "input"), self.family.stem
        if kind == "layer":
            return self.executor.run(self.layer(x, name="stem"))
        h = x if kind is None else self.linear("stem", x)
        return self.drop(nn.relu(h) if kind == "relu" else h, "stem")

    def head(self, h: jax.Array) -> jax.Array:
        """H·W_out + b_out, or H itself in a model without classes."""
        h, classes = self.drop(h, "head"), self.model.num_classes
        if not classes:
            return h
        kernel, bias = self.weights("head", (h.shape[1], classes), self.family.outer_bias)
        return (self.executor.run_last if self.finished else self.multiply)(h, kernel, bias)

    def last_layer(self, h: Features, **kind: Any) -> jax.Array:
        """Layer L as the logits P·H·W + b, or P·H in a model without classes."""

        def layer(ops: Ops, h: Features, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            if classes := self.model.num_classes:
                z = ops.executor.run(ops._affine("last", h, classes, None, h, True, **kind))
            else:
                z = ops.executor.run(Layer.of(to_dense(h, self.dtype), ops._aggregation()))
            return z, z

        return self._unstacked(layer, h, self.depth, "last")[0]

    def stack(self, layer: LayerFormula, h: Any, but_last: bool = False) -> tuple[Any, jax.Array]:
        """Applies the layers 1 to L, or to L − 1. Returns the last one's output, and each Hˡ.

        Without a stem, the first layer has X's width, and so variables of its own.
        """
        last = self.model.depth - but_last
        if self.family.stem is not None:
            return self._stacked(layer, h, 1, but_last)
        if not last:
            return h, jnp.zeros(0)
        h, first = self._unstacked(layer, h, 1, "first")
        h, later = self._stacked(layer, h, 2, but_last)
        return h, jnp.concatenate([first[None], later])

    def smooth(self, h: Features) -> jax.Array:
        """Hˡ = norm(P·Hˡ⁻¹), for the layers 1 to L."""

        def layer(ops: Ops, h: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.norm(ops.propagate(h))
            return h, h

        fixed = not self.has_norm and self.model.active_depth is None
        done = self.executor.propagated(self.graph, h, self.model.depth if fixed else 0)
        self.finished = True
        return self._stacked(layer, to_dense(h, self.dtype), 1)[0] if done is None else done

    def average(self, h: Features, rate: Scalar = 0.0) -> jax.Array:
        """Hˡ = (H + P·H + … + Pˡ·H) / (ℓ + 1) for the layers 1 to L, then a dropout of `rate`."""
        self.finished, mask = True, Dropout(rate, name="drop_average").mask(self.train)
        if self.model.active_depth is None:
            done = self.executor.averaged(self.graph, h, self.model.depth, mask)
            if done is not None:
                return done
        start = to_dense(h, self.dtype)

        def layer(ops: Ops, h: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = ops.mix(h, start, (number / (number + 1)).astype(ops.graph.operator.dtype))
            return h, h

        return self.executor.run(Layer.of(self._stacked(layer, start, 1)[0], dropout=mask))

    def sum_hops(
        self,
        term: Callable[[Ops, jax.Array, jax.Array], Layer | tuple[jax.Array, jax.Array]],
        s: jax.Array,
        start: jax.Array | int,
        weights: jax.Array | None = None,
        hop: LayerFormula | None = None,
    ) -> jax.Array:
        """start + Σₗ weightsₗ·term(Sˡ), over Sˡ = P·Sˡ⁻¹. No term feeds the next hop.

        Args:
            term: `(ops, Sˡ, ℓ)` -> a layer's description, or the term and Hˡ.
            s: S⁰.
            start: shaped as the terms are; or their width, to start from 0.
            weights: [L], none negative.
            hop: gives the next hop's input and Sˡ, where those are not both P·Sˡ⁻¹.
        """

        def summed(h: jax.Array) -> jax.Array:  # Only a norm could still join the nodes.
            return h if self.has_norm else self.executor.for_output(h)

        def layer(ops: Ops, carry: Any, number: jax.Array) -> tuple[Any, jax.Array]:
            s, read = hop(ops, carry[0], number) if hop else (ops.propagate(carry[0]),) * 2
            found = term(ops, summed(read), number)
            weight = None if weights is None else weights[number - 1]
            if isinstance(found, Layer) and not self.inspected:  # Hˡ alone is never made.
                added = hidden = ops.executor.run(dataclasses.replace(found, weight=weight))
            else:
                new, hidden = (ops.executor.run(found),) * 2 if isinstance(found, Layer) else found
                added = ops.executor.run(Layer.of(new, weight=weight))
            return (s, carry[1] + added), hidden

        if isinstance(start, int):
            total = jnp.zeros((len(summed(s)), start), s.dtype)
        else:
            total = summed(start)
        (_, total), _ = self._stacked(layer, (s, total), 1)
        return total

    def output(self, z: jax.Array) -> jax.Array:
        """What the call returns of `forward`'s result."""
        self._check_aggregations(most=0)
        return self.executor.output(z)

    def _at(self, number: Any, name: str = "conv") -> Ops:
        return dataclasses.replace(self, executor=self.executor.at_layer(number), layer_name=name)

    def _apply(self, layer: LayerFormula, carry: Any, number: Any) -> tuple[Any, Any]:
        new, hidden = layer(self, carry, number)
        self._check_aggregations(most=1)
        maps = affine_maps.of_layer(self.model, self.executor.steps, carry, new, hidden)
        maps = None if self.is_renormalized else maps  # They are maps by the graph's own P.
        return new, (hidden, maps)

    def _check_aggregations(self, most: int) -> None:
        count = sum(step.layer.aggregates for step in self.executor.steps)
        if self.is_formula and count > most:
            raise TypeError(
                "A `formula` multiplies by P once in each layer, and nowhere else. Remove that "
                f"decorator from {type(self.model).__name__}.forward."
            )

    def _unstacked(self, layer: LayerFormula, h: Any, number: Any, name: str) -> tuple[Any, Any]:
        new, outputs = self._at(number, name)._apply(layer, h, jnp.asarray(number))
        self._record(h, new, *jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], outputs))
        return new, outputs[0]

    def _stacked(
        self, layer: LayerFormula, carry: Any, first: int, but_last: bool = False
    ) -> tuple[Any, jax.Array]:
        model, traced = self.model, []

        def one(carry: Any, number: jax.Array) -> tuple[Any, Any]:
            traced.append(self._at(number))
            return traced[-1]._apply(layer, carry, number)

        def is_lean(trace: Callable[[], Any]) -> bool:
            def executor_of_a_layer() -> Executor:
                trace()
                return traced[-1].executor

            return self.executor.needs_no_checkpoint(executor_of_a_layer)

        new, (hidden, maps) = scan_layers(
            model,
            one,
            carry,
            model.depth - but_last,
            first,
            active_depth=None if model.active_depth is None else model.active_depth - but_last,
            remat=model.remat,
            is_lean=is_lean,
        )
        self._record(carry, new, hidden, maps)
        self.finished = not but_last
        return new, hidden

    def _record(self, carry: Any, new: Any, hidden: jax.Array, maps: Any) -> None:
        sow_hidden(self.model, hidden)
        affine_maps.sow(self.model, carry, new, maps)

    def _affine(
        self,
        name: str,
        s: Features,
        width: int,
        beta: Scalar | None,
        own: Features | None,
        aggregates: bool = False,
        root: bool = False,
        heads: int = 0,
    ) -> Layer:
        family, skip = self.family, own is not None and self.family.residual == "linear"
        options = family.bias, family.glorot and name != "stem", self.dtype, self.model.param_dtype
        if self.relations and aggregates:
            each = self._by_relation()
            linear = GraphLinear(s.shape[1], width, *options, False, skip, 0, len(each), name=name)
            weights = linear(beta, own)
            edges = self.relations.edge_terms(f"{name}_edges", width, self.model.param_dtype)
            return Layer((*weights.terms_by_relation(s, each), *edges), bias=weights.bias)
        linear = GraphLinear(s.shape[1], width, *options, root, skip, heads, name=name)
        weights = linear(beta, own, gated=self._is_gated(name))
        aggregation = None
        if heads:
            attention = Attention(weights.attention, self._mask("edges"))
            aggregation = Aggregation(self.graph, attention=attention)
        elif aggregates:
            aggregation = self._aggregation()
        return Layer(weights.terms(s, aggregation, own), bias=weights.bias)

    def _is_gated(self, name: str) -> bool:
        return name == "stem" and self.family.feature_selection == "gates"

    def _aggregation(self, anchor: jax.Array | None = None, alpha: Scalar = 1.0) -> Aggregation:
        return Aggregation(self._with_dropout(self.graph), anchor, alpha)

    def _by_relation(self) -> list[Aggregation]:
        return [Aggregation(self._with_dropout(graph)) for graph in operators(self.graph)]

    def _with_dropout(self, graph: Graph) -> Graph:
        if "edges" not in self.family.dropout_at:
            return graph
        return dataclasses.replace(graph, operator=self.drop(graph.operator))

    def _norms(self, width: int, prefix: str = "") -> tuple[Callable[..., jax.Array], ...]:
        model, mask = self.model, self.graph.node_mask
        norms = describe_norm(self.family.norm, width, model.param_dtype, mask, self.train, prefix)
        if model.pair_norm == "none":
            return norms
        options = {"mode": model.pair_norm, "scale": model.pair_norm_scale, "mask": mask}
        return *norms, functools.partial(pair_norm, **options)

    def _mask(self, at: str | None) -> Any:
        if at is not None and at not in self.family.dropout_at:
            return None
        return Dropout(self.model.dropout).mask(self.train)
