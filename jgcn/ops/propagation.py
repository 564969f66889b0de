"""The one sparse product, and `propagate`, which applies it to a graph."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.typing import ArrayLike

from jgcn.graph import Graph, SparseMatrix
from jgcn.ops.product import multiply, resolve
from jgcn.ops.shards import ShardedMatrix, multiply_sharded

PROPAGATED = "jgcn_propagated"  # The name by which a `jax.checkpoint` policy can save P·x.


def propagate(
    graph: Graph,
    x: ArrayLike,
    steps: int = 1,
    implementation: str = "auto",
    *,
    weights: ArrayLike | None = None,
) -> jax.Array:
    """Returns Pˢᵗᵉᵖˢ x, where one step gives y[r] = Σ_s P[r, s] x[s].

    Works under `jit`, `vmap`, `grad`, `jvp` and `jax.export`, in memory that grows with
    nodes × width. Gradients reach both `x` and the entries of P.

    Args:
        graph: holds P.
        x: [nodes, ...]. Integers become floats; half precision is summed in float32.
        steps: how many times to multiply.
        implementation: a back end's name, or "auto": the graph's own choice, by
            default the C++ kernel on a CPU that has it and "segment_sum" elsewhere.
        weights: [edges], in the order of `graph.senders`, to use in place of P's entries. Or
            [edges, heads], for x of [nodes, heads, ...]. Memory then also grows with edges × heads.

    >>> graph = Graph.from_edges([0], [1], num_nodes=2, normalization="random_walk")
    >>> propagate(graph, jnp.array([1.0, 3.0])).tolist()
    [2.0, 2.0]
    >>> propagate(graph, jnp.array([1.0, 3.0]), weights=graph.senders != graph.receivers).tolist()
    [3.0, 1.0]
    """
    x = jnp.asarray(x)
    if x.shape[:1] != (graph.num_nodes,):
        raise ValueError(
            f"x needs a row for each node: P has shape {graph.operator.shape}, x has {x.shape}."
        )
    if steps < 0:
        raise ValueError(f"steps must be 0 or more, got {steps}.")
    if jnp.iscomplexobj(x):
        raise TypeError("x is complex: propagate its real and imaginary parts separately.")
    if not jnp.issubdtype(x.dtype, jnp.floating):
        x = x.astype(graph.operator.dtype)

    if weights is not None:
        return _weighted(graph, x, jnp.asarray(weights), steps, implementation)
    product: Any = multiply_sharded if isinstance(graph.operator, ShardedMatrix) else multiply

    def step(_: int, h: jax.Array) -> jax.Array:
        return checkpoint_name(product(graph.operator, h, implementation), PROPAGATED)

    h = x.reshape(graph.num_nodes, x.size // graph.num_nodes)
    h = step(0, h) if steps == 1 else jax.lax.fori_loop(0, steps, step, h)
    return h.reshape(x.shape)


def _weighted(graph: Graph, x: jax.Array, weights: jax.Array, *options: Any) -> jax.Array:
    if weights.shape not in ((graph.num_edges,), (graph.num_edges, *x.shape[1:2])):
        raise ValueError(
            f"weights must be [edges] or [edges, heads], for x of [nodes, heads, ...]. The graph "
            f"has {graph.num_edges} edges, weights has shape {weights.shape}, and x has {x.shape}."
        )

    def one_head(values: jax.Array, h: jax.Array) -> jax.Array:
        return propagate(with_entries(graph, values), h, *options)

    return one_head(weights, x) if weights.ndim == 1 else jax.vmap(one_head, 1, 1)(weights, x)


def with_entries(graph: Graph, values: jax.Array) -> Graph:
    return dataclasses.replace(graph, operator=graph.operator.with_values(values))


def receives(graph: Graph) -> jax.Array:
    """[nodes]: whether P's row has an entry."""
    return jnp.diff(graph.operator.pattern.starts) > 0


def column_sums(graph: Graph) -> jax.Array:
    """[nodes, features]: Σ_s P[r, s] times the `columns` of that entry."""
    assert graph.columns is not None
    ones = jnp.ones((graph.num_nodes, graph.columns.shape[1]), graph.operator.dtype)
    return propagate(graph, ones, weights=graph.operator.values[:, None] * graph.columns)


def renormalized(graph: Graph, by: str, loops: bool = True) -> Graph:
    """With its weights A as D⁻¹A ("receiver"), AD⁻¹ ("sender"), D^-½·A·D^-½ ("both") or "none"."""
    weights = graph.weights.astype(graph.operator.dtype)
    weights = weights if loops else jnp.where(graph.senders == graph.receivers, 0, weights)
    ones = jnp.ones(graph.num_nodes, weights.dtype)

    def sums(h: jax.Array) -> jax.Array:
        return propagate(with_entries(graph, weights), h)

    def divisors(degrees: jax.Array, ends: jax.Array) -> jax.Array:
        return jnp.take(jnp.where(degrees > 0, degrees, 1), ends, mode="clip")

    if by == "none":
        return with_entries(graph, weights)
    if by == "receiver":
        return with_entries(graph, weights / divisors(sums(ones), graph.receivers))
    received, sum_by_sender = jax.vjp(sums, ones)
    sent = divisors(sum_by_sender(ones)[0], graph.senders)
    return with_entries(
        graph,
        weights
        / (sent if by == "sender" else jnp.sqrt(sent * divisors(received, graph.receivers))),
    )


def takes_kernel(graph: Graph) -> bool:
    """Whether the graph's products go to the C++ kernel, on one device."""
    name = graph.operator.implementation
    may = type(graph.operator) is SparseMatrix and name in ("auto", "csr")
    return may and active_implementation(name) == "csr"


def active_implementation(implementation: str = "auto") -> str:
    """Returns the back end that `implementation` stands for on JAX's default platform.

    >>> active_implementation() in ("csr", "segment_sum")
    True
    """
    return resolve(implementation, jax.default_backend())
