"""A graph's clusters, of which each epoch makes its partitions anew, as in Cluster-GCN."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.graph import Graph, SparseMatrix
from jgcn.graph.clustering import equal_clusters
from jgcn.graph.subgraph import WHOLE, rows_of, subgraph
from jgcn.ops.precomputed import Precomputed

# With several clusters to a partition, most cut edges come back in some epoch, and batch statistics
# are nearer to the whole graph's. Each cluster may have a spare place, so none is to be small.
_MOST_CLUSTERS, _LEAST_SIZE = 4, 64
_LEAST_ORDERED = 100_000  # Nodes.
_FEATURES = "/features"
_UNEVEN = 1.25  # How many more entries than the mean a partition is taken to have.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Clusters:
    """
    Attributes:
        members: [groups, partitions, size] of nodes. A partition takes a cluster from each group.
            Those of one group have about as many edges, so that all partitions have.
        capacities: the most entries that a partition's rows have in each sparse matrix.
        whole: where the graph is split over devices, a `DeviceData` of which each has all.
    """

    members: Any
    capacities: tuple[tuple[str, int], ...] = dataclasses.field(metadata={"static": True})
    whole: Any = None

    @classmethod
    def of(cls, graph: Graph, features: Any, partitions: int) -> Clusters:
        groups = _groups(graph.num_nodes, partitions)
        members = equal_clusters(graph, groups * partitions)

        def entries(matrix: SparseMatrix) -> np.ndarray:
            return np.append(np.diff(np.asarray(matrix.pattern.starts)), 0)[members].sum(axis=1)

        order = np.argsort(entries(graph.operator), kind="stable").reshape(groups, partitions)
        capacities = (
            (name, max(int(entries(matrix)[order].max(axis=1).sum()), 1))
            for name, matrix in _matrices(graph, features).items()
        )
        return cls(members[order], tuple(capacities))

    @classmethod
    def shapes(cls, graph: Graph, features: Any, partitions: int) -> Clusters:
        """As `of` would about give them, from shapes alone."""
        groups = _groups(graph.num_nodes, partitions)
        size = -(-graph.num_nodes // (groups * partitions))
        capacities = (
            (name, int(_UNEVEN * matrix.values.shape[0] / partitions) + 1)
            for name, matrix in _matrices(graph, features).items()
        )
        return cls(jax.ShapeDtypeStruct((groups, partitions, size), np.int32), tuple(capacities))

    def partitions(self, key: jax.Array) -> jax.Array:
        """[partitions, nodes], which have each node once. Each ends with a spare one."""
        groups, count, _ = self.members.shape
        orders = jnp.argsort(jax.random.bits(key, (groups, count), jnp.uint32), axis=1)
        drawn = jnp.hstack([own[order] for own, order in zip(self.members, orders, strict=True)])
        return jnp.pad(drawn, ((0, 0), (0, 1)), constant_values=np.iinfo(np.int32).max - 1)

    def ordering(self, graph: Graph) -> Graph:
        """The graph, whose products go cluster by cluster if its states outgrow the cache."""
        if graph.num_nodes < _LEAST_ORDERED:
            return graph
        operator = dataclasses.replace(graph.operator, row_order=self.members.ravel())
        return dataclasses.replace(graph, operator=operator)

    def cut_out(self, graph: Graph, features: Any, nodes: jax.Array) -> tuple[Graph, Any]:
        capacities = dict(self.capacities)
        x: Any = features.features if isinstance(features, Precomputed) else features
        return subgraph(graph, nodes, capacities), rows_of(x, nodes, capacities.get(_FEATURES, 0))


def _groups(nodes: int, partitions: int) -> int:
    return int(np.clip(nodes // (partitions * _LEAST_SIZE), 1, _MOST_CLUSTERS))


def _matrices(graph: Graph, features: Any) -> dict[str, SparseMatrix]:
    found = {WHOLE: graph.operator} | {name: own.operator for name, own in graph.relations.items()}
    return found | ({_FEATURES: features} if isinstance(features, SparseMatrix) else {})
