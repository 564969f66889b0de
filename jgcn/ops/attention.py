"""Attention over a graph's edges, in plain JAX. Nothing has the size edges × width."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jgcn.graph import Graph
from jgcn.ops.dropout import DropoutMask
from jgcn.ops.propagation import propagate

SLOPE = 0.2


def edge_softmax(graph: Graph, scores: ArrayLike) -> jax.Array:
    """The softmax of `scores` over the edges that each node receives, its own loop included.

    An edge of weight 0, such as one that DropEdge dropped, is no edge and gets 0. So does a score
    of −∞.

    Args:
        graph: gives the edges.
        scores: [edges] or [edges, heads], in the order of `graph.senders`.

    >>> graph = Graph.from_edges([0], [1], num_nodes=2, symmetrize="none")
    >>> graph.receivers.tolist(), edge_softmax(graph, jnp.zeros(3)).tolist()
    ([0, 1, 1], [1.0, 0.5, 0.5])
    """
    scores = jnp.asarray(scores)
    if scores.shape[:1] != (graph.num_edges,):
        raise ValueError(
            f"scores needs a row for each of the graph's {graph.num_edges} edges, in the order of "
            f"graph.senders, but has shape {scores.shape}."
        )
    dtype = jnp.result_type(scores, float)
    is_edge = jnp.expand_dims(graph.weights > 0, range(1, scores.ndim))
    scores = jnp.where(is_edge, scores.astype(jnp.promote_types(dtype, jnp.float32)), -jnp.inf)
    by_receiver = graph.receivers, graph.num_nodes

    def at_edges(per_node: jax.Array) -> jax.Array:
        return per_node.at[graph.receivers].get(indices_are_sorted=True, mode="clip")

    top = jax.ops.segment_max(jax.lax.stop_gradient(scores), *by_receiver, indices_are_sorted=True)
    powers = jnp.exp(scores - at_edges(jnp.where(top > -jnp.inf, top, 0)))
    sums = jax.ops.segment_sum(powers, *by_receiver, indices_are_sorted=True)
    return (powers / at_edges(jnp.where(sums > 0, sums, 1))).astype(dtype)


def attend(
    graph: Graph, z: jax.Array, scores: jax.Array, dropout: DropoutMask | None = None
) -> jax.Array:
    """GAT's sum: Σₛ softmaxₛ(leaky_relu(scores[s, 0] + scores[r, 1])) z[s], for each head.

    Args:
        graph: gives the edges.
        z: [nodes, heads × size].
        scores: [nodes, 2, heads].
        dropout: falls on the softmax's result.
    """
    ends = scores[graph.senders, 0] + scores[:, 1].at[graph.receivers].get(indices_are_sorted=True)
    weights = edge_softmax(graph, jax.nn.leaky_relu(ends, SLOPE))
    heads = z.reshape(len(z), scores.shape[2], -1)
    return propagate(graph, heads, weights=dropout(weights) if dropout else weights).reshape(
        z.shape
    )
