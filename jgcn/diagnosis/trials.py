"""One stability measurement: a model, trained on a split and on copies with a node exchanged."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgcn import theory
from jgcn.common.errors import InputError
from jgcn.data import Dataset, Split
from jgcn.diagnosis import binary
from jgcn.models import registry
from jgcn.ops.hashing import hash_key
from jgcn.results.run import Run
from jgcn.theory.bounds import THEOREM_MODELS
from jgcn.theory.stability import Stability
from jgcn.training import optimizers
from jgcn.training.config import TrainConfig
from jgcn.training.device_data import DeviceData
from jgcn.training.objectives.base import objective_for

THEOREM, PRACTICAL = "theorem", "practical"
THEOREM_SETTINGS = (
    *("depth", "width", "seed", "epochs", "learning_rate", "precision"),
    *("propagation_weight", "kernel_weight"),
)


@dataclasses.dataclass(frozen=True)
class Trial:
    """All that a measurement depends on, but for the data."""

    setting: str
    model: str
    settings: dict[str, Any]
    num_swaps: int
    margin: float

    @classmethod
    def of(cls, setting: str, run: Run, num_swaps: int, margin: float) -> Trial:
        """Drops the settings that the theorem has no place for, such as dropout."""
        kept = {
            k: v for k, v in run.settings.items() if setting == PRACTICAL or k in THEOREM_SETTINGS
        }
        return cls(setting, run.model, kept, num_swaps, float(margin))

    def mixing(self) -> dict[str, Any]:
        """α and β, where the model has them as constants."""
        pairs = ("propagation_weight", "propagation_weight"), ("beta", "kernel_weight")
        return {
            name: self.settings[own] for name, own in pairs if self.settings.get(own) is not None
        }

    def __str__(self) -> str:
        return f"{self.model} of depth {self.settings['depth']} in the {self.setting} setting"


def held_out(split: Split) -> np.ndarray:
    return split.test if len(split.test) else split.valid


def measure(trial: Trial, dataset: Dataset) -> dict[str, Any]:
    """Returns lists with an entry before training and one after each epoch, and two facts."""
    split = dataset.splits[trial.settings["seed"] % len(dataset.splits)]
    wide = trial.settings["precision"] == "float64"
    with jax.enable_x64(wide):
        how = _in_theorem if trial.setting == THEOREM else _in_practice
        measured, epsilon, applies = how(trial, dataset, split, np.float64 if wide else np.float32)
        measured = jax.device_get(measured)
    # A run that diverges has changes of NaN, which the maximum passes on.
    curves = {
        "largest_change": measured.changes.max(axis=-1),
        "log10_epsilon": epsilon,
        "gap": measured.test_loss - measured.train_loss,
        "train_loss": measured.train_loss,
        "test_loss": measured.test_loss,
        "train_error": measured.train_error,
        "test_error": measured.test_error,
    }
    return {
        "swaps": len(measured.swaps),
        "bound_applies": applies,
        "curves": {
            name: np.asarray(values, float).tolist()
            for name, values in curves.items()
            if values is not None
        },
    }


def _in_theorem(
    trial: Trial, dataset: Dataset, split: Split, dtype: Any
) -> tuple[Stability, Any, bool]:
    settings, graph = trial.settings, dataset.graph
    x = binary.narrowed(dataset.features, settings["width"]).astype(dtype)
    model = theory.TheoremModel(trial.model, settings["depth"], settings["width"], **trial.mixing())
    start, key = jax.random.split(hash_key(settings["seed"]))
    found = theory.theorem_stability(
        model,
        jax.jit(model.init)(start, graph, x),
        graph,
        x,
        binary.two_classes(dataset)[0],
        split.train,
        held_out(split),
        learning_rate=settings["learning_rate"],
        epochs=settings["epochs"],
        key=key,
        num_swaps=trial.num_swaps,
        margin=trial.margin,
    )
    usual_graph = graph.operator.symmetric and graph.normalization == "symmetric"
    applies = usual_graph and np.asarray(found.head_norm)[-1] <= 1
    return found.measured, found.bound.log10_epsilon, bool(applies)


def _in_practice(
    trial: Trial, dataset: Dataset, split: Split, dtype: Any
) -> tuple[Stability, Any, bool]:
    settings, labels, classes = trial.settings, dataset.labels, dataset.num_classes
    if not objective_for(dataset.task).one_class_per_node:
        labels, classes = binary.two_classes(dataset)[0], 2
    model = Run(trial.model, settings).build(classes)
    graph, x, *_ = DeviceData.for_platform(dataset, settings["precision"], model).scored
    start, key = jax.random.split(hash_key(settings["seed"]))
    covered = trial.model in THEOREM_MODELS
    try:
        variables = jax.jit(model.init, static_argnums=3)(start, graph, x, False)
        measured = theory.measure_stability(
            model,
            variables,
            graph,
            x,
            labels,
            split.train,
            held_out(split),
            optimizer=optimizers.Optimizer(model, TrainConfig.of(settings, dtype)).descent(),
            epochs=settings["epochs"],
            key=key,
            num_swaps=trial.num_swaps,
            monitor=_weight_norm if covered else None,
        )
    except Exception as error:  # A user's model may fail in any way.
        if registry.is_built_in(type(model)):
            raise
        text = next(iter(str(error).strip().splitlines()), "")
        raise InputError(
            f"{trial.model} failed: {type(error).__name__}: {text}. Mend that and run the same "
            "command again; the finished measurements are kept."
        ) from error
    if not covered:
        return measured, None, False
    constants = jax.jit(lambda graph, x: theory.bound_constants(graph, x, []))(graph, x)
    bound = theory.stability_bound(
        trial.model,
        constants._replace(weight_norm=measured.peaks),
        depth=settings["depth"],
        learning_rate=settings["learning_rate"],
        steps=np.arange(settings["epochs"] + 1),
        num_train=len(split.train),
        margin=trial.margin,
        **trial.mixing(),
    )
    return measured, bound.log10_epsilon, False


def _weight_norm(params: Mapping[str, Any]) -> jax.Array:
    """B_w over every kernel, with the stem's and the head's."""
    return jnp.max(theory.lambda_w({"all": params}))
