"""Training one run from Python."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jgcn.common.errors import InputError, check_choice
from jgcn.data import Dataset, relations
from jgcn.data.dataset import check_dataset
from jgcn.data.relations import Operators
from jgcn.models import registry
from jgcn.training import callbacks, function_checks, hop_data, probe, steps, unused
from jgcn.training.clusters import Clusters
from jgcn.training.config import SEED, TRAINING_SETTINGS, TrainConfig
from jgcn.training.device_data import DeviceData
from jgcn.training.objectives.base import objective_for
from jgcn.training.program import Inputs, Program, Training
from jgcn.training.trained import OutputRule, TrainedRun

_MOST_PROGRAMS = 16
# Each data set's latest arrays, for as long as the caller holds it.
_device_data: weakref.WeakKeyDictionary[Dataset, tuple[Any, DeviceData]] = (
    weakref.WeakKeyDictionary()
)


def train(
    model: nn.Module, dataset: Dataset, seed: int = 0, *, callback: Any = None, **settings: Any
) -> TrainedRun:
    """Trains one model, exactly as a sweep would.

    A later call with an equal model compiles nothing, whatever its seed, epochs, rate or decay.

    Args:
        model: a module whose `num_classes` is the data's. For links it may be any, and is the size
            of the two vectors whose dot product scores a pair.
        dataset: the data. The seed also picks the split, if it has several.
        seed: of the initialisation and of dropout.
        callback: is called with each `Chunk` of epochs.
        **settings: training settings, named as the flags are: `epochs`, `learning_rate`,
            `weight_decay`, `patience`, `select`, `metric`, … `optimizer` may be an optax
            transformation, and it and `loss` a function.

    >>> import jgcn
    >>> data = jgcn.load_dataset("csbm:nodes=200:features=16")
    >>> train(jgcn.GCN(depth=2, width=16, num_classes=2), data, epochs=20).result["status"]
    'done'
    """
    check_dataset("train", dataset)
    if not isinstance(model, nn.Module):
        raise InputError(
            f"train takes a Linen module, got {type(model).__name__}. For an NNX class, give "
            "jgcn.from_nnx(CLASS)(depth=…, width=…, num_classes=…)."
        )
    settings, callback = function_checks.with_names(settings, dataset), callbacks.checked(callback)
    chosen = {name: setting.default for name, setting in TRAINING_SETTINGS.items()}
    chosen |= registry.training_defaults(model)
    for name, value in settings.items():
        check_choice("training setting", name, TRAINING_SETTINGS)
        chosen[name] = TRAINING_SETTINGS[name].parse(name, value)
    objective = objective_for(dataset.task)
    chosen = objective.checked(chosen | {"seed": SEED.parse("seed", seed)}, dataset)
    if model.num_classes != dataset.num_classes and not (
        model.num_classes and dataset.task == "link"
    ):
        raise InputError(f"{dataset.name} needs a model with num_classes={dataset.num_classes}.")
    wide = np.dtype(getattr(model, "param_dtype", "float32")) == np.float64
    dtype = jax.dtypes.canonicalize_dtype(np.float64 if wide else np.float32)
    data = _on_device(dataset, dtype, model)
    steps.check(type(model).__name__, model, chosen, data.graph.num_nodes)
    if chosen["batch_size"] and not dataset.examples:
        data = data._replace(hops=hop_data.hop_data(dataset, model.depth, dtype))
    elif chosen["partitions"] > 1:
        data = data._replace(clusters=Clusters.of(data.graph, data.features, chosen["partitions"]))

    if function_checks.is_needed(chosen):
        chosen[function_checks.CODE] = function_checks.code(chosen, model, dataset)
    given = {name: [chosen[name]] for name in settings}
    unused.warn(type(model).__name__, [(model, chosen)], given)
    program = Program(lambda: model, objective, size=1)
    if (key := _what_it_computes(model, data)) is not None:
        program.cache = _compiled(key, dataset.task)
    if not program.cache:
        _warn_of_unused_fields(model)
    config = TrainConfig.of(chosen, dtype)

    def after_chunk(training: Training, count: int) -> None:
        if callback:
            (now,), names = training.snapshots(), (None, dataset.name, type(model).__name__)
            own = chosen | {"depth": getattr(model, "depth", None)}
            callback(callbacks.chunk(names, own, now, now.epoch - count, training.ended[0]))

    (last,) = program.train(data, [Inputs(config, {})], after_chunk)
    train_nodes = dataset.splits[chosen["seed"] % len(dataset.splits)].train
    fit = OutputRule(dataset.task, config, objective.target_scale(dataset.labels[train_nodes]))
    result = last.result(chosen["metric"])
    return TrainedRun(model, last.best_variables(), chosen, result, last.curves(), fit)


@functools.lru_cache(_MOST_PROGRAMS)
def _compiled(computation: Any, task: str) -> dict[Any, Any]:
    """The `Program.cache` that all calls with these arguments share."""
    return {}


def _warn_of_unused_fields(model: nn.Module) -> None:
    given = {
        name: [value]
        for name, default in registry.model_fields(type(model)).items()
        if _is_plain(value := getattr(model, name)) and value != default
        if name not in TRAINING_SETTINGS
    }
    unused.warn(type(model).__name__, [(model, {})], given)


def _what_it_computes(model: Any, data: DeviceData) -> Any:
    """A user's model may read globals that change between two calls, so it is traced again."""
    fields = [getattr(model, field.name) for field in dataclasses.fields(model)]
    if registry.is_built_in(type(model)) and all(map(_is_plain, fields)):
        return type(model), type(model).forward, model.switches(), *fields
    roles = tuple(getattr(model, "parameter_roles", {}).items())
    digest = probe.trace_digest(model, data.graph, data.features)
    return digest and (type(model), roles, digest)


def _is_plain(value: object) -> bool:
    return isinstance(value, bool | int | float | str | type | np.dtype | None)


def _on_device(dataset: Dataset, dtype: Any, model: nn.Module) -> DeviceData:
    operators, device = Operators.of(model), str(jax.config.values["jax_default_device"])
    edges = operators.relations and relations.fingerprint(dataset.edges)
    key = dataset.fingerprint, dtype, registry.takes_sparse_input(model), device, operators, edges
    if _device_data.get(dataset, (None,))[0] != key:
        _device_data[dataset] = key, DeviceData.for_platform(dataset, dtype, model)
    return _device_data[dataset][1]
