"""The verdicts of `diagnose` with their evidence, and the layers before and after training."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jgcn.diagnosis.rules import GOOD
from jgcn.report import advice, conclusion, terminal
from jgcn.report.formats import one_line
from jgcn.report.section import Block, Chart, Notice, Section, Source, Table, Template
from jgcn.report.studies import suffix_of
from jgcn.results.documents import DIAGNOSIS
from jgcn.results.figures import Line, Panel
from jgcn.results.palette import NEUTRAL, Palette
from jgcn.results.tables import display_name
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


class _Group(NamedTuple):
    heading: str
    lines: list[str]
    is_open: bool


def section(source: Source) -> Section | None:
    document = DIAGNOSIS.read(source.folder)
    if document is None:
        return None
    findings = document["findings"]
    blocks: list[Block] = []
    if conclusion.is_outdated(document, source.results):
        blocks.append(
            Notice(
                "These verdicts are of other runs than the folder's latest. Run `jgcn diagnose "
                "--results` on it to renew them."
            )
        )
    for dataset, suffix, own in _by_dataset(document):
        blocks.append(table(dataset, suffix, own))
        if grouped := advice.by_advice(own):
            blocks.append(Template("advice.html.jinja", {"advice": grouped}))
        blocks.append(Template("verdicts.html.jinja", {"groups": _evidence(own)}))
        blocks += _charts(own, suffix, source.palette)
    files = {
        "verdicts.csv": pd.DataFrame([_row(one, "tried_advice" in document) for one in findings])
    }
    if layers := _layer_rows(findings):
        files["layers.csv"] = pd.DataFrame(layers)
    return Section("Diagnosis", blocks, files)


def table(dataset: str, suffix: str, findings: Sequence[Finding]) -> Table:
    scores = ("train_score", "valid_score", "edgeless_score", "probe_score")
    rows = [
        [
            *(finding["variant"], str(finding["depth"]), finding["verdict"]),
            _percent(finding.get("cost")),
            *(_percent(finding["evidence"].get(name)) for name in scores),
        ]
        for finding in findings
    ]
    errors = any(not METRICS[one["metric"]].higher_is_better for one in findings)
    chances = {_percent(one["evidence"]["valid_chance"]) for one in findings} - {""}
    return Table(
        f"verdicts{suffix}",
        f"Verdicts on {dataset}, from training and validation nodes alone. Scores are in percent"
        + f", and chance is {' or '.join(sorted(chances))}" * bool(chances)
        + ". The cost is how far validation lies below the best model or probe. The last two "
        "columns validate the trained model without any edges, and a linear classifier on the "
        "features after as many steps of propagation."
        + " An error is given as the share of a constant guess's error that is removed."
        * errors,
        ["model", "depth", "verdict", "cost", "training", "validation", "no edges", "probe"],
        rows,
        text_columns=(0, 2),
    )


def print_diagnosis(document: Mapping[str, Any]) -> None:
    for dataset, suffix, findings in _by_dataset(document):
        terminal.print_table(table(dataset, suffix, findings))
        for group in _evidence(findings):
            _print_list(group.heading, group.lines)
        for sentence, items in advice.by_advice(findings).items():
            lines = []
            for item in items:
                lines += [f"For {item.subject}{':' * bool(item.flags)} {item.flags}".rstrip()]
                lines += [f"  {item.outcome}"] * bool(item.outcome)
            _print_list(f"Next: {sentence}", lines)


def _by_dataset(document: Mapping[str, Any]) -> list[tuple[str, str, list[Finding]]]:
    """Each one's name, the suffix of its files, and its findings."""
    found: dict[str, list[Finding]] = {}
    for finding in document["findings"]:
        found.setdefault(finding.get("dataset", document["dataset"]), []).append(finding)
    return [
        (name, suffix_of(number, name) * (len(found) > 1), own)
        for number, (name, own) in enumerate(found.items(), 1)
    ]


def _evidence(findings: Sequence[Finding]) -> list[_Group]:
    """What holds of the data, and then each cause, with first what all of its rows share."""
    shared = [*dict.fromkeys(s for one in findings for s in one.get("shared_reasons", ()))]
    by_cause: dict[tuple[str, str], dict[str, list[str]]] = {}
    for one in findings:
        rows = by_cause.setdefault((one["verdict"], one["cause"]), {})
        rows["{variant}, depth {depth}".format_map(one)] = _reasons(one, "own_reasons")
    groups = [_Group("The graph itself", shared, True)] * bool(shared)
    for (verdict, cause), rows in sorted(by_cause.items(), key=lambda item: item[0][0] == GOOD):
        first, *others = rows.values()
        common = [said for said in first if others and all(said in own for own in others)]
        own = ((name, " ".join(s for s in said if s not in common)) for name, said in rows.items())
        lines = [f"{name}: {text}" if text else name for name, text in own]
        lines += [f"Of each: {' '.join(common)}"] * bool(common)
        groups.append(_Group(f"{verdict.capitalize()} ({cause})", lines, verdict != GOOD))
    return groups


def _print_list(heading: str, lines: Sequence[str]) -> None:
    terminal.write(
        "".join([one_line(heading), *(f"\n  {one_line(line)}" for line in lines), "\n\n"])
    )


def _percent(score: float | None) -> str:
    return "" if score is None else f"{100 * score:.1f}"


def _reasons(finding: Finding, which: str = "reasons") -> list[str]:
    said = finding.get(which, finding["reasons"])
    return [*said[:1], *advice.support(finding), *said[1:]]


def _row(finding: Finding, tried_advice: bool) -> dict[str, Any]:
    names = ("model", "depth", "verdict", "variant", "cause", "metric")
    row = {name: finding[name] for name in names} | finding["evidence"]
    row |= {"evidence": " ".join(_reasons(finding)), "advice": finding["advice"]}
    row |= {name: finding.get(name) for name in ("cost", "dataset")}
    return row | {name: finding.get(name) for name in _OF_REMEDY if tried_advice}


def _layer_rows(findings: Sequence[Finding]) -> list[dict[str, Any]]:
    return [
        {name: finding[name] for name in ("model", "variant", "depth")}
        | {"measure": measure, "layer": layer, "before": before, "after": after}
        | {"dataset": finding.get("dataset")}
        for finding in findings
        for measure, stages in finding["layers"].items()
        for layer, (before, after) in enumerate(zip(*stages.values(), strict=True), start=1)
    ]


def _charts(findings: Sequence[Finding], suffix: str, palette: Palette) -> list[Chart]:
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
            Chart(f"layers_depth_{depth}{suffix}", caption, panels, f"The layers at depth {depth}")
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
                Line(display_name(finding["variant"]), style, layers, after),
            ]
    title, label, log_y = _MEASURES[measure]
    return Panel(title, "layer", label, lines, log_y=log_y)
