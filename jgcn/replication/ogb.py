"""Tables 2 and 3, on the Open Graph Benchmark, and Table 3's protocol on a smaller graph."""

from typing import Any, NamedTuple

import numpy as np

from jgcn.replication.checks import Check, greater, spread
from jgcn.replication.experiment import Claim, Experiment, Finding, NotRun, Seeds
from jgcn.replication.plots import lines
from jgcn.results.figures import Panel
from jgcn.sweep.grid import ModelSpec

_CLOSE = 0.5  # Scores within so many points match.
Runs = dict[tuple[str, int], Seeds]


class Protocol(NamedTuple):
    depths: tuple[int, ...]
    dropout: float
    epochs: int


PROTOCOLS = {
    "ogbn-products": Protocol((2, 3, 4), 0.0, 300),
    "ogbn-proteins": Protocol((2, 4, 6, 8), 0.0, 1000),
    "ogbn-arxiv": Protocol((2, 4, 8, 12, 16), 0.5, 500),
}
STAND_IN, STAND_IN_PROTOCOL = "amazon-photo", Protocol((2, 8, 16), 0.5, 500)
MODELS = {
    "GCN": ModelSpec.of("gcn"),
    "ResGCN": ModelSpec.of("resgcn"),
    **{f"GCNII {a}": ModelSpec.of("gcnii", propagation_weight=a) for a in (0.9, 0.8, 0.5)},
    **{f"APPNP {a}": ModelSpec.of("appnp", propagation_weight=a) for a in (0.9, 0.8, 0.5)},
    "DGCN": ModelSpec.of("dgcn"),
}
# In the order of `PROTOCOLS`.
_TABLE_2 = {
    "GCN": ("75.39 ± 0.21", "71.66 ± 0.48", "71.56 ± 0.19"),
    "ResGCN": ("75.53 ± 0.12", "74.50 ± 0.41", "72.56 ± 0.31"),
    "APPNP": ("66.35 ± 0.10", "71.78 ± 0.29", "68.02 ± 0.55"),
    "GCNII": ("71.93 ± 0.35", "75.60 ± 0.47", "72.57 ± 0.23"),
    "DGCN": ("76.09 ± 0.29", "75.45 ± 0.24", "72.63 ± 0.12"),
}
_TABLE_3 = {
    "GCN": ((71.02, 71.56, 71.28, 70.28, 69.37), (0.14, 0.19, 0.33, 0.23, 0.46)),
    "ResGCN": ((70.66, 72.41, 72.56, 72.46, 72.11), (0.48, 0.31, 0.31, 0.23, 0.28)),
    "GCNII 0.9": ((71.35, 72.57, 72.06, 71.31, 69.99), (0.21, 0.23, 0.42, 0.62, 0.80)),
    "GCNII 0.8": ((71.14, 72.32, 71.90, 71.21, 70.56), (0.27, 0.19, 0.41, 0.23, 0.72)),
    "GCNII 0.5": ((70.54, 72.09, 71.92, 71.24, 71.02), (0.30, 0.25, 0.32, 0.47, 0.58)),
    "APPNP 0.9": ((67.38, 68.02, 66.62, 67.43, 67.42), (0.34, 0.55, 0.48, 0.50, 1.00)),
    "APPNP 0.8": ((66.71, 68.25, 66.40, 66.51, 66.56), (0.32, 0.43, 0.89, 2.09, 0.74)),
    "DGCN": ((71.21, 72.29, 72.39, 72.63, 72.41), (0.25, 0.18, 0.21, 0.12, 0.07)),
}


def _table_2(experiment: Experiment) -> Finding:
    checks, panels, absent = [], [], []
    table = [["test score, %", *_TABLE_2]]
    for column, name in enumerate(PROTOCOLS):
        paper = {model: row[column] for model, row in _TABLE_2.items()}
        table.append([f"{name}, paper", *paper.values()])
        try:
            runs = _train(experiment, name, PROTOCOLS[name], MODELS)
        except NotRun as reason:
            absent.append(str(reason))
            experiment.cuts.append(f"without {name}")
            continue
        best = {
            model: _percent(
                _best([g for (label, _), g in runs.items() if label.split()[0] == model])
            )
            for model in _TABLE_2
        }
        table.append([f"{name}, ours", *(spread(scores, ".2f") for scores in best.values())])
        for other, slack in (("APPNP", 0), ("ResGCN", 0), ("GCNII", _CLOSE)):
            words = f"is at most {_CLOSE} points behind" if slack else "beats"
            published = f"{paper['DGCN']} vs {paper[other]}"
            statement = f"{name}: DGCN {words} {other}"
            checks.append(greater(statement, best["DGCN"], best[other] - slack, published))
        panels.append(_panel(name, runs))
    if not checks:
        raise NotRun(" ".join(dict.fromkeys(absent)), table)
    return Finding(checks, panels, table)


def _table_3(experiment: Experiment) -> Finding:
    protocol = PROTOCOLS["ogbn-arxiv"]
    paper = {
        label: [f"{label}, paper", *(f"{m:.2f} ± {d:.2f}" for m, d in zip(*row, strict=True))]
        for label, row in _TABLE_3.items()
    }
    header = _header(protocol)
    try:
        runs = _train(experiment, "ogbn-arxiv", protocol, {key: MODELS[key] for key in _TABLE_3})
    except NotRun as reason:
        raise NotRun(str(reason), [header, *paper.values()]) from reason
    rows = [row for label in _TABLE_3 for row in (paper[label], _row(label, runs))]
    return Finding(
        _stability(runs, "0.22", "2.19 vs 0.22"), [_panel("ogbn-arxiv", runs)], [header, *rows]
    )


def _table_3_elsewhere(experiment: Experiment) -> Finding:
    labels = "GCN", "ResGCN", "GCNII 0.9", "APPNP 0.9", "DGCN"
    runs = _train(experiment, STAND_IN, STAND_IN_PROTOCOL, {key: MODELS[key] for key in labels})
    table = [_header(STAND_IN_PROTOCOL), *(_row(label, runs) for label in labels)]
    return Finding(_stability(runs), [_panel(STAND_IN, runs)], table)


def _stability(runs: Runs, paper: str = "", paper_both: str = "") -> list[Check]:
    *smaller, deepest = _depths(runs)
    gcn, dgcn = (
        _percent(_best([runs[label, depth] for depth in smaller])) - _percent(runs[label, deepest])
        for label in ("GCN", "DGCN")
    )
    loses = f"from its best smaller depth to depth {deepest}"
    return [
        greater(f"DGCN loses under {_CLOSE} points {loses}", _CLOSE, dgcn, paper),
        greater(f"GCN loses more than DGCN {loses}", gcn, dgcn, paper_both),
    ]


def _header(protocol: Protocol) -> list[str]:
    return ["test accuracy, %", *(f"depth {depth}" for depth in protocol.depths)]


def _row(label: str, runs: Runs) -> list[str]:
    return [f"{label}, ours", *(spread(_percent(runs[label, d]), ".2f") for d in _depths(runs))]


def _depths(runs: Runs) -> list[int]:
    return sorted({depth for _, depth in runs})


def _train(
    experiment: Experiment, name: str, protocol: Protocol, models: dict[str, ModelSpec]
) -> Runs:
    if experiment.size == "quick":
        raise NotRun("--quick leaves out Tables 2 and 3, which take hours.")
    data = experiment.data(name)
    seeds, epochs = experiment.seeds(10, 3), experiment.epochs(protocol.epochs)
    settings: dict[str, Any] = {"family": "ogb", "width": 128, "learning_rate": 0.01}
    settings |= {"dropout": protocol.dropout, "epochs": epochs}
    return experiment.train(data, models, protocol.depths, seeds, **settings)


def _best(groups: list[Seeds]) -> Seeds:
    """By mean validation score, where a diverged run scores 0."""
    return max(groups, key=lambda group: np.nan_to_num(group.value("valid_score")).mean())


def _percent(group: Seeds) -> np.ndarray:
    return 100 * group.value("test_score")


def _panel(name: str, runs: Runs) -> Panel:
    depths = _depths(runs)
    scores = {
        label: np.transpose([_percent(runs[label, depth]) for depth in depths]) for label, _ in runs
    }
    return Panel(name, "depth", "test score, %", lines(scores, depths, MODELS), depth_axis=True)


CLAIMS = (
    Claim(
        13,
        "DGCN matches GCNII without tuning, and beats APPNP and ResGCN",
        "Table 2. The family ogb at width 128, with depth and α chosen on validation.",
        _table_2,
    ),
    Claim(
        14,
        "DGCN's accuracy is stable in depth",
        "Table 3. The family ogb at width 128 on ogbn-arxiv. DGCN's hop prior is 0.2; the authors' "
        "is not recorded.",
        _table_3,
    ),
    Claim(
        14,
        "On another graph, Amazon Photo: DGCN's accuracy is stable in depth",
        "Table 3's protocol at depths 2, 8 and 16, on a graph that the paper does not use. It says "
        "nothing of ogbn-arxiv.",
        _table_3_elsewhere,
        STAND_IN,
    ),
)
