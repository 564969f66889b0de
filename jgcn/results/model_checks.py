"""A stored check of what a model computes, so that edited code never passes for the old."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax

from jgcn.common.errors import InputError
from jgcn.common.settings import declared
from jgcn.data import Dataset
from jgcn.data.dataset import as_input
from jgcn.data.matrices import is_vast
from jgcn.data.relations import graph_for
from jgcn.models import registry
from jgcn.models.config import SWITCHES
from jgcn.results.comparison import VERSION, Check, agree
from jgcn.results.run import Run, model_fields, sweep_defaults
from jgcn.results.source_hash import source_version
from jgcn.training import probe
from jgcn.training.device_data import DeviceData, on_host
from jgcn.training.objectives.base import objective_for
from jgcn.training.trainer import Trainer

_MOST_PARAMETERS, _MOST_NODES, _MOST_DEPTH, _SMALL = 4_000_000, 100_000, 256, 32


def case_of(run: Run, dataset: Dataset) -> dict[str, Any]:
    """What a run's check is taken at. Runs that share a compiled program share it."""
    fields = run.fields() | {"depth": min(run.settings["depth"], _MOST_DEPTH)}
    return _case(run.model, fields, dataset.features.shape[1], dataset.num_classes)


def default_case(model: str) -> dict[str, Any]:
    """One that any two folders have in common, whatever their runs."""
    fields = {k: v for k, v in sweep_defaults(model).items() if v is not dataclasses.MISSING}
    switches = declared(registry.model_class(model)).keys() & SWITCHES
    fields = {k: v for k, v in fields.items() if k not in switches}
    return _case(model, fields | {"depth": 3}, 5, 3)


def take(
    model: str, case: Mapping[str, Any], with_training: bool = True, dataset: Dataset | None = None
) -> Check | None:
    """Returns the check, or None if the model fails on the probe's graph, or else the data's."""
    if dataset and dataset.graph.num_nodes > _MOST_NODES:
        return None
    for precision in ("float64", "float32"):
        try:
            with on_host(), jax.enable_x64(precision == "float64"):
                check = _take(model, case, precision, with_training, dataset)
        except Exception:  # A user's model may fail in any way. If it is broken, training says so.
            continue
        return None if None in check["inference"] else check  # Any code agrees on NaN.
    return None


def for_record(check: Check) -> Check:
    """The part that loading a run needs."""
    return {key: value for key, value in check.items() if key not in ("training", "defaults")}


def require_unchanged(record: Mapping[str, Any]) -> None:
    """Refuses a run whose model no longer computes what it did in evaluation mode."""
    model, check = record["model"], record.get("check")
    same_source = source_version(model) == record["model_version"].partition("+")[0]
    if not same_source or (check and not agree(check, take(model, check["case"], False))):
        raise changed_code(record)


def changed_code(record: Mapping[str, Any]) -> InputError:
    return InputError(
        f"The code of {record['model']} has changed since run {record['run_id']} was trained. "
        "Restore that code, or run the sweep again."
    )


def gives_its_losses(record: Mapping[str, Any], variables: Any, dataset: Dataset) -> bool:
    """For a run without a check: whether its variables still give its losses on its own data."""
    settings, precision = record["settings"], record["settings"]["precision"]
    run = Run(record["model"], settings)
    with jax.enable_x64(precision == "float64"):
        try:
            model = run.build(dataset.num_classes)
            data = DeviceData.for_platform(dataset, precision, model)
            trainer = Trainer(model, objective_for(dataset.task), run.config())
            scores, _ = jax.jit(trainer.evaluate)(variables, data)
        except Exception:  # As above.
            return False
    tolerance = 5e-2 if precision == "bfloat16" else 2e-3
    return all(
        math.isclose(getattr(scores, name), record["result"][name], rel_tol=tolerance, abs_tol=1e-5)
        for name in ("train_loss", "valid_loss")
        if record["result"][name] is not None
    )


def _case(name: str, fields: dict[str, Any], features: int, classes: int) -> dict[str, Any]:
    model = registry.model_class(name)
    for field in getattr(model, "traced_settings", ()):
        if isinstance(fields.get(field), float) and fields[field]:
            fields[field] = 0.25
    if registry.is_built_in(model):  # Their layers are alike at any size.
        width = math.lcm(4, fields.get("heads") or 1)
        return {"fields": fields | {"depth": 3, "width": width}, "features": 5, "classes": 3}
    return {"fields": fields, "features": features, "classes": classes}


def _take(
    name: str, case: Mapping[str, Any], precision: str, with_training: bool, dataset: Dataset | None
) -> Check:
    run, features = Run(name, {**case["fields"], "precision": precision}), case["features"]
    model, ours = run.build(case["classes"]), registry.is_built_in(registry.model_class(name))
    graph, x = probe.inputs(features, precision)
    if dataset:  # Stored checks were taken on dense features, and dropout may tell.
        sparse = registry.takes_sparse_input(model) and is_vast(dataset.features)
        graph, x = graph_for(dataset, model), as_input(dataset, precision, sparse)
    elif not ours:
        shapes = jax.tree.leaves(probe.variable_shapes(model, graph, x))
        if sum(leaf.size for leaf in shapes) > _MOST_PARAMETERS:
            model, x = model.clone(width=min(model.width, _SMALL)), x[:, :_SMALL]
    parts: dict[str, Any] = {"inference": probe.inference}
    if with_training:  # A gradient compiles slowly, and the tests hold those of our own models.
        parts["training"] = probe.training if ours else probe.learning
    summaries, tolerance = probe.summarise(model, graph, x, [*parts.values()])
    defaults = {k: repr(v) for k, v in model_fields(name).items() if v is not dataclasses.MISSING}
    defaults["parameter_roles"] = repr(dict(getattr(model, "parameter_roles", {})))
    facts = {"version": VERSION, "model": name, "case": dict(case), "tolerance": tolerance}
    return facts | {"defaults": {} if ours else defaults} | dict(zip(parts, summaries, strict=True))
