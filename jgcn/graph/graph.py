"""`Graph`: the normalised operator P, sorted and normalised once, as an immutable pytree."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jgcn.common.errors import InputError, check_choice
from jgcn.common.settings import IMPLEMENTATIONS, NORMALIZATIONS, SYMMETRIZATIONS
from jgcn.graph.sparse import MAX_INDEX, SparseMatrix, with_row_groups
from jgcn.graph.traced import traced_operator

if TYPE_CHECKING:
    import jraph
    import scipy.sparse


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Graph:
    """A graph, ready for `propagate`. Pass it to jitted functions as an argument.

    Attributes:
        operator: P, of shape [nodes, nodes], with `P[receiver, sender]`.
        weights: [edges]. The edge weights before normalisation, self-loops included.
        node_mask: [nodes] or None. False marks padding, which has no edges and stays out of
            batch statistics.
        normalization: how `operator` was made from `weights`.
        relations: further operators on the same nodes, by name. P joins whatever they do.
        columns: [edges, features] or None. What else is known of each entry.

    >>> graph = Graph.from_edges([0, 1], [1, 2], num_nodes=3)
    >>> graph.num_nodes, graph.num_edges  # both directions, and a loop on each node
    (3, 7)
    """

    operator: SparseMatrix
    weights: jax.Array
    node_mask: jax.Array | None = None
    normalization: str = dataclasses.field(default="symmetric", metadata={"static": True})
    relations: dict[str, Graph] = dataclasses.field(default_factory=dict)
    columns: jax.Array | None = None

    @classmethod
    def from_edges(
        cls,
        senders: ArrayLike,
        receivers: ArrayLike,
        num_nodes: int,
        weights: ArrayLike | None = None,
        symmetrize: str = "max",
        self_loops: bool = True,
        normalization: str = "symmetric",
        *,
        node_mask: ArrayLike | None = None,
    ) -> Graph:
        """Builds a graph from an edge list.

        Under `jit` the edges, weights and mask may be traced, and gradients reach the weights.
        Their values cannot be checked then: an edge with an end out of range is left out, and the
        graph has spare entries of weight 0.

        Args:
            senders: [edges] node indices.
            receivers: [edges] node indices.
            num_nodes: the number of nodes, isolated ones included.
            weights: [edges], none negative. Repeated weighted edges add, and an edge of weight 0
                is no edge. Without weights, repeated edges count once.
            symmetrize: joins the two directions between two nodes by "max" or "sum", or is
                "none". A self-loop has one direction and keeps its weight.
            self_loops: gives each node that has none a loop: of weight 1, or on a weighted graph
                of the mean edge weight, so that the unit of the weights does not matter.
            normalization: "symmetric" divides by the square roots of the receiver's in-degree
                and the sender's out-degree, "random_walk" by the receiver's in-degree; or "none".
            node_mask: [nodes] booleans. Nodes marked False lose their edges and get no loop.
        """
        check_choice("symmetrize", symmetrize, SYMMETRIZATIONS)
        check_choice("normalization", normalization, NORMALIZATIONS)
        if not isinstance(num_nodes, int | np.integer) or not 0 < num_nodes < MAX_INDEX:
            raise InputError(f"num_nodes must be from 1 to {MAX_INDEX - 1:,}, got {num_nodes!r}.")
        if node_mask is not None and np.shape(node_mask) != (num_nodes,):
            raise InputError(
                f"node_mask must have shape ({num_nodes},), got {np.shape(node_mask)}."
            )
        if any(isinstance(a, jax.core.Tracer) for a in (senders, receivers, weights, node_mask)):
            real = None if node_mask is None else jnp.asarray(node_mask, bool)
            options = symmetrize, self_loops, normalization, real
            return cls(
                *traced_operator(senders, receivers, num_nodes, weights, *options),
                real,
                normalization,
            )

        mask = None if node_mask is None else np.asarray(node_mask, bool)
        adjacency = _adjacency(senders, receivers, num_nodes, weights, mask, symmetrize)
        if self_loops:
            weight = adjacency.data.mean() if weights is not None and adjacency.nnz else 1.0
            adjacency = _with_loops(adjacency, weight, mask)
        adjacency.sum_duplicates()
        adjacency.data = adjacency.data.astype(np.float64, copy=False)
        return cls(
            operator=SparseMatrix.from_scipy(_normalized(adjacency, normalization)),
            weights=jax.device_put(adjacency.data),
            node_mask=None if mask is None else jax.device_put(mask),
            normalization=normalization,
        )

    @classmethod
    def from_scipy(cls, matrix: Any, **options: Any) -> Graph:
        """Builds a graph from `matrix[sender, receiver]`, with the options of `from_edges`."""
        import scipy.sparse

        entries = scipy.sparse.coo_array(matrix)
        if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
            raise InputError(f"An adjacency matrix must be square, got shape {entries.shape}.")
        weights = None if entries.dtype == bool and entries.data.all() else entries.data
        return cls.from_edges(entries.row, entries.col, entries.shape[0], weights, **options)

    @classmethod
    def from_jraph(
        cls, graphs_tuple: jraph.GraphsTuple, padded: bool = False, **options: Any
    ) -> Graph:
        """Builds one graph from all those in a `GraphsTuple`, with the options of `from_edges`.

        Edge features are not weights unless you pass them as `weights`. Say `padded=True` after
        `jraph.pad_with_graphs`: padding cannot be told from real nodes. It works under `jit`, where
        batches of one padded size share a program.
        """
        if padded:
            import jraph

            options["node_mask"] = jraph.get_node_padding_mask(graphs_tuple)
        features = jax.tree.leaves(graphs_tuple.nodes)
        if not features and isinstance(graphs_tuple.n_node, jax.core.Tracer):
            raise InputError("Under jit the node features give the number of nodes. Add some.")
        num_nodes = len(features[0]) if features else int(np.sum(graphs_tuple.n_node))
        return cls.from_edges(graphs_tuple.senders, graphs_tuple.receivers, num_nodes, **options)

    def to_jraph(self, nodes: Any = None) -> jraph.GraphsTuple:
        """Returns a `GraphsTuple` with the given node features, and P's entries on the edges."""
        import jraph

        return jraph.GraphsTuple(
            nodes=nodes,
            edges=self.operator.values,
            senders=self.senders,
            receivers=self.receivers,
            globals=None,
            n_node=np.array([self.num_nodes]),
            n_edge=np.array([self.num_edges]),
        )

    def with_implementation(self, implementation: str) -> Graph:
        """Returns the graph on which `propagate`, and so every model, uses this back end."""
        check_choice("implementation", implementation, IMPLEMENTATIONS)
        operator = dataclasses.replace(self.operator, implementation=implementation)
        operator = with_row_groups(operator) if implementation == "gather" else operator
        relations = each_relation(self, lambda own: own.with_implementation(implementation))
        return dataclasses.replace(self, operator=operator, relations=relations)

    @property
    def num_nodes(self) -> int:
        return self.operator.shape[0]

    @property
    def num_edges(self) -> int:
        """The number of stored entries of P: each direction counts, and so does each loop."""
        return self.weights.shape[-1]

    @property
    def senders(self) -> jax.Array:
        """[edges]"""
        return self.operator.pattern.columns

    @property
    def receivers(self) -> jax.Array:
        """[edges], ascending."""
        return self.operator.pattern.rows

    @property
    def degrees(self) -> jax.Array:
        """[nodes]. The weight that each node receives, its own loop included."""
        return jax.ops.segment_sum(
            self.weights, self.receivers, self.num_nodes, indices_are_sorted=True
        )


def each_relation(graph: Graph, change: Callable[[Graph], Graph]) -> dict[str, Graph]:
    """In the order of their names, as under `jit`."""
    return {name: change(graph.relations[name]) for name in sorted(graph.relations)}


def _checked_indices(name: str, given: ArrayLike, num_nodes: int) -> np.ndarray:
    indices = np.asarray(given)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise InputError(
            f"{name} must be a vector of integers, got {indices.dtype} of shape {indices.shape}."
        )
    outside = np.flatnonzero((indices < 0) | (indices >= num_nodes))
    if outside.size:
        raise InputError(
            f"{name}[{outside[0]}] is {indices[outside[0]]}, but the graph has {num_nodes} nodes. "
            "Number the nodes from 0, or raise num_nodes."
        )
    return indices.astype(np.int32, copy=False)


def _checked_weights(given: ArrayLike, num_edges: int) -> np.ndarray:
    weights = np.asarray(given, dtype=np.float64)
    if weights.shape != (num_edges,):
        raise InputError(f"weights must have shape ({num_edges},), got {weights.shape}.")
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if bad.size:
        raise InputError(
            f"weights[{bad[0]}] is {weights[bad[0]]}. Edge weights must be finite and not negative."
        )
    return weights


def _adjacency(
    senders: ArrayLike,
    receivers: ArrayLike,
    num_nodes: int,
    weights: ArrayLike | None,
    mask: np.ndarray | None,
    symmetrize: str,
) -> scipy.sparse.csr_array:
    """Returns A[receiver, sender], with repeated edges merged: in int8 if there are no weights."""
    import scipy.sparse

    columns = _checked_indices("senders", senders, num_nodes)
    rows = _checked_indices("receivers", receivers, num_nodes)
    if rows.shape != columns.shape:
        raise InputError(
            f"senders has shape {columns.shape} and receivers {rows.shape}; they must be equal."
        )
    kept = slice(None) if mask is None else mask[rows] & mask[columns]
    shape = num_nodes, num_nodes
    if weights is None:
        # Repeated booleans merge into one, and SciPy moves bytes faster than floats.
        cells = rows[kept], columns[kept]
        edges = scipy.sparse.csr_array((np.ones(len(cells[0]), np.bool_), cells), shape)
        return _symmetrized(edges.astype(np.int8), symmetrize)
    values = _checked_weights(weights, len(rows)) * (1 if mask is None else kept)
    adjacency = scipy.sparse.csr_array((values, (rows, columns)), shape)
    adjacency.eliminate_zeros()
    return _symmetrized(adjacency.astype(np.float64), symmetrize)


def _symmetrized(adjacency: scipy.sparse.csr_array, how: str) -> scipy.sparse.csr_array:
    import scipy.sparse

    if how == "max":
        return adjacency.maximum(adjacency.T)
    if how == "sum":
        loops = scipy.sparse.diags_array(adjacency.diagonal(), dtype=adjacency.dtype)
        return adjacency + (adjacency - loops).T
    return adjacency


def _with_loops(
    adjacency: scipy.sparse.csr_array, weight: float, mask: np.ndarray | None
) -> scipy.sparse.csr_array:
    import scipy.sparse

    missing = adjacency.diagonal() == 0
    if mask is not None:
        missing &= mask
    loops = scipy.sparse.diags_array(weight * missing, format="csr", dtype=adjacency.dtype)
    return adjacency + loops


def _normalized(adjacency: scipy.sparse.csr_array, how: str) -> scipy.sparse.csr_array:
    import scipy.sparse

    if how == "none":
        return adjacency
    ones = np.ones(adjacency.shape[0])
    row_lengths = np.diff(adjacency.indptr)
    if how == "random_walk":
        divisor = np.repeat(adjacency @ ones, row_lengths)
    else:
        # Both degrees add a node's weights in the same order, so a symmetric A gives a P that is
        # symmetric to the last bit.
        divisor = np.repeat(np.sqrt(adjacency @ ones), row_lengths)
        divisor *= np.sqrt(adjacency.T @ ones)[adjacency.indices]
    values = np.divide(adjacency.data, divisor, out=divisor)
    return scipy.sparse.csr_array((values, adjacency.indices, adjacency.indptr), adjacency.shape)
