"""From a result folder to a model with its variables."""

import os
from collections.abc import Sequence
from typing import Any

from jgcn.common.errors import InputError
from jgcn.data.target_scale import TargetScale
from jgcn.results import model_checks
from jgcn.results.collection import Results
from jgcn.results.run import Run, short_hash
from jgcn.training.trained import OutputRule, TrainedRun


def load_run(folder: str | os.PathLike[str], run_id: str | None = None) -> TrainedRun:
    """Loads a run from a result folder, unless its model's code has changed since.

    By default that is the best seed of the best configuration, both by validation score.
    """
    results = Results.load([folder], all_runs=run_id is not None)
    results.warn_of_damage()
    return restore(results, [run_id or results.best_runs()[0]["run_id"]])[0]


def restore(results: Results, run_ids: Sequence[str]) -> list[TrainedRun]:
    runs, checked = [], set()
    for run_id in run_ids:
        record = results.records.get(run_id)
        if record is None or record["result"]["status"] != "done":
            raise InputError(f"There is no finished run {run_id!r}. Take a run_id from runs.csv.")
        code = short_hash([record["model"], record["model_version"], record.get("check")])
        if code not in checked:
            model_checks.require_unchanged(record)
            checked.add(code)
        data = results.datasets[record["data"]]
        scale = target_scale(record, data)
        arrays = results.variables(run_id), results.arrays(run_id, "curves")
        runs.append(rebuild(record, data["task"], data["classes"], scale, *arrays))
    return runs


def target_scale(record: dict[str, Any], data: dict[str, Any]) -> Any:
    """That of the split which the run trained on, as it is stored."""
    scales = data.get("target_scales", [None])
    return scales[record["settings"]["seed"] % len(scales)]


def rebuild(
    record: dict[str, Any], task: str, classes: int, scale: Any, variables: Any, curves: Any
) -> TrainedRun:
    """`scale` is a `TargetScale` as it is stored, or None."""
    run = Run(record["model"], record["settings"])
    fit = OutputRule(task, run.config(), scale and TargetScale(*scale))
    model = run.build(classes)
    return TrainedRun(model, variables, record["settings"], record["result"], curves, fit)
