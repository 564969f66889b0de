"""What `fit` makes: an ensemble that gives calibrated predictions, on its graph or on another."""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jgcn.data import Dataset
from jgcn.data.dataset import UNLABELLED, held_features, quick_fingerprint, replaced
from jgcn.errors import InputError
from jgcn.prediction import sources, tables
from jgcn.prediction.members import PRIOR, Blend, Member
from jgcn.prediction.preprocessing import Preprocessing
from jgcn.prediction.target import Target, conformal_bound
from jgcn.settings import COVERAGE

WITH_LABELS, WITHOUT_LABELS = "with labels", "without labels"
# Below this part of the share of labelled nodes in training, what spreads labels is not trusted.
_FEWEST_LABELS = 0.25
_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """Use `predict`, `leaderboard`, `expected_score` and `encoding`. The rest may change.

    Attributes:
        target: what it predicts.
        data: of the graph of training: `name`, `fingerprint`, `features`, `class_names`,
            `encoding`, and `source`, the data flags if there were any.
        coverage: of its sets and intervals.
        members: by run id.
        preprocessing: by name.
        blends: `WITH_LABELS`, and `WITHOUT_LABELS` for a graph that has few or none.
        arrays: `prior`; and of the graph of training, `ids`, `labels`, `estimates`, and `known`,
            the nodes whose labels it draws on.
        summary: what the report shows, as plain JSON values.
    """

    target: Target
    data: dict[str, Any]
    coverage: float
    members: Mapping[str, Member]
    preprocessing: Mapping[str, Preprocessing]
    blends: Mapping[str, Blend]
    arrays: dict[str, np.ndarray]
    summary: dict[str, Any]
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
    def expected_score(self) -> float:
        """On nodes like the labelled ones."""
        return self.summary["expected_score"]

    @property
    def encoding(self) -> dict[str, Any]:
        """Give it to `load_dataset`, so that another graph's columns become the same features."""
        return self.data["encoding"]

    def predict(self, data: Dataset | None = None, coverage: float | None = None) -> pd.DataFrame:
        """Returns a row per node, as in `predictions.csv`.

        Args:
            data: by default the graph of training. On another, it draws on all known labels.
            coverage: of the sets or intervals, in place of that given to `fit`.
        """
        coverage = COVERAGE.parse("coverage", self.coverage if coverage is None else coverage)
        blend = self.blends[WITH_LABELS]
        if data is None:
            ids, labels, estimates = (self.arrays[name] for name in ("ids", "labels", "estimates"))
        else:
            known = self.arrays["known"]
            if quick_fingerprint(data) != self.data["fingerprint"]:
                data = self._checked(data)
                known = np.flatnonzero(data.is_labelled)
                blend = self._blend_for(len(known), data.graph.num_nodes)
            ids, labels = tables.node_ids(data), data.labels
            estimates = self.combined(blend, data, known, self._estimator(data, known))
        if math.isinf(bound := conformal_bound(blend.residuals, coverage)):
            _logger.warning(
                "%d held-out labels are too few to vouch for a coverage of %s, so no answer is "
                "ruled out. Label more nodes, or lower the coverage.",
                *(len(blend.residuals), coverage),
            )
        names = self.data["class_names"]
        return tables.fitted_table(self.target, names, ids, labels, estimates, blend.offsets, bound)

    def combined(
        self, blend: Blend, data: Dataset, known: np.ndarray, estimates: Callable[[str], np.ndarray]
    ) -> np.ndarray:
        """`estimates` gives a member's, by its run id."""
        found = {p.source: estimates(p.source) for p in blend.parts if p.source != PRIOR}
        found[PRIOR] = np.tile(self.arrays["prior"], (data.graph.num_nodes, 1))
        return blend.combine(self.target, found, data, known)

    def _estimator(self, data: Dataset, known: np.ndarray) -> Callable[[str], np.ndarray]:
        forms = self.preprocessing
        in_form = functools.cache(lambda name: replaced(data, features=forms[name].apply(data)))

        def estimates(run_id: str) -> np.ndarray:
            member = self.members[run_id]
            return member.estimates(self.target, in_form(member.features), known, self._programs)

        return estimates

    def _blend_for(self, labelled: int, nodes: int) -> Blend:
        usual = len(self.arrays["known"]) / len(self.arrays["ids"])
        if labelled >= _FEWEST_LABELS * usual * nodes or WITHOUT_LABELS not in self.blends:
            return self.blends[WITH_LABELS]
        _logger.warning(
            "%s of %s nodes have labels, and %.0f %% had in training. So only the models that read "
            "no labels are used, whose expected score is %.4g.",
            *(f"{labelled:,}", f"{nodes:,}", 100 * usual, self.summary["score_without_labels"]),
        )
        return self.blends[WITHOUT_LABELS]

    def _checked(self, data: Dataset) -> Dataset:
        """Another graph, with labels that mean what those of training did."""
        names, fix = list(self.data["class_names"]), sources.ENCODE_ALIKE
        if (width := held_features(data).shape[1]) != self.data["features"]:
            raise InputError(
                f"{data.name} has {width:,} features, and the predictor was fitted on "
                f"{self.data['features']:,}. {fix}"
            )
        sources.check_encoding(data, self.encoding)
        if not data.is_labelled.any():
            like = self.arrays["labels"]
            shape, none = (data.graph.num_nodes, *like.shape[1:]), UNLABELLED
            labels = np.full(shape, np.nan if self.target.scale else none, like.dtype)
            return replaced(data, labels=labels, num_classes=self.target.num_classes)
        is_alike = data.task == self.target.task and data.num_classes <= len(names)
        is_named_alike = list(data.class_names) == names[: len(data.class_names)]
        if not is_alike or not (is_named_alike or self.target.scale):
            raise InputError(f"{data.name} has other classes than those of training. {fix}")
        return replaced(data, num_classes=self.target.num_classes)
