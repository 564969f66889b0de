"""Training one run, running a sweep and loading a trained run, from Python."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from jgcn import options
from jgcn.data import Dataset
from jgcn.errors import InputError, check_choice
from jgcn.models import registry
from jgcn.models.base import GraphModel
from jgcn.sweep import records
from jgcn.sweep.execution import Execution
from jgcn.sweep.folder import ResultFolder
from jgcn.sweep.grid import Grid, Run
from jgcn.sweep.ledger import check_settings
from jgcn.sweep.program import Inputs, Program
from jgcn.sweep.results import Results
from jgcn.sweep.runner import Sweep
from jgcn.training.recipe import Hyper, Recipe
from jgcn.training.task import Task

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class TrainedRun:
    """A model with the variables of its selected epoch: call `model.apply(variables, graph, x)`.

    Attributes:
        model: the Flax module.
        variables: its variables, as NumPy arrays.
        settings: how it was trained.
        result: `status`, `epochs`, `best_epoch`, `train_score`, `valid_score`, `test_score`, …
        curves: per epoch, `train_loss`, `valid_loss`, `train_score` and `valid_score` in evaluation
            mode after the step, and `step_loss` in training mode before it.
    """

    model: nn.Module
    variables: dict[str, Any]
    settings: dict[str, Any]
    result: dict[str, Any]
    curves: dict[str, np.ndarray]


def train(model: nn.Module, dataset: Dataset, seed: int = 0, **settings: Any) -> TrainedRun:
    """Trains one model, exactly as a sweep would.

    Args:
        model: a module whose `num_classes` is the data's.
        dataset: the data. The seed also picks the split, if it has several.
        seed: of the initialisation and of dropout.
        **settings: training settings, named as the flags are: `epochs`, `learning_rate`,
            `weight_decay`, `patience`, `select`, `metric`, …

    >>> import jgcn
    >>> data = jgcn.load_dataset("csbm:nodes=200:features=16")
    >>> train(jgcn.GCN(depth=2, width=16, num_classes=2), data, epochs=20).result["status"]
    'done'
    """
    chosen = {name: setting.default for name, setting in options.TRAINING_SETTINGS.items()}
    for name, value in settings.items():
        check_choice("training setting", name, options.TRAINING_SETTINGS)
        chosen[name] = options.parse(name, value)
    chosen = check_settings(chosen | {"seed": options.parse("seed", seed)}, dataset)
    if model.num_classes != dataset.num_classes:
        raise InputError(f"{dataset.name} needs a model with num_classes={dataset.num_classes}.")
    dtype = jax.dtypes.canonicalize_dtype(
        np.float64
        if np.dtype(getattr(model, "param_dtype", "float32")) == np.float64
        else np.float32
    )
    task = Task.from_dataset(dataset, dtype, isinstance(model, GraphModel))
    program = Program(lambda: model, Recipe.of(chosen), size=1)
    (last,) = program.train(task, [Inputs(Hyper.of(chosen, dtype), {})])
    result = records.result_record(last, chosen["metric"])
    return TrainedRun(model, records.kept_variables(last), chosen, result, last.curves())


def run_sweep(
    dataset: Dataset,
    models: str | Iterable[str],
    depths: Iterable[int],
    *,
    num_seeds: int = 3,
    first_seed: int = 0,
    precision: str = "float32",
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Trains models × depths × settings × seeds, and returns a row per run, as in `runs.csv`.

    Args:
        dataset: the data.
        models: as `--models` takes them: "gcn,gcnii:propagation_weight=0.8/0.9", or a list.
        depths: the depths.
        num_seeds: the seeds of each configuration.
        first_seed: where the seeds start.
        precision: "float32", "float64" or "bfloat16".
        out: a result folder. Runs that it holds are not trained again, and those that were
            interrupted carry on. By default no file is written.
        **settings: named as the flags are. Those of a run, such as `dropout` or `learning_rate`,
            take a value or a list. `batching`, `implementation`, `remat`, `workers`,
            `memory_limit`, `track`, `track_every`, `checkpoint_every`, `graph_shards`, `job` and
            `tensorboard` say how the sweep is run.

    >>> import jgcn
    >>> data = jgcn.load_dataset("csbm:nodes=200:features=16")
    >>> len(run_sweep(data, "dgcn", [4], num_seeds=2, learning_rate=[0.01, 0.1], epochs=5))
    4
    """
    how = {
        f.name: settings.pop(f.name) for f in dataclasses.fields(Execution) if f.name in settings
    }
    names = models.split(",") if isinstance(models, str) else models
    grid = Grid(names, depths, settings, range(first_seed, first_seed + num_seeds), precision)
    sweep = Sweep(
        dataset, grid.runs(), Execution(**how), None if out is None else ResultFolder(out)
    )
    sweep.check_memory()
    return sweep.run().runs


def load_run(folder: str | os.PathLike[str], run_id: str | None = None) -> TrainedRun:
    """Loads a run from a result folder.

    By default that is the best seed of the best configuration, both by validation score.
    """
    results = Results.load([folder], all_runs=run_id is not None)
    return restore(results, run_id or results.best_runs()[0]["run_id"])


def restore(results: Results, run_id: str) -> TrainedRun:
    record = results.records.get(run_id)
    if record is None or record["result"]["status"] != "done":
        raise InputError(f"There is no finished run {run_id!r}. Take a run_id from runs.csv.")
    if registry.model_version(record["model"]) != record["model_version"]:
        raise InputError(
            f"The code of {record['model']} has changed since run {run_id} was trained. Restore "
            "that code, or run the sweep again."
        )
    model = Run(record["model"], record["settings"]).build(
        results.datasets[record["data"]]["classes"]
    )
    variables = unflatten_dict(results.arrays(run_id, "variables"), sep="/")
    curves = results.arrays(run_id, "curves")
    return TrainedRun(model, variables, record["settings"], record["result"], curves)
