"""The memory and the cores that this process may use.

Docker and Slurm allow less than the machine has, by limits on the process's control group or on
any group above it.
"""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@functools.cache
def max_bytes() -> int:
    """The most that one array or unpacked file may take: half of the memory we may use."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits())]) // 2


def free_bytes() -> int:
    left = (max(limit - used, 0) for limit, used in _memory_limits())
    return min([psutil.virtual_memory().available, *left])


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *map(math.ceil, _cpu_quotas())])


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Each limit, and what its group holds besides cached files."""
    for folder, unified in _control_groups("memory"):
        limit, held = ("max", "anon") if unified else ("limit_in_bytes", "total_rss")
        with contextlib.suppress(OSError, ValueError):
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            yield int((folder / f"memory.{limit}").read_text()), int(counts.get(held, 0))


def _cpu_quotas() -> Iterator[float]:
    for folder, unified in _control_groups("cpu"):
        names = ["cpu.max"] if unified else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(n) for name in names for n in (folder / name).read_text().split())
            if quota > 0:
                yield quota / period


def _control_groups(controller: str) -> Iterator[tuple[Path, bool]]:
    """The folders of our group and those above it, and whether they are of version 2."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            for group in (own, *own.parents):
                yield _GROUPS / controllers / group, not controllers
