"""The verdicts of `diagnose` with their evidence, and the layers before and after training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jgcn.errors import InputError
from jgcn.report import terminal
from jgcn.report.formats import csv_text, one_line
from jgcn.report.palette import NEUTRAL, Palette
from jgcn.report.section import Block, Chart, Line, Notice, Panel, Section, Source, Table, Template
from jgcn.results.folder import ResultFolder
from jgcn.training.objectives import METRICS

_VERSION, _MOST_DEPTHS = 1, 3
_MEASURES = {  # The title, the axis, and whether the values span orders of magnitude.
    "relative_subspace_distance": ("distance to the over-smoothed subspace", "d_M / ‖H‖", True),
    "mad_neighbors": ("distance between neighbours", "mean cosine distance", True),
    "effective_rank": ("directions in use", "effective rank", False),
    "gradient_norm": ("gradient of the layer's kernel", "Frobenius norm", True),
}

Finding = Mapping[str, Any]


def read_document(folder: ResultFolder, name: str, version: int) -> dict[str, Any] | None:
    """A command's versioned JSON file, if the folder has it."""
    document = folder.read_json(name)
    if not isinstance(document, dict):
        if folder.has(name):
            folder.damaged.add(name)
        return None
    if document.get("version") != version:
        raise InputError(
            f"{folder.place(name)} has version {document.get('version')}, and this jgcn reads "
            f"{version}. Upgrade jgcn, or delete that file."
        )
    return document


def section(source: Source) -> Section | None:
    document = read_document(source.folder, "diagnosis.json", _VERSION)
    if document is None:
        return None
    findings = document["findings"]
    blocks: list[Block] = [table(document), Template("verdicts.html.jinja", {"findings": findings})]
    if _outdated(findings, source):
        blocks.insert(
            0,
            Notice(
                "These verdicts are of other runs than the folder's latest. Run `jgcn diagnose "
                "--results` on it to renew them."
            ),
        )
    blocks += _charts(findings, source.palette)
    files = {"verdicts.csv": csv_text(pd.DataFrame(map(_row, findings)))}
    if layers := _layer_rows(findings):
        files["layers.csv"] = csv_text(pd.DataFrame(layers))
    return Section("Diagnosis", blocks, files)


def table(document: Mapping[str, Any]) -> Table:
    scores = ("train_score", "valid_score", "reference_score", "probe_score")
    rows = [
        [
            *(finding["variant"], str(finding["depth"]), finding["verdict"]),
            *(_percent(finding["evidence"][name]) for name in scores),
        ]
        for finding in document["findings"]
    ]
    errors = any(not METRICS[one["metric"]].higher_is_better for one in document["findings"])
    return Table(
        "verdicts",
        f"Verdicts on {document['dataset']}, from training and validation nodes alone. Scores are "
        "in percent. The probe is a linear classifier on the features after as many steps of "
        "propagation. The reference is the best of the probes up to that depth, and of the "
        "model's smaller depths."
        + " An error is given as the share of a blind guess's error that is removed."
        * errors,
        ["model", "depth", "verdict", "training", "validation", "reference", "probe"],
        rows,
        text_columns=(0, 2),
    )


def print_diagnosis(document: Mapping[str, Any], page: str) -> None:
    terminal.print_table(table(document))
    for finding in document["findings"]:
        heading = "{variant}, depth {depth}: {verdict} ({cause})".format_map(finding)
        terminal.write(one_line(heading) + "\n")
        for sentence in (*finding["reasons"], f"Next: {finding['advice']}"):
            terminal.write(f"  {one_line(sentence)}\n")
        terminal.write("\n")
    terminal.print_place(page)


def _percent(score: float | None) -> str:
    return "" if score is None else f"{100 * score:.1f}"


def _outdated(findings: Sequence[Finding], source: Source) -> bool:
    records = source.results.records
    done = sum(record["result"]["status"] == "done" for record in records.values())
    same_runs = {run_id for finding in findings for run_id in finding["run_ids"]} == set(records)
    return not same_runs or done != sum(finding["evidence"]["done"] for finding in findings)


def _row(finding: Finding) -> dict[str, Any]:
    names = ("model", "depth", "verdict", "variant", "cause", "metric")
    sentences = {"evidence": " ".join(finding["reasons"]), "advice": finding["advice"]}
    return {name: finding[name] for name in names} | finding["evidence"] | sentences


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
        charts.append(Chart(f"layers_depth_{depth}", caption, panels))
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
