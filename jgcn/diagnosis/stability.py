"""Measured uniform stability beside Theorem 4's bound, over models, depths and settings."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

from jgcn.common.errors import InputError, check_choice
from jgcn.data import Dataset, limits
from jgcn.data.dataset import check_dataset, check_of_nodes
from jgcn.diagnosis import binary
from jgcn.diagnosis.trials import PRACTICAL, THEOREM, THEOREM_SETTINGS, Trial, held_out, measure
from jgcn.distributed import memory
from jgcn.distributed.devices import Hardware
from jgcn.models import registry
from jgcn.results.documents import STABILITY, plain
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run, short_hash
from jgcn.results.tables import variant_names
from jgcn.results.versions import ModelVersions, with_code
from jgcn.sweep.batch import Batch
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.resources import Resources
from jgcn.theory.bounds import THEOREM_MODELS
from jgcn.training import function_checks
from jgcn.training.config import METHODS, TRAINING_SETTINGS
from jgcn.training.objectives.base import objective_for

# Every run here takes all its steps on the plain mean loss, and none is scored or selected.
_UNUSED = ("patience", "stop_rule", "min_epochs", "select", "metric", "class_weight", "threshold")
_logger = logging.getLogger(__name__)


def compare_stability(
    dataset: Dataset,
    models: Any,
    depths: Iterable[int | str],
    *,
    setting: str | Iterable[str] = (THEOREM, PRACTICAL),
    num_swaps: int = 8,
    margin: float = 1.0,
    num_seeds: int = 1,
    first_seed: int = 0,
    precision: str = "float32",
    memory_limit: float | None = None,
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Measures how far exchanging one training node moves each model's outputs.

    Args:
        dataset: the data.
        models: as for `run_sweep`.
        depths: the depths.
        setting: "theorem" (binary labels, the ramp loss, gradient descent), "practical" (the models
            as a sweep trains them), or both.
        num_swaps: the exchanges that are sampled.
        margin: γ of the ramp loss.
        num_seeds: each seed has its own initialisation and exchanges.
        first_seed: where the seeds start.
        precision: "float32", "float64" or "bfloat16".
        memory_limit: in GB. By default what is free.
        out: a result folder for `stability.json`. What it already holds is not measured again.
        **settings: as for `run_sweep`: `width`, `learning_rate`, `epochs`, …

    Returns:
        The content of `stability.json`, whose `measurements` hold a value for each epoch.
    """
    check_dataset("stability", dataset)
    check_of_nodes("stability", dataset)
    chosen = list(dict.fromkeys(setting.split(",") if isinstance(setting, str) else setting))
    for name in chosen or [""]:
        check_choice("setting", name, (THEOREM, PRACTICAL))
    for name, value in {
        "num_swaps": num_swaps,
        "margin": margin,
        "memory_limit": memory_limit,
    }.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} must be above 0, got {value}.")
    if not dataset.splits or not all(len(s.train) and len(held_out(s)) for s in dataset.splits):
        raise InputError(f"{dataset.name} lacks training or held-out nodes. Choose a split.")
    settings = function_checks.with_names(settings, dataset)
    grid = Grid(models, depths, settings, range(first_seed, first_seed + num_seeds), precision)
    codes: dict[str, str] = {}
    runs = [with_code(run, dataset, codes) for run in grid.runs()]
    if PRACTICAL not in chosen and (idle := sorted(set(settings) - set(THEOREM_SETTINGS))):
        _logger.warning("%s has no effect in the theorem's setting.", ", ".join(idle))
    folder = None if out is None else ResultFolder(out)
    versions, fingerprint = ModelVersions(runs, dataset, folder), dataset.fingerprint
    trials = {
        short_hash([STABILITY.version, fingerprint, versions[trial.model], vars(trial)]): trial
        for trial in _trials(runs, chosen, num_swaps, margin)
    }
    stored = {key: folder and folder.read_json(f"stability/{key}.json") for key in trials}
    left = [key for key in trials if not isinstance(stored[key], dict)]
    _check_memory([trials[key] for key in left], dataset, memory_limit)
    if folder:
        folder.create()
        versions.store(folder)
    _logger.info("%s: %d of %d configurations to measure.", dataset.name, len(left), len(trials))
    for number, key in enumerate(left, start=1):
        _logger.info("Measuring %s (%d of %d).", trials[key], number, len(left))
        stored[key] = plain(measure(trials[key], dataset))
        if folder:
            folder.write_json(f"stability/{key}.json", stored[key])
    document = {
        "version": STABILITY.version,
        "dataset": dataset.name,
        "data": fingerprint,
        "notes": _notes(dataset, runs, list(trials.values())),
        "measurements": [
            description | stored[key]  # type: ignore[operator]
            for key, description in zip(trials, _descriptions([*trials.values()]), strict=True)
        ],
    }
    if folder:
        STABILITY.write(folder, document)
    return document


def _trials(
    runs: Sequence[Run], chosen: Sequence[str], num_swaps: int, margin: float
) -> list[Trial]:
    for run in runs:
        model = registry.model_class(run.model)
        if registry.takes_labels(model):
            raise InputError(f"{run.model} has no parameters, so no stability. Leave it out.")
        for name in (*_UNUSED, *METHODS):
            usual = TRAINING_SETTINGS[name].default, registry.training_defaults(model).get(name)
            if run.settings.get(name) not in (*usual, None):
                raise InputError(f"{name} plays no part in measuring stability. Leave it out.")
        if PRACTICAL not in chosen and run.model not in THEOREM_MODELS:
            raise InputError(
                f"Theorem 4 covers {', '.join(THEOREM_MODELS)}, and not {run.model}. Measure that "
                "with --setting=practical."
            )
    return [
        Trial.of(setting, run, num_swaps, margin)
        for setting in chosen
        for run in runs
        if setting == PRACTICAL or run.model in THEOREM_MODELS
    ]


def _check_memory(trials: Sequence[Trial], dataset: Dataset, limit: float | None) -> None:
    """Takes each copy to need what a sweep's run of that model does."""
    hardware, resources = Hardware.here(limit=limit), Resources(dataset, Execution())
    budget, estimates = hardware.budget, resources.estimates(hardware)
    pairs = max(len(split.train) * len(held_out(split)) for split in dataset.splits)
    for trial in trials:
        if trial.setting == PRACTICAL and trial.model in THEOREM_MODELS:
            what = f"For the bound of {trial.model}, dense features"
            limits.check_dense(what, dataset.features.shape, "Use --setting=theorem.")
        copies = 1 + min(trial.num_swaps, pairs)
        run = Run(trial.model, trial.settings)
        data, each = estimates.parts(Batch((run,), (), False, None), enough=budget / copies)
        if data + each * copies > budget:
            room = (budget - data) // max(each, 1) - 1
            fix = f"Lower --num_swaps to {room}" if room > 0 else "Lower the width or the depth"
            raise InputError(
                f"{copies} copies of {trial.model} of depth {trial.settings['depth']} need about "
                f"{memory.format_bytes(data + each * copies)} at once, and "
                f"{memory.format_bytes(budget)} may be used. {fix}."
            )


def _descriptions(trials: Sequence[Trial]) -> list[dict[str, Any]]:
    """`variant` is the model's name, with the settings that tell its rows apart."""
    names: dict[int, str] = {}
    for setting in (THEOREM, PRACTICAL):
        alike = {i: vars(trial) for i, trial in enumerate(trials) if trial.setting == setting}
        names |= dict(zip(alike, variant_names([*alike.values()]), strict=True))
    return [_description(trial, names[i]) for i, trial in enumerate(trials)]


def _description(trial: Trial, variant: str) -> dict[str, Any]:
    return {
        "setting": trial.setting,
        "model": trial.model,
        "variant": variant,
        "depth": trial.settings["depth"],
        "seed": trial.settings["seed"],
        "margin": trial.margin,
        "settings": trial.settings,
    }


def _notes(dataset: Dataset, runs: Sequence[Run], trials: Sequence[Trial]) -> list[str]:
    """What was done to the data or left out, which a reader of the numbers must know."""
    notes, of_theorem = [], [trial for trial in trials if trial.setting == THEOREM]
    if merged := binary.two_classes(dataset)[1]:
        if not objective_for(dataset.task).one_class_per_node:
            notes.append(merged)
        elif of_theorem:
            notes.append(f"The theorem needs two classes. {merged}")
    if any(registry.training_defaults(registry.model_class(run.model)) for run in runs):
        notes.append("Stability is measured without DropNode or the consistency term.")
    features = dataset.features.shape[1]
    if any(trial.settings["width"] < features for trial in of_theorem):
        notes.append(
            f"Three of the theorem's models are as wide as their input. So in its setting, the "
            f"{features} features are projected on as many leading singular "
            "vectors as the width."
        )
    outside = ", ".join(dict.fromkeys(r.model for r in runs if r.model not in THEOREM_MODELS))
    if outside:
        notes.append(f"Theorem 4 gives no bound for {outside}.")
    if not all(len(split.test) for split in dataset.splits):
        notes.append("Validation nodes stand in for test nodes, of which the split has none.")
    return notes
