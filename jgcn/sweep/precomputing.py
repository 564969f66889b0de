"""Which runs train on precomputed hops: those that must, and those that so end sooner."""

from collections.abc import Mapping, Sequence
from typing import Any

from jgcn.common import capacity
from jgcn.data.catalogue import Shape
from jgcn.models import registry
from jgcn.results.run import Run
from jgcn.sweep.execution import Execution
from jgcn.training import hop_data

# Costs are in dense multiply-adds. These three are about those of the CPU's kernels.
_SPARSE = 8  # A multiply-add of the sparse product.
_ANOTHER_PROGRAM = 2e11  # Compiling the one that scores the test nodes.
_NARROWEST = 32  # A product with fewer columns takes as long as it takes to read the hops.


def is_possible(run: Run) -> bool:
    if "predicts" in run.settings or not registry.has_hop_form(registry.model_class(run.model)):
        return False
    return not hop_data.couplings(run.sample_model(), run.settings)


def outgrows_memory(shape: Shape, depth: int, precision: str, execution: Execution) -> bool:
    """Whether a CPU maps the hops from disk."""
    limit = execution.memory_limit * 1e9 if execution.memory_limit else capacity.max_bytes()
    return hop_data.table_bytes(shape, depth, precision) > limit / 2


def is_chosen(alike: Sequence[Run], shape: Shape | None, execution: Execution, budget: int) -> bool:
    """For runs that could, and that differ in depths, seeds and real-valued settings alone."""
    settings = alike[0].settings
    if settings.get("batch_size") or execution.precompute != "auto":
        return bool(settings.get("batch_size")) or execution.precompute == "on"
    if not shape or execution.graph_shards > 1 or settings["precision"] == "bfloat16":
        return False
    table = shape, max(run.settings["depth"] for run in alike), settings["precision"]
    if outgrows_memory(*table, execution) or hop_data.table_bytes(*table) > budget / 2:
        return False
    once = _ANOTHER_PROGRAM + _SPARSE * table[1] * shape.entries * shape.features
    return once + sum(_on_hops(run, shape) for run in alike) < sum(
        run.settings["epochs"] * 3 * _forward(run, shape) for run in alike
    )


def epoch_cost(model: str, settings: Mapping[str, Any], shape: Shape) -> float:
    """On hops."""
    (train, valid, _), hops = shape.split_sizes(), 1 if model == "sgc" else settings["depth"] + 1
    width = max(settings["width"] if model == "dgcn" else shape.classes, _NARROWEST)
    head = shape.classes * (model == "dgcn")
    return (3 * train + valid) * (hops * shape.features + head) * width


def _forward(run: Run, shape: Shape) -> float:
    """On the graph, whose features may be sparse. An epoch has two, and a backward pass."""
    return _SPARSE * run.settings["depth"] * shape.entries * run.settings["width"]


def _on_hops(run: Run, shape: Shape) -> float:
    each = epoch_cost(run.model, run.settings, shape)
    return run.settings["epochs"] * each + _forward(run, shape)
