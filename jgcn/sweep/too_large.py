"""For a run that does not fit, finds a flag and a value with which it would."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from jgcn.common.settings import NESTED
from jgcn.results.run import Run
from jgcn.sweep import precomputing
from jgcn.sweep.batch import Batch
from jgcn.training.steps import LEAST_NODES

_MOST_PARTITIONS = 1024


def advice(batch: Batch, nodes: int, fits: Callable[[Batch], bool]) -> str:
    """A sentence. What changes a run least comes first."""
    run = max(batch.runs, key=lambda own: own.settings["depth"])
    alone = dataclasses.replace(batch, runs=(run,), shared_depth=0)
    for flags, changed in _changes(alone, nodes):
        if fits(changed):
            return f"It would fit with {flags}."
    return "The data alone leaves too little room. Raise --memory_limit, or --graph_shards."


def _changes(batch: Batch, nodes: int) -> Iterator[tuple[str, Batch]]:
    (run,), flags = batch.runs, list[str]()

    def with_settings(**settings: Any) -> Batch:
        changed = Run(run.model, {**batch.runs[0].settings, **settings})
        return dataclasses.replace(batch, runs=(changed,))

    def said(*more: str) -> str:
        return " ".join([*flags, *more])

    if batch.can_remat and batch.remat != NESTED and not batch.hops:
        batch, flags = dataclasses.replace(batch, remat=NESTED), ["--remat=auto"]
        yield said(), batch
    if precomputing.is_possible(run) and not batch.hops:
        yield "--precompute=on", dataclasses.replace(batch, hops=batch.depth)
    if not batch.hops:
        together = run.settings.get("partitions_per_step", 1)
        count = max(run.settings.get("partitions", 1), together)
        while (count := 2 * count) <= min(nodes // LEAST_NODES, _MOST_PARTITIONS):
            yield said(f"--partitions={count}"), with_settings(partitions=count)
    width = run.settings["width"]
    while width := width // 2:
        yield said(f"--width={width}"), with_settings(width=width)
