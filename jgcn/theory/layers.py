"""The measures, layer by layer, of any model that sows its hidden states."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jgcn.common.errors import check_choice
from jgcn.graph import Graph
from jgcn.models.inspection import hidden_states
from jgcn.theory._scaling import States
from jgcn.theory.expressiveness import accuracy_ceiling, color_refinement, distinct_embeddings
from jgcn.theory.measures import MEASURES
from jgcn.theory.subspace import Subspace, smooth_subspace


class Expressiveness(NamedTuple):
    """Theorem 1 beside a model. Each field is [depth], for the layers 1 to L.

    Attributes:
        log10_tree_bound: log₁₀ of 2(d − 1)^(ℓ − 1), with d the fewest neighbours of any node.
        trees: the number of distinct computation trees, by 1-WL.
        normalized_trees: the same with P's entries on the edges. No model that multiplies by P
            once per layer has more distinct embeddings.
        embeddings: the number of distinct rows of H^ℓ.
        accuracy_ceiling: the best accuracy on the given nodes that `normalized_trees` allows.
    """

    log10_tree_bound: jax.Array
    trees: jax.Array
    normalized_trees: jax.Array
    embeddings: jax.Array
    accuracy_ceiling: jax.Array


def layer_measures(
    model: nn.Module,
    variables: Mapping[str, Any],
    graph: Graph,
    x: States,
    names: Sequence[str] | None = None,
    *,
    labels: ArrayLike | None = None,
    nodes: ArrayLike | None = None,
    subspace: Subspace | None = None,
) -> dict[str, jax.Array]:
    """Returns each named measure of H¹ … H^L in evaluation mode, as [depth].

    Args:
        model: a module that sows `hidden`.
        variables: its variables.
        graph: the graph.
        x: [nodes, features].
        names: keys of `MEASURES`. By default, all that the graph and the arguments allow.
        labels: [nodes] class indices, for the measures that need them.
        nodes: the nodes whose labels those may read, as indices or a boolean mask.
        subspace: `smooth_subspace(graph)`, if you have it.
    """
    if names is None:
        names = [
            name
            for name, measure in MEASURES.items()
            if (graph.operator.symmetric or not measure.spectral)
            and (labels is not None or not measure.needs_labels)
        ]
    names = [names] if isinstance(names, str) else names
    for name in names:
        check_choice("measure", name, MEASURES)
    if subspace is None and any(MEASURES[name].spectral for name in names):
        subspace = smooth_subspace(graph)
    return map_layers(
        lambda h: {name: MEASURES[name](graph, h, labels, nodes, subspace) for name in names},
        hidden_states(model, variables, graph, x),
    )


def layer_expressiveness(
    model: nn.Module,
    variables: Mapping[str, Any],
    graph: Graph,
    x: States,
    *,
    labels: ArrayLike,
    nodes: ArrayLike,
) -> Expressiveness:
    """Counts computation trees and the model's distinct embeddings at each depth.

    Takes the arguments of `layer_measures`. Pass the training nodes as `nodes`.
    """
    states = hidden_states(model, variables, graph, x)
    depth = len(states)
    normalized = color_refinement(graph, x, depth, normalized=True)[1:]
    others = (graph.senders != graph.receivers).astype(jnp.int32)
    neighbors = jax.ops.segment_sum(others, graph.receivers, graph.num_nodes)
    fewest = neighbors.min(where=graph.node_mask, initial=graph.num_nodes)
    branches = jnp.maximum(fewest - 1, 0).astype(float)
    log_bound = math.log(2) + jax.scipy.special.xlogy(jnp.arange(depth, dtype=float), branches)
    return Expressiveness(
        log10_tree_bound=log_bound / math.log(10),
        trees=color_refinement(graph, x, depth)[1:].max(axis=1) + 1,
        normalized_trees=normalized.max(axis=1) + 1,
        embeddings=map_layers(lambda h: distinct_embeddings(graph, h), states),
        accuracy_ceiling=accuracy_ceiling(normalized, labels, nodes),
    )


def map_layers(function: Callable[[jax.Array], Any], layers: jax.Array | list[jax.Array]) -> Any:
    """Stacks `function` of each layer, compiling it once per run of equal shapes."""
    if not isinstance(layers, list):
        return jax.lax.map(function, layers)
    runs = itertools.groupby(layers, jnp.shape)
    parts = [jax.lax.map(function, jnp.stack(list(run))) for _, run in runs]
    return jax.tree.map(lambda *values: jnp.concatenate(values), *parts)
