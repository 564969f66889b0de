"""What `fit` makes: an ensemble that gives calibrated predictions, on its graph or on another."""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.settings import COVERAGE
from jgcn.data import Dataset
from jgcn.data.blocks import blanked
from jgcn.data.dataset import UNLABELLED, quick_fingerprint
from jgcn.prediction import intervals, sources, tables
from jgcn.prediction.conformal import too_few_labels
from jgcn.prediction.members import PRIOR, Blend, Member
from jgcn.prediction.preprocessing import Preprocessing
from jgcn.prediction.target import Target

WITH_LABELS, WITHOUT_LABELS = "with labels", "without labels"
# Below this part of the share of labelled nodes in training, what spreads labels is not trusted.
_FEWEST_LABELS = 0.25
_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """Only `predict`, `leaderboard`, `expected_score`, `standard_error` and `encoding` are public.

    Attributes:
        target: what it predicts.
        data: of the graph of training: `name`, `fingerprint`, `nodes`, `features`,
            `blanked_features`, `class_names`, `encoding`, its columns' `profile`, and `source`,
            the data flags if there were any.
        coverage: of its sets and intervals.
        members: by run id.
        preprocessing: by name.
        blends: `WITH_LABELS`, and `WITHOUT_LABELS` for a graph that has few or none.
        arrays: `prior`, and `known`: the positions of the nodes whose labels it drew on.
        summary: what the report shows, as plain JSON values.
        rows: of the graph of training. They hold its ids and labels, so they are stored apart.
    """

    target: Target
    data: dict[str, Any]
    coverage: float
    members: Mapping[str, Member]
    preprocessing: Mapping[str, Preprocessing]
    blends: Mapping[str, Blend]
    arrays: dict[str, np.ndarray]
    summary: dict[str, Any]
    rows: tables.Rows | None = None
    _programs: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def __repr__(self) -> str:
        return (
            f"<Predictor for {self.data['name']}: {self.summary['metric']} {self.expected_score}>"
        )

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row per trial, as in `leaderboard.csv`."""
        return pd.DataFrame(self.summary["leaderboard"])

    @property
    def expected_score(self) -> float | None:
        """On the unlabelled nodes, if there are any. None where nothing can be known."""
        return self.summary["expected_score"]

    @property
    def standard_error(self) -> float | None:
        """Of `expected_score`, as an estimate of those nodes' own score."""
        return self.summary["standard_error"]

    @property
    def encoding(self) -> dict[str, Any]:
        """Give it to `load_dataset`, so that another graph's columns become the same features."""
        return self.data["encoding"]

    def predict(
        self, data: Dataset | None = None, coverage: float | None = None, allow_shift: bool = False
    ) -> pd.DataFrame:
        """Returns a row per node, as in `predictions.csv`.

        Args:
            data: by default the graph of training. On another, it draws on all known labels.
            coverage: of the sets or intervals, in place of that given to `fit`.
            allow_shift: goes on although some columns are far from those of training.
        """
        coverage = COVERAGE.parse("coverage", self.coverage if coverage is None else coverage)
        blend, rows = self.blends[WITH_LABELS], self.rows
        if data is not None:
            known = self.arrays["known"]
            if quick_fingerprint(data) != self.data["fingerprint"]:
                data = self._checked(data)
                sources.check_shift(data, self.data, allow_shift)
                known = np.flatnonzero(data.is_labelled)
                blend = self._blend_for(len(known), data.graph.num_nodes)
            rows = self._rows(blend, data, known)
        elif rows is None:
            raise InputError(
                "This predictor does not hold the graph of training. Pass it as `data`."
            )
        if math.isinf(blend.residuals.bound(coverage)):
            _logger.warning("%s", too_few_labels(coverage))
        return tables.fitted_table(self.target, self.data["class_names"], rows, blend, coverage)

    def _rows(self, blend: Blend, data: Dataset, known: np.ndarray) -> tables.Rows:
        data = dataclasses.replace(
            data, features=blanked(data.features, self.data["blanked_features"])
        )
        forms = self.preprocessing
        in_form = functools.cache(
            lambda name: dataclasses.replace(data, features=forms[name].apply(data))
        )

        def estimates(source: str) -> np.ndarray:
            if source == PRIOR:
                return np.tile(self.arrays["prior"], (data.graph.num_nodes, 1))
            member = self.members[source]
            return member.estimates(self.target, in_form(member.features), known, self._programs)

        found, spreads = blend.combine(self.target, estimates, data, known), None
        if blend.intervals.spread:
            spreads = blend.intervals.spreads(in_form(intervals.FORM).features, found)
        return tables.Rows(tables.node_ids(data), data.labels, found, spreads)

    def _blend_for(self, labelled: int, nodes: int) -> Blend:
        usual = len(self.arrays["known"]) / self.data["nodes"]
        if labelled >= _FEWEST_LABELS * usual * nodes or WITHOUT_LABELS not in self.blends:
            return self.blends[WITH_LABELS]
        score = self.summary["score_without_labels"]
        _logger.warning(
            "%s of %s nodes have labels, and %.0f %% had in training. So only the models that read "
            "no labels are used, whose expected score is %s.",
            *(f"{labelled:,}", f"{nodes:,}", 100 * usual),
            "not known" if score is None else f"{score:.4g}",
        )
        return self.blends[WITHOUT_LABELS]

    def _checked(self, data: Dataset) -> Dataset:
        """Another graph, with labels that mean what those of training did."""
        names, fix = list(self.data["class_names"]), sources.ENCODE_ALIKE
        if (width := data.features.shape[1]) != self.data["features"]:
            raise InputError(
                f"{data.name} has {width:,} features, and the predictor was fitted on "
                f"{self.data['features']:,}. {fix}"
            )
        sources.check_encoding(data, self.encoding)
        if not data.is_labelled.any():
            shape = data.graph.num_nodes, *self.target.objective.target_shape(len(names))
            labels = np.full(shape, np.nan if self.target.scale else np.int32(UNLABELLED))
            return dataclasses.replace(data, labels=labels, num_classes=self.target.num_classes)
        is_alike = data.task == self.target.task and data.num_classes <= len(names)
        is_named_alike = list(data.class_names) == names[: len(data.class_names)]
        if not is_alike or not (is_named_alike or self.target.scale):
            raise InputError(f"{data.name} has other classes than those of training. {fix}")
        return dataclasses.replace(data, num_classes=self.target.num_classes)
