"""`jgcn fit` on large graphs and short budgets, with nothing compiled."""

import json
from pathlib import Path
from typing import Any

from benchmarks.fit import graphs
from benchmarks.large.running import command, generated
from benchmarks.processes import print_table

_BUDGETS = {"million": 240, "classes": 120, "arxiv-tape": 180}
CASES = tuple(_BUDGETS)


def measure(case: str, data: Path, work: Path) -> dict[str, Any]:
    if case == "arxiv-tape":
        graphs.prepare(case, data, work)
        flags = {**graphs.cases(data, work)[case].flags, "data_dir": data}
    else:
        flags = {"dataset": generated(case)}
    flags |= {"time_budget": _BUDGETS[case], "use_valid_labels": False, "out": work / "out"}
    found = command("fit", flags)
    summary = json.loads((work / "out/fit.json").read_text())
    trials = [[row["settings"], row["valid_score"]] for row in summary["leaderboard"]]
    return found | {"test_score": summary["test_score"], "trials": trials}


def show(found: dict[str, Any]) -> None:
    rows = [
        [
            *(case, _BUDGETS[case], own["seconds"], f"{own['peak']:.1f}"),
            *(len(own["trials"]), f"{100 * own['test_score']:.2f}"),
        ]
        for case, own in found.items()
    ]
    print_table("fit", ["Graph", "Budget, s", "Took, s", "Peak, GB", "Trials", "Test, %"], rows)
