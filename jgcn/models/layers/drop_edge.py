"""DropEdge (Rong et al., ICLR 2020), with static shapes: a dropped edge gets the weight 0."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.graph import Graph
from jgcn.graph.graph import each_relation
from jgcn.graph.traced import normalized
from jgcn.ops.dropout import Scalar, is_off
from jgcn.ops.hashing import grid_bits


class DropEdge(nn.Module):
    """Keeps ⌊(1 − rate) · edges⌋ edges, drawn without replacement, and normalises again.

    The two directions of an edge are drawn separately, and self-loops always stay. On a symmetric
    graph both ends of an edge are normalised by the sample's row sums, as the authors do.
    """

    rate: Scalar

    def __call__(self, graph: Graph, train: bool) -> Graph:
        if not train or is_off(self.rate):
            return graph
        pool = (graph.senders != graph.receivers) & (graph.weights > 0)
        # ⌈rate · edges⌉, nudged so that 0.3 × 10 does not round to just above 3.
        dropped = jnp.ceil(jnp.asarray(self.rate, jnp.float32) * pool.sum() * (1 - 2**-22))
        edges = jnp.arange(graph.num_edges)
        key_data = jax.random.key_data(self.make_rng("dropout"))
        ranks = grid_bits(key_data, edges, jnp.int32(0))  # All distinct.
        weights = jnp.where(
            pool & (ranks < _cutoff(ranks, pool, dropped.astype(int))), 0, graph.weights
        )
        operator = graph.operator
        values = normalized(operator.pattern, weights, graph.normalization, operator.symmetric)
        return dataclasses.replace(
            graph,
            operator=operator.with_values(values),
            weights=weights,
            relations=each_relation(graph, lambda own: self(own, train)),
        )


def _cutoff(ranks: jax.Array, pool: jax.Array, count: jax.Array) -> jax.Array:
    """The largest number with at most `count` of the pool's ranks below it, found bit by bit."""

    def settle(i: jax.Array, cutoff: jax.Array) -> jax.Array:
        raised = cutoff | (jnp.uint32(1 << 31) >> i.astype(jnp.uint32))
        return jnp.where(jnp.sum(pool & (ranks < raised)) <= count, raised, cutoff)

    return jax.lax.fori_loop(0, 32, settle, jnp.uint32(0))
