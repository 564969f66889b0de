"""Runs `jgcn fit` on each graph with nothing compiled, and prints its test scores as Markdown.

PyG with Optuna gets the same time on three of them. Results are stored as they come, and those that
are stored are not made again. Run nothing else meanwhile: all of it takes three hours.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.fit.graphs import Case, add_data_dir, cases, prepare
from benchmarks.processes import CORES, print_table, processor
from jgcn.common.storage import replace_file

PEER_GRAPHS = ("minesweeper", "amazon-photo", "cora")
_KEPT = ("metric", "test_score", "expected_score", "standard_error", "baselines", "ending")


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks fit", description=__doc__)
    names = list(cases(Path(), Path()))
    parser.add_argument("graphs", nargs="*", help=f"of {', '.join(names)}; by default all")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("scores.json"))
    parser.add_argument("--seconds", type=int, help="in place of each graph's budget")
    parser.add_argument("--no_peer", action="store_true", help="leave out PyG with Optuna")
    parser.add_argument("--keep", type=Path, help="a folder for the fits' result folders")
    add_data_dir(parser)
    given = parser.parse_args(arguments)
    if set(given.graphs) - set(names) or not given.data_dir:
        parser.error(f"give --data_dir, and graphs out of: {', '.join(names)}")
    stored = json.loads(given.out.read_text()) if given.out.exists() else {}
    for name in given.graphs or names:
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            case = cases(given.data_dir, work)[name]
            case = case._replace(seconds=given.seconds or case.seconds)
            sides = ["fit", *["peer"] * (name in PEER_GRAPHS and not given.no_peer)]
            for side, split in ((side, split) for side in sides for split in range(case.splits)):
                if (key := f"{name} {side} {split} {case.seconds}") not in stored:
                    print(key, file=sys.stderr, flush=True)
                    prepare(name, given.data_dir, work)
                    out = (given.keep or work) / key.replace(" ", "-")
                    measure = _fit if side == "fit" else _peer
                    stored[key] = measure(case, split, given.data_dir, out)
                    stored[key]["machine"] = f"{len(CORES)} cores of {processor()}"
                    replace_file(given.out, (json.dumps(stored, indent=1) + "\n").encode())
    _print(stored, given.seconds)
    return 0


def _fit(case: Case, split: int, data: Path, out: Path) -> dict[str, Any]:
    flags = {**case.flags, "data_dir": data, "first_seed": split, "time_budget": case.seconds}
    command = [sys.executable, "-m", "experiments.fit", "--nouse_valid_labels", f"--out={out}"]
    command += [f"--{name}={value}" for name, value in flags.items()]
    with tempfile.TemporaryDirectory() as programs:
        start, cold = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": programs}
        if status := subprocess.run(command, env=cold, stdout=sys.stderr).returncode:
            raise SystemExit(status)
        seconds = time.perf_counter() - start
    summary = json.loads((out / "fit.json").read_text())
    return {name: summary[name] for name in _KEPT} | {
        "seconds": round(seconds, 1),
        "trials": len(summary["leaderboard"]),
        "covered": summary["test"]["covered"],
        "calibration_error": summary["test"].get("calibration_error"),
    }


def _peer(case: Case, split: int, data: Path, out: Path) -> dict[str, Any]:
    flags = {name: str(value) for name, value in {**case.flags, "data_dir": data}.items()}
    job = json.dumps([flags, split, case.seconds])
    command = [sys.executable, "-m", "benchmarks.fit.peer", job]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _print(stored: dict[str, Any], seconds: int | None) -> None:
    def mean(found: list[Any], name: str, factor: int = 100, digits: int = 2) -> str:
        values = [one[name] for one in found if one[name] is not None]
        return f"{factor * statistics.mean(values):.{digits}f}" if values else ""

    rows, shortfalls, machines = [], [], set()
    for name, case in cases(Path(), Path()).items():
        keys = (f"{name} {{}} {split} {seconds or case.seconds}" for split in range(case.splits))
        pairs = [[stored.get(key.format(side)) for side in ("fit", "peer")] for key in keys]
        ours, peer = ([one for one in side if one] for side in zip(*pairs, strict=True))
        if len(ours) < case.splits:
            continue
        score, shortfall = mean(ours, "test_score"), ""
        if case.published:
            shortfalls.append(max(case.published - float(score), 0))
            shortfall = f"{shortfalls[-1]:.2f}"
        machines |= {one["machine"] for one in ours + peer}
        rows.append(
            [
                *(name, ours[0]["metric"], score, case.published or "", shortfall),
                *(mean(peer, "test_score"), mean(ours, "expected_score")),
                *(mean(ours, "calibration_error", digits=1), mean(ours, "covered", digits=1)),
                *(mean(ours, "trials", 1, 0), mean(ours, "seconds", 1, 0)),
            ]
        )
    header = ["Graph", "Metric", "fit", "Published", "Shortfall", "PyG and Optuna", "Expected"]
    header += ["Calibration error", "Covered", "Trials", "Seconds"]
    print_table(f"On the test nodes, in percent; on {'; '.join(sorted(machines))}", header, rows)
    if shortfalls:
        print(f"\nThe mean shortfall over {len(shortfalls)} is {statistics.mean(shortfalls):.2f}.")
