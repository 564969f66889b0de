"""Tries the claims, and stores each finding as `claims/NUMBER.json`."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from jgcn.replication import checks, fitting, gaps, ogb, remedies, smoothing
from jgcn.replication.experiment import Claim, Experiment, Finding, NotRun
from jgcn.results import documents
from jgcn.results.documents import plain
from jgcn.results.figures import Panel

CLAIMS = [claim for module in (fitting, smoothing, gaps, remedies, ogb) for claim in module.CLAIMS]
_logger = logging.getLogger(__name__)


def replicate(experiment: Experiment, numbers: Iterable[int]) -> None:
    """Trains only the runs that the folder lacks. Findings on other claims stay as they are."""
    experiment.folder.create()
    for claim in (claim for number in numbers for claim in CLAIMS if claim.number == number):
        _logger.info("Claim %d: %s.", claim.number, claim.text)
        found = _document(claim, experiment)
        document = documents.claim(documents.claim_name(found))
        if not found["checks"] and (document.read(experiment.folder) or {}).get("checks"):
            _logger.warning("%s The earlier finding stays.", found["reason"])
        else:
            document.write(experiment.folder, plain(found))


def _document(claim: Claim, experiment: Experiment) -> dict[str, Any]:
    experiment.cuts.clear()
    try:
        finding = claim.measure(experiment)
        (verdict, reason), cuts = (
            checks.verdict(finding.checks),
            list(dict.fromkeys(experiment.cuts)),
        )
    except NotRun as error:
        finding, verdict, reason, cuts = Finding([], [], error.table), "not run", str(error), []
    return {
        "number": claim.number,
        **({"other_graph": claim.other_graph} if claim.other_graph else {}),
        "claim": claim.text,
        "protocol": claim.protocol,
        "rule": checks.RULE,
        "verdict": verdict,
        "reason": reason,
        "cuts": cuts,
        "checks": [check._asdict() for check in finding.checks],
        "table": finding.table,
        "panels": [_panel(panel) for panel in finding.panels],
    }


def _panel(panel: Panel) -> dict[str, Any]:
    lines = [
        {"label": line.label, "style": line.style._asdict()}
        | {
            name: np.asarray(values, float).tolist()
            for name in ("x", "y", "spread")
            if (values := getattr(line, name)) is not None
        }
        for line in panel.lines
    ]
    return panel._asdict() | {"lines": lines}
