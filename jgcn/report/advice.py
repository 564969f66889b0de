"""What to try for the failing verdicts, each piece of advice once, and what came of trying it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jgcn.diagnosis.rules import GOOD, UNCLEAR

Finding = Mapping[str, Any]


class Item(NamedTuple):
    """Whom a piece of advice is for, the flags to paste, and how they did."""

    subject: str
    flags: str
    outcome: str


def by_advice(findings: Sequence[Finding]) -> dict[str, list[Item]]:
    """The remedy that helped takes the place of the first. Older findings have only a sentence."""
    found: dict[str, list[Item]] = {}
    for finding in findings:
        subject, remedies = "{variant}, depth {depth}".format_map(finding), finding.get("remedies")
        if remedies:
            is_known = finding.get("remedy_helped")
            chosen = next(r for r in remedies if not is_known or r["flags"] == finding["remedy"])
            advice, item = f"{chosen['advice']}.", Item(subject, chosen["flags"], outcome(finding))
            if finding.get("remedy_helped") is False:
                advice = "Take another model or depth: none of the remedies helps."
                item = item._replace(flags="")
        elif finding["verdict"] != GOOD or "--" in finding["advice"]:
            advice, item = finding["advice"], Item(subject, "", "")
        else:
            continue
        found.setdefault(advice, []).append(item)
    return found


def outcome(finding: Finding) -> str:
    """Of --try_advice, if it was given."""
    if "remedy" not in finding:
        return ""
    tried = sum(remedy["gain"] is not None for remedy in finding["remedies"])
    if not tried:
        return "No remedy was trained to its end. A larger --time_budget goes on from here."
    gain, fresh, noise = (finding[f"remedy_{name}"] for name in ("gain", "fresh_gain", "noise"))
    best = f"Of {tried} tried, the best ({finding['remedy']})"
    if finding["remedy_helped"]:
        best = f"As the best of {tried}, it" if tried > 1 else "It"
    said = f"{best} {_change(gain)} on validation"
    if fresh is not None:
        said += f", and {_change(fresh)} on fresh seeds, where {100 * noise:.1f} can be noise"
    if finding["remedy_helped"] is None:
        return f"{said}. The time did not suffice to tell whether one helps."
    return f"{said}."


def support(finding: Finding) -> list[str]:
    """What the remedies say of the verdict."""
    if finding.get("remedy_helped") is None or finding["verdict"] == UNCLEAR:
        return []
    if not finding["remedy_helped"]:
        return ["No remedy for this cause helps beyond the noise, so the verdict is unconfirmed."]
    return [
        f"A remedy for this cause {_change(finding['remedy_fresh_gain'])} on fresh seeds, which is "
        "the best evidence for the verdict."
    ]


def _change(gain: float) -> str:
    return f"{'gains' if gain >= 0 else 'loses'} {100 * abs(gain):.1f} points"
