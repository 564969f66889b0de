"""Fitting a predictor from Python."""

from __future__ import annotations

import logging
import os
import time
from typing import TYPE_CHECKING

from jgcn.data import Dataset
from jgcn.results.folder import ResultFolder
from jgcn.search.options import Options

if TYPE_CHECKING:
    from jgcn.prediction.predictor import Predictor

_logger = logging.getLogger(__name__)


def fit(
    data: Dataset,
    time_budget: float | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    metric: str | None = None,
    first_seed: int = 0,
    max_trials: int | None = None,
    use_valid_labels: bool = True,
    coverage: float = 0.9,
    workers: int | None = None,
    positive_class: str | None = None,
) -> Predictor:
    """Searches for the best models of the data's labels, and returns their calibrated ensemble.

    Ctrl-C ends the search, and returns the best predictor so far.

    Args:
        data: for a graph without features, load it with `needs_features=False`.
        time_budget: in seconds. By default 600, or no limit with `max_trials`.
        out: a result folder. A search that it holds resumes, and its time counts. By default no
            file is written.
        metric: what the search optimises. By default the data's, or one that suits rare classes.
        first_seed: of the folds and the trials. It also picks the split, if there are several.
        max_trials: the trials after the baselines. It makes the result reproducible.
        use_valid_labels: if False, the validation labels only choose, as benchmarks require.
        coverage: how often a prediction set or an interval is to hold the truth.
        workers: the trials in training at once. By default one per CPU core or accelerator.
        positive_class: of two classes, the one that the metric scores. By default the rarer.
    """
    started = time.monotonic()
    from jgcn.report.fit_conclusion import warnings
    from jgcn.search.fitting import fit_into

    options = Options(
        time_budget,
        metric,
        first_seed,
        max_trials,
        use_valid_labels,
        coverage,
        workers,
        positive_class,
    )
    predictor, _ = fit_into(None if out is None else ResultFolder(out), data, options, started)
    for warning in warnings(predictor.summary):
        _logger.warning("%s", warning)
    return predictor
