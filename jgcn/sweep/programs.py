"""From a plan's batches to programs and their arguments."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np

from jgcn.data.catalogue import Shape
from jgcn.data.relations import Operators
from jgcn.distributed import memory, placeholders
from jgcn.distributed.devices import DeviceGroup
from jgcn.models import registry
from jgcn.results.run import Run
from jgcn.sweep import precomputing
from jgcn.sweep.batch import Batch
from jgcn.sweep.execution import Execution
from jgcn.training import steps
from jgcn.training.device_data import DeviceData
from jgcn.training.objectives.base import objective_for
from jgcn.training.program import Inputs, Program, large_functions


class Programs:
    """Batches that can share a program get the same one."""

    def __init__(self, shape: Shape, execution: Execution, observe: Any = None) -> None:
        self._shape, self._tracking = shape, (observe, execution.track_every)
        self._execution = execution
        self._programs: dict[str, Program] = {}
        self._shapes: dict[str, dict[str, tuple[int, ...]]] = {}

    def of(self, batch: Batch) -> Program:
        run = batch.runs[0]
        build = functools.partial(
            run.build, self._shape.classes, depth=batch.depth, remat=batch.remat
        )
        new = Program(build, objective_for(self._shape.task), len(batch.runs), *self._tracking)
        return self._programs.setdefault(batch.program, new)

    def own_shapes(self, batch: Batch, index: int, data: DeviceData) -> dict[str, tuple[int, ...]]:
        """The shapes that a run's snapshot has when the run is trained alone."""
        alone = dataclasses.replace(batch, runs=(batch.runs[index],), shared_depth=0)
        if alone.program not in self._shapes:
            self._shapes[alone.program] = self.of(alone).state_shapes(data, inputs(alone)[0])
        return self._shapes[alone.program]

    def measured_bytes(self, batch: Batch, data: DeviceData) -> int | None:
        """A batch's memory on each device, data included. None if the compiler finds no room."""
        try:
            found: list[Any] = [
                self.of(batch).compiled_ahead(data, inputs(batch), name).memory_analysis()
                for name in large_functions(data)
            ]
        except jax.errors.JaxRuntimeError as error:
            if memory.is_exhausted(error):
                return None
            raise
        own = max(one.temp_size_in_bytes + 2 * one.output_size_in_bytes for one in found)
        return self.data_bytes(batch, data) + own

    def data_bytes(self, batch: Batch, data: DeviceData) -> int:
        """Hops that are mapped from disk do not count."""
        device = next(iter(jax.tree.leaves(data.splits)[0].sharding.device_set))
        table = self._shape, batch.hops, batch.runs[0].settings["precision"], self._execution
        if batch.hops and device.platform == "cpu" and precomputing.outgrows_memory(*table):
            return held_bytes(data._replace(hops=None))
        return held_bytes(data)


def held_bytes(data: Any) -> int:
    """On each device. A program's own count leaves out the arrays that it does not read."""
    arrays = jax.tree.leaves(data)
    return sum(math.prod(a.sharding.shard_shape(a.shape)) * a.dtype.itemsize for a in arrays)


def operators_of(run: Run) -> Operators:
    return Operators.of(registry.model_class(run.model), run.settings)


def with_shapes_for(batch: Batch, data: DeviceData, shape: Shape, group: DeviceGroup) -> DeviceData:
    """With the shapes of the hops or the clusters that the batch trains on. Neither is made."""
    if batch.hops:
        precision = batch.runs[0].settings["precision"]
        return data._replace(hops=placeholders.hop_shapes(shape, group, precision, batch.hops))
    if batch.partitions > 1:
        return data._replace(clusters=placeholders.cluster_shapes(group, data, batch.partitions))
    return data


def check_steps(run: Run, shape: Shape, execution: Execution) -> None:
    if run.settings.keys() & {"batch_size", "partitions", "partitions_per_step", "predicts"}:
        model = run.sample_model()
        steps.check(run.model, model, run.settings, shape.nodes, execution.graph_shards)


def with_metric(run: Run, task: str) -> Run:
    """For a run that has not been checked against data, which would have given it one."""
    metric = run.settings.get("metric") or objective_for(task).default_metric
    return Run(run.model, {**run.settings, "metric": metric})


def inputs(batch: Batch) -> list[Inputs]:
    found = []
    for run in batch.runs:
        fields: dict[str, Any] = {n: np.asarray(run.settings[n], run.dtype) for n in batch.traced}
        if batch.padded:
            fields["active_depth"] = np.int32(run.settings["depth"])
        found.append(Inputs(run.config(), fields))
    return found
