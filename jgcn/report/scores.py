"""The paper's table, what a reader must know beside it, and score and gap against depth."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jgcn.report.section import Block, Cell, Chart, Notice, Section, Source, Table
from jgcn.report.studies import Study, studies
from jgcn.results import tables
from jgcn.results.figures import Line, Panel
from jgcn.results.palette import Palette, Style
from jgcn.training.objectives import Metric

_MOST_VARIANTS, _MOST_LINES = 6, 10
_PARTS = {"test_score": "test", "valid_score": "validation", "train_score": "training"}


def section(source: Source) -> Section | None:
    blocks: list[Block] = []
    blocks += map(Notice, source.results.damage)
    for study in studies(source.results):
        blocks += [table(study), *remarks(study), *_charts(study, source.palette)]
    return Section("Scores", blocks) if blocks else None


def table(study: Study) -> Table:
    depths = sorted(set(study.summary["depth"]))
    cells: dict[str, dict[int, Cell]] = {}
    places, asides = {name: i for i, name in enumerate(study.summary["variant"].unique())}, {}
    for row in study.summary.itertuples():
        cells.setdefault(row.variant, {})[row.depth] = _cell(row, scored(study), study.metric)
        if scored(study) == "test_score" and pd.notna(row.valid_score_mean):
            place = places[row.variant], 1 + depths.index(row.depth)
            asides[place] = f"validation {study.metric.text(row.valid_score_mean)}"
    part = _PARTS[scored(study)].capitalize()
    unit = (
        "in percent" if study.metric.higher_is_better else "in the target's units (lower is better)"
    )
    return Table(
        f"scores{study.suffix}",
        f"{part} {study.metric.title} on {study.dataset} {unit}, mean ± standard deviation over "
        f"seeds. By {study.judge}, * marks a row's best depth and ** the best of all.",
        ["model", *(f"depth {depth}" for depth in depths)],
        [[name, *(row.get(depth, "") for depth in depths)] for name, row in cells.items()],
        asides=asides,
    )


def remarks(study: Study) -> list[str | Notice]:
    summary = study.summary
    planned, done, diverged, failed, missing = (
        summary[name].sum() for name in ("planned", "done", "diverged", "failed", "missing")
    )
    counts = f"Runs: {planned} planned, {done} done, {diverged} diverged, {failed} failed"
    counts += f", {missing} missing." if missing else "."
    if summary["done"].between(1, summary["planned"] - 1).any():
        counts += " (k/n) marks a mean over k of n seeds."
    guess = "a constant" if study.is_regression else "the majority class"
    majority = study.metric.text(summary["majority_score"].iloc[0])
    found: list[str | Notice] = [counts, f"Always giving {guess} scores {majority}."]
    if study.heuristics:
        each = (f"{name} {study.metric.text(score)}" for name, score in study.heuristics.items())
        found[1] = f"A random order scores {majority}. Without any training: {', '.join(each)}."
    if len(recipes := summary["synthetic_features"].dropna()):
        found.append(
            Notice(
                f"Notice: the features are synthetic ({recipes.iloc[0]}), so these scores do not "
                "compare with those on the data's own features."
            )
        )
    if stuck := tables.with_one_answer(summary):
        advice = "" if study.is_regression else " If a class is rare, try --class_weight=balanced."
        if study.uneven_features:
            advice = (
                " The features are of very uneven scale, so first add --scale_features=standard."
            )
        kind = "value" if study.is_regression else "class"
        found.append(Notice(f"Warning: one {kind} only is predicted by {stuck}.{advice}"))
    if scored(study) == "train_score":
        found.append(Notice("Notice: no node is held out, so these scores say nothing of others."))
    return found


def scored(study: Study) -> str:
    """A split may have no test nodes, and no validation nodes."""
    return next((f"{part}_score" for part in ("test", "valid") if study.has(part)), "train_score")


def _cell(row: Any, score: str, metric: Metric) -> Cell:
    if not row.done:
        return Cell(", ".join(s for s in ("diverged", "failed", "missing") if getattr(row, s)))
    mean, deviation = getattr(row, f"{score}_mean"), getattr(row, f"{score}_std")
    text = metric.text(mean) + (f" ± {metric.text(deviation)}" if row.done > 1 else "")
    text = "undefined" if pd.isna(mean) else text
    text += f" ({row.done}/{row.planned})" if row.done < row.planned else ""
    return Cell(text, 2 if row.best else int(row.best_depth))


def part_title(study: Study) -> str:
    return _PARTS[scored(study)]


def depth_panel(study: Study, styles: Mapping[str, Style], is_gap: bool = False) -> Panel:
    """A line for each of these variants."""
    column, scale, lines = (
        "gap" if is_gap else scored(study),
        1 if is_gap else study.metric.factor,
        [],
    )
    for variant, style in styles.items():
        rows = study.summary[study.summary["variant"] == variant].sort_values("depth")
        mean, spread = (scale * rows[f"{column}_{part}"].to_numpy() for part in ("mean", "std"))
        lines.append(Line(tables.display_name(variant), style, rows["depth"], mean, spread))
    label = f"{part_title(study)} {study.metric.label}"
    label = "validation loss − training loss" if is_gap else label
    return Panel(study.dataset, "depth", label, lines, depth_axis=True)


def _charts(study: Study, palette: Palette) -> list[Chart]:
    summary = study.summary
    ranked = tables.best_first(summary[summary["best_depth"]], "valid_score_mean", "best")
    shown = ranked.groupby("model").head(_MOST_VARIANTS).sort_index()
    if shown.empty:
        return []
    places = shown.groupby("model").cumcount()
    by_model = len(shown) > _MOST_LINES

    styles = dict(zip(shown["variant"], map(palette.style, shown["model"], places), strict=True))
    groups = (
        shown.groupby("model", sort=False)["variant"] if by_model else [(study.dataset, styles)]
    )

    def panels(is_gap: bool) -> list[Panel]:
        own = ((title, {name: styles[name] for name in names}) for title, names in groups)
        return [depth_panel(study, some, is_gap)._replace(title=str(title)) for title, some in own]

    part = _PARTS[scored(study)]
    ending = " Bars span one standard deviation over seeds."
    if len(shown) < len(ranked):
        ending += f" Of each model, the {_MOST_VARIANTS} best variants by {study.judge} are drawn."
    charts = [
        Chart(
            f"score_by_depth{study.suffix}",
            f"The {part} {study.metric.title} on {study.dataset} against depth.{ending}",
            panels(is_gap=False),
        ),
        Chart(
            f"gap_by_depth{study.suffix}",
            f"The generalisation gap on {study.dataset} at the last epoch. A wide gap means "
            f"over-fitting; a narrow one beside a low score, too little fitting.{ending}",
            panels(is_gap=True),
        ),
    ]
    return charts if study.has("valid") else charts[:1]
