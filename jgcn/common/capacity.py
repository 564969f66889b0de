"""The memory and the cores that this process may use.

Docker and Slurm allow less memory than the machine has, by limits on the process's control group
or on any group above it.
"""

import contextlib
import functools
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
    import joblib

    return joblib.cpu_count()


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Each limit, and what its group holds besides cached files."""
    for folder, unified in _control_groups():
        limit, held = ("max", "anon") if unified else ("limit_in_bytes", "total_rss")
        with contextlib.suppress(OSError, ValueError):
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            yield int((folder / f"memory.{limit}").read_text()), int(counts.get(held, 0))


def _control_groups() -> Iterator[tuple[Path, bool]]:
    """The folders of our group and those above it, and whether they are of version 2."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own = Path(name.lstrip("/"))
            for group in (own, *own.parents):
                yield _GROUPS / controllers / group, not controllers
