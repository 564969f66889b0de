"""Predicting with a saved predictor, or with any result folder."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from jgcn.common.errors import InputError
from jgcn.common.storage import file_in_store
from jgcn.data import Dataset
from jgcn.results.collection import Results
from jgcn.results.folder import PREDICTOR, ResultFolder

if TYPE_CHECKING:
    import pandas as pd

    from jgcn.prediction.predictor import Predictor


def load_predictor(
    folder: str | os.PathLike[str],
    *,
    run_id: str | None = None,
    model: str | None = None,
    depth: int | None = None,
    average_seeds: bool = False,
    from_sweep: bool = False,
) -> Predictor:
    """Returns a saved predictor, or that of a result folder: its fit's, or else its best run.

    Args:
        folder: a result folder, or the file that `Predictor.save` wrote.
        run_id: a run from `runs.csv`, in place of the best by validation.
        model: takes the best run of this model or variant.
        depth: takes the best run of this depth.
        average_seeds: averages the probabilities over the run's seeds.
        from_sweep: takes a run although the folder also holds a fit, as the four above do.
    """
    from jgcn.prediction import predictor_file, sweep_runs
    from jgcn.prediction.predictor import Predictor

    if run_id and (model or depth is not None):
        raise InputError("--run_id names one run. Leave out --model and --depth.")
    is_chosen = bool(run_id or model or depth is not None or average_seeds)
    store, name = file_in_store(folder)
    if not store.is_folder(name):
        if (content := store.read(name)) is None:
            raise InputError(
                f"{folder} is not a result folder, nor a file. Give the --out of an earlier "
                "command, or a saved predictor."
            )
        if is_chosen:
            raise InputError(
                f"{folder} is one predictor. Leave out --run_id, --model, --depth and "
                "--average_seeds."
            )
        return Predictor(*predictor_file.from_bytes(str(folder), content))
    opened = ResultFolder.existing(folder)
    if opened.has(PREDICTOR):
        if not (is_chosen or from_sweep):
            return Predictor(*predictor_file.load(opened))
        if not opened.has("plan.json"):
            raise InputError(
                f"{opened.path} holds an ensemble, and no sweep. Leave out --run_id, --model, "
                "--depth, --average_seeds and --embeddings."
            )
    results = Results.load([folder], all_runs=bool(run_id))
    results.warn_of_damage()
    run_ids = sweep_runs.choose_runs(results, run_id or None, model or None, depth, average_seeds)
    return Predictor(*sweep_runs.chosen(results, run_ids), summary={})


def predict(
    folder: str | os.PathLike[str], data: Dataset | None = None, allow_shift: bool = False
) -> pd.DataFrame:
    """Returns a row per node, from the predictor that `fit` left, or else a sweep's best run.

    Args:
        folder: a result folder, or a saved predictor.
        data: loaded with the `encoding` of the training data. By default the graph of training,
            whose files are read again if a command made the folder.
        allow_shift: goes on although some columns are far from those of training.
    """
    return load_predictor(folder).predict(data, allow_shift=allow_shift)
