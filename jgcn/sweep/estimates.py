"""How much memory a batch needs on each of its devices, without compiling it."""

from __future__ import annotations

import dataclasses
import logging
import math
from collections.abc import Callable

import jax

from jgcn.data.catalogue import Shape
from jgcn.distributed import placeholders
from jgcn.distributed.devices import DeviceGroup
from jgcn.graph import SparseMatrix
from jgcn.models.registry import model_class, takes_labels
from jgcn.ops.segments import SMALL_CHUNK
from jgcn.results.run import Run
from jgcn.sweep.batch import Batch
from jgcn.sweep.execution import Execution
from jgcn.sweep.liveness import Liveness
from jgcn.sweep.programs import (
    Programs,
    held_bytes,
    inputs,
    operators_of,
    with_metric,
    with_shapes_for,
)
from jgcn.training.device_data import DeviceData
from jgcn.training.hop_data import table_shape
from jgcn.training.program import large_functions

# XLA orders, fuses and lays out in its own way. The tests hold this against its compilers.
_MARGIN, _SMALL_ARRAYS = 1.1, 1 << 18
_logger = logging.getLogger(__name__)


class Estimates:
    """`data` gives a run's arrays, where their form does not follow from `shape`."""

    def __init__(
        self,
        shape: Shape,
        execution: Execution,
        group: DeviceGroup,
        data: Callable[[Run], DeviceData] | None = None,
    ) -> None:
        self._shape, self._execution, self._group, self._data = shape, execution, group, data
        self._programs, self._known = Programs(shape, execution), dict[str, tuple[int, int]]()

    def of(self, batch: Batch, enough: float = 0) -> int:
        return sum(self.parts(batch, enough))

    def parts(self, batch: Batch, enough: float = 0) -> tuple[int, int]:
        """The data, and all else. Tracing takes a moment, so a loose bound serves if `enough`."""
        if (bound := self._bound(batch)) <= enough:
            return 0, bound
        if batch.program not in self._known:
            try:
                with jax.enable_x64(batch.runs[0].dtype == "float64"):
                    self._known[batch.program] = self._traced(batch)
            except Exception as error:  # A user's model may fail in any way. Training reports it.
                _logger.debug("Cannot trace %s: %s", batch.runs[0].model, error)
                self._known[batch.program] = 0, 0
        return self._known[batch.program]

    def _bound(self, batch: Batch) -> int:
        """As if each layer were as wide as the widest, and stored all that it makes."""
        shape, settings = self._shape, batch.runs[0].settings
        width = max(settings["width"], shape.features, shape.classes)
        layers = (batch.depth + 3) * batch.runs[0].config().consistency_views
        layers *= 1 + shape.operators(operators_of(batch.runs[0]).relations)
        layer = (
            4 * shape.nodes * width
            + 16 * width**2
            + 4 * shape.entries * (settings.get("heads") or 1)
        )
        data = (32 + shape.edge_features) * shape.entries
        data += 8 * shape.splits * shape.nodes * shape.classes
        data += 3 * shape.is_split_by_time * (data + layer)
        data += math.prod(table_shape(shape, batch.hops)) if batch.hops else 0
        chunks = 4 * min(SMALL_CHUNK, len(batch.runs) * shape.entries * width)
        item = 8 if batch.runs[0].dtype == "float64" else 4
        return item * (len(batch.runs) * layers * layer + data + chunks)

    def _traced(self, batch: Batch) -> tuple[int, int]:
        runs = tuple(with_metric(run, self._shape.task) for run in batch.runs)
        batch, run, group = dataclasses.replace(batch, runs=runs), runs[0], self._group
        how = run.settings["precision"], self._execution.implementation, operators_of(run)
        data = self._data(run) if self._data else placeholders.data_shapes(self._shape, group, *how)
        data = with_shapes_for(batch, data, self._shape, group)
        programs = [
            self._programs.of(batch).traced_ahead(data, inputs(batch), name).jaxpr
            for name in large_functions(data)
        ]
        platform = {"gpu": "cuda", "cpu": "cpu"}.get(group.devices[0].platform, "accelerator")
        liveness = Liveness(platform, self._shape, len(group.devices))
        own = max(map(liveness.peak, programs))
        # XLA moves copies of the data out of the epochs' loop: P's values in another order, and
        # wide dense features that are scaled for dropout, or padded for a GPU's products.
        is_read = not (
            takes_labels(model_class(run.model)) or isinstance(data.features, SparseMatrix)
        )
        if is_read and self._shape.features > 2 * run.settings["width"]:
            features = held_bytes(data.features)
            own += features * (1 if own > features else 0 if platform == "cpu" else 2)
        own += held_bytes(data.graph.weights)
        # The old state, the new, and one to be saved.
        state = sum(map(liveness.size, programs[0].out_avals))
        rest = 3 * state + int(_MARGIN * own) + _SMALL_ARRAYS
        return self._programs.data_bytes(batch, data), rest
