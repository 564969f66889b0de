"""What may have moved one node's prediction: its columns, its neighbours and the labels near it."""

from collections.abc import Iterator

import numpy as np

from jgcn.data import Dataset, matrices, per_graph, relations
from jgcn.data.blocks import FeatureBlock, columns_of
from jgcn.data.structure import adjacency_of_rows
from jgcn.graph.sparse import SPARSE_BELOW
from jgcn.prediction.node_ids import name_of
from jgcn.prediction.removals import Kind, Removal

_MOST_COLUMNS, _MOST_NEIGHBOURS, _MOST_LABELS, _MOST_RELATIONS = 48, 40, 24, 12
_WIDEST_MEAN = 256  # A wider column's usual value is blank, which keeps sparse features sparse.
_STEPS, _MOST_SAMPLED = 4, 20_000


def nearest(data: Dataset, node: int) -> np.ndarray:
    """The node, its neighbours, and then others, each by how often short walks reach them."""
    links = adjacency_of_rows(data)
    degrees = np.maximum(np.diff(links.indptr), 1)
    walkers = np.zeros(len(degrees))
    walkers[node] = 1
    for _ in range(_STEPS):
        walkers = (walkers + links @ (walkers / degrees)) / 2
    closeness = walkers / np.sqrt(degrees)
    closeness[links[[node]].indices] += 1
    closeness[node] = np.inf
    reached = np.flatnonzero(closeness)
    return reached[np.argsort(-closeness[reached], kind="stable")]


def candidates(data: Dataset, known: np.ndarray, node: int) -> list[Removal]:
    """Of each kind the likeliest, where there are very many."""
    order, links = nearest(data, node), adjacency_of_rows(data)
    neighbours = order[1 : 1 + links[[node]].nnz]
    around = np.setdiff1d(np.union1d(neighbours, links[neighbours].indices), [node])
    senders, receivers = data.edges.senders, data.edges.receivers
    rows = np.flatnonzero((senders == node) ^ (receivers == node))
    others = senders[rows] + receivers[rows] - node
    return [
        *_columns(data, np.array([node]), np.array([node]), Kind.COLUMN),
        *_columns(data, around, neighbours, Kind.NEIGHBOURS_COLUMN),
        *(
            Removal(name_of(data, other), Kind.NEIGHBOUR, other, edges=rows[others == other])
            for other in neighbours[:_MOST_NEIGHBOURS].tolist()
        ),
        *_relations(data, node, rows),
        *(
            Removal(name_of(data, other), Kind.KNOWN_LABEL, other)
            for other in order[np.isin(order, known)][:_MOST_LABELS].tolist()
        ),
    ]


def _columns(data: Dataset, nodes: np.ndarray, closest: np.ndarray, kind: Kind) -> list[Removal]:
    """Those in which the `closest` of the nodes are most unusual for their type."""
    found = []
    everything = [("", range(data.graph.num_nodes), range(data.features.shape[1]))]
    for _, members, features in data.node_types or everything:
        own, near = (n[(n >= members.start) & (n < members.stop)] for n in (nodes, closest))
        if not len(own) or not len(features):
            continue
        sample = data.features[members.start : members.stop : len(members) // _MOST_SAMPLED + 1]
        mean, spread = _moments(sample)
        theirs = _moments(data.features[near if len(near) else own])[0]
        distances = np.square((theirs - mean) / np.where(spread > 0, spread, np.inf))
        is_sparse = matrices.count_nonzero(sample) < SPARSE_BELOW * sample.shape[0] * len(features)
        for column in _of_type(data, features, theirs != 0, is_sparse):
            at = slice(column.features.start, column.features.stop)
            is_blank = len(column.features) > _WIDEST_MEAN or (is_sparse and not column.is_column)
            usual = mean[at] * (not is_blank)
            if distance := distances[at].sum():
                removal = Removal(column.name, kind, None, own, column.features, usual)
                found.append((np.inf if column.is_column else distance, distance, removal))
    found.sort(key=lambda item: item[:2], reverse=True)
    return [removal for *_, removal in found[: _MOST_COLUMNS // (1 if kind == Kind.COLUMN else 2)]]


def _of_type(
    data: Dataset, features: range, is_set: np.ndarray, is_sparse: bool
) -> Iterator[FeatureBlock]:
    """An array counts feature by feature. Of a sparse one, only those that are set do."""
    for column in columns_of(data.blocks):
        start = column.features.start
        if start in features and (column.is_column or is_set[start] or not is_sparse):
            yield column


def _moments(features: matrices.Matrix) -> tuple[np.ndarray, np.ndarray]:
    mean = np.asarray(features.sum(axis=0, dtype=np.float64)) / features.shape[0]
    squares = np.asarray((features * features).sum(axis=0, dtype=np.float64)) / features.shape[0]
    return mean, np.sqrt(np.maximum(squares - mean**2, 0))


def _relations(data: Dataset, node: int, rows: np.ndarray) -> list[Removal]:
    """The node's own edges of each type and direction, if the graph has several."""
    if not (kind := per_graph.once(data, "relations", lambda: relations.finest(data.edges))):
        return []
    each = relations.links(data.edges.take(rows), kind)
    found = {name: rows[own.rows[own.receivers == node]] for name, own in each.items()}
    largest = sorted(found, key=lambda name: -len(found[name]))[:_MOST_RELATIONS]
    return [
        Removal(relations.title(name, data.edges), Kind.RELATION, edges=np.unique(found[name]))
        for name in largest
        if len(found[name])
    ]
