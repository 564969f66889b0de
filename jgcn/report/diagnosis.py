"""The verdicts of `diagnose` with their evidence, and the layers before and after training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jgcn.report import advice, conclusion, terminal
from jgcn.report.formats import one_line
from jgcn.report.section import Block, Chart, Notice, Section, Source, Table, Template
from jgcn.results.documents import DIAGNOSIS
from jgcn.results.figures import Line, Panel
from jgcn.results.palette import NEUTRAL, Palette
from jgcn.training.objectives import METRICS

_MOST_DEPTHS = 3
_OF_REMEDY = (
    *("remedy", "remedy_valid_score", "remedy_helped"),
    *("remedy_gain", "remedy_fresh_gain", "remedy_noise"),
)
_MEASURES = {  # The title, the axis, and whether the values span orders of magnitude.
    "relative_subspace_distance": ("distance to the over-smoothed subspace", "d_M / ‖H‖", True),
    "mad_neighbors": ("distance between neighbours", "mean cosine distance", True),
    "effective_rank": ("directions in use", "effective rank", False),
    "gradient_norm": ("gradient of the layer's kernel", "Frobenius norm", True),
}

Finding = Mapping[str, Any]


def section(source: Source) -> Section | None:
    document = DIAGNOSIS.read(source.folder)
    if document is None:
        return None
    findings = document["findings"]
    blocks: list[Block] = [table(document)]
    if conclusion.is_outdated(document, source.results):
        blocks.insert(
            0,
            Notice(
                "These verdicts are of other runs than the folder's latest. Run `jgcn diagnose "
                "--results` on it to renew them."
            ),
        )
    if grouped := advice.by_advice(findings):
        blocks.append(Template("advice.html.jinja", {"advice": grouped}))
    explained = [(finding, _reasons(finding)) for finding in findings]
    blocks += [Template("verdicts.html.jinja", {"findings": explained})]
    blocks += _charts(findings, source.palette)
    files = {
        "verdicts.csv": pd.DataFrame([_row(one, "tried_advice" in document) for one in findings])
    }
    if layers := _layer_rows(findings):
        files["layers.csv"] = pd.DataFrame(layers)
    return Section("Diagnosis", blocks, files)


def table(document: Mapping[str, Any]) -> Table:
    scores = ("train_score", "valid_score", "probe_score")
    rows = [
        [
            *(finding["variant"], str(finding["depth"]), finding["verdict"]),
            _percent(finding.get("cost")),
            *(_percent(finding["evidence"][name]) for name in scores),
        ]
        for finding in document["findings"]
    ]
    errors = any(not METRICS[one["metric"]].higher_is_better for one in document["findings"])
    return Table(
        "verdicts",
        f"Verdicts on {document['dataset']}, from training and validation nodes alone. Scores are "
        "in percent. The probe is a linear classifier on the features after as many steps of "
        "propagation. The cost is how far validation lies below the best model or probe."
        + " An error is given as the share of a constant guess's error that is removed."
        * errors,
        ["model", "depth", "verdict", "cost", "training", "validation", "probe"],
        rows,
        text_columns=(0, 2),
    )


def print_diagnosis(document: Mapping[str, Any]) -> None:
    terminal.print_table(table(document))
    for finding in document["findings"]:
        heading = "{variant}, depth {depth}: {verdict} ({cause})".format_map(finding)
        _print_list(heading, _reasons(finding))
    for sentence, items in advice.by_advice(document["findings"]).items():
        lines = []
        for item in items:
            lines += [f"For {item.subject}{':' * bool(item.flags)} {item.flags}".rstrip()]
            lines += [f"  {item.outcome}"] * bool(item.outcome)
        _print_list(f"Next: {sentence}", lines)


def _print_list(heading: str, lines: Sequence[str]) -> None:
    terminal.write(
        "".join([one_line(heading), *(f"\n  {one_line(line)}" for line in lines), "\n\n"])
    )


def _percent(score: float | None) -> str:
    return "" if score is None else f"{100 * score:.1f}"


def _reasons(finding: Finding) -> list[str]:
    return [*finding["reasons"][:1], *advice.support(finding), *finding["reasons"][1:]]


def _row(finding: Finding, tried_advice: bool) -> dict[str, Any]:
    names = ("model", "depth", "verdict", "variant", "cause", "metric")
    row = {name: finding[name] for name in names} | finding["evidence"]
    row |= {"evidence": " ".join(_reasons(finding)), "advice": finding["advice"]}
    row["cost"] = finding.get("cost")
    return row | {name: finding.get(name) for name in _OF_REMEDY if tried_advice}


def _layer_rows(findings: Sequence[Finding]) -> list[dict[str, Any]]:
    return [
        {name: finding[name] for name in ("model", "variant", "depth")}
        | {"measure": measure, "layer": layer, "before": before, "after": after}
        for finding in findings
        for measure, stages in finding["layers"].items()
        for layer, (before, after) in enumerate(zip(*stages.values(), strict=True), start=1)
    ]


def _charts(findings: Sequence[Finding], palette: Palette) -> list[Chart]:
    """A chart per depth, with each model's best variant by validation."""
    measured = [finding for finding in findings if finding["layers"]]
    depths = sorted({finding["depth"] for finding in measured})
    charts = []
    for depth in reversed(depths[-_MOST_DEPTHS:]):
        best: dict[str, Finding] = {}
        for finding in sorted(measured, key=lambda f: -(f["evidence"]["valid_score"] or 0)):
            if finding["depth"] == depth:
                best.setdefault(finding["model"], finding)
        shown = [finding for finding in measured if finding is best.get(finding["model"])]
        panels = [panel for name in _MEASURES if (panel := _panel(name, shown, palette)).lines]
        key = [
            Line("after training", NEUTRAL, [], []),
            Line("before training", NEUTRAL._replace(dash=":"), [], []),
        ]
        panels[-1] = panels[-1]._replace(lines=[*panels[-1].lines, *key])
        caption = (
            f"The layers at depth {depth}, as medians over seeds; layers.csv has every depth and "
            "variant. An untrained deep GCN always looks smooth, so judge by the solid lines."
        )
        charts.append(
            Chart(f"layers_depth_{depth}", caption, panels, f"The layers at depth {depth}")
        )
    return charts


def _panel(measure: str, findings: Sequence[Finding], palette: Palette) -> Panel:
    lines = []
    for finding in findings:
        if stages := finding["layers"].get(measure):
            before, after = (np.array(stages[stage], float) for stage in ("before", "after"))
            layers, style = np.arange(len(after)) + 1, palette.style(finding["model"])
            lines += [
                Line("", style._replace(dash=":", marker=""), layers, before),
                Line(finding["variant"], style, layers, after),
            ]
    title, label, log_y = _MEASURES[measure]
    return Panel(title, "layer", label, lines, log_y=log_y)
