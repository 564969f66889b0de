"""Makes a case's `Evidence` of its curves, the probes, its examination and its longer run."""

import dataclasses
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jgcn.data import Dataset
from jgcn.diagnosis import probes
from jgcn.diagnosis.cases import Case, Record, mean
from jgcn.diagnosis.evidence import Evidence
from jgcn.diagnosis.examination import Examination
from jgcn.results.collection import Results
from jgcn.results.run import Run
from jgcn.training.objectives import METRICS
from jgcn.training.objectives.base import objective_for

_LONGER_TIMES, _LONGER_AT_LEAST = 4, 400
_logger = logging.getLogger(__name__)


def gather(
    dataset: Dataset,
    found: Results,
    case: Case,
    live: Sequence[Case],
    probed: Mapping[int, probes.Probe],
    seen: Examination,
) -> Evidence:
    """`live` are all the cases that have a finished run."""
    depth, metric, indices = case.depth, case.metric, case.splits(dataset)
    splits = [dataset.splits[index] for index in indices]
    curves = [found.arrays(record["run_id"], "curves") for record in case.done]
    objective, best = objective_for(dataset.task), METRICS[metric].best
    peaks = sorted((_peak(metric, own) for own in curves), key=lambda p: METRICS[metric].sign * p)
    probe = {step: mean([one.scores[metric, i] for i in indices]) for step, one in probed.items()}
    near = {step: probe[step] for step in probes.steps_for(depth)}
    rivals = [other for other in live if other.metric == metric]
    depths = {one.depth: one.valid_score for one in rivals if one.variant == case.variant}
    references = {_probe_name(step): score for step, score in near.items() if step <= depth}
    references |= {f"depth {other}": score for other, score in depths.items() if other < depth}
    known = {f"{one.variant} at depth {one.depth}": one.valid_score for one in rivals}
    reach = max(one.depth for one in rivals)
    known |= {_probe_name(step): score for step, score in probe.items() if step <= reach}
    reference, best_known, best_depth = (_best(metric, of) for of in (references, known, depths))
    chance_loss = objective.chance_loss(dataset.num_classes)
    falling = [own["valid_loss"].argmin() + 1 >= 0.9 * len(own["valid_loss"]) for own in curves]
    return Evidence(
        depth=depth,
        train_score=mean(peaks),
        worst_seed_train_score=peaks[0],
        best_seed_train_score=peaks[-1],
        valid_score=case.valid_score,
        train_chance=mean([objective.chance(metric, dataset.labels[s.train]) for s in splits]),
        valid_chance=mean([objective.chance(metric, dataset.labels[s.valid]) for s in splits]),
        valid_nodes=min(len(split.valid) for split in splits),
        late_progress=mean([_late_progress(own["train_loss"]) for own in curves]) * case.can_learn,
        valid_still_falling=mean(falling) > 0.5 and case.can_learn,
        loss_peak=mean([own["train_loss"].max() for own in curves]) / chance_loss,
        gradient_before=seen.gradient.get("before"),
        gradient_after=seen.gradient.get("after"),
        roughness=float(np.max(list(seen.roughness.values()))) if seen.roughness else None,
        probe_score=probe[depth],
        shallower_probe_score=best(score for step, score in near.items() if step < depth),
        deeper_probe_score=best(score for step, score in near.items() if step > depth),
        features_probe_score=probe[0],
        graph_probe_score=best(score for step, score in probe.items() if step),
        probe_spread=probed[depth].spread,
        reference_score=references[reference],
        reference=reference,
        best_score=known[best_known],
        best=best_known,
        best_depth=best_depth,
        best_depth_score=depths[best_depth],
    )


def as_shares(evidence: Evidence, case: Case) -> Evidence:
    """Turns each error, such as MAE, into the share of a blind guess's error that is removed."""
    if METRICS[case.metric].higher_is_better:
        return evidence
    shares: dict[str, Any] = {}
    for name, error in dataclasses.asdict(evidence).items():
        if error is not None and name.endswith(("_score", "_chance", "_gain")):
            chance = evidence.train_chance if "train" in name else evidence.valid_chance
            is_gain = name.endswith("_gain")  # It is a difference of two errors.
            shares[name] = share_removed(error + is_gain * chance, chance)
    return dataclasses.replace(evidence, **shares)


def share_removed(error: float, blind_error: float) -> float:
    return 1 - error / blind_error if blind_error else 0.0


def more_epochs(case: Case) -> int:
    return min(max(_LONGER_TIMES * case.settings["epochs"], _LONGER_AT_LEAST), 2**31 - 1)


def longer_run(found: Results, case: Case, epochs: int | None) -> Run | None:
    """The seed of median fit, for more epochs and without early stopping."""
    record, epochs = _median_seed(found, case), more_epochs(case) if epochs is None else epochs
    if epochs <= record["result"]["epochs"]:
        return None
    # Early stopping is put off, not taken out, so that the compiled program stays the same.
    return Run(record["model"], record["settings"] | {"epochs": epochs, "min_epochs": epochs})


def with_longer_run(
    evidence: Evidence, found: Results, case: Case, longer: Results, run_id: str
) -> Evidence:
    record = longer.records[run_id]
    if (result := record["result"])["status"] != "done":
        _logger.warning("The longer run %s. %s", result["status"], result.get("error", ""))
        return evidence
    curves, score = longer.arrays(run_id, "curves"), mean([result["valid_score"]])
    return dataclasses.replace(
        evidence,
        longer_epochs=record["settings"]["epochs"],
        longer_train_score=_peak(case.metric, curves),
        longer_valid_score=score,
        longer_valid_gain=score - mean([_median_seed(found, case)["result"]["valid_score"]]),
        late_progress=_late_progress(curves["train_loss"]),
    )


def _median_seed(found: Results, case: Case) -> Record:
    fits = sorted(case.done, key=lambda r: _peak(case.metric, found.arrays(r["run_id"], "curves")))
    return fits[(len(fits) - 1) // 2]


def _probe_name(step: int) -> str:
    return f"a linear probe after {step} step{'s' * (step != 1)}"


def _best(metric: str, scores: Mapping[Any, float]) -> Any:
    """The key of the best score. One that is not defined is the worst."""
    sign = METRICS[metric].sign
    return max(scores, key=lambda key: np.nan_to_num(sign * scores[key], nan=-math.inf))


def _late_progress(loss: np.ndarray) -> float:
    if len(loss) < 4:
        return 1.0  # Too few epochs to have settled.
    lowest = np.minimum.accumulate(loss.astype(np.float64))
    fall = lowest[0] - lowest[-1]
    return float((lowest[-1 - len(loss) // 4] - lowest[-1]) / fall) if fall > 0 else 0.0


def _peak(metric: str, curves: Mapping[str, np.ndarray]) -> float:
    return METRICS[metric].best(curves["train_score"].tolist())
