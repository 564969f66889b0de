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
        if isinstance(known, dict) and known.get("implementation") in IMPLEMENTATIONS:
            return known
    runs = max(plan.batches, key=lambda batch: batch.cost).runs
    columns, precision = len(runs) * runs[0].settings["width"], runs[0].settings["precision"]
    with jax.enable_x64(precision == "float64"):
        found = timings(resources.dataset.graph, columns, precision, jax.local_devices()[0])
    times = ", ".join(f"{name} {1e3 * seconds:.3g} ms" for name, seconds in found.items())
    _logger.info("One sparse product of %d columns takes: %s.", columns, times or "unknown")
    fastest = min(found, key=found.__getitem__, default="segment_sum")
    return {"implementation": fastest, "columns": columns, "seconds": found}


def timings(graph: Graph, columns: int, dtype: str, device: Any) -> dict[str, float]:
    """The seconds of one P·X with so many columns, for each back end that gets it right."""
    names = ["segment_sum", "gather"] + ["cusparse"] * (device.platform == "gpu")
    names += ["dense"] * (graph.num_nodes <= _MOST_DENSE_NODES)
    found, expected = {}, None
    for name in names:
        try:
            seconds, y = _timed(graph, name, columns, dtype, device)
        except Exception as error:  # It may lack memory, or a library.
            _logger.info("The back end %s failed here: %s", name, str(error).partition("\n")[0])
            if expected is None:
                break
            continue
        expected = y if expected is None else expected
        tolerance = max(1e-3, 4 * float(jnp.finfo(dtype).eps)) * np.linalg.norm(expected)
        if np.linalg.norm(y - expected) <= tolerance:
            found[name] = seconds
        elif found:
            _logger.warning("The back end %s differs from segment_sum here, and is left out.", name)
    return found


def _timed(
    graph: Graph, name: str, columns: int, dtype: str, device: Any
) -> tuple[float, np.ndarray]:
    """Also returns the product's first and last column."""
    with on_host():
        graph = graph.with_implementation(name)
    with jax.default_device(device):
        graph = jax.device_put(graph, device)
        x = jax.random.uniform(hash_key(0), (graph.num_nodes, columns), jnp.float32).astype(dtype)
        product = jax.jit(functools.partial(propagate, steps=_STEPS)).lower(graph, x).compile()
        seconds: list[float] = []
        while sum(seconds) < _SECONDS_EACH and len(seconds) < 100:
            start = time.perf_counter()
            y = jax.block_until_ready(product(graph, x))
            seconds.append(time.perf_counter() - start)
        return min(seconds) / _STEPS, np.asarray(y[:, :: max(columns - 1, 1)], np.float64)
