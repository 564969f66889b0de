"""Deep GCNs can fit their training set."""

import numpy as np

from jgcn.replication.checks import Check, greater
from jgcn.replication.experiment import TITLES, Claim, Experiment, Finding, Seeds
from jgcn.replication.plots import lines
from jgcn.results.figures import Panel
from jgcn.sweep.grid import ModelSpec

FITS = 0.95  # The training accuracy that counts as a fit.
_VARIANTS = {
    "ResGCN": ModelSpec.of("resgcn"),
    "APPNP": ModelSpec.of("appnp", propagation_weight=0.8),
    "GCNII": ModelSpec.of("gcnii"),
}


def _deep_gcn(experiment: Experiment) -> Finding:
    seeds = experiment.seeds(10, 3)
    depths = experiment.some("GCN's depths", range(2, 9), (2, 4, 8), (2, 8))
    cora, epochs = experiment.data("cora", split="full"), experiment.epochs(10_000, quick=1000)
    runs = experiment.train(cora, {"GCN": ModelSpec.of("gcn")}, depths, seeds, epochs=epochs)
    by_depth = {depth: runs["GCN", depth] for depth in depths}
    checks = [_fits(f"GCN of depth {depth}", [group]) for depth, group in by_depth.items()]
    checks += _slower_and_worse(by_depth)
    panels = _panels(by_depth)

    depths = experiment.some("the variants' depths", (2, 4, 8, 16), (2, 8), (8,))
    epochs = experiment.epochs(1000, quick=300)
    for name in experiment.graphs():
        runs = experiment.train(
            experiment.data(name, split="full"), _VARIANTS, depths, seeds, epochs=epochs
        )
        for label in _VARIANTS:
            groups = [runs[label, depth] for depth in depths]
            checks.append(_fits(f"{label} on {TITLES[name]}, at its worst depth,", groups))
        deepest = {label: runs[label, depths[-1]].series("train_score") for label in _VARIANTS}
        title = f"{TITLES[name]}, depth {depths[-1]}"
        panels.append(Panel(title, "epoch", "training accuracy", lines(deepest, None, _VARIANTS)))
    return Finding(checks, panels)


def _tutorial_gcn(experiment: Experiment) -> Finding:
    cora = experiment.data("cora", normalize_features=True, self_loops=False)
    model = {"GCN": ModelSpec.of("gcn", family="original", bias=True)}
    runs = experiment.train(
        cora, model, (2, 8), experiment.seeds(10), epochs=experiment.epochs(200)
    )
    deep = runs["GCN", 8]
    table = [
        ["depth 8", "paper, one run", "ours, mean"],
        [
            "training accuracy, last epoch",
            "1.000",
            f"{deep.series('train_score')[:, -1].mean():.3f}",
        ],
        ["validation, last epoch", "0.686", f"{deep.series('valid_score')[:, -1].mean():.3f}"],
        ["validation, best epoch", "0.710", f"{deep.value('valid_score').mean():.3f}"],
        ["test, at that epoch", "0.714", f"{deep.value('test_score').mean():.3f}"],
    ]
    by_depth = {depth: group for (_, depth), group in runs.items()}
    checks = [_fits("Depth 8", [deep], paper="1.000"), *_slower_and_worse(by_depth)]
    return Finding(checks, _panels(by_depth), table)


def _fits(subject: str, groups: list[Seeds], paper: str = "") -> Check:
    peaks = np.min([group.series("train_score").max(axis=1) for group in groups], axis=0)
    return greater(f"{subject} passes a training accuracy of {FITS}", peaks, FITS, paper)


def _slower_and_worse(by_depth: dict[int, Seeds]) -> list[Check]:
    shallow, deep = min(by_depth), max(by_depth)
    return [
        greater(
            f"Depth {deep} takes more epochs to fit than depth {shallow}",
            _epochs_to_fit(by_depth[deep]),
            _epochs_to_fit(by_depth[shallow]),
        ),
        greater(
            f"Depth {shallow} has a higher best validation accuracy than depth {deep}",
            by_depth[shallow].value("valid_score"),
            by_depth[deep].value("valid_score"),
        ),
    ]


def _epochs_to_fit(group: Seeds) -> np.ndarray:
    """A run that never fits counts as fitting one epoch after its last."""
    unfit = np.maximum.accumulate(group.series("train_score"), axis=1) <= FITS
    return np.where(np.isfinite(group.value("valid_score")), unfit.sum(axis=1) + 1, np.nan)


def _panels(by_depth: dict[int, Seeds]) -> list[Panel]:
    return [
        Panel(
            "GCN on Cora",
            "epoch",
            f"{words} accuracy",
            lines({f"depth {depth}": group.series(name) for depth, group in by_depth.items()}),
        )
        for name, words in (("train_score", "training"), ("valid_score", "validation"))
    ]


CLAIMS = (
    Claim(
        1,
        "Deep GCNs fit the training set, more slowly, and validate worse",
        "Figures 1, 23 and 24. GCN on Cora at depths 2 to 8, for 10,000 epochs. The variants on "
        "Cora and Citeseer, at depths 2 to 16 and for 1,000 epochs, which are our choice.",
        _deep_gcn,
    ),
    Claim(
        2,
        "So does the GCN of DGL's tutorial",
        "The slides. Cora's public split with normalised features and no self-loops, depth 8, 200 "
        "epochs. The slides have one run; we add seeds, and depth 2 to compare with.",
        _tutorial_gcn,
    ),
)
