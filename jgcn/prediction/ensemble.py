"""`Ensemble`: the members that `fit` chose, with their weights and their calibration."""

from __future__ import annotations

import dataclasses
import logging
import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.settings import COVERAGE
from jgcn.data import Dataset
from jgcn.data.blocks import blanked
from jgcn.prediction import intervals, tables
from jgcn.prediction.blend import Blend
from jgcn.prediction.conformal import too_few_labels
from jgcn.prediction.inputs import Inputs
from jgcn.prediction.learner import Member, Query
from jgcn.prediction.model import Request
from jgcn.prediction.target import Target
from jgcn.prediction.training_data import ENCODE_ALIKE, TrainingData
from jgcn.prediction.transform import Arrays
from jgcn.training.inference import Programs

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
    """

    target: Target
    coverage: float
    members: Mapping[str, Member]
    transforms: Mapping[str, Arrays]
    blends: Mapping[str, Blend]
    known: np.ndarray
    score_without_labels: float | None
    rows: tables.Rows | None = None
    programs: Programs = dataclasses.field(default_factory=Programs)

    title: ClassVar[str] = "the fitted ensemble"
    is_float64: ClassVar[bool] = False

    @property
    def task(self) -> str:
        return self.target.task

    def applied(self, training: TrainingData, data: Dataset, is_own: bool) -> AppliedEnsemble:
        blend, known = self.blends[WITH_LABELS], self.known
        if not is_own:
            data = self._with_labels_of(training, data)
            known = np.flatnonzero(data.is_labelled)
            blend = self._blend_for(len(known), data.graph.num_nodes, training)
        features = blanked(data.features, list(training.blanked_features))
        edges = data.edges.without(training.unread_edge_columns)
        inputs = Inputs(dataclasses.replace(data, features=features, edges=edges), self.transforms)
        return AppliedEnsemble(self, training, blend, inputs, known)

    def kept_table(self, training: TrainingData, request: Request) -> pd.DataFrame | None:
        return self.rows and self.table(training, self.rows, self.blends[WITH_LABELS], request)

    def embeddings(self, data: Dataset, is_own: bool) -> np.ndarray:
        raise InputError("An ensemble has no embeddings. Take them from a sweep's run.")

    def table(
        self, training: TrainingData, rows: tables.Rows, blend: Blend, request: Request
    ) -> pd.DataFrame:
        _, coverage, threshold = request
        coverage = COVERAGE.parse("coverage", self.coverage if coverage is None else coverage)
        if math.isinf(blend.residuals.bound(coverage)):
            _logger.warning("%s", too_few_labels(coverage))
        names = training.class_names
        return tables.fitted_table(self.target, names, rows, blend, coverage, threshold)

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


class AppliedEnsemble:
    """An ensemble on one graph. Once it has the estimates of all nodes, it keeps them."""

    def __init__(
        self,
        ensemble: Ensemble,
        training: TrainingData,
        blend: Blend,
        inputs: Inputs,
        known: np.ndarray,
    ) -> None:
        self._ensemble, self._training, self._blend, self._inputs = (
            ensemble,
            training,
            blend,
            inputs,
        )
        self.data, self.known = inputs.data, known
        self._all: np.ndarray | None = None

    def table(self, request: Request) -> pd.DataFrame:
        nodes, spreads = request.nodes, None
        estimates = self._estimates(nodes)
        if self._blend.intervals.spread:
            features = self._inputs.of(intervals.FEATURES).dense_features()
            features = features if nodes is None else features[nodes]
            spreads = self._blend.intervals.spreads(features, estimates)
        rows = tables.rows_of(self.data, estimates, spreads, nodes)
        return self._ensemble.table(self._training, rows, self._blend, request)

    def values(self, nodes: np.ndarray) -> np.ndarray:
        estimates, scale = self._estimates(nodes), self._ensemble.target.scale
        return self._blend.intervals.values(scale, estimates)[:, None] if scale else estimates

    def on(self, data: Dataset, known: np.ndarray) -> AppliedEnsemble:
        inputs = self._inputs.on(data)
        return AppliedEnsemble(self._ensemble, self._training, self._blend, inputs, known)

    def _estimates(self, nodes: np.ndarray | None) -> np.ndarray:
        ensemble = self._ensemble
        query = Query(ensemble.target, self.data, self.known, ensemble.programs)
        if self._all is None and nodes is not None and not self._blend.is_smoothed:
            return self._inputs.estimates(
                self._blend, ensemble.members, query._replace(nodes=nodes)
            )
        if self._all is None:
            self._all = self._inputs.estimates(self._blend, ensemble.members, query)
        return self._all.copy() if nodes is None else self._all[nodes]
