"""The spectrum of P, by a sparse eigensolver on the host in float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.theory._checks import is_traced

if TYPE_CHECKING:
    import scipy.sparse

TOLERANCE = 1e-9


def lambda_l(graph: Graph) -> float:
    """λ_L: the largest |eigenvalue| of P outside the over-smoothed subspace M.

    M holds the leading eigenvector of each connected component, so one eigenvalue 1 is left out
    per component. One step of propagation multiplies d_M by at most λ_L. It is 1 if a component
    is bipartite, which takes `self_loops=False`, and 0 if nothing lies outside M. With
    `normalization="none"` the leading eigenvalues need not be 1, and λ_L may exceed 1.

    Runs on the host. Compute it outside `jit`, and pass the number in.

    >>> round(lambda_l(Graph.from_edges([0, 1], [1, 2], num_nodes=3)), 6)
    0.5
    """
    check_symmetric(graph)
    check_concrete(graph, "lambda_l", "Call it outside jit and vmap, and pass the number in.")
    operator = host_operator(graph)
    component, basis = host_subspace(graph, operator)

    def outside(x: np.ndarray) -> np.ndarray:
        y = operator @ x
        return y - basis * np.bincount(component, basis * y)[component]

    radius = _spectral_radius(outside, graph.num_nodes, noise=1e-14 * operator.sum(axis=1).max())
    return radius if graph.normalization == "none" else min(radius, 1.0)


def check_symmetric(graph: Graph) -> None:
    """Raises an `InputError` unless P equals its transpose."""
    if not graph.operator.symmetric:
        raise InputError(
            "The spectral measures need a symmetric P, and this graph's is not. Build the graph "
            "with symmetrize='max' or 'sum', and normalization='symmetric'."
        )


def check_concrete(graph: Graph, what: str, fix: str) -> None:
    """Raises an `InputError` if `graph` is being traced."""
    if is_traced(graph):
        raise InputError(f"{what} runs on the host, and got a traced graph. {fix}")


def host_operator(graph: Graph) -> scipy.sparse.csr_array:
    """Returns P in float64, normalised afresh from the weights."""
    import scipy.sparse

    rows, columns = np.asarray(graph.receivers), np.asarray(graph.senders)
    values = np.asarray(graph.weights, np.float64)
    received, sent = _degrees(graph)
    if graph.normalization == "symmetric":
        values = values / (np.sqrt(received)[rows] * np.sqrt(sent)[columns])
    elif graph.normalization == "random_walk":
        values = values / received[rows]
    return scipy.sparse.csr_array((values, (rows, columns)), shape=graph.operator.shape)


def host_subspace(graph: Graph, operator: scipy.sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Returns each node's component, and its entry in that component's leading eigenvector."""
    import scipy.sparse.csgraph

    _, component = scipy.sparse.csgraph.connected_components(operator, directed=False)
    received, sent = _degrees(graph)
    if graph.normalization == "symmetric":
        basis = np.sqrt(received) + np.sqrt(sent)
    else:
        basis = (received > 0).astype(np.float64)
    if graph.normalization == "none":
        order = np.argsort(component, kind="stable")
        blocks = operator[order][:, order]
        ends = np.cumsum(np.bincount(component))
        for start, end in zip([0, *ends[:-1]], ends, strict=True):
            if end - start > 1:
                basis[order[start:end]] = _leading_eigenvector(blocks[start:end, start:end])
    lengths = np.sqrt(np.bincount(component, basis**2))[component]
    return component, basis / np.where(lengths > 0, lengths, 1)


def _spectral_radius(
    multiply: Callable[[np.ndarray], np.ndarray], size: int, noise: float
) -> float:
    """The largest |eigenvalue| of a symmetric operator, by the Lanczos recurrence.

    SciPy's `eigsh` restarts, which makes it many times slower where the eigenvalues crowd, as on
    paths and meshes, and it fails on a zero operator. The plain recurrence needs three vectors.
    They lose orthogonality, which repeats eigenvalues but leaves the extreme ones right.
    """
    import scipy.linalg

    vector, previous = np.random.default_rng(0).normal(size=size), np.zeros(size)
    vector /= np.linalg.norm(vector)
    diagonal, beside, next_check = [], [0.0], 1
    while True:
        step = multiply(vector) - beside[-1] * previous
        diagonal.append(step @ vector)
        step -= diagonal[-1] * vector
        length = float(np.linalg.norm(step))
        if len(diagonal) >= next_check or length <= noise:
            next_check += 1 + next_check // 20
            ends = [
                scipy.linalg.eigh_tridiagonal(diagonal, beside[1:], select="i", select_range=(i, i))
                for i in (0, len(diagonal) - 1)
            ]
            radius = max(abs(value[0]) for value, _ in ends)
            # An eigenvalue lies within length·|last entry| of each estimate.
            reach = max(abs(value[0]) + length * abs(entries[-1, 0]) for value, entries in ends)
            if reach <= radius * (1 + TOLERANCE) + noise or length <= noise:
                return float(radius) if radius > noise else 0.0
        beside.append(length)
        previous, vector = vector, step / length


def _degrees(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    weights = np.asarray(graph.weights, np.float64)
    return (
        np.bincount(np.asarray(graph.receivers), weights, graph.num_nodes),
        np.bincount(np.asarray(graph.senders), weights, graph.num_nodes),
    )


def _leading_eigenvector(block: scipy.sparse.csr_array) -> np.ndarray:
    import scipy.sparse.linalg

    _, vectors = scipy.sparse.linalg.eigsh(block, k=1, which="LA", v0=np.ones(block.shape[0]))
    return np.abs(vectors[:, 0])
