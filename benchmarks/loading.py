"""Measures the time and peak memory of loading an edge list, each size in a process of its own.

    python benchmarks/loading.py
    python benchmarks/loading.py --rows 1000000 --ids text

The graph is random, with a node for every ten rows, and comes with a label file. The time covers
`load_dataset` from files to P, and the memory is the whole process's, imports included. Exits with
status 1 if up to 10 million rows take over 30 s or 2 GB.
"""

import argparse
import concurrent.futures
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_BUDGET_ROWS, _BUDGET_SECONDS, _BUDGET_BYTES = 10_000_000, 30, 2e9
_BLOCK_ROWS = 500_000


def write_tables(folder: Path, rows: int, ids: str) -> None:
    import numpy as np

    rng = np.random.default_rng(0)
    numbers = rng.choice(10**9, max(rows // 10, 10), replace=False).tolist()
    names = np.array([f"user{n}" if ids == "text" else str(n) for n in numbers], object)
    with (folder / "edges.csv").open("w") as file:
        file.write("source,target\n")
        for start in range(0, rows, _BLOCK_ROWS):
            pairs = rng.choice(names, (min(_BLOCK_ROWS, rows - start), 2))
            file.writelines(f"{source},{target}\n" for source, target in pairs.tolist())
    labels = (f"{name},{'abc'[k % 3]}\n" for k, name in enumerate(names))
    (folder / "labels.csv").write_text("id,label\n" + "".join(labels))


def measure(folder: Path) -> tuple[float, float, int]:
    from jgcn.data import load_dataset

    start, cpu_start = time.perf_counter(), time.process_time()
    data = load_dataset(
        edges=folder / "edges.csv", labels=folder / "labels.csv", synthetic_features="constant"
    )
    data.graph.operator.values.block_until_ready()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, cpu_seconds, peak * (1 if sys.platform == "darwin" else 1024)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument(
        "--ids", choices=["integer", "text"], nargs="+", default=["integer", "text"]
    )
    arguments = parser.parse_args()

    print(f"{'ids':<8}{'rows':>12}{'seconds':>10}{'CPU s':>10}{'peak GB':>10}")
    over_budget = False
    for ids in arguments.ids:
        for rows in arguments.rows:
            with tempfile.TemporaryDirectory() as folder:
                in_new_process(write_tables, Path(folder), rows, ids)
                seconds, cpu_seconds, peak = in_new_process(measure, Path(folder))
            figures = f"{seconds:>10.1f}{cpu_seconds:>10.1f}{peak / 1e9:>10.2f}"
            print(f"{ids:<8}{rows:>12,}{figures}", flush=True)
            is_over = seconds > _BUDGET_SECONDS or peak > _BUDGET_BYTES
            over_budget |= rows <= _BUDGET_ROWS and is_over
    return int(over_budget)


if __name__ == "__main__":
    sys.exit(main())
