"""Finds the fastest back end of the sparse product on an accelerator, by timing each."""

import functools
import logging
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.common.settings import IMPLEMENTATIONS
from jgcn.graph import Graph
from jgcn.ops import propagate
from jgcn.ops.hashing import hash_key
from jgcn.results.folder import ResultFolder
from jgcn.results.records import Record
from jgcn.results.run import short_hash
from jgcn.sweep.plan import Plan
from jgcn.sweep.resources import Resources
from jgcn.training.device_data import on_host

_SECONDS_EACH = 0.4
_STEPS = 4  # In a loop, as in training, so that the call itself counts for little.
_MOST_DENSE_NODES = 8192
_logger = logging.getLogger(__name__)


def is_timed(platform: str) -> bool:
    """On a CPU the C++ kernel is far ahead."""
    return platform != "cpu"


def file_name(resources: Resources) -> str:
    kind = jax.devices()[0].device_kind
    return f"plans/back-end-{short_hash([resources.fingerprint, kind])}.json"


def chosen(resources: Resources, folder: ResultFolder | None, plan: Plan) -> Record:
    """For the costliest batch. A restart keeps the stored choice, since it affects rounding."""
    for known in (folder and folder.read_json(file_name(resources)), resources.timed):
        if (
            isinstance(known, dict)
            and known.get("seconds")
            and known.get("implementation") in IMPLEMENTATIONS
        ):
            return known
    runs = max(plan.batches, key=lambda batch: batch.cost).runs
    width, precision = runs[0].settings["width"], runs[0].settings["precision"]
    graph, columns = resources.dataset.graph, len(runs) * width
    with jax.enable_x64(precision == "float64"):
        found = timings(graph, width, precision, jax.local_devices()[0], len(runs))
    times = ", ".join(f"{name} {1e3 * seconds:.3g} ms" for name, seconds in found.items())
    _logger.info("One sparse product of %d columns takes: %s.", columns, times or "unknown")
    fastest = min(found, key=found.__getitem__, default="segment_sum")
    return {"implementation": fastest, "columns": columns, "seconds": found}


def timings(graph: Graph, width: int, dtype: str, device: Any, runs: int = 1) -> dict[str, float]:
    """The seconds of one P·X under a `vmap` of so many runs, for each back end that is right."""
    names = ["segment_sum", "gather"] + ["cusparse"] * (device.platform == "gpu")
    names += ["dense"] * (graph.num_nodes <= _MOST_DENSE_NODES)
    found, p = {}, graph.operator.to_scipy()
    for name in names:
        try:
            seconds, expected, y = _timed(
                graph, name, (runs, graph.num_nodes, width), dtype, device
            )
        except Exception as error:  # It may lack memory, or a library.
            _logger.info("The back end %s failed here: %s", name, str(error).partition("\n")[0])
            continue
        for _ in range(_STEPS):
            expected = p @ expected
        tolerance = max(1e-3, 4 * float(jnp.finfo(dtype).eps)) * np.linalg.norm(expected)
        if np.linalg.norm(y - expected) <= tolerance:
            found[name] = seconds
        else:
            _logger.warning("The back end %s differs from SciPy here, and is left out.", name)
    return found


def _timed(
    graph: Graph, name: str, shape: tuple[int, ...], dtype: str, device: Any
) -> tuple[float, np.ndarray, np.ndarray]:
    """Also returns the last run's first and last column, of X and of the product."""
    with on_host():
        graph = graph.with_implementation(name)
    with jax.default_device(device):
        graph = jax.device_put(graph, device)
        x = jax.random.uniform(hash_key(0), shape, jnp.float32).astype(dtype)
        batched = jax.vmap(functools.partial(propagate, steps=_STEPS), (None, 0))
        product = jax.jit(batched).lower(graph, x).compile()
        seconds: list[float] = []
        while sum(seconds) < _SECONDS_EACH and len(seconds) < 100:
            start = time.perf_counter()
            y = jax.block_until_ready(product(graph, x))
            seconds.append(time.perf_counter() - start)
        before, after = (np.asarray(a[-1, :, :: max(shape[2] - 1, 1)], np.float64) for a in (x, y))
        return min(seconds) / _STEPS, before, after
