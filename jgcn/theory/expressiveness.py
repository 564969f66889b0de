"""Theorem 1: which nodes a GCN of a given depth can tell apart."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jgcn.graph import Graph
from jgcn.theory._checks import require, visible_labels
from jgcn.theory._scaling import States, real_rows, rescaled


def color_refinement(
    graph: Graph, x: States | None, depth: int, *, normalized: bool = False
) -> jax.Array:
    """Runs 1-WL. Two nodes share a colour in round ℓ if their depth-ℓ computation trees are equal.

    A node's next colour stands for its present one and the multiset of (edge weight, colour) that
    it receives. Multisets are compared by a 128-bit hash, and weights in float32.

    Args:
        graph: the graph.
        x: [nodes, features]. Equal rows start with one colour. With None, all nodes do.
        depth: the number of rounds.
        normalized: takes the entries of P as the edge weights. Those reveal the degrees of a
            tree's leaves, so this, and not plain 1-WL, limits what a GCN can tell apart.

    Returns:
        [depth + 1, nodes] colours from round 0 on, numbered from 0 without gaps; -1 for padding.
        So `colors.max(axis=1) + 1` is the number of distinct trees at each depth.

    >>> path = Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 4], num_nodes=5)
    >>> print(color_refinement(path, None, depth=3).max(axis=1) + 1)
    [1 2 3 3]
    """
    require(lambda v: v >= 0, "at least 0", depth=depth)
    features = jnp.zeros((graph.num_nodes, 1)) if x is None else real_rows(graph, x, "x")
    return _refine(graph, features, graph.operator.values if normalized else graph.weights, depth)


def tree_count_bound(min_degree: int, depth: int) -> int:
    """Theorem 1: a GCN can encode at least 2(d − 1)^(L − 1) distinct trees of depth L.

    It assumes binary features, at least d neighbours for every node, and disjoint trees. On a
    finite graph trees overlap, and the bound soon exceeds the number of nodes.

    >>> tree_count_bound(min_degree=3, depth=4)
    16
    """
    require(lambda v: v >= 0, "at least 0", min_degree=min_degree)
    require(lambda v: v >= 1, "at least 1", depth=depth)
    return 2 * max(int(min_degree) - 1, 0) ** (int(depth) - 1)


def distinct_embeddings(graph: Graph, h: States, *, tolerance: float | None = None) -> jax.Array:
    """Counts the rows of H that differ by more than rounding.

    Rows are split into groups wherever one coordinate has a gap above `tolerance`·max|H| inside a
    group, until no such gap is left. So rows that are that close are never counted apart.

    Args:
        graph: the graph, whose padding is not counted.
        h: [nodes, width].
        tolerance: by default 64 times the machine epsilon of float32, or of float64 if H is that.
    """
    unit, _ = rescaled(real_rows(graph, h))
    tolerance = 64 * float(jnp.finfo(unit.dtype).eps) if tolerance is None else tolerance
    require(lambda v: v >= 0, "at least 0", tolerance=tolerance)
    return _count_rows(graph, unit, tolerance * jnp.abs(unit).max())


def accuracy_ceiling(colors: ArrayLike, labels: ArrayLike, nodes: ArrayLike) -> jax.Array:
    """The best accuracy on `nodes` of any classifier that gives nodes of one colour one class.

    Args:
        colors: [nodes], or [rounds, nodes] for a result per round. For a GCN's ceiling use
            `color_refinement(..., normalized=True)`.
        labels: [nodes] class indices, negative where there is none.
        nodes: the training nodes, as indices or a boolean mask. No other label has any effect.
    """
    colors = jnp.asarray(colors)
    labels = visible_labels(labels, nodes, colors.shape[-1])
    return jnp.vectorize(_ceiling, signature="(n),(n)->()")(colors, labels)


@jax.jit
def _ceiling(colors: jax.Array, labels: jax.Array) -> jax.Array:
    counted = ((labels >= 0) & (colors >= 0)).astype(jnp.int32)
    colors = _split(jnp.zeros_like(counted), colors)
    pairs = _split(colors, labels)
    votes = jnp.zeros_like(counted).at[pairs].add(counted)[pairs]
    return jnp.zeros_like(counted).at[colors].max(votes).sum() / counted.sum()


@functools.partial(jax.jit, static_argnames="depth")
def _refine(graph: Graph, features: jax.Array, weights: jax.Array, depth: int) -> jax.Array:
    weight_bits = jax.lax.bitcast_convert_type(weights.astype(jnp.float32), jnp.uint32)

    def edge_hash(weight: jax.Array, color: jax.Array) -> jax.Array:
        key = jax.random.fold_in(jax.random.key(0, impl="threefry2x32"), weight)
        return jax.random.bits(jax.random.fold_in(key, color), (4,), jnp.uint32)

    def next_round(colors: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        hashes = jax.vmap(edge_hash)(weight_bits, colors[graph.senders])
        sums = jax.ops.segment_sum(hashes, graph.receivers, len(colors), indices_are_sorted=True)
        colors = _split_by_columns(colors, sums)
        return colors, colors

    first = _split_by_columns(_padding_last(graph), features)
    colors = jnp.concatenate([first[None], jax.lax.scan(next_round, first, length=depth)[1]])
    return colors if graph.node_mask is None else jnp.where(graph.node_mask, colors, -1)


@jax.jit
def _count_rows(graph: Graph, h: jax.Array, gap: jax.Array) -> jax.Array:
    # A split can open a gap in a column that was looked at before, hence the repeats.
    start = _padding_last(graph)
    groups, _ = jax.lax.while_loop(
        lambda state: state[0].max() > state[1],
        lambda state: (_split_by_columns(state[0], h, gap), state[0].max()),
        (start, jnp.int32(-1)),
    )
    return jnp.where(start == 0, groups, -1).max() + 1


def _padding_last(graph: Graph) -> jax.Array:
    """Puts real nodes in group 0 and padding in group 1. Splitting keeps that order."""
    mask = jnp.ones(graph.num_nodes, bool) if graph.node_mask is None else graph.node_mask
    return (~mask).astype(jnp.int32)


def _split(groups: jax.Array, values: jax.Array, gap: ArrayLike = 0) -> jax.Array:
    """Splits each group where its sorted values jump by more than `gap`, and renumbers from 0."""
    order = jnp.lexsort((values, groups))
    jumps = (jnp.diff(groups[order]) > 0) | (jnp.diff(values[order]) > gap)
    numbers = jnp.cumsum(jumps, dtype=groups.dtype)
    return jnp.zeros_like(groups).at[order[1:]].set(numbers)


def _split_by_columns(groups: jax.Array, table: jax.Array, gap: ArrayLike = 0) -> jax.Array:
    """Splits by each column in turn, and stops early once every node is alone."""

    def split(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        groups, column = state
        values = table[:, column]
        # Most columns split nothing, which is much cheaper to see than to sort them.
        spread = values - jax.ops.segment_min(values, groups, len(groups))[groups]
        groups = jax.lax.cond((spread > gap).any(), _split, lambda g, *_: g, groups, values, gap)
        return groups, column + 1

    return jax.lax.while_loop(
        lambda state: (state[1] < table.shape[1]) & (state[0].max() < len(groups) - 1),
        split,
        (groups, jnp.int32(0)),
    )[0]
