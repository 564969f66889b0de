"""The parts of a fit's page that serve a decision: what matters, and how to find a rare class."""

import numpy as np
import pandas as pd

from jgcn.common.wording import count, listed
from jgcn.report.fit_conclusion import Summary, metric_of
from jgcn.report.formats import percent
from jgcn.report.section import Block, Chart, Notice, Section, Table
from jgcn.results.figures import Line, Panel
from jgcn.results.palette import NEUTRAL, Style

_MOST_BARS, _MOST_ROWS = 12, 40
_BLUE = Style("#0072B2")
_TITLES = {"graph": "the graph as a whole", "labels": "the known labels"}


def what_matters(summary: Summary) -> Section:
    every, metric = summary.get("importances", ()), metric_of(summary)
    table = pd.DataFrame(every, columns=["name", "kind", "importance", "standard_error"])
    measured, blocks = [row for row in every if row[2] is not None], list[Block]()
    if measured:
        unit = " (points)" * metric.higher_is_better
        worse = "lost" if metric.higher_is_better else "added"
        sizes, errors = metric.factor * np.array([row[2:] for row in measured[:_MOST_BARS]]).T
        names = [_TITLES.get(kind, name) for name, kind, *_ in measured[:_MOST_BARS]]
        bars = Line("", _BLUE, sizes, range(len(sizes)), 2 * errors)
        panel = Panel("", f"{metric.title} {worse} without it{unit}", "", [bars], bars=names)
        caption = (
            "What the held-out score loses when one thing is shuffled. A line reaches two standard "
            "errors each way. What others can stand in for loses little."
        )
        rows = [
            [
                *(_TITLES.get(kind, name), "" if kind in _TITLES else kind),
                *(_size(summary, importance), _size(summary, error)),
                "" if abs(importance) > 2 * error else "within the noise",
            ]
            for name, kind, importance, error in measured[:_MOST_ROWS]
        ]
        header = ["without", "kind", f"{worse}{unit}", "standard error", ""]
        said = f"The first {len(rows)} of {len(measured)}." if len(rows) < len(measured) else ""
        blocks += [
            Chart("fit_importances", caption, [panel]),
            Table(
                "fit_importances", said or "As figures.", header, rows, (0, 1, 4), fold="Figures"
            ),
        ]
    if missing := [_TITLES.get(kind, name) for name, kind, size, _ in every if size is None]:
        blocks.append(
            Notice(
                f"The time did not suffice to measure {listed(missing, 6)}. The same command with "
                "a larger budget does."
            )
        )
    return Section("What matters", blocks, {"importances.csv": table} if every else {})


def rare_class(summary: Summary) -> Section:
    if not (found := summary.get("ranking")):
        return Section("", [])
    name, nodes = summary["rare_class"], found["nodes"]
    chance = 100 * found["members"] / nodes
    lines = [
        Line("the ensemble", _BLUE, *(100 * np.array(found["curve"]).T)),
        Line("chance", NEUTRAL._replace(dash="--"), [0, 100], [chance, chance]),
    ]
    top = [
        [f"{k:,}", percent(k / nodes), percent(precision), percent(recall)]
        for k, recall, precision in found["top"]
    ]
    thresholds = [
        [f"{threshold:g}", f"{k:,}", percent(precision), percent(recall)]
        for threshold, k, recall, precision in found["thresholds"]
    ]
    shares = ["precision, %", "recall, %"]
    tables = [
        Table("fit_top", "The likeliest nodes.", ["top k", "of all, %", *shares], top, ()),
        Table(
            "fit_thresholds",
            "The nodes whose probability reaches a threshold. Give one to predict as --threshold.",
            ["threshold", "nodes", *shares],
            thresholds,
            (),
        ),
    ]
    blocks: list[Block] = [
        f"{found['members']:,} of the {count(nodes, 'held-out node')} are {name!r}. Precision is "
        "the share of the chosen nodes that are, and recall the share of them that is found.",
        Chart(
            "fit_precision_recall",
            "Precision against recall, as the threshold falls.",
            [Panel(f"class {name}", "recall (%)", "precision (%)", lines)],
        ),
    ]
    return Section("Finding the rare class", blocks + [own for own in tables if own.rows])


def _size(summary: Summary, value: float) -> str:
    text = f"{100 * value:.2f}" if metric_of(summary).higher_is_better else f"{value:.3g}"
    return text.replace("-", "−")
