"""What `fit` found: the expected score, the trials, the classes, and how far to trust it all."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jgcn.common.wording import count
from jgcn.report import decision, terminal
from jgcn.report.fit_conclusion import Summary, conclusion, method, metric_of, networks, score_text
from jgcn.report.formats import one_line, percent
from jgcn.report.provenance import note_blocks
from jgcn.report.section import Block, Cell, Chart, Notice, Section, Source, Table
from jgcn.report.trial_words import in_words
from jgcn.results.documents import FIT
from jgcn.results.figures import Line, Panel
from jgcn.results.palette import NEUTRAL, Palette, Style

_MOST_ROWS, _MOST_CONFUSED, _MOST_LINES = 15, 20, 8
_LINE = Style("#0072B2", "-", "o")


def sections(source: Source) -> list[Section]:
    if (summary := FIT.read(source.folder)) is None:
        return []
    if "leaderboard" not in summary:
        source.folder.damaged.add(FIT.name)
        return []
    trials = pd.DataFrame(summary["leaderboard"])
    notes = note_blocks(summary["notes"])
    found = [
        Section("Expected score", [*conclusion(summary), _scores(summary), *method(summary)]),
        decision.what_matters(summary),
        decision.rare_class(summary),
        Section("Leaderboard", _leaderboard(summary), {"leaderboard.csv": trials}),
        Section("Depth", _depths(summary, source.palette)),
        Section("Classes", _classes(summary)),
        Section("Calibration", _calibration(summary)),
        Section("Disputed labels", _disputed(summary)),
        Section("How the data was read", notes),
    ]
    return [section for section in found if section.blocks]


def print_fit(summary: Summary, predictions: str, page: str) -> None:
    terminal.print_table(_scores(summary))
    for block in conclusion(summary):
        terminal.write(one_line(block.text if isinstance(block, Notice) else str(block)) + "\n")
    terminal.write(
        one_line(f"The predictions are in {predictions}; open {page} in a browser.") + "\n"
    )


def _scores(summary: Summary) -> Table:
    metric = metric_of(summary)
    constant = "a constant" if summary["task"] == "regression" else "the majority class"
    scores = {constant: summary["constant_score"], **summary["baselines"]}
    if best := next(iter(networks(summary)), None):
        name = f"the best network: {best['model']}, depth {best['depth']}"
        scores[name] = summary.get("network_score", best["valid_score"])
    rows: list[list[str | Cell]] = [[name, score_text(summary, s)] for name, s in scores.items()]
    rows.append(["the ensemble, expected", score_text(summary, summary["expected_score"])])
    if "test_score" in summary:
        name = f"the ensemble, on the {summary['test_nodes']:,} test nodes"
        rows.append([name, score_text(summary, summary["test_score"])])
    return Table(
        "fit_scores",
        f"The {metric.label} on {summary['dataset']}. A single model's is on the validation nodes, "
        "and the best of many is a little flattered by them.",
        ["predictor", metric.title],
        rows,
    )


def _leaderboard(summary: Summary) -> list[Block]:
    every = summary["leaderboard"]
    shown = [row for place, row in enumerate(every) if place < _MOST_ROWS or row["weight"]]
    rows = [
        [
            in_words(row) + (f" {row['error']}" if row["error"] else ""),
            score_text(summary, row["valid_score"]),
            f"{row['weight']:.2f}" if row["weight"] else "",
        ]
        for row in shown
    ]
    details = {
        (k, 0): (
            "flags",
            f"{row['settings']} · {row['features']} · {count(row['epochs'], 'epoch')}",
        )
        for k, row in enumerate(shown)
    }
    caption = f"The best of {len(every)} trials by validation, and their weights in the ensemble."
    if smoothed := sum(weight for *alphas, weight in summary["smoothing"] if any(alphas)):
        caption += f" Correct & Smooth follows, with a weight of {smoothed:.2f}."
    header = ["model", "validation", "weight"]
    return [Table("fit_leaderboard", caption, header, rows, details=details)] if rows else []


def _depths(summary: Summary, palette: Palette) -> list[Block]:
    """A line joins the trials of one model, since those of two need differ in more than depth."""
    metric, best = metric_of(summary), dict[tuple[str, int], Mapping[str, Any]]()
    for row in summary["leaderboard"]:  # The best comes first.
        if row["epochs"] and not (row["is_baseline"] and row["reads_labels"]):
            best.setdefault((row["model"], row["depth"]), row)
    if len({depth for _, depth in best}) < 2:
        return []
    lines = []
    for model in list(dict.fromkeys(model for model, _ in best))[:_MOST_LINES]:
        depths = sorted(depth for own, depth in best if own == model)
        scores = [metric.factor * best[model, depth]["valid_score"] for depth in depths]
        lines.append(Line(model, palette.style(model), depths, scores))
    rows = [
        [str(depth), model, score_text(summary, row["valid_score"]), _beyond_layers(row)]
        for (model, depth), row in sorted(best.items(), key=lambda item: item[0][1])
    ]
    panel = Panel(summary["dataset"], "depth", f"validation {metric.label}", lines, depth_axis=True)
    caption = (
        "Each model's best validation score at each depth that was tried. Its trials differ in "
        "other settings too, so only a sweep shows what depth alone is worth."
    )
    return [
        Chart("fit_by_depth", caption, [panel]),
        Table(
            "fit_by_depth",
            "Depth counts a model's steps of propagation. It may see the graph in other ways too.",
            ["depth", "model", "validation", "also reads"],
            rows,
            (1, 3),
        ),
    ]


def _beyond_layers(row: Mapping[str, Any]) -> str:
    has_structure = row["features"] in ("compact", "hops", "edges")
    found = ["degrees, PageRank and triangles"] if has_structure else []
    if row["features"] == "edges":
        found.append("summaries of the edges")
    if row["reads_labels"]:
        found.append("known labels")
    return "; ".join(found)


def _classes(summary: Summary) -> list[Block]:
    if "classes" not in summary:
        return []
    rows = [[name, f"{size:,}", *map(percent, rest)] for name, size, *rest in summary["classes"]]
    header = ["class", "nodes", "precision", "recall", "F1"]
    found: list[Block] = [Table("fit_classes", "On the held-out nodes, in percent.", header, rows)]
    if "confusion" in summary:
        cells, names = np.array(summary["confusion"]), [row[0] for row in rows]
        shown = np.sort(np.argsort(-cells.sum(axis=1), kind="stable")[:_MOST_CONFUSED])
        caption = "The confusion matrix: known classes in rows, and predicted ones in columns."
        caption += f" These are the {len(shown)} largest." * (len(shown) < len(names))
        counts = [[names[i], *(f"{cells[i, j]:,}" for j in shown)] for i in shown]
        found.append(Table("fit_confusion", caption, ["", *(names[i] for i in shown)], counts))
    return found


def _calibration(summary: Summary) -> list[Block]:
    parts = {"held-out": summary["held_out"]} | (
        {"test": summary["test"]} if "test" in summary else {}
    )
    share = f"{100 * summary['coverage']:g} %"
    promise = f"are made to hold the truth for {share} of the nodes to be predicted."
    if summary["task"] == "regression":
        rows = [
            [name, percent(own["covered"]), f"{own['size'] or np.inf:.4g}"]
            for name, own in parts.items()
        ]
        header = ["nodes", "covered, %", "median width"]
        return [Table("fit_calibration", f"The intervals {promise}", header, rows)]
    rows = [
        [
            *(name, percent(own["calibration_error"]), percent(own["covered"])),
            f"{own['size']:.2f}",
        ]
        for name, own in parts.items()
    ]
    header = ["nodes", "calibration error, points", "covered, %", "mean set size"]
    lines = [Line("perfect", NEUTRAL._replace(dash="--"), [0, 100], [0, 100])]
    for (name, own), style in zip(parts.items(), (_LINE, Style("#D55E00", "-", "s")), strict=False):
        lines.append(Line(name, style, *(100 * np.array(own["bins"]).T[:2])))
    panel = Panel(summary["dataset"], "stated probability (%)", "right (%)", lines)
    return [
        Table("fit_calibration", f"The prediction sets {promise}", header, rows),
        *_coverage_by_class(summary, parts),
        Chart("fit_calibration", "How often an answer is right, by its probability.", [panel]),
    ]


def _coverage_by_class(summary: Summary, parts: Mapping[str, Any]) -> list[Block]:
    if "has_own_bound" not in summary:
        return [Notice("That is over all nodes together, and a rare class may be in no set.")]
    rows = [
        [
            *(name, f"{size:,}"),
            *(percent(own["covered_by_class"][k]) for own in parts.values()),
            "" if summary["has_own_bound"][k] else "too few labels",
        ]
        for k, (name, size, *_) in enumerate(summary["classes"])
    ]
    header = ["class", "held-out labels", *(f"{name} nodes covered, %" for name in parts), ""]
    caption = (
        "Each class is covered by itself. Those with too few labels are covered together. The "
        "predicted class is always in its set, which can cover more than was asked."
    )
    return [Table("fit_coverage", caption, header, rows, (0, len(header) - 1))]


def _disputed(summary: Summary) -> list[Block]:
    has_classes = summary["task"] != "regression"
    rows = [
        [
            node,
            *([known, said, percent(chance)] if has_classes else [f"{known:.6g}", f"{said:.6g}"]),
            "held out" if is_held_out else "in training",
        ]
        for node, known, said, chance, is_held_out in summary["disputed"]
    ]
    header = [
        "id",
        "known label",
        "predicted",
        *["the label's probability, %"] * has_classes,
        "node",
    ]
    caption = (
        "The known labels that the models dispute most, which are worth a second look. A model "
        "tends to agree with a label that it was trained on, so a wrong one there may be missed."
    )
    columns = (0, 1, 2, 4) if has_classes else (0, 3)
    return [Table("fit_disputed", caption, header, rows, columns)] if rows else []
