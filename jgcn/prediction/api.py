"""Predicting from Python, with any result folder."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import jax

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.prediction import predict as runs
from jgcn.prediction import sources
from jgcn.results.collection import Results
from jgcn.results.folder import PREDICTOR, ResultFolder

if TYPE_CHECKING:
    import pandas as pd


def predict(
    folder: str | os.PathLike[str], data: Dataset | None = None, allow_shift: bool = False
) -> pd.DataFrame:
    """Returns a row per node, from the predictor that `fit` left, or else a sweep's best run.

    Args:
        folder: a result folder.
        data: loaded with the `encoding` of the training data. By default the graph of training,
            whose files are read again if a command made the folder.
        allow_shift: goes on although some columns are far from those of training.
    """
    from jgcn.prediction import predictor_file, tables

    if (opened := ResultFolder.existing(folder)).has(PREDICTOR):
        predictor = predictor_file.load(opened)
        if data is None and (trained := predictor.data)["source"]:
            data = sources.load(sources.stored_source(trained, {}), trained, of_fit=True)
        return predictor.predict(data, allow_shift=allow_shift)
    results = Results.load([folder])
    results.warn_of_damage()
    record = results.records[runs.choose_runs(results)[0]]
    trained = results.datasets[record["data"]]
    with jax.enable_x64(record["settings"]["precision"] == "float64"):
        if data is None:
            if not trained.get("source"):
                raise InputError(f"{folder} does not say where its graph is. Pass it as `data`.")
            data = sources.load(sources.stored_source(trained, {}), trained)
        sources.check_encoding(data, trained["encoding"])
        found = runs.predict(results, [record["run_id"]], data, allow_shift)
    return tables.run_table(data, trained["class_names"], found)
