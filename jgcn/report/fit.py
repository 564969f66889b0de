"""What `fit` found: the expected score, the trials, the classes, and how far to trust it all."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jgcn.errors import InputError
from jgcn.report import terminal
from jgcn.report.formats import one_line
from jgcn.report.palette import NEUTRAL, Style
from jgcn.report.section import Block, Cell, Chart, Line, Notice, Panel, Section, Source, Table
from jgcn.training.objectives import METRICS

FILE, VERSION = "fit.json", 1
_MOST_ROWS, _MOST_CONFUSED = 15, 20
_LINE = Style("#0072B2", "-", "o")
_ENDINGS = {
    "running": "It was still going on when this was written.",
    "interrupted": "It was interrupted, and the same command resumes it.",
    "exhausted": "It ended there, with nothing left that promised a gain.",
    "max_trials": "It ended with the number of trials that was asked for.",
    "budget": "It used its budget, and a larger one would resume it.",
}
Summary = Mapping[str, Any]


def sections(source: Source) -> list[Section]:
    if not source.folder.has(FILE):
        return []
    summary = source.folder.read_json(FILE)
    if isinstance(summary, dict) and summary.get("version", VERSION) > VERSION:
        raise InputError(f"{source.folder.place(FILE)} is from a later release. Upgrade jgcn.")
    if not isinstance(summary, dict) or "leaderboard" not in summary:
        source.folder.damaged.add(FILE)
        return []
    trials = pd.DataFrame(summary["leaderboard"])
    notes = [Notice(note) if note.startswith("Warning:") else note for note in summary["notes"]]
    found = [
        Section("Expected score", [*_conclusion(summary), _scores(summary), *_method(summary)]),
        Section("Leaderboard", _leaderboard(summary), {"leaderboard.csv": trials}),
        Section("Depth", _depths(summary)),
        Section("Classes", _classes(summary)),
        Section("Calibration", _calibration(summary)),
        Section("Disputed labels", _disputed(summary)),
        Section("How the data was read", notes),
    ]
    return [section for section in found if section.blocks]


def print_fit(summary: Summary, predictions: str, page: str) -> None:
    terminal.print_table(_scores(summary))
    for block in _conclusion(summary):
        terminal.write(one_line(block.text if isinstance(block, Notice) else str(block)) + "\n")
    terminal.write(
        one_line(f"The predictions are in {predictions}; open {page} in a browser.") + "\n"
    )


def _text(summary: Summary, score: float | None) -> str:
    return "undefined" if score is None else METRICS[summary["metric"]].text(score)


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"


def _conclusion(summary: Summary) -> list[Block]:
    metric, expected = METRICS[summary["metric"]], summary["expected_score"]
    unit, error = " %" * metric.higher_is_better, summary["standard_error"]
    found: list[Block] = [
        f"Expect {metric.title} of {_text(summary, expected)} ± {_text(summary, error)}{unit} on "
        "nodes like the labelled ones."
    ]
    if expected is not None and metric.sign * (expected - summary["constant_score"]) <= error:
        found.append(Notice("Warning: that is no better than giving every node the same answer."))
    trials, ending = len(summary["leaderboard"]), _ENDINGS[summary["ending"]]
    return [*found, f"The search made {trials} trials in {summary['seconds']:.0f} s. {ending}"]


def _scores(summary: Summary) -> Table:
    metric = METRICS[summary["metric"]]
    constant = "a constant" if summary["task"] == "regression" else "the majority class"
    scores = {constant: summary["constant_score"], **summary["baselines"]}
    if best := next(iter(_networks(summary)), None):
        scores[f"the best network: {best['model']}, depth {best['depth']}"] = best["valid_score"]
    rows: list[list[str | Cell]] = [[name, _text(summary, s)] for name, s in scores.items()]
    rows.append(["the ensemble, expected", _text(summary, summary["expected_score"])])
    if "test_score" in summary:
        name = f"the ensemble, on the {summary['test_nodes']:,} test nodes"
        rows.append([name, _text(summary, summary["test_score"])])
    return Table(
        "fit_scores",
        f"The {metric.label} on {summary['dataset']}. A single model's is on the validation nodes, "
        "which chose its epoch, and so is a little flattering.",
        ["predictor", metric.title],
        rows,
    )


def _method(summary: Summary) -> list[Block]:
    held_out, folds = f"{summary['held_out_nodes']:,}", summary["folds"]
    nodes = f"{held_out} validation nodes"
    if folds > 1:
        nodes = f"{held_out} labelled nodes, each held out in one of {folds} folds"
    crossed, luck = (_text(summary, summary[k]) for k in ("cross_fitted_score", "epoch_allowance"))
    estimate = (
        f"The estimate starts from the ensemble's score of {crossed} on {nodes}, with weights that "
        "were chosen without the node that is scored. These nodes did pick each member's best "
        f"epoch, so {luck} is allowed for that: the members' lead over their neighbouring epochs, "
        "up to one standard error. They also steered the search, which is not allowed for. ± is "
        "one standard error."
    )
    uses = [
        *["as a mean over the folds' models"] * (folds > 1),
        *[f"by training {summary['refits']} of its members again"] * bool(summary["refits"]),
        *["by spreading known labels over the graph"] * summary["reads_labels"],
    ]
    if not summary["use_valid_labels"]:
        return [estimate, "The validation labels served to choose and to calibrate, and no more."]
    if not uses:
        return [estimate, "There was no time to train again with the validation labels."]
    return [
        estimate,
        f"The final predictor draws on the held-out labels too, {' and '.join(uses)}. So it may do "
        "somewhat better.",
    ]


def _networks(summary: Summary) -> list[Mapping[str, Any]]:
    return [row for row in summary["leaderboard"] if row["epochs"] and not row["is_baseline"]]


def _leaderboard(summary: Summary) -> list[Block]:
    every = summary["leaderboard"]
    rows = [
        [
            *(row["model"], str(row["depth"]), _text(summary, row["valid_score"])),
            *(f"{row['weight']:.2f}" if row["weight"] else "", str(row["epochs"])),
            *(row["features"], row["error"] or row["settings"].partition(":")[2]),
        ]
        for place, row in enumerate(every)
        if place < _MOST_ROWS or row["weight"]
    ]
    caption = f"The best of {len(every)} trials by validation, and their weights in the ensemble."
    if smoothed := sum(weight for *alphas, weight in summary["smoothing"] if any(alphas)):
        caption += f" Correct & Smooth follows, with a weight of {smoothed:.2f}."
    header = ["model", "depth", "validation", "weight", "epochs", "features", "settings"]
    return [Table("fit_leaderboard", caption, header, rows, (0, 5, 6))] if rows else []


def _depths(summary: Summary) -> list[Block]:
    metric, by_depth = METRICS[summary["metric"]], dict[int, list[Mapping[str, Any]]]()
    for row in summary["leaderboard"]:
        if row["epochs"] and not (row["is_baseline"] and row["reads_labels"]):
            by_depth.setdefault(row["depth"], []).append(row)
    if len(depths := sorted(by_depth)) < 2:
        return []
    best = [by_depth[depth][0] for depth in depths]
    scores = metric.factor * np.array([row["valid_score"] for row in best])
    spread = np.full(len(depths), metric.factor * summary["standard_error"])
    line = Line("", _LINE, depths, scores, spread)
    rows = [
        [str(depth), row["model"], _text(summary, row["valid_score"]), str(len(by_depth[depth]))]
        for depth, row in zip(depths, best, strict=True)
    ]
    caption = "The best validation score found at each depth. Depth 0 ignores the graph's edges."
    panel = Panel(
        summary["dataset"], "depth", f"validation {metric.label}", [line], depth_axis=True
    )
    return [
        Chart("fit_by_depth", f"{caption} Bars span one standard error.", [panel]),
        Table(
            "fit_by_depth",
            "A depth with more trials had more chances, and deep models may have lacked the time.",
            ["depth", "best model", "validation", "trials"],
            rows,
            (1,),
        ),
    ]


def _classes(summary: Summary) -> list[Block]:
    if "classes" not in summary:
        return []
    rows = [[name, f"{size:,}", *map(_percent, rest)] for name, size, *rest in summary["classes"]]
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
    promise = (
        f"are made to hold the truth for {100 * summary['coverage']:g} % of the nodes, if these "
        "are drawn like the held-out ones. That is over all nodes, and not within each group."
    )
    if summary["task"] == "regression":
        rows = [
            [name, _percent(own["covered"]), f"{own['size'] or np.inf:.4g}"]
            for name, own in parts.items()
        ]
        header = ["nodes", "covered, %", "median width"]
        return [Table("fit_calibration", f"The intervals {promise}", header, rows)]
    rows = [
        [
            *(name, _percent(own["calibration_error"]), _percent(own["covered"])),
            *(f"{own['size']:.2f}", _percent(own["empty"])),
        ]
        for name, own in parts.items()
    ]
    header = ["nodes", "calibration error, points", "covered, %", "mean set size", "empty sets, %"]
    lines = [Line("perfect", NEUTRAL._replace(dash="--"), [0, 100], [0, 100])]
    for (name, own), style in zip(parts.items(), (_LINE, Style("#D55E00", "-", "s")), strict=False):
        lines.append(Line(name, style, *(100 * np.array(own["bins"]).T[:2])))
    panel = Panel(summary["dataset"], "stated probability (%)", "right (%)", lines)
    return [
        Table("fit_calibration", f"The prediction sets {promise}", header, rows),
        Chart("fit_calibration", "How often an answer is right, by its probability.", [panel]),
    ]


def _disputed(summary: Summary) -> list[Block]:
    has_classes = summary["task"] != "regression"
    rows = [
        [
            node,
            *([known, said, _percent(chance)] if has_classes else [f"{known:.6g}", f"{said:.6g}"]),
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
