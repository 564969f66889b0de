"""The job's devices as a grid: a row for each batch in training, and a column for each shard.

Rows share no collective, so each takes its next batch as soon as it is free.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding, SingleDeviceSharding

from jgcn.errors import InputError
from jgcn.propagation.shards import AXIS
from jgcn.sweep import memory
from jgcn.sweep.execution import Execution


@dataclasses.dataclass(frozen=True)
class Row:
    """The devices that train one batch."""

    devices: tuple[Any, ...]

    @functools.cached_property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (AXIS,))

    @property
    def processes(self) -> tuple[int, ...]:
        return tuple(sorted({device.process_index for device in self.devices}))

    @property
    def is_one_cpu(self) -> bool:
        return len(self.devices) == 1 and self.devices[0].platform == "cpu"

    def sharding(self, axis: int | None = None) -> Sharding:
        """Splits an axis over the devices. Without one, each has a copy."""
        if len(self.devices) == 1:
            return SingleDeviceSharding(self.devices[0])
        return NamedSharding(
            self.mesh, PartitionSpec(*([] if axis is None else [*[None] * axis, AXIS]))
        )


@dataclasses.dataclass(frozen=True)
class Hardware:
    """What a plan is made for.

    Attributes:
        platform: "cpu", "gpu" or "tpu".
        devices: all of the job's.
        teams: the rows of each process; or each row alone, where a row spans processes.
        budget: the bytes that training may take on an accelerator, or on the CPU as a whole.
    """

    platform: str
    devices: Sequence[Any]
    teams: Sequence[Sequence[Row]]
    budget: int

    @classmethod
    def here(cls, execution: Execution) -> Hardware:
        return cls.of(jax.default_backend(), jax.devices(), memory.budget(), execution)

    @classmethod
    def of(
        cls, platform: str, devices: Sequence[Any], budget: int, execution: Execution
    ) -> Hardware:
        shards, limit = execution.graph_shards, execution.memory_limit
        owners = sorted({device.process_index for device in devices})
        groups = [[d for d in devices if d.process_index == owner] for owner in owners]
        local = min(map(len, groups))
        if shards > len(devices) or (shards > local and shards % local):
            raise InputError(
                f"Cannot make {shards} graph shards of {len(devices)} × {devices[0].device_kind}, "
                f"{local} to a process. Give at most {local}"
                + (f", or a multiple of it up to {len(devices)}." if len(owners) > 1 else ".")
            )
        if shards > local:
            teams = [[row] for row in _rows([d for group in groups for d in group], shards)]
        else:
            teams = [_rows(group, shards) for group in groups]
        return cls(platform, devices, teams, budget if limit is None else int(limit * 1e9))

    def workers(self, execution: Execution) -> int:
        """How many batches a team trains at once."""
        rows = len(self.teams[0])
        if execution.graph_shards > 1:  # Two programs on one row could wait for each other.
            return min(execution.workers or rows, rows)
        return execution.workers or (cores() if self.platform == "cpu" and rows == 1 else rows)

    def describe(self) -> str:
        processes = len({device.process_index for device in self.devices})
        spread = f" in {processes} processes" * (processes > 1)
        return f"{len(self.devices)} × {self.devices[0].device_kind}{spread}"


def on_host() -> contextlib.AbstractContextManager:
    """Keeps new arrays off the accelerators, which a whole graph may not fit."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return contextlib.nullcontext()


def _rows(devices: Sequence[Any], size: int) -> list[Row]:
    return [Row(tuple(devices[i : i + size])) for i in range(0, len(devices) - size + 1, size)]


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
