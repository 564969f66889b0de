"""What is kept between the calls of trained models: their programs, and the sizes those take."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from jgcn.data import Dataset, per_graph
from jgcn.data.relations import MERGED, Operators
from jgcn.graph import Graph
from jgcn.graph.padding import Padding, longer
from jgcn.training import compiling

_FEWEST_NODES = 20_000  # In a smaller graph, skipping rows would not repay a second program.
_FEWEST_ASKED, _MOST_ASKED = 128, 0.1  # The second is a share of the nodes.


class Programs:
    """If it `pads`, a graph that has grown a little needs no new one. Threads may share it."""

    def __init__(self, pads: bool = True) -> None:
        self._padding = Padding() if pads else None
        self._compiled: dict[Hashable, Callable[..., Any]] = {}

    def compiled(self, name: Hashable, function: Callable[..., Any]) -> Callable[..., Any]:
        """The first function that was given under this name."""
        return self._compiled.setdefault(name, compiling.for_few_calls(function))

    def graph(self, data: Dataset, operators: Operators = MERGED, masks: bool = False) -> Graph:
        """Its first nodes are the data's. `masks` marks them, for what reads all nodes at once."""
        if (padding := self._padding) is None:
            return operators.graph(data)
        count, name = data.graph.num_nodes, (padding, operators)
        graph = per_graph.once(
            data, name, lambda: padding.graph(operators.graph(data), padding.nodes(count))
        )
        if masks and graph.node_mask is None:
            return dataclasses.replace(graph, node_mask=np.arange(graph.num_nodes) < count)  # type: ignore[arg-type]
        return graph

    def features(self, x: Any, graph: Graph) -> Any:
        """With a row for each node of a `graph` from above."""
        return self._padding.features(x, graph.num_nodes) if self._padding else x


def asked_rows(nodes: np.ndarray | None, graph: Graph) -> np.ndarray | None:
    """The nodes, and the first again up to one of few lengths. None if all are to be computed."""
    if nodes is None or graph.num_nodes < _FEWEST_NODES:
        return None
    length = _FEWEST_ASKED
    while length < len(nodes):
        length *= 4
    if length > _MOST_ASKED * graph.num_nodes:
        return None
    return longer(nodes.astype(np.int32), length, nodes[0])
