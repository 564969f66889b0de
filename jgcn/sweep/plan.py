"""Decides which runs share a compiled program, which share a `vmap`, and how many run at once."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from jgcn.common.settings import NESTED
from jgcn.data.catalogue import Shape
from jgcn.distributed import memory
from jgcn.distributed.devices import Hardware
from jgcn.models import registry
from jgcn.ops import active_implementation
from jgcn.results.run import Run
from jgcn.sweep import precomputing
from jgcn.sweep.batch import Batch, static_settings
from jgcn.sweep.estimates import Estimates
from jgcn.sweep.execution import Execution
from jgcn.training.functions import OPTIMIZERS

# An accelerator is busy once a batch's hidden state has about this many elements. Beyond that a
# larger batch gains little and is saved later, and padding costs more than it wins.
_BUSY_ELEMENTS = 1 << 26
_PAD_BELOW_ELEMENTS = 1 << 22
# A CPU skips the layers that pad a run, but its optimiser still updates their weights. So many
# updates take under half the time of compiling another program.
_SPARE_UPDATES = 1 << 28
# XLA adds more than 32 numbers in another order, so padding would change DGCN's last bits.
_MOST_SHARED_DEPTH = 31
Item = TypeVar("Item")
Size = Callable[[Batch], int]
_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    """`workers` batches train at once in each process, or on a device group that spans some."""

    batches: tuple[Batch, ...]
    workers: int
    budget: int

    def describe(self, size: Callable[[Batch], str] | None = None) -> str:
        """A line of counts, and a line per program."""
        programs = _grouped(self.batches, lambda batch: batch.program)
        runs = sum(len(batch.runs) for batch in self.batches)
        lines = [
            f"{_count(runs, 'run')} in {_count(len(self.batches), 'batch', 'es')}, "
            f"{_count(len(programs), 'program')} to compile, {self.workers} at a time, "
            f"within {memory.format_bytes(self.budget)}"
        ]
        for group in sorted(programs, key=lambda g: (g[0].runs[0].model, g[0].depth)):
            batch = group[0]
            lines.append(
                f"  {batch.runs[0].model}, depth {'up to ' * batch.padded}{batch.depth}: "
                f"{_count(len(group), 'batch', 'es')} of {len(batch.runs)}"
                f"{_methods(batch)}, {(size or _estimate)(batch)}"
            )
        return "\n".join(lines)


def job_share(runs: Sequence[Run], execution: Execution) -> list[Run]:
    """This job's runs. The shares depend on the grid alone, so jobs on any machines agree."""
    index, count = execution.share
    return deal(runs, count, lambda run: Batch((run,), (), False, None).cost)[index]


def deal(items: Sequence[Item], count: int, cost: Callable[[Item], float]) -> list[list[Item]]:
    """Gives each item, the costliest first, to the share that costs least. Order is kept."""
    loads, shares = [0.0] * count, [list[int]() for _ in range(count)]
    for position in sorted(range(len(items)), key=lambda position: -cost(items[position])):
        lightest = loads.index(min(loads))
        loads[lightest] += cost(items[position])
        shares[lightest].append(position)
    return [[items[position] for position in sorted(share)] for share in shares]


def make_plan(
    runs: Sequence[Run],
    shape: Shape | None,
    execution: Execution,
    hardware: Hardware | None = None,
    estimates: Estimates | None = None,
) -> Plan:
    """Plans the runs, by default for this job's devices. `shape` is None if it is not known.

    A batch that is sure to fit gets a loose bound, which takes no time: on an accelerator, and on a
    CPU if `estimates` are given.
    """
    hardware = hardware or Hardware.here(execution.graph_shards, execution.memory_limit)
    on_cpu, workers = hardware.platform == "cpu", hardware.workers(execution.workers)
    groups = hardware.groups_by_host[0]
    # A CPU's cores and virtual devices all share one memory.
    memories, copies = (1, execution.graph_shards) if on_cpu else (len(groups), 1)
    share = hardware.budget // (copies * -(-workers // memories))
    enough = share if estimates or not on_cpu else 0
    estimates = estimates or (Estimates(shape, execution, groups[0]) if shape else None)
    size = functools.partial(estimates.of, enough=enough) if estimates else None
    if execution.remat in ("on", NESTED):
        for name in sorted({r.model for r in runs if not Batch((r,), (), False, None).can_remat}):
            _logger.warning("remat has no effect on %s: it has no field of that name.", name)
    per_worker = -(-len(runs) // (workers * len(hardware.groups_by_host)))
    batches: list[Batch] = []
    for alike, hops in _alike(runs, shape, execution, hardware.budget):
        # A rate that is 0 throughout stays a constant, so that its work is left out.
        traced = tuple(n for n in _traceable(alike[0]) if any(run.settings[n] for run in alike))
        mode = _batching(execution.batching, on_cpu, shape, alike)
        pad = mode == "depths" and not execution.track and _can_pad(alike[0])
        shared = _shared_depths(alike, shape, execution) if on_cpu and shape and not hops else {}
        for group in _grouped(alike, _is_deep if pad else _depth):
            most = 1 if mode == "none" else len(group)
            if execution.batching == "auto":
                busy = _BUSY_ELEMENTS // _elements(shape, group[:1]) if shape else most
                most = max(min(most, busy * execution.graph_shards, per_worker), 1)
            elif on_cpu and len(groups) == 1:  # A batch for each core.
                most = min(most, -(-len(group) // workers))
            whole = Batch(tuple(group), traced, False, None, shared.get(_depth(group[0]), 0), hops)
            remat = _remat(execution.remat, whole, size, hardware.budget)
            batches += _split(dataclasses.replace(whole, remat=remat), most, size, share, on_cpu)
    workers = max(min(workers, len(batches)), 1)
    largest = max((batch.bytes or 0 for batch in batches), default=0)
    if (room := memories * max(hardware.budget // max(largest * copies, 1), 1)) < workers:
        if execution.workers:
            _logger.warning("The memory has room for %d of the %d workers.", room, workers)
        workers = room
    return Plan(_in_running_order(batches), workers, hardware.budget)


def _alike(
    runs: Sequence[Run], shape: Shape | None, execution: Execution, budget: int
) -> list[tuple[list[Run], int]]:
    """The runs that could share a program but for their depths, and the depth of their hops."""
    found: list[tuple[list[Run], bool]] = []
    for alike in _grouped(runs, lambda run: static_settings(run, (*_traceable(run), "depth"))):
        parts = _grouped(alike, precomputing.is_possible)
        able = [part for part in parts if precomputing.is_possible(part[0])]
        if able and precomputing.is_chosen(able[0], shape, execution, budget):
            found += [(part, part is able[0]) for part in parts]
        else:
            found.append((alike, False))
    deepest = max((_depth(run) for part, on_hops in found if on_hops for run in part), default=0)
    return [(part, deepest * on_hops) for part, on_hops in found]


def _batching(asked: str, on_cpu: bool, shape: Shape | None, runs: Sequence[Run]) -> str:
    if asked != "auto":
        return asked
    if on_cpu:  # A run per core stays in that core's cache, and a batch does not.
        return "none"
    return "depths" if shape and _elements(shape, runs) < _PAD_BELOW_ELEMENTS else "seeds"


def _shared_depths(alike: Sequence[Run], shape: Shape, how: Execution) -> dict[int, int]:
    """For each depth that shares a program with others, the depth of that program."""
    run = alike[0]
    skips = how.graph_shards == 1 and active_implementation(how.implementation) == "csr"
    may = how.batching == "auto" and not how.track and _can_pad(run)
    is_small = _elements(shape, [run]) < _PAD_BELOW_ELEMENTS
    if not (skips and may and is_small and registry.is_cheap_to_pad(run.model)):
        return {}
    programs: list[list[int]] = []
    able = [one for one in alike if _is_deep(one) and _depth(one) <= _MOST_SHARED_DEPTH]
    for runs in _grouped(sorted(able, key=_depth, reverse=True), _depth):
        per_layer = run.settings["width"] ** 2 * sum(one.settings["epochs"] for one in runs)
        if not programs or (programs[-1][0] - _depth(runs[0])) * per_layer > _SPARE_UPDATES:
            programs.append([])
        programs[-1].append(_depth(runs[0]))
    return {depth: depths[0] for depths in programs if len(depths) > 1 for depth in depths}


def _remat(asked: str, whole: Batch, size: Size | None, budget: int) -> bool | str:
    if not whole.can_remat or whole.hops:
        return False
    if not (size and asked == "auto"):
        return NESTED if asked == NESTED else asked == "on"
    deepest = dataclasses.replace(whole, runs=(max(whole.runs, key=_depth),))
    fitting = (m for m in (False, True) if size(dataclasses.replace(deepest, remat=m)) <= budget)
    return next(fitting, NESTED)


def _split(whole: Batch, most: int, size: Size | None, budget: int, on_cpu: bool) -> list[Batch]:
    """Cuts a batch into the fewest, most even ones of at most `most` runs that fit.

    Each size is a program, so an accelerator takes batches down to half that size if all are equal.
    """
    equal = (k for k in range(most, (most - 1) // 2, -1) if not len(whole.runs) % k)
    batches = whole.cut(-(-len(whole.runs) // (most if on_cpu else next(equal, most))))
    if not size:
        return batches
    batches = [dataclasses.replace(batch, bytes=size(batch)) for batch in batches]
    largest = max(batches, key=lambda batch: (batch.bytes or 0) * (len(batch.runs) > 1))
    if len(largest.runs) == 1 or (largest.bytes or 0) <= budget:
        return batches
    most = max(len(largest.runs) * budget // size(largest), 1)
    return _split(whole, most, size, budget, on_cpu)


def _in_running_order(batches: Sequence[Batch]) -> tuple[Batch, ...]:
    """Each program's first batch, then each one's second, and so on, the costly ones first.

    So workers compile different programs, not wait for the same one, and they finish together.
    """
    programs = _grouped(batches, lambda batch: batch.program)
    programs.sort(key=lambda group: -group[0].cost)
    return tuple(batch for turn in itertools.zip_longest(*programs) for batch in turn if batch)


def _depth(run: Run) -> int:
    return run.settings["depth"]


def _is_deep(run: Run) -> bool:
    """A model of depth 1 may lack the stack that deeper ones have, so it is never padded."""
    return _depth(run) > 1


def _can_pad(run: Run) -> bool:
    """Not where something sums over all parameters, or may: padding would add to that."""
    settings = run.settings
    is_summed = settings["stop_rule"] == "window_l2" or "clip_norm" in settings
    return (
        "active_depth" in _opted_in(run) and not is_summed and settings["optimizer"] in OPTIMIZERS
    )


def _opted_in(run: Run) -> tuple[str, ...]:
    return getattr(registry.model_class(run.model), "traced_settings", ())


def _traceable(run: Run) -> tuple[str, ...]:
    return tuple(name for name in _opted_in(run) if isinstance(run.settings.get(name), float))


def _elements(shape: Shape, runs: Sequence[Run]) -> int:
    return shape.nodes * runs[0].settings["width"] * len(runs)


def _grouped(items: Sequence[Any], key: Any) -> list[list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _methods(batch: Batch) -> str:
    remat = ", rematerialised" + " in blocks" * (batch.remat == NESTED) if batch.remat else ""
    parts = f", in {batch.partitions} partitions" if batch.partitions > 1 else ""
    return ", on precomputed hops" * bool(batch.hops) + parts + remat


def _estimate(batch: Batch) -> str:
    size = "unknown" if not batch.bytes else f"about {memory.format_bytes(batch.bytes)}"
    return f"memory per batch {size}"


def _count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number} {noun}{plural * (number != 1)}"
