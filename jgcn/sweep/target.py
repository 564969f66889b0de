"""Compiles a sweep's programs for a TPU slice that need not exist, to see whether they fit."""

import concurrent.futures
import logging
import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies

from jgcn.data.catalogue import Shape
from jgcn.errors import InputError
from jgcn.sweep import memory, placement
from jgcn.sweep.devices import Hardware, cores
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Run
from jgcn.sweep.plan import Batch, Plan, job_share, make_plan
from jgcn.sweep.programs import Programs

_logger = logging.getLogger(__name__)


class Fit(NamedTuple):
    """A plan for a slice, and each program's bytes per chip: None where the compiler refused it."""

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
    """Plans as a job on the slice would, and compiles each program. `target` is like "v5e:2x2"."""
    devices, capacity = _slice(target)
    hardware = Hardware.of("tpu", devices, int(memory.USABLE * capacity), execution)
    metric = "roc_auc" if shape.multi_label else "accuracy"
    runs = [Run(r.model, {**r.settings, "metric": r.settings["metric"] or metric}) for r in runs]
    precision, row = runs[0].settings["precision"], hardware.teams[0][0]
    plan = make_plan(job_share(runs, execution), shape, execution, hardware)
    programs, batches = Programs(shape.classes, execution), {b.program: b for b in plan.batches}

    def measure(batch: Batch) -> int | None:
        _logger.info("Compiling %s of depth %d.", batch.runs[0].model, batch.depth)
        try:
            with jax.enable_x64(precision == "float64"):
                task = placement.place_shapes(shape, row, precision, execution.implementation)
                return programs.measured_bytes(batch, task)
        except Exception as error:  # A user's model may fail in any way.
            cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
            raise InputError(f"{batch.runs[0].model} does not compile: {cause}") from error

    pool = concurrent.futures.ThreadPoolExecutor(min(cores(), 4))
    try:
        needs = dict(zip(batches, pool.map(measure, batches.values()), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return Fit(hardware, plan, capacity, needs)


def _slice(target: str) -> tuple[list, int]:
    if not re.fullmatch(r"v\d\w*:[1-9]\d?(x[1-9]\d?){1,2}", target):
        raise InputError(f"Cannot read the target {target!r}. Write it like v5e:2x2.")
    if not find_spec("libtpu"):
        raise InputError("A target needs the TPU compiler. Install jgcn with the extra `tpu`.")
    # Without these, libtpu asks a cloud's metadata server what machine it is on.
    os.environ.setdefault("TPU_SKIP_MDS_QUERY", "1")
    os.environ.setdefault("TPU_WORKER_HOSTNAMES", "localhost")
    os.environ.setdefault("TPU_ACCELERATOR_TYPE", "v5litepod-4")
    os.environ.setdefault("ALLOW_MULTIPLE_LIBTPU_LOAD", "1")
    try:
        devices: Any = topologies.get_topology_desc(target, "tpu").devices
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"There is no slice {target} ({cause}). Try v5e:2x2.") from error
    return list(devices), devices[0].device_memory_bytes_limit
