"""Checks and times the device that JAX finds, on random graphs. A CPU gets small ones.

The exit status is 1 if a result differs from the CPU's, or a check crashes or hangs.
"""

import argparse
import importlib.metadata
import json
import os
import platform
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.accelerator.isolation import Worker
from benchmarks.accelerator.steps import DEVICE, Step, steps
from benchmarks.accelerator.tables import TRAFFIC, print_tables
from benchmarks.processes import CORES, ON_GPU

FORMAT = 1
SECONDS = 450  # Starting, and ending a process that hangs, fit in the rest of 8 minutes.
_LEAST_SECONDS = 3
_PACKAGES = ("jgcn", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "torch", "torch_geometric")


class Measurement:
    """Takes steps while there is time, and keeps the file up to date."""

    def __init__(self, path: Path, seconds: float, worker: Worker) -> None:
        self._path, self._seconds, self._worker = path, seconds, worker
        self._start = time.monotonic()
        self.results: dict[str, dict[str, Any]] = {}
        self._head = {
            "format": FORMAT,
            "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "versions": {"python": platform.python_version()} | {p: _version(p) for p in _PACKAGES},
            "cores": len(CORES),
            "xla_flags": os.environ.get("XLA_FLAGS"),
            "floor": TRAFFIC,
        }

    def take(self, planned: Sequence[Step]) -> None:
        self.results |= {step.name: {"status": "waiting"} for step in planned}
        self.write()
        for step in planned:
            start = time.monotonic()
            found = self._result(step) | {"wall_seconds": time.monotonic() - start}
            self.results[step.name] = json.loads(
                json.dumps(found),
                parse_float=lambda text: float(f"{float(text):.4g}"),
                parse_constant=lambda _: None,  # JSON has no NaN.
            )
            self.write()
            print(f"{step.name}: {found['status']}, {found['wall_seconds']:.1f} s", file=sys.stderr)

    @property
    def passed(self) -> bool:
        """Whether nothing is wrong with the checks that there was time for."""
        return not any(
            found["status"] == "wrong"
            or (name.startswith(("check/", "device")) and found["status"] in ("failed", "timeout"))
            for name, found in self.results.items()
        )

    def write(self, finished: bool = False) -> None:
        state: dict[str, Any] = {"finished": finished, "passed": self.passed}
        state |= {"wall_seconds": round(time.monotonic() - self._start), "results": self.results}
        partial = self._path.with_name(f".{self._path.name}.partial")
        partial.write_text(json.dumps(self._head | state, indent=1) + "\n")
        partial.replace(self._path)

    def _result(self, step: Step) -> dict[str, Any]:
        if step.skip:
            return {"status": "skipped", "reason": step.skip}
        if self._left() < _LEAST_SECONDS:
            return {"status": "skipped", "reason": "no time was left"}
        if step.needs and self.results[step.needs]["status"] != "ok":
            return {"status": "skipped", "reason": f"it needs {step.needs}"}
        if step.fresh:
            self._worker.close()
        limit, left = step.seconds * max(self._seconds / SECONDS, 1), self._left()
        function, variables = f"benchmarks.accelerator.{step.function}", self._variables(step.side)
        found = self._worker.call(function, step.arguments, variables, min(limit, left))
        if found["status"] == "timeout" and left < limit:
            return {"status": "skipped", "reason": "the time ran out during it"}
        return found

    def _variables(self, side: str) -> dict[str, str]:
        """They differ between the sides, which so get separate processes."""
        if side == "pyg":
            on_cpu = self.results["device"]["platform"] == "cpu"
            return {"JAX_PLATFORMS": "cpu"} | ({"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {})
        cold = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        return cold | ({"JAX_PLATFORMS": "cpu"} if side == "cpu" else {})

    def _left(self) -> float:
        return self._start + self._seconds - time.monotonic()


def main(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks accelerator", description=__doc__)
    parser.add_argument("--out", type=Path, default="accelerator.json", help="the file to write")
    parser.add_argument("--seconds", type=int, default=SECONDS, help="the time for all steps")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="STEP", help="the starts of the steps' names"
    )
    arguments = parser.parse_args(words)
    if arguments.seconds < _LEAST_SECONDS:
        parser.error(f"give at least {_LEAST_SECONDS} seconds")
    with tempfile.TemporaryDirectory() as folder:
        worker = Worker(Path(folder, "log"))
        measurement = Measurement(arguments.out.resolve(), arguments.seconds, worker)
        try:
            arguments.out.parent.mkdir(parents=True, exist_ok=True)
            measurement.write()
        except OSError as error:
            parser.error(f"cannot write {arguments.out}: {error.strerror}")
        try:
            measurement.take([DEVICE])
            if (device := measurement.results["device"])["status"] == "ok":
                if ON_GPU and device["platform"] == "cpu":
                    print("This machine has a GPU, but JAX does not use it.", file=sys.stderr)
                every = steps(device["platform"], device["back_ends"], folder)
                chosen = [step for step in every if step.name.startswith(tuple(arguments.only))]
                if not chosen:
                    parser.error(f"the steps are: {', '.join(step.name for step in every)}")
                names = {name for step in chosen for name in (step.name, step.needs)}
                measurement.take([step for step in every if step.name in names])
        finally:
            worker.close()
    measurement.write(finished=True)
    print_tables(measurement.results)
    return int(not measurement.passed or device["status"] != "ok")


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None
