"""What a side is asked to do, and the loop that times it."""

import dataclasses
import functools
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

LEARNING_RATE = 0.01
PROPAGATION_WEIGHT = 0.9
IDENTITY_DECAY = 0.5

# One training step and one evaluation. Returns the training nodes' loss in evaluation mode.
Epoch = Callable[[], float]


@dataclasses.dataclass(frozen=True)
class Job:
    """One configuration. `folder` holds the data and the starting parameters, as jgcn made them."""

    folder: str
    dataset: str
    model: str
    family: str
    depth: int
    width: int
    dropout: float
    epochs: int
    warm_up: int = 1
    norm: str | None = None  # This and the next are for the family `tuned`.
    heads: int = 0
    compile: bool = False  # For tuned PyTorch.
    seeds: int = 1  # This and the rest are for jgcn.
    batching: str = "auto"
    implementation: str = "auto"
    options: str = ""  # Of the model, as `--models` takes them.

    @property
    def name(self) -> str:
        return f"{self.dataset}-{self.family}-{self.model}-{self.depth}-{self.width}"

    @property
    def switches(self) -> dict[str, Any]:
        """The model's settings, by jgcn's names."""
        tuned = {"norm": self.norm, "residual": "linear"} if self.family == "tuned" else {}
        return {"family": self.family} | tuned | ({"heads": self.heads} if self.heads else {})

    @functools.cached_property
    def data(self) -> dict[str, np.ndarray]:
        """Features, labels, the three subsets, and P as `starts`, `columns` and `values`."""
        return dict(np.load(Path(self.folder, f"{self.dataset}.npz")))

    def operator(self) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array(tuple(self.data[k] for k in ("values", "columns", "starts")))

    def parameters(self) -> dict[str, np.ndarray]:
        """By names such as `stem.kernel`, `conv3.bias` and `bn0.scale`. Kernels are [in, out]."""
        return dict(np.load(Path(self.folder, f"{self.name}.npz")))


def serve(prepare: Callable[[Job], Epoch]) -> None:
    """Warms each job up, waits to be told to start, and reports its time per epoch.

    Waiting lets processes that share the machine run their timed parts together.
    """
    for job in (Job(**fields) for fields in json.loads(sys.argv[1])):
        epoch = prepare(job)
        for _ in range(job.warm_up):
            epoch()
        wait_for_start()
        start = time.perf_counter()
        losses = [epoch() for _ in range(job.epochs)]
        report((time.perf_counter() - start) / job.epochs, losses[-1])


def wait_for_start() -> None:
    print("@ready", flush=True)
    sys.stdin.readline()


def report(seconds: float, loss: float, **more: float) -> None:
    print(
        "@" + json.dumps({"seconds": seconds, "loss": loss, "peak": peak_bytes(), **more}),
        flush=True,
    )


def peak_bytes() -> int:
    """The most memory that this process has had on its GPU, or else in RAM."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    if (jax := sys.modules.get("jax")) and (statistics := jax.devices()[0].memory_stats()):
        return statistics["peak_bytes_in_use"]
    lines = Path("/proc/self/status").read_text().splitlines()  # `ru_maxrss` counts the parent.
    return 1024 * int(next(line for line in lines if line.startswith("VmHWM")).split()[1])
