"""The control for direction and types: a linear probe with them kept apart, and one without."""

import dataclasses
from collections.abc import Collection

import numpy as np

from jgcn.data import Dataset, relations
from jgcn.data.edge_table import EdgeTable
from jgcn.diagnosis import probes
from jgcn.prediction.paths import Walk
from jgcn.prediction.transforms.by_type import ByType
from jgcn.prediction.transforms.compact import Compact
from jgcn.results.noise import Validation

_COMPONENTS, _HOPS, _MOST_PATHS = 32, 2, 12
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
    """None if P merges nothing."""
    if not (kind := relations.finest(dataset.edges)):
        return None
    reduced = ByType(Compact(_COMPONENTS, _COMPONENTS, has_structure=False)).fit_apply(dataset)[1]
    features, ties = (
        dataclasses.replace(dataset, features=reduced).dense_features(),
        dataset.edges.ties(),
    )
    merged = EdgeTable(ties.senders, ties.receivers, is_directed=False)

    def scores(data: Dataset, kind: str) -> Scores:
        count, walk = data.graph.num_nodes, Walk(data, kind)
        each = relations.links(data.edges.ties(), kind).values()
        degrees = [np.log1p(np.bincount(own.receivers, minlength=count)) for own in each]
        own = np.column_stack([features, *degrees[:_MOST_PATHS]]).astype(np.float32)
        rows = np.hstack(
            [walk.carried(path, own) for path in [(), *walk.paths(_HOPS)[:_MOST_PATHS]]]
        )
        rows = rows[:, np.ptp(rows, axis=0) > 1e-6]
        rows = (rows / rows.std(axis=0) if rows.size else own).astype(np.float32)
        return {pair: probes.best_score(dataset, rows, 0, *pair, positive) for pair in wanted}

    without = dataclasses.replace(dataset, edges=merged)
    return RelationProbes(kind, scores(dataset, kind), scores(without, relations.TYPES))
