"""Running a sweep from Python."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import flax.linen as nn

from jgcn.data import Dataset
from jgcn.data.dataset import one_or_several
from jgcn.results import tables
from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Best, Grid
from jgcn.sweep.runner import Runner, plan_together
from jgcn.training import function_checks

if TYPE_CHECKING:
    import pandas as pd

_logger = logging.getLogger(__name__)


def run_sweep(
    dataset: Dataset | Sequence[Dataset],
    models: str | type[nn.Module] | Iterable[str | type[nn.Module]],
    depths: Iterable[int],
    *,
    num_seeds: int = 3,
    first_seed: int = 0,
    precision: str = "float32",
    out: str | os.PathLike[str] | None = None,
    best_from: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Trains models × depths × settings × seeds, and returns a row per run, as in `runs.csv`.

    Args:
        dataset: the data, or a list of data sets.
        models: as `--models` takes them: "gcn,gcnii:propagation_weight=0.8/0.9"; or a
            class; or a list of such names and classes.
        depths: the depths.
        num_seeds: the seeds of each configuration.
        first_seed: where the seeds start.
        precision: "float32", "float64" or "bfloat16".
        out: a result folder. Runs that it holds are not trained again, and those that were
            interrupted resume. By default no file is written.
        best_from: a result folder. Each model and depth takes its settings of best mean validation
            score from there, but for those that this call gives a single value.
        **settings: named as the flags are. Those of a run, such as `dropout` or `learning_rate`,
            take a value or a list. `optimizer` may be an optax transformation, and it, `loss` and
            `callback` a function. `batching`, `implementation`, `remat`, `precompute`, `workers`,
            `memory_limit`, `track`, `track_every`, `checkpoint_every`, `graph_shards`, `job` and
            `tensorboard` say how the sweep is run.

    >>> import jgcn
    >>> data = jgcn.load_dataset("csbm:nodes=200:features=16")
    >>> len(run_sweep(data, "dgcn", [4], num_seeds=2, learning_rate=[0.01, 0.1], epochs=5))
    4
    """
    datasets = one_or_several("run_sweep", dataset)
    how = {
        f.name: settings.pop(f.name) for f in dataclasses.fields(Execution) if f.name in settings
    }
    settings = function_checks.with_names(settings, datasets[0])
    grid = Grid(models, depths, settings, range(first_seed, first_seed + num_seeds), precision)
    if "track_every" in how and not how.get("track"):
        _logger.warning("track_every has no effect without track.")
    folder = None if out is None else ResultFolder(out)
    runs = (
        [grid.runs()] * len(datasets)
        if best_from is None
        else [grid.runs(best_settings(best_from, own.name)) for own in datasets]
    )
    runners, found = [Runner(own, Execution(**how), folder) for own in datasets], []
    for runner, job in zip(runners, plan_together(runners, runs, [None] * len(runs)), strict=True):
        found.append(job.run())
        runner.release()
    results = Results.joined(found)
    if results.failure:
        _logger.warning("%s", results.failure)
    if stuck := tables.with_one_answer(results.summary):
        _logger.warning("Warning: every node gets the same answer from %s.", stuck)
    return results.runs


def best_settings(folder: str | os.PathLike[str], dataset: str) -> Best:
    """Of a folder with several data sets, those on the one of this name."""
    earlier = Results.load([folder])
    earlier.warn_of_damage()
    named = [key for key, facts in earlier.datasets.items() if facts["name"] == dataset]
    earlier = earlier.on(named[0]) if len(named) == 1 else earlier
    return earlier.best_settings()
