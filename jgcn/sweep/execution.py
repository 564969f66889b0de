"""The options of a sweep that are no part of any run's identity."""

import dataclasses
import math
import re

from jgcn.common.errors import InputError, check_choice
from jgcn.common.settings import IMPLEMENTATIONS

BATCHINGS = ("auto", "none", "seeds", "depths")
REMAT_MODES = ("auto", "on", "off")


@dataclasses.dataclass(frozen=True)
class Execution:
    """How a sweep is run. None of this changes a run's numbers beyond rounding.

    Attributes:
        batching: "none"; "seeds", one `vmap` over seeds and real-valued settings; "depths", over
            depths too; or "auto".
        implementation: the back end of the sparse product.
        remat: "on", "off", or "auto" for the runs that would not fit without.
        workers: how many batches train at once. By default one per CPU core or accelerator.
        memory_limit: in GB, per accelerator or for the CPU as a whole. By default what is free.
        track: the names of per-layer measures to record during training.
        track_every: the epochs between two records.
        checkpoint_every: the seconds between two checkpoints of a batch.
        graph_shards: the devices that each run's graph and activations are split over.
        job: "i/n" trains share i of n, counted from 0.
        tensorboard: logs the curves, with each checkpoint.
    """

    batching: str = "auto"
    implementation: str = "auto"
    remat: str = "auto"
    workers: int | None = None
    memory_limit: float | None = None
    track: tuple[str, ...] = ()
    track_every: int = 10
    checkpoint_every: float = 60.0
    graph_shards: int = 1
    job: str = "0/1"
    tensorboard: bool = False

    def __post_init__(self) -> None:
        check_choice("batching", self.batching, BATCHINGS)
        check_choice("implementation", self.implementation, IMPLEMENTATIONS)
        check_choice("remat", self.remat, REMAT_MODES)
        for name in ("workers", "memory_limit", "track_every", "checkpoint_every", "graph_shards"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be above 0, got {value}.")
        if not re.fullmatch(r"\d{1,4}/\d{1,4}", self.job) or self.share[0] >= self.share[1]:
            raise InputError(
                f"Cannot read job={self.job}. Write i/n with i from 0 to n − 1, as in 0/8 to 7/8."
            )
        if self.track and self.graph_shards > 1:
            raise InputError("The tracked measures need the whole graph. Leave out graph_shards.")

    @property
    def share(self) -> tuple[int, int]:
        index, count = map(int, self.job.split("/"))
        return index, count
