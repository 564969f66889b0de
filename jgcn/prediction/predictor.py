"""`Predictor`: what a fit or a sweep has learned, ready for its graph or another."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol

import jax
import numpy as np
import pandas as pd

from jgcn.data import Dataset
from jgcn.prediction import tables
from jgcn.prediction.training_data import TrainingData


class Model(Protocol):
    """A fit's `Ensemble`, or a sweep's `SweepRuns`. `is_own` marks the graph of training."""

    @property
    def title(self) -> str: ...

    @property
    def is_float64(self) -> bool: ...

    def table(
        self, training: TrainingData, data: Dataset, is_own: bool, coverage: float | None
    ) -> pd.DataFrame: ...

    def kept_table(self, training: TrainingData, coverage: float | None) -> pd.DataFrame | None:
        """That of the graph of training, if it can be had without that graph."""

    def embeddings(self, data: Dataset, is_own: bool) -> np.ndarray: ...


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """What `fit` and `load_predictor` return. Its fields are not public.

    Attributes:
        summary: what a fit's report shows, as plain JSON values. A sweep has none.
    """

    training: TrainingData
    model: Model
    summary: Mapping[str, Any]

    def __repr__(self) -> str:
        score = f", {self.summary['metric']} {self.expected_score}" if self.summary else ""
        return f"<Predictor for {self.training.name}: {self.model.title}{score}>"

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row per trial of a fit, as in `leaderboard.csv`."""
        return pd.DataFrame(self.summary.get("leaderboard"))

    @property
    def expected_score(self) -> float | None:
        """On the unlabelled nodes, if any. None where nothing can be known, and for a sweep."""
        return self.summary.get("expected_score")

    @property
    def standard_error(self) -> float | None:
        """Of `expected_score`, as an estimate of those nodes' own score."""
        return self.summary.get("standard_error")

    @property
    def encoding(self) -> dict[str, Any]:
        """Give it to `load_dataset`, so that another graph's columns become the same features."""
        return self.training.encoding

    def load_data(self, **options: Any) -> Dataset:
        """Loads the graph that `load_dataset`'s options name, encoded as in training.

        Without `dataset` or `edges` it is the graph of training, and they replace its options.
        """
        with jax.enable_x64(self.model.is_float64):
            return self.training.load(options)

    def predict(
        self, data: Dataset | None = None, coverage: float | None = None, allow_shift: bool = False
    ) -> pd.DataFrame:
        """Returns a row per node, as in `predictions.csv`.

        Args:
            data: by default the graph of training. On another, it draws on all known labels.
            coverage: of a fit's sets or intervals, in place of that given to `fit`.
            allow_shift: goes on although some columns are far from those of training.
        """
        if data is None and (kept := self.model.kept_table(self.training, coverage)) is not None:
            return kept
        data, is_own = self._checked(data, allow_shift)
        return self.model.table(self.training, data, is_own, coverage)

    def embeddings(self, data: Dataset | None = None, allow_shift: bool = False) -> pd.DataFrame:
        """Returns each node's id, and the output of a sweep's model with `num_classes=None`."""
        data, is_own = self._checked(data, allow_shift)
        table = pd.DataFrame(self.model.embeddings(data, is_own)[: data.num_predicted])
        table = table.add_prefix("embedding_")
        table.insert(0, "id", tables.node_ids(data))
        return table

    def _checked(self, data: Dataset | None, allow_shift: bool) -> tuple[Dataset, bool]:
        data = self.load_data() if data is None else data
        if not (is_own := self.training.is_same(data)):
            self.training.check_alike(data, allow_shift)
        return data, is_own
