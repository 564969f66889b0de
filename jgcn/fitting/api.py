"""Fitting a predictor from Python."""

from __future__ import annotations

import logging
import os
import time
from typing import TYPE_CHECKING, Any

from jgcn.common.settings import check_names, takes_options
from jgcn.data import Dataset
from jgcn.results.folder import ResultFolder
from jgcn.search.options import FitOptions

if TYPE_CHECKING:
    from jgcn.prediction.predictor import Predictor

_logger = logging.getLogger(__name__)


@takes_options(FitOptions)
def fit(
    data: Dataset,
    time_budget: float | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Predictor:
    """Searches for the best models of the data's labels, and returns their calibrated ensemble.

    Ctrl-C ends the search, and returns the best predictor so far.

    Args:
        data: for a graph without features, load it with `needs_features=False`.
        time_budget: in seconds. By default 600, or no limit with `max_trials`.
        out: a result folder. A search that it holds resumes, and its time counts. By default no
            file is written.
        **options
    """
    started = time.monotonic()
    from jgcn.fitting.searching import fit_into
    from jgcn.report.fit_conclusion import warnings

    check_names(FitOptions, options)
    folder = None if out is None else ResultFolder(out)
    predictor, _ = fit_into(folder, data, FitOptions(time_budget, **options), started)
    for warning in warnings(predictor.summary):
        _logger.warning("%s", warning)
    return predictor
