"""The options of a sweep that are no part of any run's identity."""

import dataclasses
import math

from jgcn import options
from jgcn.errors import InputError, check_choice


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
    """

    batching: str = "auto"
    implementation: str = "auto"
    remat: str = "auto"
    workers: int | None = None
    memory_limit: float | None = None
    track: tuple[str, ...] = ()
    track_every: int = 10

    def __post_init__(self) -> None:
        check_choice("batching", self.batching, options.BATCHINGS)
        check_choice("implementation", self.implementation, options.IMPLEMENTATIONS)
        check_choice("remat", self.remat, options.REMAT_MODES)
        for name in ("workers", "memory_limit", "track_every"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be above 0, got {value}.")
