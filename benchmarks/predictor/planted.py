"""Graphs whose labels have one known cause, beside columns and relations that are junk."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jgcn
from benchmarks.processes import print_table

CASES = ("column", "neighbours' column", "relation")
JUNK = ("junk", "colour", "shoe size")
_NODES, _SECONDS, _EXPLAINED, _DEGREE = 3000, 60, 50, 8


class Planted(NamedTuple):
    """`cause`, an explanation's name and kind, decides the hidden labels of the nodes `asked`."""

    edges: pd.DataFrame
    nodes: pd.DataFrame
    asked: np.ndarray
    cause: tuple[str, str]


def graph(case: str, count: int) -> Planted:
    rng, ids = np.random.default_rng(0), 1000 + np.arange(count)
    income, ends = rng.normal(size=count), rng.integers(count, size=(2, _DEGREE * count // 2))
    ends, columns = np.hstack([ends, ends[::-1]]), {}
    is_clear = np.ones(count, bool)
    if case == "relation":  # A fifth are paid often. Other relations hide that in the degree.
        labels, cause = rng.random(count) < 0.2, ("pays, incoming", case)
        counts = {"pays": np.where(labels, 7, 0) + rng.integers(2, size=count)}
        counts |= {name: rng.integers(9, size=count) for name in ("calls", "follows")}
        targets = np.concatenate([np.repeat(np.arange(count), own) for own in counts.values()])
        ends = np.stack([rng.integers(count, size=len(targets)), targets])
        columns["type"] = np.repeat([*counts], [own.sum() for own in counts.values()])
    else:  # Nodes near the boundary have no label, since anything can tip them.
        sums = np.bincount(ends[1], income[ends[0]], count)
        signal = (
            income if case == "column" else sums / np.maximum(np.bincount(ends[1], None, count), 1)
        )
        labels, cause = signal > 0, ("income", case)
        is_clear = abs(signal) > 0.5 * signal.std()
    is_hidden = rng.random(count) < 0.25
    nodes = {"id": ids, "junk": rng.normal(size=count), "income": 100 + 10 * income}
    nodes |= {"colour": rng.choice(["red", "green", "blue"], count)}
    nodes |= {"shoe size": rng.uniform(35, 47, count)}
    nodes["label"] = np.where(is_clear & ~is_hidden, labels, np.nan)
    edges = pd.DataFrame({"source": ids[ends[0]], "target": ids[ends[1]], **columns})
    asked = ids[is_clear & is_hidden & (labels | (case != "relation"))]
    return Planted(edges, pd.DataFrame(nodes), asked, cause)


def judged(predictor: Any, data: Any, planted: Planted, count: int) -> dict[str, Any]:
    """`junk` is the largest importance of a junk column, in its own standard errors."""
    firsts = [predictor.explain(data, node)[:1] for node in planted.asked[:count]]
    firsts = pd.concat(firsts)[["name", "kind"]]
    importances = predictor.importances.set_index("name")
    junk = importances.loc[[*JUNK]]
    return {
        "first": sum(row == planted.cause for row in firsts.itertuples(index=False)) / count,
        "importances": importances["importance"].round(4).to_dict(),
        "junk": float((junk["importance"].abs() / junk["standard_error"].clip(1e-9)).max()),
    }


def measure(case: str, _data: Path, _work: Path) -> dict[str, Any]:
    planted = graph(case, _NODES)
    data = jgcn.data.from_pandas(planted.edges, planted.nodes)
    return judged(jgcn.fit(data, _SECONDS), data, planted, _EXPLAINED)


def show(found: dict[str, Any]) -> None:
    rows = [
        [
            case,
            f"{100 * own['first']:.0f}",
            ", ".join([*own["importances"]][:2]),
            f"{own['junk']:.1f}",
        ]
        for case, own in found.items()
    ]
    header = ["Cause", "First, % of nodes", "Most important", "Junk, standard errors"]
    print_table("Planted causes", header, rows)
