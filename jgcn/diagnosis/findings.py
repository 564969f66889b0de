"""Leads a diagnosis through its phases, and writes what it finds of each model and depth."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.data.dataset import check_dataset
from jgcn.diagnosis import gathering, messages, probes, relation_probes, remedies, rules
from jgcn.diagnosis.cases import Case, cases_of
from jgcn.diagnosis.evidence import Evidence
from jgcn.diagnosis.examination import examine_all
from jgcn.diagnosis.remedy_trials import RemedyTrials
from jgcn.results.collection import Results
from jgcn.results.documents import DIAGNOSIS, plain
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run
from jgcn.sweep.execution import Execution
from jgcn.sweep.job import Job, OnProgress
from jgcn.sweep.runner import Runner
from jgcn.training.objectives.base import objective_for

_logger = logging.getLogger(__name__)

# Shows a phase, given its title and what it counts.
Show = Callable[[str, str], contextlib.AbstractContextManager[OnProgress]]


def diagnose(
    dataset: Dataset,
    results: str | os.PathLike[str],
    *,
    longer_epochs: int | None = None,
    try_advice: bool = False,
    time_budget: float = 600,
    **execution: Any,
) -> dict[str, Any]:
    """Says of each model and depth of a sweep why it does well or badly.

    Args:
        dataset: the data that the sweep was trained on.
        results: the sweep's result folder. It gains `diagnosis.json`, and the further runs.
        longer_epochs: for the run that asks whether longer training helps a model that does not
            fit. By default four times the model's own, and at least 400. 0 leaves it out.
        try_advice: trains the remedies that fit each failing verdict, and confirms the best.
        time_budget: the seconds that those may take.
        **execution: how the further runs are trained, as for `run_sweep`: `memory_limit`, …

    Returns:
        The content of `diagnosis.json`, whose `findings` hold `model`, `depth` and `verdict`.
        `jgcn.load_report` gives them as a DataFrame.
    """
    check_dataset("diagnose", dataset)
    diagnosis = Diagnosis(dataset, results, Execution(**execution))
    return diagnosis.run(longer_epochs, time_budget if try_advice else None)


def _logged(title: str, _unit: str) -> contextlib.AbstractContextManager[OnProgress]:
    _logger.info("%s.", title)
    return contextlib.nullcontext(lambda *_: None)


class Diagnosis:
    """Of one result folder. Nothing is done twice, since the folder keeps each phase's work."""

    def __init__(
        self,
        dataset: Dataset,
        results: str | os.PathLike[str],
        execution: Execution,
        show: Show = _logged,
    ) -> None:
        self._dataset, self._execution, self._show = dataset, execution, show
        self._found, self._folder = Results.load([results]), ResultFolder(results)
        check_data(dataset, self._found, results)
        check_split(dataset)
        check_settings(Run(one["model"], one["settings"]) for one in self._found.records.values())
        _check_positive_class(dataset, self._found)
        self._found.warn_of_damage()

    def run(self, longer_epochs: int | None, advice_seconds: float | None) -> dict[str, Any]:
        if longer_epochs is not None and not 0 <= longer_epochs < 2**31:
            raise InputError(f"longer_epochs must be 0 or more, got {longer_epochs}.")
        if advice_seconds is not None and not 0 < advice_seconds < math.inf:
            raise InputError(f"time_budget must be above 0 seconds, got {advice_seconds}.")
        dataset, cases = self._dataset, cases_of(self._found)
        evidence, layers = self._gathered(cases)
        evidence |= self._with_longer_runs(cases, evidence, longer_epochs)
        findings, failing = [], {}
        for index, case in enumerate(cases):
            own = gathering.as_shares(evidence[index], case) if case.done else None
            cause = rules.judge(case.seeds, own)
            advised = remedies.advised(cause, case, own, dataset)
            findings.append(self._finding(case, own, cause, advised, layers.get(index, {})))
            if (cause.verdict != rules.GOOD or advised) and cause is not rules.Cause.NO_RUNS:
                failing[index] = case, advised
        document = DIAGNOSIS.versioned({"dataset": dataset.name, "data": dataset.fingerprint})
        if advice_seconds is not None:
            # The verdicts are kept even if trying their advice is interrupted.
            DIAGNOSIS.write(self._folder, plain(document | {"findings": findings}))
            document["tried_advice"] = True
            runner = Runner(dataset, self._execution, self._folder.subfolder("remedies"))
            order = sorted(failing, key=lambda index: -(findings[index]["cost"] or math.inf))
            with self._show("Trying the advice", "trials") as on_progress:
                trials = RemedyTrials(runner, advice_seconds, on_progress)
                outcomes = trials.run([failing[index] for index in order])
            for index, outcome in zip(order, outcomes, strict=True):
                findings[index] |= outcome.as_finding()
        document = plain(document | {"findings": findings})
        DIAGNOSIS.write(self._folder, document)
        return document

    def _gathered(self, cases: Sequence[Case]) -> tuple[dict[int, Evidence], dict[int, Any]]:
        """The evidence and the layers' measures of each case that has a finished run."""
        dataset, found = self._dataset, self._found
        live = {index: case for index, case in enumerate(cases) if case.done}
        wanted = {(one.metric, split) for one in live.values() for split in one.splits(dataset)}
        positive = min((one.settings.get("positive_index", 1) for one in live.values()), default=1)
        with self._show("Probing propagation alone", "depths") as on_progress:
            steps = {step for case in live.values() for step in probes.steps_for(case.depth)}
            probed = probes.run_probes(dataset, steps, wanted, on_progress, positive)
            apart = relation_probes.run(dataset, wanted, positive)
        with self._show("Examining the layers", "models") as on_progress:
            done = [case.done for case in live.values()]
            examined = examine_all(dataset, found, done, self._execution, on_progress)
        rivals, seen = list(live.values()), dict(zip(live, examined, strict=True))
        evidence = {
            i: gathering.gather(dataset, found, live[i], rivals, probed, seen[i], apart)
            for i in live
        }
        return evidence, {index: one.layers for index, one in seen.items()}

    def _with_longer_runs(
        self, cases: Sequence[Case], evidence: dict[int, Evidence], epochs: int | None
    ) -> dict[int, Evidence]:
        """The evidence of the cases that do not fit, after one seed of each was trained further."""
        due: dict[int, Run] = {}
        for index, own in evidence.items():
            case = cases[index]
            fits = rules.fits(gathering.as_shares(own, case))
            is_due = not fits and case.can_learn and not rules.mostly_diverged(case.seeds)
            if is_due and (run := gathering.longer_run(self._found, case, epochs)):
                due[index] = run

        def execute(job: Job) -> Results:
            with self._show("Training longer what does not fit", "runs") as on_progress:
                return job.run(on_progress)

        runner = Runner(self._dataset, self._execution, self._folder.subfolder("longer"))
        groups = runner.train([[run] for run in due.values()], execute)
        return {
            index: gathering.with_longer_run(
                evidence[index], self._found, cases[index], longer, run_id
            )
            for index, (longer, (run_id,)) in zip(due, groups, strict=True)
        }

    def _finding(
        self,
        case: Case,
        evidence: Evidence | None,
        cause: rules.Cause,
        advised: Sequence[remedies.Remedy],
        layers: Any,
    ) -> dict[str, Any]:
        names = (field.name for field in dataclasses.fields(Evidence) if field.name != "depth")
        numbers = {name: getattr(evidence, name, None) for name in names}
        return {
            "model": case.records[0]["model"],
            "variant": case.variant,
            "depth": case.depth,
            "verdict": cause.verdict,
            "cause": cause.value,
            "cost": evidence and evidence.best_score - evidence.valid_score,
            "reasons": messages.reasons(cause, case.seeds, evidence, case.metric),
            "advice": remedies.advice(cause, advised, self._dataset),
            "remedies": [{"advice": one.advice, "flags": one.flags} for one in advised],
            "metric": case.metric,
            "evidence": dataclasses.asdict(case.seeds) | numbers,
            "layers": layers,
            "run_ids": [record["run_id"] for record in case.records],
        }


def check_data(dataset: Dataset, found: Results, path: str | os.PathLike[str]) -> None:
    """Refuses runs that were not trained on exactly this data."""
    if not found.records:
        raise InputError(f"{path} holds no runs. Give the --out of a depth_sweep.")
    if set(found.datasets) != {dataset.fingerprint}:
        raise InputError(
            f"The runs in {path} were trained on other data than this {dataset.name}: its graph, "
            "features, labels or split differ. Give the sweep's own data, or run the sweep again."
        )


def check_split(dataset: Dataset) -> None:
    if not all(len(split.valid) for split in dataset.splits):
        raise InputError(
            f"A diagnosis compares training with validation nodes, and the split of {dataset.name} "
            "has none. Label more nodes, or sweep with a split such as --split=random:0.8/0.2/0."
        )


def check_settings(runs: Iterable[Run]) -> None:
    if any(run.settings.get("label_input") and "label_input" not in run.fields() for run in runs):
        raise InputError(
            "A run with label_input sees its training labels, so its fit to them says nothing. "
            "Diagnose runs without it."
        )


def _check_positive_class(dataset: Dataset, found: Results) -> None:
    """The probes and the further runs must score the class that the sweep's runs scored."""
    objective, stored = objective_for(dataset.task), [r["settings"] for r in found.records.values()]
    ranked = [settings for settings in stored if settings["metric"] == "average_precision"]
    every = (*ranked, *(objective.checked(settings, dataset) for settings in ranked))
    if len({settings.get("positive_index", 1) for settings in every}) > 1:
        raise InputError(
            "These runs do not all give the average precision of one named class. Run the sweep "
            "again, with a single --positive_class."
        )
