"""How long training will take on a CPU, from a count of its work."""

import timeit
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import scipy.sparse

from jgcn.data import Dataset, matrices
from jgcn.data.catalogue import Shape
from jgcn.graph.sparse import SPARSE_BELOW
from jgcn.sweep.batch import Batch
from jgcn.sweep.plan import Plan, deal
from jgcn.sweep.precomputing import epoch_cost

# Seconds on one slow core: of a product in a sparse and in a dense matrix, of a pass over a hidden
# unit, of a parameter's update, of an epoch with no work, and of compiling a program.
_SPARSE, _DENSE, _UNIT, _UPDATE, EMPTY_EPOCH, COMPILING = 2e-10, 4e-11, 1.5e-9, 8e-9, 1e-3, 5.0
_YARDSTICK = 2.7e-3  # What `_slowness` times takes so long on that core.
_START_AND_REPORT = 15.0


def stored_features(dataset: Dataset) -> int:
    return matrices.count_nonzero(dataset.features)


def product_seconds(shape: Shape, width: int) -> float:
    return shape.entries * width * _SPARSE


def epoch_seconds(
    model: str, settings: Mapping[str, Any], shape: Shape, stored: int, on_hops: bool = False
) -> float:
    """Of one run on one slow core. `stored` is the number of features that are not 0."""
    if on_hops or (settings.get("batch_size") and "predicts" not in settings):
        outputs = (4 * shape.split_sizes()[0] + shape.split_sizes()[1]) * shape.classes
        return epoch_cost(model, settings, shape) * _DENSE + outputs * 4 * _UNIT + EMPTY_EPOCH
    nodes, columns, classes = shape.nodes, shape.features, shape.classes
    width, depth, cells = settings.get("width", classes), settings["depth"], nodes * columns
    kernels = 1 + (model in ("sage", "gin")) + (settings.get("residual") == "linear")
    operators = shape.operators(settings.get("relations"))
    kernels += operators * (model in ("gcn", "resgcn", "sage"))
    reading = stored * _SPARSE if stored < SPARSE_BELOW * cells else cells * _DENSE
    inner = 0 if model in ("appnp", "grand", "label_propagation") else kernels
    edges = shape.entries * {"gat": 3, "mlp": 0}.get(model, 1)
    layer = edges * _SPARSE + nodes * (inner * width * _DENSE + (1 + operators) * _UNIT)
    first = 1 if settings.get("stem") else kernels
    head = nodes * classes * (width * _DENSE + 4 * _UNIT)
    passes = 7 if settings.get("consistency") else 4
    passes += 2 * shape.is_split_by_time
    updates = width * (first * columns + inner * depth * width) * _UPDATE
    return passes * (width * (first * reading + depth * layer) + head) + updates + EMPTY_EPOCH


def plan_seconds(plan: Plan, shape: Shape, stored: int | None = None) -> float:
    """On slow cores, with nothing compiled and no run stopped early."""
    stored = shape.nodes * shape.features if stored is None else stored
    first = {batch.program: batch for batch in reversed(plan.batches)}

    def seconds(batch: Batch) -> float:
        training = sum(
            run.settings["epochs"]
            * epoch_seconds(run.model, run.settings, shape, stored, bool(batch.hops))
            for run in batch.runs
        )
        return training + 2 * COMPILING * (first[batch.program] is batch)

    shares = deal(plan.batches, plan.workers, seconds)
    return _START_AND_REPORT + max(sum(map(seconds, share)) for share in shares)


def describe(plan: Plan, shape: Shape | None, stored: int | None = None) -> str:
    if not shape:
        return "The time is unknown without the data."
    if jax.default_backend() != "cpu":
        return "The time is estimated for CPUs only. Training shows it after its first epochs."
    seconds = plan_seconds(plan, shape, stored) * _slowness()
    units = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 0))
    name, size = next((name, max(size, 1)) for name, size in units if seconds >= 2 * size)
    stops = any(run.settings["patience"] for batch in plan.batches for run in batch.runs)
    return (
        f"It takes roughly {seconds / size:,.0f} {name} here, from the start"
        f"{', or less where runs stop early' * stops}."
    )


def _slowness() -> float:
    """Of this machine's cores, by a sparse product that needs no compiling."""
    rng, nodes, degree = np.random.default_rng(0), 8192, 8
    rows = np.ones(nodes * degree, np.float32), rng.integers(nodes, size=nodes * degree)
    p = scipy.sparse.csr_array((*rows, np.arange(nodes + 1) * degree), (nodes, nodes))
    h = np.ones((nodes, 64), np.float32)
    return min(timeit.repeat(lambda: p @ h, number=1, repeat=20)) / _YARDSTICK
