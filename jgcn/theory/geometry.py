"""How spread out node states are: their angles, their rank and their distances by class."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jgcn.common.errors import check_choice
from jgcn.graph import Graph
from jgcn.ops import propagate
from jgcn.theory._checks import require_positive, visible_labels
from jgcn.theory._scaling import (
    States,
    frobenius,
    ratio,
    real_rows,
    rescaled,
    root,
    singular_values,
)


def mean_average_distance(graph: Graph, h: States, *, over: str = "neighbors") -> jax.Array:
    """MAD: the mean over nodes i of the mean over other nodes j of 1 − cos(h_i, h_j).

    Zero rows are skipped, and so is a node with no j. If none is left the result is 0.

    Args:
        graph: the graph. Edge weights and self-loops play no part.
        h: [nodes, width].
        over: the nodes j: "neighbors", which send to i, or "all".
    """
    check_choice("set of nodes", over, ("neighbors", "all"))
    rows, _ = rescaled(real_rows(graph, h), axis=1)
    lengths = root(jnp.sum(rows**2, axis=1, keepdims=True))
    live = (lengths != 0).astype(rows.dtype)
    # For unit vectors 1 − cos = ½‖u_i − u_j‖², which a shift leaves alone. Centring them keeps
    # the digits of small angles.
    units = ratio(rows, lengths)
    for _ in range(2):
        units = live * (units - ratio(units.sum(axis=0), live.sum()))
    squares = jnp.sum(units**2, axis=1, keepdims=True)
    if over == "all":
        return ratio(squares.sum(), jnp.maximum(live.sum() - 1, 0))
    ones = (graph.senders != graph.receivers).astype(graph.operator.dtype)
    adjacency = dataclasses.replace(graph, operator=graph.operator.with_values(ones))
    sums = propagate(adjacency, jnp.concatenate([live, squares, units], axis=1))
    counts, square_sums, unit_sums = sums[:, :1], sums[:, 1:2], sums[:, 2:]
    cross = jnp.sum(units * unit_sums, axis=1, keepdims=True)
    distances = ratio((counts * squares + square_sums) / 2 - cross, counts)
    return ratio(jnp.sum(live * jnp.maximum(distances, 0)), jnp.sum(live * (counts > 0)))


def numerical_rank(graph: Graph, h: States) -> jax.Array:
    """‖H‖_F² / σ_1², also called the stable rank, for H of shape [nodes, width]; 0 for H = 0."""
    values, _ = singular_values(real_rows(graph, h))
    return jnp.sum(ratio(values, values[0]) ** 2)


def effective_rank(graph: Graph, h: States) -> jax.Array:
    """exp(−Σ p_k ln p_k) with p_k = σ_k / Σσ, for H of shape [nodes, width]; 0 for H = 0."""
    values, _ = singular_values(real_rows(graph, h))
    entropy = jnp.sum(jax.scipy.special.entr(ratio(values, values.sum())))
    return jnp.where(values[0] == 0, 0, jnp.exp(entropy))


def class_distances(
    graph: Graph, h: States, labels: ArrayLike, nodes: ArrayLike, *, max_nodes: int | None = None
) -> tuple[jax.Array, jax.Array]:
    """Returns the mean distances within and between classes, each divided by ‖H‖_F.

    For each class, ‖h_i − h_j‖ is averaged over i in it and j in it (j = i included), or j
    outside it. Then classes count equally. A distance without any pair is 0.

    Args:
        graph: the graph.
        h: [nodes, width].
        labels: [nodes] class indices, negative where there is none.
        nodes: the nodes to compare, as indices or a boolean mask. No other label has any effect.
        max_nodes: estimates both from a fixed random sample of at most so many of `nodes`, drawn
            evenly from the classes, each of which needs two. Time is quadratic in the number of
            nodes compared, and memory linear.
    """
    labels = visible_labels(labels, nodes, graph.num_nodes)
    if graph.node_mask is not None:
        labels = jnp.where(graph.node_mask, labels, -1)
    size = min(jnp.size(jnp.asarray(nodes)), graph.num_nodes)
    if max_nodes is not None:
        require_positive(max_nodes=max_nodes)
        size = min(size, max_nodes)
    return _class_distances(real_rows(graph, h), labels, size)


@functools.partial(jax.jit, static_argnames="size")
def _class_distances(h: jax.Array, labels: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    # Sorting by class gives each node its class's size, and a random turn within its class.
    priority = jax.random.uniform(jax.random.key(0), labels.shape, jnp.float32)
    order = jnp.lexsort((priority, labels))
    labels = labels[order]
    first, end = (jnp.searchsorted(labels, labels, side) for side in ("left", "right"))
    turn = jnp.where(labels >= 0, jnp.arange(len(labels)) - first, len(labels))
    sample = jnp.argsort(turn)[:size]
    labels, members = labels[sample], (end - first)[sample].astype(h.dtype)
    drawn = jnp.searchsorted(jnp.sort(labels), labels, "right")
    drawn -= jnp.searchsorted(jnp.sort(labels), labels, "left")
    shares = jnp.where(labels >= 0, 1 / drawn.astype(h.dtype), 0)  # They add up to 1 in each class.
    unit, _ = rescaled(h)
    rows = unit[order[sample]]

    def from_one(node: tuple[jax.Array, jax.Array]) -> jax.Array:
        distances = root(jnp.sum((rows - node[0]) ** 2, axis=1))
        own = labels == node[1]
        outside = jnp.where(own, 0, shares * members)
        within = ratio(jnp.sum(own * distances), own.sum(dtype=h.dtype) - 1)
        return jnp.stack([within, ratio(jnp.sum(outside * distances), outside.sum())])

    within, between = jax.lax.map(from_one, (rows, labels), batch_size=8).T
    within *= 1 - 1 / members  # The pair j = i, at its share of the class and not of the sample.
    total = shares.sum() * frobenius(unit)
    return ratio(jnp.sum(shares * within), total), ratio(jnp.sum(shares * between), total)
