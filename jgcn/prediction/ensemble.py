"""`Ensemble`: the members that `fit` chose, with their weights and their calibration."""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.settings import COVERAGE
from jgcn.data import Dataset
from jgcn.data.blocks import blanked
from jgcn.prediction import intervals, tables
from jgcn.prediction.blend import Blend
from jgcn.prediction.conformal import too_few_labels
from jgcn.prediction.learner import Member
from jgcn.prediction.learners import learner
from jgcn.prediction.target import Target
from jgcn.prediction.training_data import ENCODE_ALIKE, TrainingData
from jgcn.prediction.transform import Arrays
from jgcn.prediction.transforms import transform

WITH_LABELS, WITHOUT_LABELS = "with labels", "without labels"
# Below this part of the share of labelled nodes in training, what spreads labels is not trusted.
_FEWEST_LABELS = 0.25
_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble:
    """
    Attributes:
        target: what it predicts.
        coverage: of its sets and intervals.
        members: by id.
        transforms: what each has learned, by name.
        blends: `WITH_LABELS`, and `WITHOUT_LABELS` for a graph that has few or none.
        known: the positions of the nodes whose labels it drew on.
        score_without_labels: the expected score of that second blend.
        rows: of the graph of training. They hold its ids and labels, so they are stored apart.
        cache: of compiled programs.
    """

    target: Target
    coverage: float
    members: Mapping[str, Member]
    transforms: Mapping[str, Arrays]
    blends: Mapping[str, Blend]
    known: np.ndarray
    score_without_labels: float | None
    rows: tables.Rows | None = None
    cache: dict[Any, Any] = dataclasses.field(default_factory=dict)

    title: ClassVar[str] = "the fitted ensemble"
    is_float64: ClassVar[bool] = False

    def table(
        self, training: TrainingData, data: Dataset, is_own: bool, coverage: float | None
    ) -> pd.DataFrame:
        blend, known = self.blends[WITH_LABELS], self.known
        if not is_own:
            data = self._with_labels_of(training, data)
            known = np.flatnonzero(data.is_labelled)
            blend = self._blend_for(len(known), data.graph.num_nodes, training)
        features = blanked(data.features, list(training.blanked_features))
        edges = data.edges.without(training.unread_edge_columns)
        rows = self._rows(blend, dataclasses.replace(data, features=features, edges=edges), known)
        return self._table(training, rows, blend, coverage)

    def kept_table(self, training: TrainingData, coverage: float | None) -> pd.DataFrame | None:
        if self.rows is None:
            return None
        return self._table(training, self.rows, self.blends[WITH_LABELS], coverage)

    def embeddings(self, data: Dataset, is_own: bool) -> np.ndarray:
        raise InputError("An ensemble has no embeddings. Take them from a sweep's run.")

    def _table(
        self, training: TrainingData, rows: tables.Rows, blend: Blend, coverage: float | None
    ) -> pd.DataFrame:
        coverage = COVERAGE.parse("coverage", self.coverage if coverage is None else coverage)
        if math.isinf(blend.residuals.bound(coverage)):
            _logger.warning("%s", too_few_labels(coverage))
        return tables.fitted_table(self.target, training.class_names, rows, blend, coverage)

    def _rows(self, blend: Blend, data: Dataset, known: np.ndarray) -> tables.Rows:
        @functools.cache
        def transformed(name: str) -> Dataset:
            features = transform(name).apply(self.transforms.get(name, {}), data)
            return dataclasses.replace(data, features=features)

        def estimates(source: str) -> np.ndarray:
            member = self.members[source]
            own = transformed(member.features)
            return learner(member.record["model"]).predict(
                member, self.target, own, known, self.cache
            )

        found, spreads = blend.combine(self.target, estimates, data, known), None
        if blend.intervals.spread:
            spreads = blend.intervals.spreads(
                transformed(intervals.FEATURES).dense_features(), found
            )
        return tables.rows_of(data, found, spreads)

    def _blend_for(self, labelled: int, nodes: int, training: TrainingData) -> Blend:
        usual, score = len(self.known) / training.nodes, self.score_without_labels
        if labelled >= _FEWEST_LABELS * usual * nodes or WITHOUT_LABELS not in self.blends:
            return self.blends[WITH_LABELS]
        _logger.warning(
            "%s of %s nodes have labels, and %.0f %% had in training. So only the models that read "
            "no labels are used, whose expected score is %s.",
            f"{labelled:,}",
            f"{nodes:,}",
            100 * usual,
            "not known" if score is None else f"{score:.4g}",
        )
        return self.blends[WITHOUT_LABELS]

    def _with_labels_of(self, training: TrainingData, data: Dataset) -> Dataset:
        """Another graph, with labels that mean what those of training did."""
        target, names = self.target, list(training.class_names)
        if not data.is_labelled.any():
            labels = target.no_labels(data.graph.num_nodes)
            return dataclasses.replace(data, labels=labels, num_classes=target.num_classes)
        is_alike = data.task == target.task and data.num_classes <= len(names)
        is_named_alike = list(data.class_names) == names[: len(data.class_names)]
        if not is_alike or (target.objective.has_classes and not is_named_alike):
            raise InputError(
                f"{data.name} has other classes than those of training. {ENCODE_ALIKE}"
            )
        return dataclasses.replace(data, num_classes=target.num_classes)
