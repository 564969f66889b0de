"""`EdgeTable`: the edges as the data has them, from which P is derived."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.graph import Graph

UNIX_TIMES = 1e8, 4e9  # Seconds since 1970 are taken to lie between these.


@dataclasses.dataclass(frozen=True, eq=False)
class EdgeTable:
    """A row per stored edge, with its direction. Repeated edges stay apart.

    Attributes:
        senders: [rows] node indices.
        receivers: [rows] node indices.
        is_directed: False where the format says that each row stands for both directions.
        weights: [rows], if P is weighted.
        columns: all else that the rows hold, by name: numbers, or text as it was written.
        is_tie: [rows], unless all are. P leaves the others out, such as a rating of 0 or less.
        types: [rows] positions in `type_names`, or -1 for a type that training did not have.
        times: [rows], with NaN for none. Dates are in seconds since 1970.
        plan: how models read the columns, as `edge_columns` has it.
        renumbered: by a relation's name, the node that takes each one's place in it alone.

    >>> edges = EdgeTable(np.array([0, 1]), np.array([1, 2]), is_tie=np.array([True, False]))
    >>> edges.to_graph(3, symmetrize="none", self_loops=False).receivers.tolist()
    [1]
    """

    senders: np.ndarray
    receivers: np.ndarray
    is_directed: bool = True
    weights: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    is_tie: np.ndarray | None = None
    types: np.ndarray | None = None
    type_names: tuple[str, ...] = ()
    times: np.ndarray | None = None
    plan: Sequence[Mapping[str, Any]] = ()
    renumbered: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph) -> EdgeTable:
        """Those that a finished graph still knows: its loops too, and no repeats."""
        senders, receivers, weights = map(
            np.asarray, (graph.senders, graph.receivers, graph.weights)
        )
        return cls(senders, receivers, weights=weights)

    def __len__(self) -> int:
        return len(self.senders)

    def take(self, rows: np.ndarray | slice) -> EdgeTable:
        """These rows, by position or by a mask."""
        by_row = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        taken: dict[str, Any] = {name: own[rows] for name, own in by_row.items()}
        columns = {name: values[rows] for name, values in self.columns.items()}
        return dataclasses.replace(self, columns=columns, **taken)

    def without(self, names: Collection[str]) -> EdgeTable:
        """Models do not read these columns."""
        plan = [step for step in self.plan if step["name"] not in names]
        return dataclasses.replace(self, plan=plan) if len(plan) < len(self.plan) else self

    def reciprocity(self) -> float:
        """Of the ordered pairs of two nodes that an edge joins, the share that are joined back."""
        apart = self.senders != self.receivers
        if not self.is_directed or not apart.any():
            return 1.0
        ends = self.senders[apart], self.receivers[apart]
        size = int(max(map(np.max, ends))) + 1
        pairs = scipy.sparse.csr_array((np.ones(len(ends[0]), np.bool_), ends), (size, size))
        return pairs.multiply(pairs.T).nnz / pairs.nnz

    def ties(self) -> EdgeTable:
        return self if self.is_tie is None else self.take(self.is_tie)

    def to_graph(self, num_nodes: int, symmetrize: str = "max", **options: Any) -> Graph:
        """With the options of `Graph.from_edges`."""
        ties, symmetrize = self.ties(), symmetrize if self.is_directed else "max"
        return Graph.from_edges(
            ties.senders, ties.receivers, num_nodes, ties.weights, symmetrize, **options
        )
