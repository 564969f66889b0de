"""Looks inside a model before and after training: its layers, gradients and response to noise."""

import concurrent.futures
import dataclasses
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgcn import theory
from jgcn.common.capacity import cores
from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.graph import SparseMatrix
from jgcn.models import registry
from jgcn.models.inspection import layer_kernels
from jgcn.models.roles import role_of
from jgcn.ops.hashing import hash_key
from jgcn.results import model_checks
from jgcn.results.collection import Results
from jgcn.results.documents import plain
from jgcn.results.run import Run, short_hash
from jgcn.sweep.execution import Execution
from jgcn.sweep.job import OnProgress
from jgcn.training import compiling
from jgcn.training.device_data import DeviceData
from jgcn.training.objectives.base import objective_for
from jgcn.training.trainer import Trainer, TrainState

STAGES = ("before", "after")
_VERSION = 2  # Raise it when a measure changes, so that stored examinations are made again.
_OF_STATES = ("relative_subspace_distance", "mad_neighbors", "effective_rank")
_MOST_CELLS_AT_ONCE = 2**26  # Of features and hidden states, over all that is being examined.
_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Examination:
    """Medians over seeds, each by stage. What a model does not allow is absent.

    Attributes:
        gradient: the root mean square gradient of the first weights that the features meet.
        roughness: the mean cosine distance between neighbours' responses to noise on the features.
        layers: by measure and stage, a value for each layer.
        edgeless_score: the mean validation score after training, on the graph without its edges.
    """

    gradient: dict[str, float]
    roughness: dict[str, float]
    layers: dict[str, dict[str, list[float]]]
    edgeless_score: float | None


def examine_all(
    dataset: Dataset,
    results: Results,
    configurations: Sequence[Sequence[Mapping[str, Any]]],
    execution: Execution,
    on_progress: OnProgress,
) -> list[Examination]:
    """On a small graph most of the time goes to compiling, so each core takes a configuration."""
    settings = [records[0]["settings"] for records in configurations]
    units = max((one["depth"] * one["width"] for one in settings), default=0)
    cells = dataset.graph.num_nodes * (units + dataset.features.shape[1])
    workers = min(execution.workers or cores(), max(_MOST_CELLS_AT_ONCE // max(cells, 1), 1))
    for records in configurations:
        model_checks.require_unchanged(records[0])
    pool = concurrent.futures.ThreadPoolExecutor(workers)
    try:
        futures = [
            pool.submit(_stored, dataset, results, records, execution.implementation)
            for records in configurations
        ]
        for ended, _ in enumerate(concurrent.futures.as_completed(futures), start=1):
            on_progress(ended / len(futures), ended, len(futures))
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _stored(
    dataset: Dataset, results: Results, records: Sequence[Mapping[str, Any]], implementation: str
) -> Examination:
    """Examines the finished runs of one configuration, unless their folder has the answer."""
    ids = [record["run_id"] for record in records]
    name = f"examined/{short_hash([_VERSION, records[0]['model_version'], ids])}.json"
    folder = results.folders[ids[0]]
    stored = folder.read_json(name)
    if not isinstance(stored, dict):
        stored = plain(dataclasses.asdict(_examine(dataset, results, records, implementation)))
        folder.write_json(name, stored)
    # JSON has None for a value that is not finite.
    restored = jax.tree.map(
        lambda v: math.nan if v is None else v, stored, is_leaf=lambda v: v is None
    )
    layers = {n: {s: restored["layers"][n][s] for s in STAGES} for n in stored["layers"]}
    return Examination(
        restored["gradient"], restored["roughness"], layers, stored["edgeless_score"]
    )


def _examine(
    dataset: Dataset, results: Results, records: Sequence[Mapping[str, Any]], implementation: str
) -> Examination:
    name, settings = records[0]["model"], records[0]["settings"]
    precision, objective = settings["precision"], objective_for(dataset.task)
    model = Run(name, settings).build(dataset.num_classes, remat=True)
    start = jax.jit(lambda config, data: Trainer(model, objective, config).init(data))
    measure = jax.jit(lambda config, *rest: _measure(Trainer(model, objective, config), *rest))
    seen: dict[str, list[Any]] = {stage: [] for stage in STAGES}
    with jax.enable_x64(precision == "float64"):
        data = DeviceData.for_platform(dataset, precision, model)
        data = data._replace(graph=data.graph.with_implementation(implementation))
        subspace = theory.smooth_subspace(data.graph) if data.graph.operator.symmetric else None
        for record in records:
            trained = results.variables(record["run_id"])
            config = Run(name, record["settings"]).config()
            state = start(config, data)
            after = state._replace(variables={**state.variables, **trained})
            for stage, own in zip(STAGES, (state, after), strict=True):
                seen[stage].append(jax.device_get(measure(config, own, data, subspace)))
    pooled = {stage: jax.tree.map(_median, *found) for stage, found in seen.items()}
    scalars = [
        {stage: found[key] for stage, found in pooled.items() if key in found}
        for key in ("gradient", "roughness")
    ]
    names = [key for key in (*_OF_STATES, "gradient_norm") if key in pooled["after"]]
    layers = {key: {stage: pooled[stage][key] for stage in STAGES} for key in names}
    with jax.enable_x64(precision == "float64"):
        return Examination(scalars[0], scalars[1], layers, _edgeless(dataset, results, records))


def _edgeless(
    dataset: Dataset, results: Results, records: Sequence[Mapping[str, Any]]
) -> float | None:
    """Each node keeps its loop. None for a user's model that runs on its own edges alone."""
    runs = [Run(record["model"], record["settings"]) for record in records]
    model, objective = runs[0].build(dataset.num_classes), objective_for(dataset.task)
    bare = dataclasses.replace(dataset, edges=dataset.edges.take(slice(0)))
    score = compiling.for_few_calls(
        lambda config, *rest: Trainer(model, objective, config).evaluate(*rest)[0].valid_score
    )
    try:
        data = DeviceData.for_platform(bare, runs[0].settings["precision"], model)
        each = ({"params": {}, **results.variables(record["run_id"])} for record in records)
        found = [score(run.config(), own, data) for run, own in zip(runs, each, strict=True)]
    except Exception as error:  # A user's model may fail in any way.
        if registry.is_built_in(type(model)):
            raise
        _logger.info("%s does not run without edges: %s", runs[0].model, type(error).__name__)
        return None
    return float(np.mean(found))


def _median(*values: np.ndarray) -> Any:
    return np.median(np.asarray(values, np.float64), axis=0).tolist()


def _measure(
    trainer: Trainer, state: TrainState, data: DeviceData, subspace: Any
) -> dict[str, jax.Array]:
    model, variables, graph = trainer.model, state.variables, data.graph
    variables = {name: tree for name, tree in variables.items() if name != "intermediates"}
    data = data._replace(features=trainer.forward.features(data))
    # In training mode, as the optimiser sees it: an untrained batch norm does nothing otherwise.
    gradients, _ = jax.grad(trainer.loss, has_aux=True)(variables["params"], state, data)
    found = {}
    if first := jax.tree.leaves(_first_weights(model, gradients)):
        flat = jnp.concatenate([leaf.ravel() for leaf in first])[:, None]
        found["gradient"] = theory.gradient_norms({"first": {"kernel": flat}})[0] / len(flat) ** 0.5
    if (norms := theory.gradient_norms(gradients, model)).size:
        found["gradient_norm"] = norms
    names = [n for n in _OF_STATES if subspace is not None or not theory.MEASURES[n].spectral]
    try:
        found |= theory.layer_measures(
            model, variables, graph, data.features, names, subspace=subspace
        )
    except InputError as error:
        _logger.info("No per-layer measures: %s", error)
    try:
        found["roughness"] = theory.mean_average_distance(graph, _response(model, variables, data))
    except (TypeError, NotImplementedError):  # A custom_vjp has no forward derivative.
        _logger.info("%s has no forward derivative, so no roughness.", type(model).__name__)
    return found


def _first_weights(model: Any, gradients: Mapping[str, Any]) -> Any:
    inputs = {name: tree for name, tree in gradients.items() if role_of(model, name) == "input"}
    if kernels := layer_kernels({"all": inputs}):
        return kernels[0]
    kernels = layer_kernels(gradients, model) if gradients else []
    return kernels[:1] or gradients


def _response(model: Any, variables: Mapping[str, Any], data: DeviceData) -> jax.Array:
    """The derivative of the logits along noise on the features.

    Unlike a hidden state, it is blind to biases and covers every path to the output. So it is the
    same for neighbours just when all that reaches the output has been smoothed.
    """
    x = data.features
    sparse = isinstance(x, SparseMatrix)
    values = x.values if sparse else x

    def logits(values: jax.Array) -> jax.Array:
        return model.apply(
            variables, data.graph, x.with_values(values) if sparse else values, False
        )

    noise = jax.random.uniform(hash_key(0), values.shape, jnp.float32, -1, 1)
    return jax.jvp(logits, (values,), (noise.astype(values.dtype),))[1]
