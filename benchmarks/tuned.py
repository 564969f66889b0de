"""The family `tuned` beside PyG: linear residuals, norms, SAGE and attention."""

import collections
import dataclasses
from statistics import median

from benchmarks.processes import CORES, ON_GPU, export, print_table, run_side, spread
from benchmarks.sides.job import Job

_OUR_EPOCHS, _PYG_EPOCHS = 60, 3


def epochs(folder: str, rounds: int) -> None:
    """Checks, without dropout, that both sides train alike, and then times them."""
    jobs = [
        Job(folder, "minesweeper", "gcn", "tuned", 12, 64, 0.2, 1, norm="batch"),
        Job(folder, "amazon-photo", "sage", "tuned", 6, 64, 0.2, 1, norm="layer"),
        Job(folder, "tolokers", "gat", "tuned", 3, 64, 0.2, 1, norm="layer", heads=4),
    ]
    export(jobs)
    _check_losses(jobs)
    seconds = collections.defaultdict(list)
    for _ in range(rounds):
        for side, count in (("ours", _OUR_EPOCHS), ("pyg", _PYG_EPOCHS)):
            count *= 20 if ON_GPU else 1
            timed = [dataclasses.replace(job, epochs=count, seeds=len(CORES)) for job in jobs]
            for job, report in zip(jobs, run_side(side, timed), strict=True):
                seconds[job, side].append(report["seconds"])
    rows = []
    for job, report in zip(jobs, run_side("floor", jobs, CORES[:1]), strict=True):
        ours, theirs = seconds[job, "ours"], seconds[job, "pyg"]
        floor = report["seconds"] / (1 if ON_GPU else len(CORES))
        times = (spread(found, 1e-3) for found in (ours, theirs, [floor]))
        ratios = f"{median(theirs) / median(ours):.1f}×", f"{median(ours) / floor:.2f}"
        rows.append([f"{job.dataset}, {job.model}, depth {job.depth}", *times, *ratios])
    header = ["case", "jgcn", "PyG", "floor", "against PyG", "jgcn / floor"]
    print_table("Epoch of the family tuned, ms per run", header, rows)


def _check_losses(jobs: list[Job]) -> None:
    exact = [dataclasses.replace(job, dropout=0.0) for job in jobs]
    for job, ours, theirs in zip(
        jobs, run_side("ours", exact), run_side("pyg", exact), strict=True
    ):
        print(f"{job.name}: training loss {ours['loss']:.5f}, and PyG's {theirs['loss']:.5f}")
        if abs(ours["loss"] - theirs["loss"]) > (0.02 if job.norm == "batch" else 1e-3):
            raise SystemExit("The sides disagree, so their times cannot be compared.")
