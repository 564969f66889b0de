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
from jgcn.common.wording import listed
from jgcn.data import Dataset
from jgcn.data.dataset import one_or_several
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
    dataset: Dataset | Sequence[Dataset],
    results: str | os.PathLike[str],
    *,
    longer_epochs: int | None = None,
    try_advice: bool = False,
    time_budget: float = 600,
    **execution: Any,
) -> dict[str, Any]:
    """Says of each model and depth of a sweep why it does well or badly.

    Args:
        dataset: the data that the sweep was trained on, or a list of all its data sets.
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
    how = Execution(**execution), longer_epochs, time_budget if try_advice else None
    return diagnose_all(one_or_several("diagnose", dataset), results, *how, _logged)


def diagnose_all(
    datasets: Sequence[Dataset],
    results: str | os.PathLike[str],
    execution: Execution,
    longer_epochs: int | None,
    advice_seconds: float | None,
    show: Show,
) -> dict[str, Any]:
    """Nothing is done twice, since the folder keeps each phase's work."""
    if longer_epochs is not None and not 0 <= longer_epochs < 2**31:
        raise InputError(f"longer_epochs must be 0 or more, got {longer_epochs}.")
    if advice_seconds is not None and not 0 < advice_seconds < math.inf:
        raise InputError(f"time_budget must be above 0 seconds, got {advice_seconds}.")
    found, folder = Results.load([results]), ResultFolder(results)
    check_data(datasets, found, results)
    each = [Diagnosis(own, found, folder, execution, show) for own in datasets]
    found.warn_of_damage()
    names = {
        "dataset": [own.name for own in datasets],
        "data": [own.fingerprint for own in datasets],
    }
    document = DIAGNOSIS.versioned({key: ", ".join(own) for key, own in names.items()})
    document["findings"] = [finding for one in each for finding in one.judge(longer_epochs)]
    if advice_seconds is not None:
        DIAGNOSIS.write(folder, plain(document))  # In case trying the advice is interrupted.
        document["tried_advice"] = True
        for one in each:
            one.try_advice(advice_seconds / len(each))
    DIAGNOSIS.write(folder, plain(document))
    return plain(document)


def _logged(title: str, _unit: str) -> contextlib.AbstractContextManager[OnProgress]:
    _logger.info("%s.", title)
    return contextlib.nullcontext(lambda *_: None)


class Diagnosis:
    """Of a result folder's runs on one data set."""

    def __init__(
        self,
        dataset: Dataset,
        every: Results,
        folder: ResultFolder,
        execution: Execution,
        show: Show,
    ) -> None:
        self._dataset, self._execution, self._show = dataset, execution, show
        self._found, self._folder = every.on(dataset.fingerprint), folder
        self._cases = cases_of(every, self._found.records)
        self._name = every.runs.set_index("run_id")["dataset"][next(iter(self._found.records))]
        self._failing: list[tuple[dict[str, Any], Case, Sequence[remedies.Remedy]]] = []
        check_split(dataset)
        check_settings(Run(one["model"], one["settings"]) for one in self._found.records.values())
        _check_positive_class(dataset, self._found)

    def judge(self, longer_epochs: int | None) -> list[dict[str, Any]]:
        """Returns the findings."""
        evidence, layers = self._gathered(self._cases)
        evidence |= self._with_longer_runs(self._cases, evidence, longer_epochs)
        findings = []
        for index, case in enumerate(self._cases):
            own = gathering.as_shares(evidence[index], case) if case.done else None
            cause = rules.judge(case.seeds, own, self._dataset.predicts)
            advised = remedies.advised(cause, case, own, self._dataset)
            findings.append(self._finding(case, own, cause, advised, layers.get(index, {})))
            if (cause.verdict != rules.GOOD or advised) and cause is not rules.Cause.NO_RUNS:
                self._failing.append((findings[-1], case, advised))
        return findings

    def try_advice(self, seconds: float) -> None:
        """Adds the outcomes to the findings that `judge` returned."""
        runner = Runner(self._dataset, self._execution, self._folder.subfolder("remedies"))
        failing = sorted(self._failing, key=lambda one: -(one[0]["cost"] or math.inf))
        with self._show("Trying the advice", "trials") as on_progress:
            outcomes = RemedyTrials(runner, seconds, on_progress).run([one[1:] for one in failing])
        for (finding, *_), outcome in zip(failing, outcomes, strict=True):
            finding |= outcome.as_finding()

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
        evidence = gathering.with_best_graph_gain(evidence, live)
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
        reasons = messages.reasons(cause, case.seeds, evidence, case.metric)
        reasons = messages.for_task(reasons, self._dataset.predicts)
        return {
            "dataset": self._name,
            "model": case.records[0]["model"],
            "variant": case.variant,
            "depth": case.depth,
            "verdict": cause.verdict,
            "cause": cause.value,
            "cost": evidence and evidence.best_score - evidence.valid_score,
            "reasons": reasons,
            "own_reasons": [one for one in reasons if type(one) is str],
            "shared_reasons": [one for one in reasons if isinstance(one, messages.OfData)],
            "advice": remedies.advice(cause, advised, self._dataset),
            "remedies": [{"advice": one.advice, "flags": one.flags} for one in advised],
            "metric": case.metric,
            "evidence": dataclasses.asdict(case.seeds) | numbers,
            "layers": layers,
            "run_ids": [record["run_id"] for record in case.records],
        }


def check_data(datasets: Sequence[Dataset], found: Results, path: str | os.PathLike[str]) -> None:
    """Refuses runs that were not trained on exactly this data."""
    if not found.records:
        raise InputError(f"{path} holds no runs. Give the --out of a depth_sweep.")
    if other := [own for own in datasets if own.fingerprint not in found.datasets]:
        raise InputError(
            f"The runs in {path} were trained on other data than this {other[0].name}: its graph, "
            "features, labels or split differ. Give the sweep's own data, or run the sweep again."
        )
    if sorted(own.fingerprint for own in datasets) != sorted(found.datasets):
        names = listed([facts["name"] for facts in found.datasets.values()])
        raise InputError(f"{path} holds runs on {names}. Give each of those data sets, once.")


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
