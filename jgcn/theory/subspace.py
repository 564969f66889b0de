"""The over-smoothed subspace M, and how far node states lie from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgcn.graph import Graph
from jgcn.ops import propagate
from jgcn.theory._scaling import States, frobenius, ratio, real_rows, rescaled, root
from jgcn.theory.spectrum import check_concrete, check_symmetric, host_operator, host_subspace


class Subspace(NamedTuple):
    """An orthonormal basis of M. Its vectors e_K have disjoint supports, so they share one array.

    Attributes:
        component: [nodes]. The component K of each node, as a number below `nodes`.
        basis: [nodes]. e_K(i) = √deg_i / √(Σ_(j∈K) deg_j). It is 0 for a node without edges.
    """

    component: jax.Array
    basis: jax.Array


def smooth_subspace(graph: Graph) -> Subspace:
    """Returns M, the span of P's leading eigenvector on each connected component.

    The measures find M themselves, on the device. Passing it to them saves that search in a
    training loop. With `normalization="none"` the eigenvectors have no closed form and come from
    the host, so under `jit` M must be passed.
    """
    check_symmetric(graph)
    if graph.normalization != "none":
        return _normalized_subspace(graph)
    check_concrete(
        graph,
        "Finding M with normalization='none'",
        "Call smooth_subspace(graph) outside jit, and pass the result as subspace.",
    )
    return Subspace(*map(jax.device_put, host_subspace(graph, host_operator(graph))))


def subspace_distance(
    graph: Graph, h: States, *, relative: bool = False, subspace: Subspace | None = None
) -> jax.Array:
    """d_M(H) = ‖H − Σ_K e_K e_Kᵀ H‖_F. It is 0 when only component and degree tell nodes apart.

    Args:
        graph: a graph with a symmetric P.
        h: [nodes, width].
        relative: divides by ‖H‖_F, which gives a number from 0 to 1, and 0 for H = 0.
        subspace: `smooth_subspace(graph)`, if you have it.

    >>> graph = Graph.from_edges([0], [1], num_nodes=2)
    >>> print(f"{subspace_distance(graph, jnp.array([[3.0], [1.0]])):.4f}")
    1.4142
    """
    unit, scale = rescaled(real_rows(graph, h))
    distance = frobenius(_residual(_given_or_found(graph, subspace), unit))
    return ratio(distance, frobenius(unit)) if relative else distance * scale


def dirichlet_energy(
    graph: Graph, h: States, *, relative: bool = False, subspace: Subspace | None = None
) -> jax.Array:
    """E(H) = tr(Hᵀ(I − P)H) = ½ Σ_ij A_ij ‖h_i/√deg_i − h_j/√deg_j‖². It is 0 exactly when d_M is.

    Takes the arguments of `subspace_distance`; `relative` divides by ‖H‖_F². With
    `normalization="none"`, each component's leading eigenvalue takes the place of the 1 in I.
    """
    subspace = _given_or_found(graph, subspace)
    unit, scale = rescaled(real_rows(graph, h))
    # I − P is 0 on M. Removing M first avoids the cancellation in H − PH for a smooth H.
    rest, rest_scale = rescaled(_residual(subspace, unit))
    leading: jax.Array | float = 1.0
    if graph.normalization == "none":
        basis = subspace.basis.astype(rest.dtype)[:, None]
        leading = _component_sums(subspace.component, basis * propagate(graph, basis))
        leading = jnp.where(graph.degrees[:, None] > 0, leading, 1)
    length = root(jnp.sum(rest * (leading * rest - propagate(graph, rest)))) * rest_scale
    return (ratio(length, frobenius(unit)) if relative else length * scale) ** 2


def _given_or_found(graph: Graph, subspace: Subspace | None) -> Subspace:
    check_symmetric(graph)
    return smooth_subspace(graph) if subspace is None else subspace


def _component_sums(component: jax.Array, x: jax.Array) -> jax.Array:
    """Gives each node the sum of `x` over its component."""
    return jax.ops.segment_sum(x, component, len(x))[component]


@jax.jit
def _residual(subspace: Subspace, h: jax.Array) -> jax.Array:
    basis = subspace.basis.astype(h.dtype)[:, None]
    for _ in range(2):  # The second pass removes the rounding error of the first one's long sums.
        h = h - basis * _component_sums(subspace.component, basis * h)
    return h


@jax.jit
def _normalized_subspace(graph: Graph) -> Subspace:
    component = _components(graph)
    if graph.normalization == "symmetric":
        # P swaps the roots of the in- and out-degrees, so their sum is fixed even if they differ.
        sent = jax.ops.segment_sum(graph.weights, graph.senders, graph.num_nodes)
        basis = root(graph.degrees) + root(sent)
    else:
        basis = (graph.degrees > 0).astype(graph.weights.dtype)
    return Subspace(component, ratio(basis, root(_component_sums(component, basis**2))))


def _components(graph: Graph) -> jax.Array:
    """Returns the lowest node of each node's component, in a logarithmic number of rounds."""
    senders, receivers = graph.senders, graph.receivers

    def join(parent: jax.Array) -> jax.Array:
        # Each tree hangs its root from the lowest root next to it, and is then flattened.
        parent = parent.at[parent[receivers]].min(parent[senders])
        return jax.lax.while_loop(lambda p: jnp.any(p != p[p]), lambda p: p[p], parent)

    return jax.lax.while_loop(
        lambda parent: jnp.any(parent[senders] != parent[receivers]),
        join,
        jnp.arange(graph.num_nodes, dtype=jnp.int32),
    )
