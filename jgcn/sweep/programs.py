"""From a plan's batches to programs and their arguments."""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np

from jgcn.sweep.execution import Execution
from jgcn.sweep.plan import Batch
from jgcn.sweep.program import Inputs, Program
from jgcn.training.recipe import Hyper, Recipe
from jgcn.training.task import Task


class Programs:
    """Batches that can share a program get the same one."""

    def __init__(self, num_classes: int, execution: Execution, observe: Any = None) -> None:
        self._num_classes, self._tracking = num_classes, (observe, execution.track_every)
        self._programs: dict[str, Program] = {}
        self._shapes: dict[str, dict[str, tuple[int, ...]]] = {}

    def of(self, batch: Batch) -> Program:
        run = batch.runs[0]
        build = functools.partial(
            run.build, self._num_classes, depth=batch.depth, remat=batch.remat
        )
        new = Program(build, Recipe.of(run.settings), len(batch.runs), *self._tracking)
        return self._programs.setdefault(batch.program, new)

    def own_shapes(self, batch: Batch, index: int, task: Task) -> dict[str, tuple[int, ...]]:
        """The shapes that a run's snapshot has when the run is trained alone."""
        alone = dataclasses.replace(batch, runs=(batch.runs[index],))
        if alone.program not in self._shapes:
            self._shapes[alone.program] = self.of(alone).state_shapes(task, inputs(alone)[0])
        return self._shapes[alone.program]

    def measured_bytes(self, batch: Batch, task: Task) -> int | None:
        """A batch's memory on each device, data included. None if the compiler finds no room."""
        try:
            found: Any = self.of(batch).compiled_ahead(task, inputs(batch)).memory_analysis()
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" in str(error):
                return None
            raise
        arrays = jax.tree.leaves(task)  # The program's own count leaves out those it does not read.
        data = sum(math.prod(a.sharding.shard_shape(a.shape)) * a.dtype.itemsize for a in arrays)
        return data + found.temp_size_in_bytes + 2 * found.output_size_in_bytes


def inputs(batch: Batch) -> list[Inputs]:
    found = []
    for run in batch.runs:
        dtype = np.float64 if run.settings["precision"] == "float64" else np.float32
        fields: dict[str, Any] = {n: np.asarray(run.settings[n], dtype) for n in batch.traced}
        if batch.padded:
            fields["active_depth"] = np.int32(run.settings["depth"])
        found.append(Inputs(Hyper.of(run.settings, dtype), fields))
    return found
