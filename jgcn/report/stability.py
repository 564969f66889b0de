"""What `stability` measured, beside the bound of Theorem 4."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jgcn.report import terminal
from jgcn.report.formats import one_line
from jgcn.report.section import Block, Chart, Notice, Section, Source, Table
from jgcn.results.collection import Results
from jgcn.results.documents import STABILITY
from jgcn.results.figures import Line, Panel
from jgcn.results.palette import Palette

_SETTINGS = {
    "theorem": "the theorem's setting (two classes, the ramp loss, gradient descent)",
    "practical": "the practical setting (the models as a sweep trains them)",
}
_COLUMNS = ("largest_change", "log10_epsilon", "gap")
_LABELS = ("largest change", "log₁₀ ε", "test loss − training loss")

Document = Mapping[str, Any]


class _Pooled(NamedTuple):
    """A configuration over its seeds. Each of `_COLUMNS` is [epochs + 1], and NaN where unknown."""

    setting: str
    model: str
    variant: str
    depth: int
    applies: bool
    bounded: bool
    curves: dict[str, np.ndarray]


def section(source: Source) -> Section | None:
    document = STABILITY.read(source.folder)
    if document is None:
        return None
    blocks: list[Block] = [*tables(document), *remarks(document)]
    for setting, rows in _by_setting(document).items():
        blocks.append(_chart(setting, rows, document["dataset"], source.palette))
    return Section("Stability", blocks, {"stability.csv": _long(document)})


def print_stability(document: Document, page: str) -> None:
    for table in tables(document):
        terminal.print_table(table)
    for remark in remarks(document):
        terminal.write(one_line(remark.text if isinstance(remark, Notice) else remark) + "\n")
    terminal.write("\n")
    terminal.print_report(Results({}, {}), page)


def tables(document: Document) -> list[Table]:
    return [
        Table(
            f"stability_{setting}",
            f"Stability on {document['dataset']} after the last epoch, in {_SETTINGS[setting]}.",
            ["model", "depth", "largest change", "log₁₀ ε", "gap", "bound"],
            [_cells(row) for row in rows],
            text_columns=(0, 5),
        )
        for setting, rows in _by_setting(document).items()
    ]


def remarks(document: Document) -> list[str | Notice]:
    groups = _by_setting(document)
    swaps = min(measurement["swaps"] for measurement in document["measurements"])
    found: list[str | Notice] = [
        "The largest change is that of any node's probability when one training node is exchanged "
        f"for a test node. It is a lower estimate of ε: {swaps} exchanges were sampled per seed, "
        "and ε is the maximum over all. The gap is the test loss less the training loss."
    ]
    bounded = [row for rows in groups.values() for row in rows if row.bounded]
    if vacuous := sum(not row.curves["log10_epsilon"][-1] < 0 for row in bounded):
        found.append(
            Notice(
                f"The bound is vacuous in {vacuous} of {len(bounded)} rows: ε is 1 or more, and no "
                "probability can change by more than 1."
            )
        )
    if any(row.bounded for row in groups.get("practical", ())):
        found.append(
            "Theorem 4 does not cover the practical setting. There, ε is only a yardstick: its "
            "formula for the weight norms that were seen."
        )
    if not all(row.applies for row in groups.get("theorem", ())):
        found.append(
            "A yardstick in the theorem's setting means that an assumption failed: the last "
            "weights' norm passed 1, or P is not symmetrically normalised."
        )
    return [*found, *document["notes"]]


def _by_setting(document: Document) -> dict[str, list[_Pooled]]:
    """Changes and bounds are maxima over the seeds, and gaps are means."""
    seeds, found = collections.defaultdict(list), collections.defaultdict(list)
    for one in document["measurements"]:
        seeds[one["setting"], one["model"], one["variant"], one["depth"]].append(one)
    for key, group in seeds.items():
        curves = {}
        for name in _COLUMNS:
            values = np.array([_curve(one, name) for one in group])
            curves[name] = values.mean(axis=0) if name == "gap" else values.max(axis=0)
        applies = all(one["bound_applies"] for one in group)
        found[key[0]].append(_Pooled(*key, applies, "log10_epsilon" in group[0]["curves"], curves))
    return dict(found)


def _curve(measurement: Document, name: str) -> np.ndarray:
    curves = measurement["curves"]
    return np.array(curves.get(name, [None] * len(curves["gap"])), float)


def _cells(row: _Pooled) -> list[str]:
    change, epsilon, gap = (row.curves[name][-1] for name in _COLUMNS)
    standing = "not vacuous" if epsilon < 0 else "vacuous"
    if row.applies and epsilon < 0:
        standing = "holds" if change <= 10**epsilon else "exceeded"
    return [
        row.variant,
        str(row.depth),
        f"{change:.2e}" if np.isfinite(change) else "diverged",
        f"{epsilon:.1f}" if np.isfinite(epsilon) else "",
        f"{gap:z.3f}" if np.isfinite(gap) else "",
        (standing if row.applies else f"{standing} (yardstick)") if row.bounded else "none",
    ]


def _long(document: Document) -> pd.DataFrame:
    parts = []
    for one in document["measurements"]:
        columns = {name: one[name] for name in ("setting", "model", "variant", "depth", "seed")}
        columns["epoch"] = np.arange(len(one["curves"]["gap"]))
        columns |= {name: _curve(one, name) for name in (*_COLUMNS, *one["curves"])}
        # No step has been taken at epoch 0, so ε is 0. JSON has no way to write its logarithm.
        bounded = "log10_epsilon" in one["curves"]
        columns["log10_epsilon"][0] = -np.inf if bounded else np.nan
        columns["vacuous"] = ~(columns["log10_epsilon"] < 0) if bounded else None
        parts.append(
            pd.DataFrame(columns | {name: one[name] for name in ("bound_applies", "swaps")})
        )
    return pd.concat(parts, ignore_index=True)


def _chart(setting: str, rows: Sequence[_Pooled], dataset: str, palette: Palette) -> Chart:
    variants: dict[str, list[_Pooled]] = collections.defaultdict(list)
    for row in sorted(rows, key=lambda row: row.depth):
        variants[row.variant].append(row)
    drawn, styles = collections.Counter[str](), {}
    for variant, (first, *_) in variants.items():
        styles[variant] = palette.style(first.model, drawn[first.model])
        drawn[first.model] += 1
    panels = []
    for name, label in zip(_COLUMNS, _LABELS, strict=True):
        if name == "log10_epsilon" and not any(row.bounded for row in rows):
            continue
        by_epoch, by_depth, log_y = [], [], name == "largest_change"
        for variant, own in variants.items():
            curve, ends = own[-1].curves[name], [row.curves[name][-1] for row in own]
            by_epoch.append(Line(variant, styles[variant], np.arange(len(curve)), curve))
            by_depth.append(Line(variant, styles[variant], [row.depth for row in own], ends))
        panels += [
            Panel("at the greatest depth", "epoch", label, by_epoch, log_y),
            Panel("after the last epoch", "depth", label, by_depth, log_y, depth_axis=True),
        ]
    caption = (
        f"Stability on {dataset} in {_SETTINGS[setting]}. The largest change is a lower estimate "
        "of ε, and the bound is vacuous wherever log₁₀ ε is 0 or more. stability.csv has every "
        "depth, seed and epoch."
    )
    return Chart(f"stability_{setting}", caption, panels)
