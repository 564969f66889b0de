"""What DropEdge and PairNorm cost in fit, and how steady each model's gradients are."""

from collections.abc import Mapping

import numpy as np

from jgcn.replication.checks import greater
from jgcn.replication.experiment import Claim, Experiment, Finding, Seeds
from jgcn.replication.gaps import last_epoch_table, loss_panels
from jgcn.replication.plots import lines
from jgcn.results.figures import Panel
from jgcn.sweep.grid import ModelSpec

_STEM_GCN = ModelSpec.of("gcn", stem=True)
_DROP_EDGE = {
    f"keep {1 - r:g}": ModelSpec.of("gcn", stem=True, drop_edge_rate=r) for r in (0, 0.1, 0.3, 0.5)
}
_PAIR_NORM = {"none": _STEM_GCN} | {
    f"scale {s}": ModelSpec.of("gcn", stem=True, pair_norm="pn", pair_norm_scale=s)
    for s in (0.1, 1, 10)
}
_WITH_STEMS = {
    "GCN": _STEM_GCN,
    "ResGCN": ModelSpec.of("resgcn", stem=True),
    "GCNII": ModelSpec.of("gcnii", propagation_weight=0.8, kernel_weight=0.8),
}


def _drop_edge(experiment: Experiment) -> Finding:
    groups = _on_citeseer(experiment, _DROP_EDGE, 4, experiment.seeds(10))
    whole, half = groups["keep 1"], groups["keep 0.5"]
    checks = [
        greater(
            "The training accuracy is higher with all edges than with half",
            _last(whole, "train_score"),
            _last(half, "train_score"),
        ),
        greater(
            "The loss of the training step is higher with half of the edges than with all",
            _last(half, "step_loss"),
            _last(whole, "step_loss"),
            "0.382 vs 0.042",
        ),
        greater(
            "The gap is larger with all than with half", _gap(whole), _gap(half), "8.38 vs 2.62"
        ),
    ]
    paper = _by_label(
        groups,
        step_loss=(0.042, 0.169, 0.287, 0.382),
        valid_loss=(8.42, 4.17, 3.42, 3.00),
        valid_score=(0.671, 0.700, 0.697, 0.699),
    )
    panels = loss_panels("GCN on Citeseer", groups, "step_loss")
    return Finding(checks, panels, last_epoch_table("Citeseer", groups, paper))


def _pair_norm(experiment: Experiment) -> Finding:
    groups = _on_citeseer(experiment, _PAIR_NORM, 5, experiment.seeds(10, 6))
    paper = _by_label(
        groups,
        step_loss=(0.069, 1.418, 0.279, 0.043),
        valid_loss=(8.22, 1.71, 1.40, 2.04),
        valid_score=(0.665, 0.357, 0.508, 0.631),
    )
    losses = paper["step_loss"]
    gaps = {label: paper["valid_loss"][label] - losses[label] for label in groups}
    checks = []
    for weak, strong in (("none", "scale 1"), ("scale 10", "scale 1"), ("scale 1", "scale 0.1")):
        checks += [
            greater(
                f"The training loss is higher with {strong} than with {weak}",
                _last(groups[strong], "step_loss"),
                _last(groups[weak], "step_loss"),
                f"{losses[strong]:.3g} vs {losses[weak]:.3g}",
            ),
            greater(
                f"The gap is larger with {weak} than with {strong}",
                _gap(groups[weak]),
                _gap(groups[strong]),
                f"{gaps[weak]:.3g} vs {gaps[strong]:.3g}",
            ),
        ]
    panels = loss_panels("GCN on Citeseer", groups, "step_loss")
    return Finding(checks, panels, last_epoch_table("Citeseer", groups, paper))


def _gradients(experiment: Experiment) -> Finding:
    cora, track = experiment.data("cora", split="full"), ("gradient_norm", "lambda_w")
    runs = experiment.train(
        cora, _WITH_STEMS, [6], experiment.seeds(5), track, epochs=experiment.epochs(2000, 400)
    )
    groups = {label: runs[label, 6] for label in _WITH_STEMS}
    gradients, norms = {}, {}
    for label, group in groups.items():
        gradients[label] = np.sqrt(np.mean(group.series("gradient_norm", "track") ** 2, axis=2))
        norms[label] = group.series("lambda_w", "track").mean(axis=2)
    jumps = {label: np.abs(np.diff(values)).mean(axis=1) for label, values in gradients.items()}
    checks = [
        greater(f"GCN's gradient norm jumps more than {other}'s", jumps["GCN"], jumps[other])
        for other in ("ResGCN", "GCNII")
    ]
    checks += [
        greater(
            f"{more} ends with a larger ‖W‖₂ than {less}", norms[more][:, -1], norms[less][:, -1]
        )
        for more, less in (("GCN", "ResGCN"), ("GCNII", "GCN"))
    ]
    epochs = np.nanmax(groups["GCN"].series("epoch", "track"), axis=0)
    panels = [
        Panel(
            "Cora, depth 6", "epoch", label, lines(series, epochs, _WITH_STEMS, marked=False), log
        )
        for label, series, log in (("gradient norm", gradients, True), ("mean ‖W‖₂", norms, False))
    ]
    paper = _by_label(groups, valid_loss=(4.92, 2.26, 3.03), valid_score=(0.811, 0.848, 0.842))
    return Finding(checks, panels, last_epoch_table("Cora", groups, paper))


def _on_citeseer(
    experiment: Experiment, models: Mapping[str, ModelSpec], depth: int, seeds: range
) -> dict[str, Seeds]:
    data = experiment.data("citeseer", split="full")
    runs = experiment.train(data, models, [depth], seeds, epochs=experiment.epochs(500))
    return {label: runs[label, depth] for label in models}


def _by_label(
    groups: Mapping[str, Seeds], **rows: tuple[float, ...]
) -> dict[str, dict[str, float]]:
    return {curve: dict(zip(groups, row, strict=True)) for curve, row in rows.items()}


def _last(group: Seeds, curve: str) -> np.ndarray:
    return group.series(curve)[:, -1]


def _gap(group: Seeds) -> np.ndarray:
    """As the authors log it: the training loss is that of the step, on the thinned graph."""
    return _last(group, "valid_loss") - _last(group, "step_loss")


CLAIMS = (
    Claim(
        10,
        "DropEdge lowers both the training accuracy and the gap",
        "Figures 17 and 18. GCN with a stem on Citeseer, depth 4, 500 epochs. The training loss is "
        "on the thinned graph, as the authors log it; our training accuracy is on the whole one.",
        _drop_edge,
    ),
    Claim(
        11,
        "PairNorm trades fit for gap through its scale",
        "Figures 19 and 20. GCN with a stem on Citeseer, depth 5, 500 epochs.",
        _pair_norm,
    ),
    Claim(
        12,
        "GCN's gradients are the least stable, and ‖W‖₂ is ordered ResGCN < GCN < GCNII",
        "Figures 21 and 22. Cora, depth 6, all with stems, α = β = 0.8, 2,000 epochs, sampled "
        "every 20. A jump is the mean absolute change, from one sample to the next, of the root "
        "mean square of the kernels' gradient norms.",
        _gradients,
    ),
)
