"""A batch: the runs that one call of a compiled program trains."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
from collections.abc import Sequence

from jgcn.models import registry
from jgcn.results.run import Run
from jgcn.training.config import OFF_AT_ZERO, TRACED


@dataclasses.dataclass(frozen=True)
class Batch:
    """Runs that are trained in one call.

    Attributes:
        runs: more than one makes a `vmap`.
        traced: the model's fields that are arguments of the program.
        remat: the model's field of that name.
        bytes: the most memory that it takes on a device, with the data, if that is known.
        shared_depth: that of a program which other depths use too, or 0.
        hops: the depth of the precomputed hops that it trains on, or 0.
    """

    runs: tuple[Run, ...]
    traced: tuple[str, ...]
    remat: bool | str
    bytes: int | None
    shared_depth: int = 0
    hops: int = 0

    @functools.cached_property
    def depth(self) -> int:
        """That of its program."""
        return self.shared_depth or self.deepest

    @functools.cached_property
    def deepest(self) -> int:
        return max(run.settings["depth"] for run in self.runs)

    @functools.cached_property
    def padded(self) -> bool:
        return self.shared_depth > 0 or len({run.settings["depth"] for run in self.runs}) > 1

    @functools.cached_property
    def program(self) -> str:
        """Equal for the batches that one compiled program serves."""
        static = static_settings(self.runs[0], (*self.traced, "depth"))
        return json.dumps([static, self.depth, self.padded, self.remat, self.hops, len(self.runs)])

    @property
    def can_remat(self) -> bool:
        return "remat" in registry.model_class(self.runs[0].model).__dataclass_fields__

    @property
    def partitions(self) -> int:
        return self.runs[0].settings.get("partitions", 1)

    @functools.cached_property
    def epochs(self) -> int:
        return max(run.settings["epochs"] for run in self.runs)

    @property
    def epoch_cost(self) -> float:
        """Roughly proportional to the time of an epoch."""
        width = self.runs[0].settings["width"]
        return len(self.runs) * (self.deepest + 1) * width * (width + 64)

    @property
    def cost(self) -> float:
        return self.epoch_cost * self.epochs

    def cut(self, count: int) -> list[Batch]:
        """Into so many batches of even sizes."""
        ends = [len(self.runs) * i // count for i in range(count + 1)]
        return [dataclasses.replace(self, runs=self.runs[a:b]) for a, b in itertools.pairwise(ends)]


def static_settings(run: Run, traced: Sequence[str]) -> str:
    """Those that fix the compiled program, as text."""
    varying = {*traced, *(set(TRACED) - set(run.fields()))}
    fixed = {name: value for name, value in run.settings.items() if name not in varying}
    methods = [name for name in OFF_AT_ZERO if name in run.settings]
    return json.dumps([run.model, fixed, methods], sort_keys=True)
