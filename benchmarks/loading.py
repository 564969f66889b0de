"""Measures the time and peak memory of loading edge lists and sparse features, a process each.

    python benchmarks/loading.py
    python benchmarks/loading.py --rows 1000000 --ids text

The graph is random, with a node for every ten rows, and comes with a label file. The time covers
`load_dataset` from files to P, and the memory is the whole process's, imports included. Exits with
status 1 if up to 10 million rows take over 15 s or 2 GB.

Then the default sweep, with one seed, five epochs and two workers, trains on 50,000 × 200,000
features with 150,000 entries, which must take under 1.5 GB. If Coauthor CS is in the data folder,
it must load in under 0.4 GB.
"""

import argparse
import concurrent.futures
import contextlib
import io
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_BUDGET_ROWS, _BUDGET_SECONDS, _BUDGET_BYTES = 10_000_000, 15, 2e9
_BLOCK_ROWS = 500_000
_WIDE_BYTES, _COAUTHOR_BYTES = 1.5e9, 0.4e9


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
    return seconds, cpu_seconds, peak_bytes()


def peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024)


def train_wide(folder: Path) -> int:
    import numpy as np
    import scipy.sparse

    from experiments.depth_sweep import COMMAND

    nodes, rng = 50_000, np.random.default_rng(0)
    cells = np.arange(nodes).repeat(3), rng.integers(200_000, size=3 * nodes)
    features = scipy.sparse.csr_array((np.ones(3 * nodes, np.float32), cells), (nodes, 200_000))
    scipy.sparse.save_npz(folder / "x.npz", features)
    labels = np.c_[np.arange(nodes), rng.integers(4, size=nodes)]
    np.savetxt(folder / "labels.csv", labels, "%d", ",", header="id,label", comments="")
    edges = rng.integers(nodes, size=(3 * nodes, 2))
    np.savetxt(folder / "edges.csv", edges, "%d", ",", header="source,target", comments="")
    paths = {"edges": "edges.csv", "labels": "labels.csv", "features": "x.npz", "out": "results"}
    flags = [f"--{flag}={folder / name}" for flag, name in paths.items()]
    with contextlib.redirect_stdout(io.StringIO()):
        if COMMAND.run([*flags, "--num_seeds=1", "--epochs=5", "--workers=2"]):
            raise RuntimeError("The sweep failed.")
    return peak_bytes()


def load_coauthor() -> int | None:
    from jgcn.data import load

    if not load.is_at_hand("coauthor-cs", None):
        return None
    assert load.load_dataset("coauthor-cs").fingerprint
    return peak_bytes()


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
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

    with tempfile.TemporaryDirectory() as folder:
        peak = in_new_process(train_wide, Path(folder))
    print(f"Training on 50,000 × 200,000 sparse features: {peak / 1e9:.2f} GB")
    over_budget |= peak > _WIDE_BYTES
    if peak := in_new_process(load_coauthor):
        print(f"Loading Coauthor CS: {peak / 1e9:.2f} GB")
        over_budget |= peak > _COAUTHOR_BYTES
    return int(over_budget)


if __name__ == "__main__":
    sys.exit(main())
