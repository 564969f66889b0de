"""Compiles a sweep's programs for accelerators that need not exist, to see whether they fit."""

import concurrent.futures
import logging
from collections.abc import Sequence
from typing import NamedTuple

import jax

from jgcn.common.capacity import cores
from jgcn.common.errors import InputError
from jgcn.data.catalogue import Shape
from jgcn.distributed import memory, placeholders
from jgcn.distributed.devices import Hardware
from jgcn.distributed.targets import devices_of
from jgcn.results.run import Run
from jgcn.sweep.batch import Batch
from jgcn.sweep.execution import Execution
from jgcn.sweep.plan import Plan, job_share, make_plan
from jgcn.sweep.programs import Programs, check_steps, operators_of, with_metric, with_shapes_for

_logger = logging.getLogger(__name__)


class Fit(NamedTuple):
    """A target's plan, and each program's bytes per chip: None where the compiler refused it."""

    hardware: Hardware
    plan: Plan
    capacity: int
    needs: dict[str, int | None]

    def fits(self, program: str) -> bool:
        needed = self.needs[program]
        return needed is not None and needed <= self.plan.budget

    def describe(self) -> str:
        def size(batch: Batch) -> str:
            needed = self.needs[batch.program]
            found = f"{memory.format_bytes(needed)} per chip, " if needed else ""
            return found + ("fits" if self.fits(batch.program) else "DOES NOT FIT")

        each = memory.format_bytes(self.capacity)
        return (
            f"{self.plan.describe(size)}\nCompiled for {self.hardware.describe()}, of {each} each."
        )


def compile_for(target: str, runs: Sequence[Run], shape: Shape, execution: Execution) -> Fit:
    """Plans as a job on the target's devices would, and compiles each program."""
    if execution.implementation == "cusparse":
        raise InputError("cuSPARSE needs a real GPU even to compile. Leave out --implementation.")
    devices, capacity = devices_of(target)
    hardware = Hardware.of(
        devices[0].platform,
        devices,
        int(memory.USABLE * capacity),
        execution.graph_shards,
        execution.memory_limit,
    )
    runs = [with_metric(run, shape.task) for run in runs]
    for run in runs:
        check_steps(run, shape, execution)
    precision, group = runs[0].settings["precision"], hardware.groups_by_host[0][0]
    plan = make_plan(job_share(runs, execution), shape, execution, hardware)
    programs, batches = Programs(shape, execution), {b.program: b for b in plan.batches}

    def measure(batch: Batch) -> int | None:
        _logger.info("Compiling %s of depth %d.", batch.runs[0].model, batch.depth)
        try:
            with jax.enable_x64(precision == "float64"):
                how = precision, execution.implementation, operators_of(batch.runs[0])
                data = placeholders.data_shapes(shape, group, *how)
                return programs.measured_bytes(batch, with_shapes_for(batch, data, shape, group))
        except Exception as error:  # A user's model may fail in any way.
            cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
            raise InputError(f"{batch.runs[0].model} does not compile: {cause}") from error

    pool = concurrent.futures.ThreadPoolExecutor(min(cores(), 4))
    try:
        needs = dict(zip(batches, pool.map(measure, batches.values()), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return Fit(hardware, plan, capacity, needs)
