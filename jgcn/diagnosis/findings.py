"""Collects the evidence for each model and depth of a result folder, and has it judged."""

from __future__ import annotations

import dataclasses
import logging
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jgcn.data import Dataset
from jgcn.diagnosis import messages, probes, rules
from jgcn.diagnosis.documents import plain
from jgcn.diagnosis.evidence import Evidence, Seeds
from jgcn.diagnosis.examination import Examination, examine
from jgcn.errors import InputError
from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run
from jgcn.sweep.execution import Execution
from jgcn.sweep.runner import Runner
from jgcn.training.objectives import METRICS
from jgcn.training.objectives.base import objective_for

FILE, VERSION = "diagnosis.json", 1
_LONGER_TIMES, _LONGER_AT_LEAST = 4, 400
_logger = logging.getLogger(__name__)

Record = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class _Case:
    """One variant at one depth, with the records of its runs."""

    variant: str
    records: Sequence[Record]

    @property
    def done(self) -> list[Record]:
        return [record for record in self.records if record["result"]["status"] == "done"]

    @property
    def settings(self) -> Record:
        return self.records[0]["settings"]

    @property
    def seeds(self) -> Seeds:
        diverged = sum(record["result"]["status"] == "diverged" for record in self.records)
        return Seeds(len(self.records), len(self.done), diverged)

    @property
    def can_learn(self) -> bool:
        return bool(self.done[0]["result"]["parameters"])

    def valid_score(self) -> float:
        return _mean([record["result"]["valid_score"] for record in self.done])

    def splits(self, dataset: Dataset) -> list[int]:
        return [record["settings"]["seed"] % len(dataset.splits) for record in self.done]


def diagnose(
    dataset: Dataset,
    results: str | os.PathLike[str],
    *,
    longer_epochs: int | None = None,
    **execution: Any,
) -> dict[str, Any]:
    """Says of each model and depth of a sweep why it does well or badly.

    Args:
        dataset: the data that the sweep was trained on.
        results: the sweep's result folder. It gains `diagnosis.json`, and the longer runs.
        longer_epochs: for the run that asks whether longer training helps a model that does not
            fit. By default four times the model's own, and at least 400. 0 leaves it out.
        **execution: how the longer runs are trained, as for `run_sweep`: `memory_limit`, …

    Returns:
        The content of `diagnosis.json`, whose `findings` hold `model`, `depth` and `verdict`.
    """
    if longer_epochs is not None and not 0 <= longer_epochs < 2**31:
        raise InputError(f"longer_epochs must be 0 or more, got {longer_epochs}.")
    how, found, folder = Execution(**execution), Results.load([results]), ResultFolder(results)
    check_data(dataset, found, results)
    check_split(dataset)
    check_settings(Run(record["model"], record["settings"]) for record in found.records.values())
    found.warn_of_damage()
    runner = Runner(dataset, how, folder.subfolder("longer"))
    groups = found.runs.groupby(["variant", "depth"], sort=False)["run_id"]
    cases = [_Case(key[0], [found.records[i] for i in ids]) for key, ids in groups]
    live = [case for case in cases if case.done]
    probed = probes.run_probes(
        dataset,
        {step for case in live for step in probes.steps_for(case.settings["depth"])},
        {(case.settings["metric"], split) for case in live for split in case.splits(dataset)},
    )
    findings = []
    for number, case in enumerate(cases, start=1):
        name = f"{case.variant} of depth {case.settings['depth']}"
        _logger.info("Examining %s (%d of %d).", name, number, len(cases))
        evidence, layers = None, {}
        if case.done:
            seen = examine(dataset, found, case.done, how.implementation)
            others = [other for other in live if other.variant == case.variant]
            evidence, layers = _evidence(dataset, found, case, others, probed, seen), seen.layers
            fits = rules.fits(_as_shares(evidence, case))
            if not fits and case.can_learn and not rules.mostly_diverged(case.seeds):
                longer = _longer_run(runner, found, case, longer_epochs)
                evidence = dataclasses.replace(evidence, **longer)
            evidence = _as_shares(evidence, case)
        findings.append(_finding(case, evidence, layers, dataset.notes))
    document = {"version": VERSION, "dataset": dataset.name, "data": dataset.fingerprint}
    document = plain(document | {"findings": findings})
    folder.write_json(FILE, document)
    return document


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


def _evidence(
    dataset: Dataset,
    found: Results,
    case: _Case,
    others: Sequence[_Case],
    probed: Mapping[int, probes.Probe],
    seen: Examination,
) -> Evidence:
    depth, metric, indices = case.settings["depth"], case.settings["metric"], case.splits(dataset)
    splits = [dataset.splits[index] for index in indices]
    curves = [found.arrays(record["run_id"], "curves") for record in case.done]
    objective, best = objective_for(dataset.task), METRICS[metric].best
    peaks = sorted((_peak(metric, own) for own in curves), key=lambda p: METRICS[metric].sign * p)
    probe = {
        step: _mean([probed[step].scores[metric, index] for index in indices])
        for step in probes.steps_for(depth)
    }
    references = {
        f"a linear probe after {step} step{'s' * (step != 1)}": score
        for step, score in probe.items()
        if step <= depth
    }
    for other in others:
        if other.settings["depth"] < depth and other.settings["metric"] == metric:
            references[f"depth {other.settings['depth']}"] = other.valid_score()
    reference = max(references, key=lambda name: METRICS[metric].sign * references[name])
    chance_loss = objective.chance_loss(dataset.num_classes)
    falling = [own["valid_loss"].argmin() + 1 >= 0.9 * len(own["valid_loss"]) for own in curves]
    return Evidence(
        depth=depth,
        train_score=_mean(peaks),
        worst_seed_train_score=peaks[0],
        best_seed_train_score=peaks[-1],
        valid_score=case.valid_score(),
        train_chance=_mean([objective.chance(metric, dataset.labels[s.train]) for s in splits]),
        valid_chance=_mean([objective.chance(metric, dataset.labels[s.valid]) for s in splits]),
        valid_nodes=min(len(split.valid) for split in splits),
        late_progress=_mean([_late_progress(own["train_loss"]) for own in curves]) * case.can_learn,
        valid_still_falling=_mean(falling) > 0.5 and case.can_learn,
        loss_peak=_mean([own["train_loss"].max() for own in curves]) / chance_loss,
        gradient_before=seen.gradient.get("before"),
        gradient_after=seen.gradient.get("after"),
        roughness=float(np.max(list(seen.roughness.values()))) if seen.roughness else None,
        probe_score=probe[depth],
        shallower_probe_score=best(score for step, score in probe.items() if step < depth),
        deeper_probe_score=best(score for step, score in probe.items() if step > depth),
        probe_spread=probed[depth].spread,
        reference_score=references[reference],
        reference=reference,
    )


def _as_shares(evidence: Evidence, case: _Case) -> Evidence:
    """Turns each error, such as MAE, into the share of a blind guess's error that is removed."""
    if METRICS[case.settings["metric"]].higher_is_better:
        return evidence
    shares: dict[str, Any] = {}
    for name, error in dataclasses.asdict(evidence).items():
        if error is not None and name.endswith(("_score", "_chance", "_gain")):
            chance = evidence.train_chance if "train" in name else evidence.valid_chance
            shares[name] = (not name.endswith("_gain")) - error / chance if chance else 0.0
    return dataclasses.replace(evidence, **shares)


def _longer_run(runner: Runner, found: Results, case: _Case, epochs: int | None) -> dict[str, Any]:
    """Repeats the seed of median fit for more epochs, and without early stopping."""
    metric = case.settings["metric"]
    ranked = sorted(case.done, key=lambda r: _peak(metric, found.arrays(r["run_id"], "curves")))
    record = ranked[(len(ranked) - 1) // 2]
    if epochs is None:
        epochs = max(_LONGER_TIMES * case.settings["epochs"], _LONGER_AT_LEAST)
    if epochs <= record["result"]["epochs"]:
        return {}
    # Early stopping is put off, not taken out, so that the compiled program stays the same.
    run = Run(record["model"], record["settings"] | {"epochs": epochs, "min_epochs": epochs})
    job = runner.plan([run])
    if job.left:
        _logger.info("It does not fit. Training one seed for %d epochs.", epochs)
    longer = job.run()
    ((run_id, own),) = longer.records.items()
    result = own["result"]
    if result["status"] != "done":
        _logger.warning("The longer run %s. %s", result["status"], result.get("error", ""))
        return {}
    curves = longer.arrays(run_id, "curves")
    return {
        "longer_epochs": epochs,
        "longer_train_score": _peak(metric, curves),
        "longer_valid_score": _mean([result["valid_score"]]),
        "longer_valid_gain": _mean([result["valid_score"]])
        - _mean([record["result"]["valid_score"]]),
        "late_progress": _late_progress(curves["train_loss"]),
    }


def _finding(
    case: _Case, evidence: Evidence | None, layers: Record, notes: Sequence[str]
) -> dict[str, Any]:
    cause = rules.judge(case.seeds, evidence)
    numbers = {
        field.name: getattr(evidence, field.name, None)
        for field in dataclasses.fields(Evidence)
        if field.name != "depth"
    }
    return {
        "model": case.records[0]["model"],
        "variant": case.variant,
        "depth": case.settings["depth"],
        "verdict": cause.verdict,
        "cause": cause.value,
        "reasons": messages.reasons(cause, case.seeds, evidence, case.settings["metric"]),
        "advice": messages.advice(cause, notes, not case.done or case.can_learn),
        "metric": case.settings["metric"],
        "evidence": dataclasses.asdict(case.seeds) | numbers,
        "layers": layers,
        "run_ids": [record["run_id"] for record in case.records],
    }


def _late_progress(loss: np.ndarray) -> float:
    if len(loss) < 4:
        return 1.0  # Too few epochs to have settled.
    lowest = np.minimum.accumulate(loss.astype(np.float64))
    fall = lowest[0] - lowest[-1]
    return float((lowest[-1 - len(loss) // 4] - lowest[-1]) / fall) if fall > 0 else 0.0


def _peak(metric: str, curves: Mapping[str, np.ndarray]) -> float:
    return METRICS[metric].best(curves["train_score"].tolist())


def _mean(values: Sequence[Any]) -> float:
    """A score that is not defined, such as the ROC-AUC of one class, is stored as None."""
    return float(np.mean([math.nan if value is None else value for value in values]))
