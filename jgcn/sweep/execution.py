"""The options of a sweep that are no part of any run's identity."""

import dataclasses
import re
from typing import Any

from jgcn.common.errors import InputError
from jgcn.common.settings import COUNT, IMPLEMENTATIONS, NESTED, POSITIVE, check_fields, option

BATCHINGS = ("auto", "none", "seeds", "depths")
REMAT_MODES = ("auto", "on", "off", NESTED)


@dataclasses.dataclass(frozen=True)
class Execution:
    """How a sweep is run. None of this changes a run's numbers beyond rounding."""

    batching: str = option(
        "auto",
        "Which runs share a vmap: none, seeds (and real-valued settings), depths (too), or auto.",
        BATCHINGS,
    )
    implementation: str = option(
        "auto",
        f"Of the sparse product: {', '.join(IMPLEMENTATIONS)}. On an accelerator, auto times them.",
        IMPLEMENTATIONS,
    )
    remat: str = option(
        "auto",
        "Rematerialise layers: off; on; nested, whose memory grows with the root of the depth; or "
        "auto, the first of those with which a run fits.",
        REMAT_MODES,
    )
    workers: int | None = option(
        None, "Batches trained at once. By default one per core or accelerator.", COUNT
    )
    memory_limit: float | None = option(
        None, "GB that training may take, on each device. By default what is free.", POSITIVE
    )
    track: tuple[str, ...] = option(
        (), "Per-layer measures to record in training; docs/reference/theory.md lists them."
    )
    track_every: int = option(10, "The epochs between two records of --track.", COUNT)
    checkpoint_every: float = option(60.0, "Seconds between a batch's checkpoints.", POSITIVE)
    graph_shards: int = option(1, "The devices that each run's graph is split over.", COUNT)
    job: str = option("0/1", "This job's share of the runs: 2/8 is the third of eight.")
    tensorboard: bool = option(False, "Log the curves to tensorboard/ in the result folder.")
    precompute: str = option(
        "auto",
        "Train the models that allow it on precomputed hops: on, off, or auto where it saves time.",
        ("auto", "on", "off"),
    )

    callback: Any = option(
        None, "A module.function that is called with each chunk of each run's epochs."
    )

    def __post_init__(self) -> None:
        check_fields(self)
        if isinstance(self.track, list):
            object.__setattr__(self, "track", tuple(self.track))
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
