"""The job's devices in groups: one for each batch in training, with a device for each shard.

Groups share no collective, so each takes its next batch as soon as it is free.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding

from jgcn.common.capacity import cores
from jgcn.common.errors import InputError
from jgcn.distributed import memory
from jgcn.ops.shards import AXIS


@dataclasses.dataclass(frozen=True)
class DeviceGroup:
    """The devices that train one batch."""

    devices: tuple[Any, ...]

    @functools.cached_property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (AXIS,))

    @property
    def processes(self) -> tuple[int, ...]:
        return tuple(sorted({device.process_index for device in self.devices}))

    @property
    def is_single_cpu(self) -> bool:
        return len(self.devices) == 1 and self.devices[0].platform == "cpu"

    def sharding(self, axis: int | None = None) -> Sharding:
        """Splits an axis over the devices. Without one, each has a copy."""
        if len(self.devices) == 1:
            return jax.sharding.make_single_device_sharding(self.devices[0])
        return NamedSharding(
            self.mesh, PartitionSpec(*([] if axis is None else [*[None] * axis, AXIS]))
        )


@dataclasses.dataclass(frozen=True)
class Hardware:
    """What a plan is made for.

    Attributes:
        platform: "cpu", "gpu" or "tpu".
        devices: all of the job's.
        groups_by_host: each process's groups. A group that spans processes stands alone.
        budget: the bytes that training may take on an accelerator, or on the CPU as a whole.
    """

    platform: str
    devices: Sequence[Any]
    groups_by_host: Sequence[Sequence[DeviceGroup]]
    budget: int

    @classmethod
    def here(cls, shards: int = 1, limit: float | None = None) -> Hardware:
        return cls.of(jax.default_backend(), jax.devices(), memory.budget(), shards, limit)

    @classmethod
    def of(
        cls, platform: str, devices: Sequence[Any], budget: int, shards: int, limit: float | None
    ) -> Hardware:
        """Each run's graph is split over `shards` devices. `limit`, in GB, replaces `budget`."""
        owners = sorted({device.process_index for device in devices})
        hosts = [[d for d in devices if d.process_index == owner] for owner in owners]
        local = min(map(len, hosts))
        if shards > len(devices) or (shards > local and shards % local):
            raise InputError(
                f"Cannot make {shards} graph shards of {len(devices)} × {devices[0].device_kind}, "
                f"{local} to a process. Give at most {local}"
                + (f", or a multiple of it up to {len(devices)}." if len(owners) > 1 else ".")
            )
        if shards > local:
            groups_by_host = [
                [group] for group in _groups([d for own in hosts for d in own], shards)
            ]
        else:
            groups_by_host = [_groups(own, shards) for own in hosts]
        return cls(platform, devices, groups_by_host, budget if limit is None else int(limit * 1e9))

    def workers(self, asked: int | None) -> int:
        """How many batches a host trains at once."""
        groups, shards = len(self.groups_by_host[0]), len(self.groups_by_host[0][0].devices)
        if shards > 1:  # Two programs on one group could wait for each other.
            return min(asked or groups, groups)
        return asked or (cores() if self.platform == "cpu" and groups == 1 else groups)

    def describe(self) -> str:
        processes = len({device.process_index for device in self.devices})
        spread = f" in {processes} processes" * (processes > 1)
        return f"{len(self.devices)} × {self.devices[0].device_kind}{spread}"


def has_idle_host(platform: str) -> bool:
    """Whether the CPU is free for other work while the devices train."""
    return platform != "cpu"


def _groups(devices: Sequence[Any], size: int) -> list[DeviceGroup]:
    return [
        DeviceGroup(tuple(devices[i : i + size])) for i in range(0, len(devices) - size + 1, size)
    ]
