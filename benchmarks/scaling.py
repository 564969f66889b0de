"""jgcn alone: how time and memory grow, compile time, start-up, batching, and a star graph."""

import dataclasses
import time
import timeit
from statistics import median
from typing import Any

import jax
import numpy as np

import jgcn
from benchmarks.peers import CASES
from benchmarks.processes import print_table, run_side, spread, timed
from jgcn.training.config import TRAINING_SETTINGS, TrainConfig
from jgcn.training.device_data import DeviceData
from jgcn.training.objectives.base import objective_for
from jgcn.training.program import Inputs, Program

_SETTINGS = {name: setting.default for name, setting in TRAINING_SETTINGS.items()}
_SETTINGS |= {"metric": "accuracy", "seed": 0}


def growth(folder: str, rounds: int) -> None:
    """GCN of width 64 on random graphs of mean degree 10. The seeds share a batch."""
    rows, base = [], None
    for nodes, depth, seeds in ((30_000, 4, 1), (300_000, 4, 1), (30_000, 40, 1), (30_000, 4, 10)):
        task = _random_task(nodes)
        program, runs = _program(jgcn.GCN(depth, 64, 8, dropout=0.5), seeds, epochs=3)
        program.train(task, runs)
        seconds = [program.train(task, runs)[0].seconds * seeds / 3 for _ in range(rounds)]
        found: Any = program.compiled_ahead(task, runs).memory_analysis()
        size = found.temp_size_in_bytes + 2 * found.output_size_in_bytes
        base = base or (median(seconds), size)
        factors = f"{median(seconds) / base[0]:.1f}×", f"{size / base[1]:.1f}×"
        rows.append(
            [f"{nodes:,}", depth, seeds, spread(seconds, 1e-3), spread([size], 1e6), *factors]
        )
    header = ["nodes", "depth", "seeds", "epoch, ms", "compiled memory, MB", "time", "memory"]
    print_table("Growth", header, rows)


def compilation(folder: str, rounds: int) -> None:
    task, rows = _random_task(3000), []
    for model in (jgcn.GCN, jgcn.DGCN):
        seconds: dict[int, list[float]] = {4: [], 64: []}
        for depth in (4, 64) * rounds:
            jax.clear_caches()
            program, runs = _program(model(depth, 64, 8, family="ogb", dropout=0.5), 1, epochs=1)
            start = time.perf_counter()
            (outcome,) = program.train(task, runs)
            seconds[depth].append(time.perf_counter() - start - outcome.seconds)
        ratio = median(seconds[64]) / median(seconds[4])
        rows.append([model.__name__, spread(seconds[4]), spread(seconds[64]), f"{ratio:.2f}"])
    print_table("Tracing and compiling, seconds", ["model", "depth 4", "depth 64", "ratio"], rows)
    answers = [
        [flag, spread([timed(["-m", "experiments.depth_sweep", flag]) for _ in range(rounds)])]
        for flag in ("--help", "--models=gnc")
    ]
    print_table("Time to an answer, seconds", ["flag", "seconds"], answers)


def batching(folder: str, rounds: int) -> None:
    """On a CPU `auto` makes the plan of `none`. Each case has one depth, so `depths` is `seeds`."""
    rows = []
    for case in CASES:
        job = case._replace(seeds=max(case.seeds, 2), our_epochs=max(case.our_epochs // 4, 1)).job(
            folder, "ours"
        )
        jobs = [dataclasses.replace(job, batching=mode) for mode in ("auto", "seeds")]
        reports = run_side("ours", jobs * (1 if case.large else rounds))
        auto, seeds = ([report["seconds"] for report in reports[i::2]] for i in (0, 1))
        rows.append([case.title, spread(auto, 1e-3), spread(seeds, 1e-3)])
    print_table("Batching, ms per epoch and run", ["case", "auto", "seeds"], rows)


def widths(folder: str, rounds: int) -> None:
    """A width that fills no whole vectors, beside the next one that does."""
    rows = []
    for case in (case for case in CASES if not case.large):
        job = case._replace(our_epochs=case.our_epochs // 2).job(folder, "ours")
        reports = run_side("ours", [dataclasses.replace(job, width=w) for w in (50, 64)] * rounds)
        seconds = ([report["seconds"] for report in reports[i::2]] for i in (0, 1))
        rows.append([case.title, *(spread(found, 1e-3) for found in seconds)])
    print_table("Width, ms per epoch and run", ["case", "50", "64"], rows)


def star(folder: str, rounds: int) -> None:
    """One product of width 64 with a million entries. In the star they are all in one row."""
    nodes, rows = 1_000_000, []
    senders, x = np.arange(nodes), jax.device_put(np.ones((nodes, 64), np.float32))
    for name, receivers in (("ring", np.roll(senders, 1)), ("star", np.zeros(nodes, int))):
        graph = jgcn.Graph.from_edges(senders, receivers, nodes, None, "none", False, "none")
        for back_end in dict.fromkeys(
            [jgcn.active_implementation(), "segment_sum", "gather", "deterministic"]
        ):
            rows.append(
                [name, back_end, *_one_product(graph.with_implementation(back_end), x, rounds)]
            )
    print_table("One hub", ["graph", "back end", "ms", "CPU cores busy", "temporary MB"], rows)


def _one_product(graph: jgcn.Graph, x: jax.Array, rounds: int) -> list[str]:
    compiled: Any = jax.jit(jgcn.propagate).lower(graph, x).compile()
    before = time.process_time()
    seconds = timeit.repeat(lambda: compiled(graph, x).block_until_ready(), number=1, repeat=rounds)
    busy = (time.process_time() - before) / sum(seconds)
    temporary = compiled.memory_analysis().temp_size_in_bytes
    return [spread(seconds, 1e-3), f"{busy:.1f}", spread([temporary], 1e6)]


def _random_task(nodes: int) -> DeviceData:
    rng = np.random.default_rng(0)
    senders, receivers = rng.integers(nodes, size=(2, 5 * nodes))
    graph = jgcn.Graph.from_edges(senders, receivers, nodes)
    features, labels = rng.standard_normal((nodes, 64), np.float32), rng.integers(8, size=nodes)
    split = jgcn.data.Split(*np.split(np.arange(nodes), [nodes * 6 // 10, nodes * 8 // 10]))
    return DeviceData.from_dataset(jgcn.Dataset("random", graph, features, labels, (split,), 8))


def _program(model: jgcn.GCN | jgcn.DGCN, seeds: int, epochs: int) -> tuple[Program, list[Inputs]]:
    settings = [_SETTINGS | {"seed": seed, "epochs": epochs} for seed in range(seeds)]
    program = Program(lambda: model, objective_for("classification"), seeds)
    return program, [Inputs(TrainConfig.of(each, np.float32), {}) for each in settings]
