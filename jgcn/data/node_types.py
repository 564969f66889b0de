"""Lays the nodes of several types out as one graph, in which each type has features of its own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jgcn.data import matrices

INDICATOR = "node type"  # The name of the last block of features.


class NodeType(NamedTuple):
    """Its nodes, and the features that only they have. The first type is the one predicted."""

    name: str
    nodes: range
    features: range


def joined(by_type: Mapping[str, matrices.Matrix]) -> tuple[matrices.Matrix, tuple[NodeType, ...]]:
    """The types' features along a diagonal, and then a column that marks each type.

    So a model's first kernel holds an input map and a bias for each type.
    """
    types, first_node, first_feature = [], 0, 0
    for name, own in by_type.items():
        nodes = range(first_node, first_node + own.shape[0])
        features = range(first_feature, first_feature + own.shape[1])
        types.append(NodeType(name, nodes, features))
        first_node, first_feature = nodes.stop, features.stop
    marks: list[Any] = [np.ones((len(own.nodes), 1), np.float32) for own in types]
    blocks = [
        scipy.sparse.block_diag(list(map(scipy.sparse.csr_array, own)))
        for own in (by_type.values(), marks)
    ]
    return matrices.canonical(scipy.sparse.hstack(blocks), np.float32), tuple(types)


def among(types: tuple[NodeType, ...], nodes: np.ndarray) -> tuple[NodeType, ...]:
    """Of the graph that has only these nodes, which ascend."""
    return tuple(
        own._replace(nodes=range(*np.searchsorted(nodes, [own.nodes.start, own.nodes.stop])))
        for own in types
    )
