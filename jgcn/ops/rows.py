"""Which rows of a layer can affect the nodes that a caller asked for."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.graph import Graph
from jgcn.graph.sparse import MAX_INDEX
from jgcn.ops import primitive
from jgcn.ops.kernels import library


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

    def closer(self, aggregations: Any) -> "NeededRows":
        """Those that are needed after so many more aggregations."""
        return self._replace(limit=jnp.asarray(self.limit - aggregations, jnp.int32))


ALL_ROWS = NeededRows(np.zeros(0, np.int32), np.int32(0))


def hops_to(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """For each node, the fewest multiplications by P that carry its state to one of `nodes`."""
    if not library.available():  # No row is skipped then, so any lower bound will do.
        return np.zeros(graph.num_nodes, np.int32)
    return np.asarray(traced_hops_to(graph, jnp.asarray(nodes), MAX_INDEX))


def traced_hops_to(graph: Graph, nodes: jax.Array, depth: int) -> jax.Array:
    """`hops_to` for a graph and nodes that may be traced. Hops beyond `depth` count as that."""
    starts, _, columns = graph.operator.pattern
    return _hops.bind(starts, columns, nodes.astype(jnp.int32).ravel(), depth=depth)[0]


def _shapes(starts: Any, *_: Any, depth: int) -> list[tuple[tuple[int, ...], Any]]:
    return [((starts.shape[0] - 1,), np.dtype(np.int32))]


def _all_near(*operands: Any, depth: int) -> list[jax.Array]:
    """Where there are no kernels no row is skipped, so any lower bound will do."""
    return [jnp.zeros(*_shapes(*operands, depth=depth)[0])]


def _search(*operands: Any, depth: int) -> list[jax.Array]:
    call = library.call("csr_hops", jax.ShapeDtypeStruct(*_shapes(*operands, depth=depth)[0]))
    return [call(*operands, most=np.int32(depth))]


_hops = primitive.define("jgcn_hops", _shapes, _all_near, _search)
