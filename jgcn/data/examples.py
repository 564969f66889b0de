"""What a `Dataset`'s labels and splits count, where that is not its nodes."""

import dataclasses
from typing import ClassVar

import numpy as np
import scipy.sparse

from jgcn.data.edge_table import EdgeTable


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of nodes, each an edge or a negative.

    Attributes:
        ends: [pairs, 2], the smaller node first.
        edges: all that the data has, with those that are held out of P.
    """

    ends: np.ndarray
    edges: EdgeTable

    kind: ClassVar[str] = "link"

    @property
    def indices(self) -> np.ndarray:
        return self.ends

    def rows(self, of_nodes: np.ndarray) -> np.ndarray:
        """[pairs, width]: the product of the two ends' rows."""
        return of_nodes[self.ends[:, 0]] * of_nodes[self.ends[:, 1]]


@dataclasses.dataclass(frozen=True, eq=False)
class Graphs:
    """Whole graphs, which lie side by side in one.

    Attributes:
        members: [nodes], each one's graph.
        ids: [graphs], what the files call each.
    """

    members: np.ndarray
    ids: np.ndarray

    kind: ClassVar[str] = "graph"

    @property
    def indices(self) -> np.ndarray:
        return self.members

    def rows(self, of_nodes: np.ndarray, readout: str = "mean") -> np.ndarray:
        """[graphs, width]: the mean or the sum of their nodes' rows."""
        sizes = np.bincount(self.members)[self.members]
        weights = (1 / sizes if readout == "mean" else np.ones(len(sizes))).astype(of_nodes.dtype)
        return scipy.sparse.csr_array((weights, (self.members, np.arange(len(sizes))))) @ of_nodes
