"""jgcn beside its peers: the same loss, the time of an epoch, peak memory, and a whole command."""

import collections
import sys
import tempfile
import time
from statistics import median
from typing import Any, NamedTuple

from benchmarks.own_code import own_loop
from benchmarks.processes import CORES, ON_GPU, export, print_table, run_side, spread, timed
from benchmarks.sides.job import Job

PEERS = {"pyg": "PyG", "tuned_torch": "tuned PyTorch", "textbook_jax": "textbook JAX"}
MODELS = ("gcn", "resgcn", "appnp", "gcnii", "dgcn")
# Huge pages for PyTorch's large tensors, which it allocates anew for each operation.
TUNED = {"THP_MEM_ALLOC_ENABLE": "1"}


class Case(NamedTuple):
    """`epochs` are timed in a peer, and `our_epochs` in each of jgcn's `seeds` runs."""

    dataset: str
    model: str
    depth: int
    epochs: int
    seeds: int
    our_epochs: int
    compile: bool = False

    @property
    def large(self) -> bool:
        return self.dataset == "ogbn-arxiv"

    @property
    def title(self) -> str:
        return f"{self.dataset}, {self.model}, depth {self.depth}"

    def job(self, folder: str, side: str) -> Job:
        family, width = ("ogb", 128) if self.large else ("plain", 64)
        epochs = {"ours": self.our_epochs, "tuned_torch": self.epochs * (1 if self.large else 4)}
        return Job(
            folder,
            self.dataset,
            self.model,
            family,
            self.depth,
            width,
            0.5,
            epochs=epochs.get(side, self.epochs) * (20 if ON_GPU else 1),
            warm_up=1 if self.large else 3,
            compile=self.compile,
            seeds=self.seeds,
        )


CASES = (
    Case("cora", "gcn", 2, epochs=50, seeds=10, our_epochs=200),
    Case("cora", "gcn", 16, epochs=15, seeds=10, our_epochs=50),
    Case("pubmed", "gcnii", 8, epochs=5, seeds=4, our_epochs=20),
    Case("pubmed", "dgcn", 8, epochs=5, seeds=4, our_epochs=40),
    Case("ogbn-arxiv", "gcn", 4, epochs=1, seeds=1, our_epochs=4, compile=True),
    Case("ogbn-arxiv", "dgcn", 12, epochs=1, seeds=1, our_epochs=2, compile=True),
)


def check_losses(folder: str, rounds: int) -> None:
    """Every model that is timed, on Cora, without dropout, from the same parameters."""
    kinds = [(model, "plain", 8) for model in MODELS] + [("gcn", "ogb", 4), ("dgcn", "ogb", 12)]
    jobs = [Job(folder, "cora", m, family, depth, 64, 0.0, epochs=2) for m, family, depth in kinds]
    export(jobs)
    losses = {
        side: [report["loss"] for report in run_side(side, jobs)] for side in ("ours", *PEERS)
    }
    rows = [
        [job.name, *(f"{found[i]:.5f}" for found in losses.values())] for i, job in enumerate(jobs)
    ]
    print_table("Training loss after 3 epochs", ["model", "jgcn", *PEERS.values()], rows)
    for job, found in zip(jobs, zip(*losses.values(), strict=True), strict=True):
        # The peers' Adam takes real steps on the rounding noise in a bias before a batch norm.
        if max(found) - min(found) > (0.02 if job.family == "ogb" else 1e-3):
            raise SystemExit(
                f"The sides disagree on {job.name}, so their times cannot be compared."
            )


def small_epochs(folder: str, rounds: int) -> None:
    _epochs(folder, rounds, [case for case in CASES if not case.large])
    own_loop(folder, rounds)


def large_epochs(folder: str, rounds: int) -> None:
    _epochs(folder, rounds, [case for case in CASES if case.large])


def whole_command(folder: str, rounds: int) -> None:
    """Cora, 5 models × depths 2 and 8 × 4 seeds × 200 epochs."""
    jobs = [Job(folder, "cora", m, "plain", d, 64, 0.5, epochs=20) for m in MODELS for d in (2, 8)]
    export(jobs)
    flags = ["--dataset=cora", f"--models={','.join(MODELS)}", "--depths=2,8", "--num_seeds=4"]
    seconds = collections.defaultdict(list)
    for turn in range(rounds):
        with tempfile.TemporaryDirectory() as scratch:
            for name in ("ours", "cached"):
                line = [
                    "-m",
                    "experiments.depth_sweep",
                    *flags,
                    "--epochs=200",
                    f"--out={scratch}/{name}",
                ]
                seconds[name].append(timed(line, {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/cache"}))
        for side in _peers(turn):
            start, cores = time.perf_counter(), _cores(side, large=False)
            reports = run_side(side, jobs, cores, TUNED if side == "tuned_torch" else {})
            left = 4 * 200 - (jobs[0].warm_up + 20) * max(len(cores), 1)
            seconds[side].append(
                time.perf_counter() - start + left * sum(r["seconds"] for r in reports)
            )
    print_table(
        "Whole command, seconds. The peers are extrapolated from 20 epochs of each configuration.",
        ["jgcn, cold", "jgcn, programs cached", *PEERS.values(), *_AGAINST],
        [[*(spread(seconds[side]) for side in ("ours", "cached", *PEERS)), *_ratios(seconds)]],
    )


_AGAINST = [f"against {name}" for name in PEERS.values()]


def _epochs(folder: str, rounds: int, cases: list[Case]) -> None:
    export([case.job(folder, "ours") for case in cases])
    times, memory = [], []
    for case in cases:
        seconds, peaks = collections.defaultdict(list), collections.defaultdict(list)
        for turn in range(rounds):
            for side in ("ours", *_peers(turn)):
                job, cores = case.job(folder, side), _cores(side, case.large)
                (report,) = run_side(side, [job], cores, TUNED if side == "tuned_torch" else {})
                seconds[side].append(report["seconds"])
                peaks[side].append(report["peak"])
                print(f"{case.title}, {side}: {report['seconds'] * 1e3:.1f} ms", file=sys.stderr)
        (report,) = run_side("floor", [case.job(folder, "floor")], CORES[:1])
        floor = report["seconds"] / (1 if ON_GPU else len(CORES))
        times.append(
            [
                case.title,
                *(spread(found, 1e-3) for found in seconds.values()),
                spread([floor], 1e-3),
            ]
            + [*_ratios(seconds), f"{median(seconds['ours']) / floor:.2f}"]
        )
        shares = [f"{median(peaks['ours']) / median(peaks[side]):.2f}" for side in PEERS]
        memory.append([case.title, *(spread(found, 1e9) for found in peaks.values()), *shares])
    header = ["case", "jgcn", *PEERS.values()]
    print_table("Epoch, ms per run", [*header, "floor", *_AGAINST, "jgcn / floor"], times)
    if cases[0].large:
        print_table("Peak memory, GB", [*header, *(f"jgcn / {n}" for n in PEERS.values())], memory)


def _peers(turn: int) -> list[str]:
    """Textbook JAX is far behind and slow to measure, so it runs in the first round only."""
    return [side for side in PEERS if turn == 0 or side != "textbook_jax"]


def _cores(side: str, large: bool) -> list[int]:
    return CORES if side == "tuned_torch" and not large and not ON_GPU else []


def _ratios(seconds: dict[str, Any]) -> list[str]:
    return [f"{median(seconds[side]) / median(seconds['ours']):.1f}×" for side in PEERS]
