"""Orders the candidates for each kind of graph by their stored validation scores.

It then leaves each graph out of that choice in turn, and prints how far the first few candidates
fall short of the best that was tried on it.
"""

import argparse
import math
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.fit import study
from benchmarks.fit.graphs import add_data_dir, cases
from benchmarks.processes import print_table
from jgcn.search.candidates import CANDIDATES
from jgcn.search.problem import KINDS

LENGTH, _SHOWN = 10, (1, 2, 4, 8)
Scores = Mapping[str, Mapping[str, float]]  # By graph, and by candidate.


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks portfolio", description=__doc__)
    graphs = list(cases(Path(), Path()))
    parser.add_argument("--train", nargs="+", choices=graphs, default=[], metavar="GRAPH")
    parser.add_argument(
        "--candidates",
        nargs="+",
        choices=list(CANDIDATES),
        default=list(CANDIDATES),
        metavar="NAME",
        help="those to --train first, where they have no stored score; by default all",
    )
    add_data_dir(parser)
    given = parser.parse_args(arguments)
    if given.train and not given.data_dir:
        parser.error("--train needs --data_dir")
    for graph in given.train:
        with tempfile.TemporaryDirectory() as work:
            study.study(graph, given.candidates, given.data_dir, Path(work))
    rows = []
    for kind, scores in stored_scores().items():
        print(f"{kind}: {', '.join(order(scores))}")
        for graph, own in scores.items():
            found = order({other: s for other, s in scores.items() if other != graph})
            found = [name for name in found if name in own]
            bests = (max((own[name] for name in found[:k]), default=math.nan) for k in _SHOWN)
            gaps = (f"{100 * (max(own.values()) - best):.2f}" for best in bests)
            rows.append([graph, kind, len(own), *gaps])
    header = ["Graph left out", "Kind", "Tried", *(f"First {count}" for count in _SHOWN)]
    print_table("Validation points short of the best candidate that was tried", header, rows)
    return 0


def stored_scores() -> dict[str, dict[str, dict[str, float]]]:
    """By kind."""
    found: dict[str, dict[str, dict[str, float]]] = {kind: {} for kind in KINDS}
    for row in study.stored():
        found[row["kind"]].setdefault(row["graph"], {})[row["candidate"]] = float(row["steady"])
    return found


def order(scores: Scores) -> list[str]:
    """Each next candidate most lowers the mean regret of the best so far, as in Auto-sklearn 2.

    Once none does, the others are ordered in the same way, as if those before had not been tried.
    """
    regrets = [*map(_regrets, scores.values())]
    left = [name for name in CANDIDATES if any(name in own for own in regrets)]
    chosen, best = list[str](), [math.inf] * len(regrets)

    def after(name: str) -> list[float]:
        return [
            min(so_far, own.get(name, max(own.values())))
            for so_far, own in zip(best, regrets, strict=True)
        ]

    while left and len(chosen) < LENGTH:
        name = min(left, key=lambda name: sum(after(name)))
        if after(name) == best:
            best = [math.inf] * len(regrets)
            continue
        best = after(name)
        chosen.append(name)
        left.remove(name)
    return chosen


def _regrets(scores: Mapping[str, float]) -> dict[str, float]:
    """0 for the best, and ½ for the median one. So no graph outweighs the others."""
    gaps = {name: max(scores.values()) - score for name, score in scores.items()}
    usual = statistics.median(gaps.values()) or 1
    return {name: gap / (gap + usual) for name, gap in gaps.items()}
