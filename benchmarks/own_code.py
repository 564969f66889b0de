"""jgcn in a user's own code: a loop around `model.apply`, and a second call of `train`."""

import collections
import time
from statistics import median

import jgcn
from benchmarks.export import load
from benchmarks.processes import CORES, ON_GPU, print_table, run_side, spread
from benchmarks.sides.job import Job

_LOOPS = {
    "fast": "own loop, `data.x` and `nodes=`",
    "all_nodes": "own loop, `data.x`, logits of all nodes",
    "dense": "own loop, `data.dense_features()` and `nodes=`",
}


def own_loop(folder: str, rounds: int) -> None:
    """Like the sweep, the loops have a run on each core."""
    job = Job(folder, "cora", "gcn", "plain", 4, 64, 0.5, epochs=400, warm_up=3, seeds=6)
    seconds = collections.defaultdict(list)
    for _ in range(rounds):
        seconds["sweep"].append(run_side("ours", [job])[0]["seconds"])
        for how, title in _LOOPS.items():
            cores = [] if ON_GPU else CORES
            (report,) = run_side("own_loop", [job], cores, {"JGCN_BENCHMARK_LOOP": how})
            seconds[title].append(report["seconds"])
    rows = [
        [title, spread(found, 1e-3), f"{median(found) / median(seconds['sweep']):.2f}×"]
        for title, found in seconds.items()
    ]
    print_table("Cora, GCN, depth 4: epoch, ms per run", ["code", "ms", "against the sweep"], rows)

    data, overheads = load("cora"), []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        run = jgcn.train(jgcn.GCN(4, 64, data.num_classes, dropout=0.5), data, epochs=20)
        overheads.append(time.perf_counter() - start - run.result["seconds"])
    calls = [["first", spread(overheads[:1])], ["the same again", spread(overheads[1:])]]
    print_table("`jgcn.train`, seconds beyond its epochs", ["call", "seconds"], calls)
