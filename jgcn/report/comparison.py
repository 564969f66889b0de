"""A paper's table and figure over several data sets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jgcn.report import scores
from jgcn.report.section import Block, Cell, Chart, Section, Source, Table
from jgcn.report.studies import Study, studies
from jgcn.results.palette import Palette
from jgcn.results.tables import display_name

_LEVEL, _MOST_LINES = 0.05, 10


class _Entry(NamedTuple):
    """A variant at its best depth on one data set, against the one that validates best there.

    Attributes:
        difference: of the mean scores. It is positive if this one is better.
        p: of a paired t-test over the seeds, with Holm's correction within the data set.
    """

    dataset: str
    variant: str
    depth: int
    score: float
    deviation: float
    is_best: bool
    difference: float
    p: float


def section(source: Source) -> Section | None:
    if not (found := compared(studies(source.results))):
        return None
    blocks: list[Block] = [table(found), _chart(found, source.palette)]
    entries = pd.concat(map(_entries, found), ignore_index=True)
    return Section("Across the data sets", blocks, {"comparison.csv": entries})


def compared(every: Sequence[Study]) -> list[Study]:
    """Those that have a score, if they are of several data sets."""
    found = [study for study in every if study.summary["done"].any()]
    return found if len({study.dataset for study in found}) > 1 else []


def table(found: Sequence[Study]) -> Table:
    each = [_entries(study).set_index("variant") for study in found]
    variants = list(dict.fromkeys(name for study in found for name in study.summary["variant"]))
    merits = [
        s.metric.sign * own["score"].reindex(variants) for s, own in zip(found, each, strict=True)
    ]
    ranks = pd.concat(merits, axis=1).rank(ascending=False, na_option="bottom").mean(axis=1)
    rows: list[list[str | Cell]] = [
        [
            display_name(name),
            *(_cell(study, own, name) for study, own in zip(found, each, strict=True)),
            f"{ranks[name]:.2f}",
        ]
        for name in variants
    ]
    titles = [f"{scores.part_title(study)} {study.metric.label}" for study in found]
    is_alike = len(set(titles)) == 1
    header = [s.dataset + f", {t}" * (not is_alike) for s, t in zip(found, titles, strict=True)]
    what = titles[0][0].upper() + titles[0][1:] if is_alike else "Scores"
    caption = (
        f"{what}, mean ± standard deviation over seeds, at the depth (in brackets) that validates "
        "best. ** marks the model that validates best. † marks those that score worse than it, and "
        "‡ better, by a paired t-test over the seeds, at 5 % with Holm's correction in each column."
    )
    return Table("comparison", caption, ["model", *header, "mean rank"], rows)


def _cell(study: Study, entries: pd.DataFrame, variant: str) -> Cell:
    if variant not in entries.index:
        return Cell("–")
    own, text = entries.loc[variant], study.metric.text
    mark = ("‡" if own["difference"] > 0 else "†") * bool(own["p"] < _LEVEL)
    spread = "" if pd.isna(own["deviation"]) else f" ± {text(own['deviation'])}"
    return Cell(f"{text(own['score'])}{spread} ({own['depth']}){mark}", 2 * bool(own["is_best"]))


def _entries(study: Study) -> pd.DataFrame:
    score, rows = (
        scores.scored(study),
        list(study.summary[study.summary["best_depth"]].itertuples()),
    )
    best = next(row for row in rows if row.best)

    def by_seed(row: Any) -> pd.Series:
        return study.metric.sign * study.runs_of(row, "done").set_index("seed")[score]

    entries = pd.DataFrame(
        _Entry(
            *(study.dataset, row.variant, row.depth, getattr(row, f"{score}_mean")),
            deviation=getattr(row, f"{score}_std") if row.done > 1 else np.nan,
            is_best=row.best,
            difference=by_seed(row).mean() - by_seed(best).mean(),
            p=np.nan if row.best else _paired_p((by_seed(row) - by_seed(best)).dropna().to_numpy()),
        )
        for row in rows
    )
    ordered = entries["p"].dropna().sort_values()
    return entries.assign(p=(ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1))


def _paired_p(differences: np.ndarray) -> float:
    """Seeds that all differ alike have shown no variance to test against."""
    from scipy.special import stdtr

    if len(differences) < 2 or np.ptp(differences) < 1e-7:
        return np.nan
    t = differences.mean() / differences.std(ddof=1) * np.sqrt(len(differences))
    return float(2 * stdtr(len(differences) - 1, -abs(t)))


def _chart(found: Sequence[Study], palette: Palette) -> Chart:
    every = pd.concat([study.summary for study in found]).drop_duplicates("variant")[:_MOST_LINES]
    places = every.groupby("model").cumcount()
    styles = dict(zip(every["variant"], map(palette.style, every["model"], places), strict=True))
    panels = [scores.depth_panel(study, styles) for study in found]
    caption = "The score against depth. Bars span one standard deviation over seeds."
    return Chart("score_by_depth", caption, panels)
