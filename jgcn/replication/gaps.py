"""The generalisation gap: by model, and by GCNII's α and β."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from jgcn.replication.checks import Check, greater, spread
from jgcn.replication.experiment import TITLES, Claim, Experiment, Finding, Seeds
from jgcn.replication.plots import lines
from jgcn.results.figures import Panel
from jgcn.sweep.grid import ModelSpec

_MODELS = {
    "GCN": ModelSpec.of("gcn"),
    "ResGCN": ModelSpec.of("resgcn"),
    "GCNII": ModelSpec.of("gcnii"),
    "APPNP": ModelSpec.of("appnp", propagation_weight=0.8),
    "DGCN": ModelSpec.of("dgcn"),
}
_LARGER_GAPS = (*itertools.pairwise(("ResGCN", "GCN", "GCNII", "APPNP")), ("GCN", "DGCN"))
# From the authors' notebooks, in the order of `_MODELS`.
_CSBM_ACCURACY = (0.927, 0.924, 0.930, 0.935, 0.932)
_CORA = {
    "train_loss": (0.197, 0.0016, 0.033, 0.038, 0.030),
    "valid_loss": (0.878, 1.870, 0.652, 0.377, 0.474),
    "valid_score": (0.841, 0.846, 0.862, 0.885, 0.866),
}
_BY_BETA = {
    "train_loss": {0.9: 0.039, 0.7: 0.061, 0.5: 0.054, 0.3: 0.078, 0.1: 0.041},
    "valid_loss": {0.9: 0.771, 0.7: 0.857, 0.5: 0.704, 0.3: 0.623, 0.1: 0.566},
}
_WEIGHTS = (0.1, 0.3, 0.5, 0.7, 0.9)
_CURVES = {
    "train_loss": "training loss",
    "step_loss": "loss of the training step",
    "valid_loss": "validation loss",
    "valid_score": "validation accuracy",
}


def _order_on_csbm(experiment: Experiment) -> Finding:
    epochs = experiment.epochs(200)
    graphs = [
        experiment.train(experiment.data(f"csbm:seed={seed}"), _MODELS, [4], [seed], epochs=epochs)
        for seed in experiment.seeds(10)
    ]
    gaps = {m: np.concatenate([runs[m, 4].gap() for runs in graphs]) for m in _MODELS}
    table = [["test accuracy", "paper", "ours"]]
    for label, paper in zip(_MODELS, _CSBM_ACCURACY, strict=True):
        scores = [runs[label, 4].value("test_score") for runs in graphs]
        table.append([label, f"{paper:.3f}", spread(scores)])
    panel = Panel("CSBM, depth 4", "epoch", "gap", lines(gaps, None, _MODELS))
    return Finding(_order("CSBM", gaps, {}), [panel], table)


def _order_on_citations(experiment: Experiment) -> Finding:
    checks, panels, table, seeds, epochs = [], [], [], experiment.seeds(10), experiment.epochs(300)
    for name in experiment.graphs():
        runs = experiment.train(
            experiment.data(name, split="full"), _MODELS, [8], seeds, epochs=epochs
        )
        groups, published = {label: runs[label, 8] for label in _MODELS}, {}
        if name == "cora":
            paper = {curve: dict(zip(_MODELS, row, strict=True)) for curve, row in _CORA.items()}
            published = {m: paper["valid_loss"][m] - paper["train_loss"][m] for m in _MODELS}
            table = last_epoch_table("Cora", groups, paper)
        gaps = {label: group.gap() for label, group in groups.items()}
        checks += _order(TITLES[name], gaps, published)
        panels.append(Panel(f"{TITLES[name]}, depth 8", "epoch", "gap", lines(gaps, None, _MODELS)))
    return Finding(checks, panels, table)


def _order(title: str, gaps: Mapping[str, np.ndarray], paper: Mapping[str, float]) -> list[Check]:
    return [
        greater(
            f"{title}: {more} has a larger gap than {less}",
            gaps[more][:, -1],
            gaps[less][:, -1],
            f"{paper[more]:.3g} vs {paper[less]:.3g}" if paper else "",
        )
        for more, less in _LARGER_GAPS
    ]


def _alpha(experiment: Experiment) -> Finding:
    groups = _gcnii(experiment, "α", "propagation_weight")
    low, high = groups["α = 0.1"], groups["α = 0.9"]
    checks = [
        greater("The gap is larger at α = 0.1 than at 0.9", low.gap()[:, -1], high.gap()[:, -1]),
        greater(
            "The training loss, averaged over the epochs, is higher at α = 0.9 than at 0.1",
            high.series("train_loss").mean(axis=1),
            low.series("train_loss").mean(axis=1),
        ),
    ]
    return Finding(checks, loss_panels("GCNII on Cora", groups), last_epoch_table("Cora", groups))


def _beta(experiment: Experiment) -> Finding:
    groups = _gcnii(experiment, "β", "kernel_weight")
    gaps = {b: _BY_BETA["valid_loss"][b] - _BY_BETA["train_loss"][b] for b in _WEIGHTS}
    checks = [
        greater(
            f"The gap is larger at β = {more} than at {less}",
            groups[f"β = {more}"].gap()[:, -1],
            groups[f"β = {less}"].gap()[:, -1],
            f"{gaps[more]:.3g} vs {gaps[less]:.3g}",
        )
        for more, less in ((0.9, 0.1), (0.9, 0.5), (0.5, 0.1))
    ]
    paper = {curve: {f"β = {b}": v for b, v in row.items()} for curve, row in _BY_BETA.items()}
    table = last_epoch_table("Cora", groups, paper)
    return Finding(checks, loss_panels("GCNII on Cora", groups), table)


def _gcnii(experiment: Experiment, symbol: str, option: str) -> dict[str, Seeds]:
    values = experiment.some(f"{symbol} =", _WEIGHTS, _WEIGHTS, _WEIGHTS[::2])
    models = {f"{symbol} = {value}": ModelSpec.of("gcnii", **{option: value}) for value in values}
    cora, seeds = experiment.data("cora", split="full"), experiment.seeds(10, 6)
    runs = experiment.train(cora, models, [16], seeds, epochs=experiment.epochs(300))
    return {label: runs[label, 16] for label in models}


def loss_panels(title: str, groups: Mapping[str, Seeds], loss: str = "train_loss") -> list[Panel]:
    losses = {label: group.series(loss) for label, group in groups.items()}
    gaps = {label: group.series("valid_loss") - losses[label] for label, group in groups.items()}
    return [
        Panel(title, "epoch", _CURVES[loss], lines(losses)),
        Panel(title, "epoch", "gap", lines(gaps)),
    ]


def last_epoch_table(
    title: str,
    groups: Mapping[str, Seeds],
    paper: Mapping[str, Mapping[str, float]] | None = None,
) -> list[Sequence[str]]:
    """A column per group, and for each curve a row of ours below the paper's."""
    table: list[Sequence[str]] = [[f"{title}, last epoch", *groups]]
    for curve, published in (paper or dict.fromkeys(_CORA, {})).items():
        if published:
            table.append([f"{_CURVES[curve]}, paper", *(f"{published[g]:.3g}" for g in groups)])
        ours = (spread(group.series(curve)[:, -1]) for group in groups.values())
        table.append([f"{_CURVES[curve]}, ours", *ours])
    return table


CLAIMS = (
    Claim(
        6,
        "On the CSBM, gaps are ordered APPNP ≤ GCNII ≤ GCN ≤ ResGCN, and DGCN's is small",
        "Figure 4, as in the authors' notebook: 800 nodes, a new graph for each run, depth 4, 200 "
        "epochs. A small gap is one below GCN's. Our accuracy is at each run's best validation "
        "epoch, and the paper's at the best mean one.",
        _order_on_csbm,
    ),
    Claim(
        7,
        "The same order holds on Cora and Citeseer",
        "Figures 11 and 12. Depth 8, 300 epochs.",
        _order_on_citations,
    ),
    Claim(
        8,
        "In GCNII a larger α narrows the gap and slows training",
        "Figures 13 and 14, of which no numbers survive. We take the settings of claim 9. α is the "
        "weight on P·H.",
        _alpha,
    ),
    Claim(
        9,
        "In GCNII a smaller β narrows the gap",
        "Figures 15 and 16. Cora, depth 16, α = 0.9, one β for all layers, 300 epochs.",
        _beta,
    ),
)
