"""Which rows of a layer can affect the nodes that a caller asked for."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.graph import Graph
from jgcn.ops.product import multiply
from jgcn.sparse import MAX_INDEX

# Under `jit` each further hop costs a pass over the edges, and few nodes lie farther than this.
_TRACED_HOPS = 6


class Targets(NamedTuple):
    """Nodes whose distances were computed ahead.

    Attributes:
        nodes: indices.
        hops: [all nodes], as `hops_to` gives them.
    """

    nodes: Any
    hops: Any


class NeededRows(NamedTuple):
    """The rows whose `hops` are at most `limit`. An operation may leave the others at 0."""

    hops: Any  # [nodes], or empty for all rows
    limit: Any


ALL_ROWS = NeededRows(np.zeros(0, np.int32), np.int32(0))


def hops_to(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """For each node, the fewest multiplications by P that carry its state to one of `nodes`."""
    from scipy.sparse.csgraph import dijkstra

    sources = np.unique(nodes)
    if len(sources) == graph.num_nodes:
        return np.zeros(graph.num_nodes, np.int32)
    hops = dijkstra(graph.operator.to_scipy(), indices=sources, unweighted=True, min_only=True)
    return np.minimum(hops, MAX_INDEX).astype(np.int32)


def traced_hops_to(graph: Graph, nodes: jax.Array, depth: int) -> jax.Array:
    """A lower bound on `hops_to`, for a graph and nodes that may be traced."""
    operator = graph.operator
    reverse = dataclasses.replace(
        operator,
        values=jnp.ones(operator.values.shape, jnp.float32),
        pattern=operator.transposed_pattern,
        transposed_pattern=operator.pattern,
    )

    def spread(steps: int, hops: jax.Array) -> jax.Array:
        # A node that fewer steps do not reach holds `steps`.
        reached = multiply(reverse, (hops < steps).astype(jnp.float32)[:, None])[:, 0] > 0
        return hops + ((hops == steps) & ~reached)

    start = jnp.ones(graph.num_nodes, jnp.int32).at[nodes].set(0)
    return jax.lax.fori_loop(1, min(depth, _TRACED_HOPS), spread, start)
