"""What a sweep shows, in three sentences: what is best, whether depth helps, what to do next."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from jgcn.diagnosis.rules import Cause
from jgcn.report.section import Section, Source
from jgcn.report.studies import Study, studies
from jgcn.results import tables
from jgcn.results.collection import Results
from jgcn.results.documents import DIAGNOSIS
from jgcn.results.noise import Lead

_MOST_COMPARED = 50
_SHALLOW = Cause.TOO_SHALLOW.value, Cause.TOO_SHALLOW_TO_FIT.value
Document = Mapping[str, Any]


def section(source: Source) -> Section | None:
    found = paragraphs(source.results, DIAGNOSIS.read(source.folder))
    return Section("Conclusion", found) if found else None


def paragraphs(results: Results, diagnosis: Document | None = None) -> list[str]:
    """One for each study that has a validation score."""
    if diagnosis and is_outdated(diagnosis, results):
        diagnosis = None
    scored = [s for s in studies(results) if s.summary["valid_score_mean"].notna().any()]
    return [_paragraph(study, diagnosis) for study in scored]


def is_outdated(diagnosis: Document, results: Results) -> bool:
    findings, records = diagnosis["findings"], results.records
    done = sum(record["result"]["status"] == "done" for record in records.values())
    same_runs = {run_id for finding in findings for run_id in finding["run_ids"]} == set(records)
    return not same_runs or done != sum(finding["evidence"]["done"] for finding in findings)


def _paragraph(study: Study, diagnosis: Document | None) -> str:
    summary, text = study.summary, study.metric.text
    summary = summary[summary["valid_score_mean"].notna()]
    summary = summary.assign(whole=summary["done"] == summary["planned"])
    rows = list(tables.best_first(summary, "valid_score_mean", "whole").itertuples())
    best, least = rows[0], min(row.depth for row in rows)
    unit = " %" * study.metric.higher_is_better
    test = f" and {text(best.test_score_mean)}{unit} on test" if study.has("test") else ""
    first = (
        f"On {study.dataset}, {_name(best)} is best, with {study.metric.title} "
        f"{text(best.valid_score_mean)}{unit} on validation{test}."
    )
    shallow = next(row for row in rows if row.depth == least)
    lead = study.lead(best, shallow, comparisons=sum(row.depth > least for row in rows))
    hurt = _most_hurt(study, rows)
    if all(row.depth == least for row in rows):
        second = "Only one depth has a score, so this does not show whether depth helps"
    elif lead.is_clear:
        second = f"Depth helps: that is {_margin(study, lead, _name(shallow))}"
    elif helped := _most_helped(study, rows):
        row, first_row, gain = helped
        second = (
            f"Depth helps some models, though no depth clearly beats {_name(shallow)}: "
            f"{_name(row)} is {_margin(study, gain, f'at depth {first_row.depth}')}"
        )
    elif best is shallow:
        second = f"Depth does not help here: nothing deeper than {least} validates better"
    else:
        second = (
            f"Depth does not help beyond the noise: that is {_margin(study, lead, _name(shallow))}"
        )
    if hurt:
        row, loss = hurt
        second += f"; and at depth {row.depth}, {row.variant} loses {_amount(study, loss)}"
    still_rising = lead.is_clear and best.depth == max(row.depth for row in rows)
    choice = best if lead.is_clear else shallow
    return f"{first} {second}. {_next(study, diagnosis, choice, bool(hurt), still_rising)}"


def _next(study: Study, diagnosis: Document | None, choice: Any, hurts: bool, rising: bool) -> str:
    findings = diagnosis["findings"] if diagnosis else []
    own = [one for one in findings if study.summary["metric"].iloc[0] == one["metric"]]
    own = [one for one in own if one["run_ids"][0] in set(study.runs["run_id"])]
    leading = [
        one
        for one in own
        if one.get("remedy_helped")
        and one["remedy_valid_score"] > (one["evidence"]["best_score"] or math.inf)
    ]
    if leading:
        found = max(leading, key=lambda one: one["remedy_valid_score"])
        return (
            f"Next, take the remedy for {found['variant']} at depth {found['depth']}, which "
            "validates better still."
        )
    if not diagnosis and (hurts or study.summary[["one_class", "diverged"]].any(axis=None)):
        return "Next, run `jgcn diagnose --results` on this folder, to learn why some fall short."
    if diagnosis and not diagnosis.get("tried_advice") and any(one.get("remedies") for one in own):
        return f"Next, use {_name(choice)}, or add --try_advice to test the remedies."
    if rising and not _found_no_remedy(own, choice):
        return f"Next, try {choice.variant} at depth {2 * choice.depth}."
    if study.summary["depth"].nunique() == 1:
        return "Next, give several --depths."
    return f"Next, use {_name(choice)}, or let `jgcn fit` search for better predictions."


def _found_no_remedy(findings: list[Document], row: Any) -> bool:
    """Whether --try_advice has trained this row's remedies, a greater depth among them, in vain."""
    own = (one for one in findings if (one["variant"], one["depth"]) == (row.variant, row.depth))
    return any(one.get("remedy_helped") is False and one["cause"] in _SHALLOW for one in own)


def _best_by_variant(rows: list[Any]) -> dict[str, Any]:
    return {row.variant: row for row in reversed(rows)}


def _most_helped(study: Study, rows: list[Any]) -> tuple[Any, Any, Lead] | None:
    """The variant that gains most over its own smallest depth, if any does clearly."""
    tops = _best_by_variant(rows)
    firsts = {row.variant: row for row in sorted(rows, key=lambda row: -row.depth)}
    pairs = [(top, firsts[name]) for name, top in tops.items() if top is not firsts[name]]
    pairs.sort(key=lambda pair: -abs(pair[0].valid_score_mean - pair[1].valid_score_mean))
    for top, first in pairs[:_MOST_COMPARED]:
        if (lead := study.lead(top, first, comparisons=len(rows) - len(firsts))).is_clear:
            return top, first, lead
    return None


def _most_hurt(study: Study, rows: list[Any]) -> tuple[Any, float] | None:
    """The row that falls furthest below its own variant at a smaller depth, if any does clearly."""
    tops = _best_by_variant(rows)
    deeper = [row for row in rows if row.depth > tops[row.variant].depth]
    deeper.sort(key=lambda row: -abs(tops[row.variant].valid_score_mean - row.valid_score_mean))
    pairs = sum(math.comb(count, 2) for count in Counter(row.variant for row in rows).values())
    leads = ((row, study.lead(tops[row.variant], row, pairs)) for row in deeper[:_MOST_COMPARED])
    return next(((row, lead.size) for row, lead in leads if lead.is_clear), None)


def _margin(study: Study, lead: Lead, other: str) -> str:
    size, noise = _amount(study, lead.size), _amount(study, lead.noise)
    return f"{size} better than {other}, where {noise} can be noise"


def _amount(study: Study, size: float) -> str:
    return f"{100 * size:.1f} points" if study.metric.higher_is_better else f"{size:.3g}"


def _name(row: Any) -> str:
    return f"{row.variant} at depth {row.depth}"
