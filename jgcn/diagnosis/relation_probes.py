"""The control for direction and types: a linear probe with them kept apart, and one without."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

import numpy as np

from jgcn.data import Dataset, relations, views
from jgcn.data.edge_table import EdgeTable
from jgcn.diagnosis import probes
from jgcn.prediction.paths import Path, Walk
from jgcn.prediction.transforms.by_type import ByType
from jgcn.prediction.transforms.compact import Compact
from jgcn.results.noise import Validation

_COMPONENTS, _HOPS, _MOST_PATHS = 32, 2, 12
_REDUCTION = ByType(Compact(_COMPONENTS, _COMPONENTS, has_structure=False))
Scores = dict[tuple[str, int], Validation]  # By metric and split.


@dataclasses.dataclass(frozen=True)
class RelationProbes:
    """Each reads the features and the degrees, at up to two hops. `relations` is for `apart`."""

    relations: str
    apart: Scores
    merged: Scores


def run(
    dataset: Dataset, wanted: Collection[tuple[str, int]], positive: int
) -> RelationProbes | None:
    """None if P merges nothing, or if the labels are not the nodes'."""
    if dataset.examples or not (kind := relations.finest(dataset.edges)):
        return None
    first, seen = (views.view(dataset, part).data for part in (0, 1))
    arrays, reduced = _REDUCTION.fit_apply(first)

    def scores(kind: str, graph_of: Callable[[Dataset], Dataset]) -> Scores:
        paths = [(), *Walk(graph_of(first), kind).paths(_HOPS)[:_MOST_PATHS]]

        def carried(data: Dataset) -> np.ndarray:
            features = reduced if data is first else _REDUCTION.apply(arrays, data)
            return _carried(dataclasses.replace(graph_of(data), features=features), kind, paths)

        (rows,) = probes.rows_then(dataset, lambda data: [carried(data)])
        early = rows if seen is first else carried(first)
        if (varies := np.ptp(early, axis=0) > 1e-6).any():
            rows = rows[:, varies] / early[:, varies].std(axis=0)
        return {pair: probes.best_score(seen, rows, 0, *pair, positive) for pair in wanted}

    return RelationProbes(kind, scores(kind, lambda data: data), scores(relations.TYPES, _merged))


def _merged(data: Dataset) -> Dataset:
    ties = data.edges.ties()
    edges = EdgeTable(ties.senders, ties.receivers, is_directed=False)
    return dataclasses.replace(data, edges=edges)


def _carried(data: Dataset, kind: str, paths: Sequence[Path]) -> np.ndarray:
    count, walk = data.graph.num_nodes, Walk(data, kind)
    each = relations.links(data.edges.ties(), kind).values()
    degrees = [np.log1p(np.bincount(own.receivers, minlength=count)) for own in each]
    own = np.column_stack([data.dense_features(), *degrees[:_MOST_PATHS]]).astype(np.float32)
    return np.hstack([walk.carried(path, own) for path in paths], dtype=np.float32)
