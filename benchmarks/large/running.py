"""Runs a command in a process of its own, with nothing compiled."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jgcn.common.cache import cache_dir


def generated(name: str) -> Path:
    path = cache_dir() / "benchmarks" / f"{name}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part.npz")
        line = [sys.executable, "-m", "benchmarks.large.graphs", name, str(unfinished)]
        subprocess.run(line, check=True)
        unfinished.replace(path)
    return path


def command(name: str, flags: Mapping[str, Any]) -> dict[str, float]:
    """Its wall time in seconds, and its peak memory in GB."""
    line = [sys.executable, "-m", f"experiments.{name}", *(f"--{k}={v}" for k, v in flags.items())]
    with tempfile.TemporaryDirectory() as programs:
        start, cold = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": programs}
        with subprocess.Popen(line, env=cold, stdout=sys.stderr) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{name} failed with status {os.waitstatus_to_exitcode(status)}.")
    return {"seconds": round(time.perf_counter() - start, 1), "peak": usage.ru_maxrss * 1024 / 1e9}
