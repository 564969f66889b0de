"""PyG on the same jobs. Its process never imports JAX."""

import time
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from benchmarks.sides import pyg
from benchmarks.sides.job import Job, peak_bytes


def sweep(jobs: Sequence[Job], on_cpu: bool, epochs: int) -> dict[str, Any]:
    """Times `epochs` of each job. `seconds` is what all epochs of all seeds take at that rate."""
    if not on_cpu and pyg.DEVICE == "cpu":
        return {"status": "skipped", "reason": "PyTorch does not see the GPU"}
    warnings.filterwarnings("ignore", "Sparse")
    if not on_cpu:
        torch.cuda.reset_peak_memory_stats()
    each = [_epoch_seconds(job, epochs) for job in jobs]
    counts = [job.seeds * (job.warm_up + job.epochs) for job in jobs]
    seconds = sum(one * count for one, count in zip(each, counts, strict=True))
    return {
        "device": pyg.DEVICE,
        "timed_epochs": epochs * len(jobs),
        "seconds": seconds,
        "epoch_seconds": seconds / sum(counts),
        "peak_bytes": peak_bytes(),
    }


def _epoch_seconds(job: Job, epochs: int) -> float:
    """An epoch ends by reading its scores, which waits for the device."""
    epoch = pyg.prepare(job)
    for _ in range(job.warm_up):
        epoch()
    start = time.perf_counter()
    for _ in range(epochs):
        epoch()
    return (time.perf_counter() - start) / epochs
