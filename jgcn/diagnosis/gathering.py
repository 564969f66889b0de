"""Makes a case's `Evidence` of its curves, the probes, its examination and its longer run."""

import dataclasses
import functools
import logging
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgcn.data import Dataset
from jgcn.diagnosis import probes
from jgcn.diagnosis.cases import Case, Record, mean
from jgcn.diagnosis.evidence import Evidence
from jgcn.diagnosis.examination import Examination
from jgcn.diagnosis.relation_probes import RelationProbes
from jgcn.results.collection import Results
from jgcn.results.noise import BySeed, compare
from jgcn.results.run import Run
from jgcn.training.objectives import METRICS
from jgcn.training.objectives.base import objective_for

_LONGER_TIMES, _LONGER_AT_LEAST = 4, 400
_logger = logging.getLogger(__name__)


class _Rival(NamedTuple):
    """A row of the sweep, or a probe."""

    name: str
    runs: BySeed

    @property
    def score(self) -> float:
        return mean([run.score for run in self.runs.values()] or [None])


def gather(
    dataset: Dataset,
    found: Results,
    case: Case,
    live: Sequence[Case],
    probed: Mapping[int, probes.Probe],
    seen: Examination,
    by_relation: RelationProbes | None = None,
) -> Evidence:
    """`live` are all the cases that have a finished run."""
    depth, metric, indices = case.depth, case.metric, case.splits(dataset)
    splits = [dataset.splits[index] for index in indices]
    curves = [found.arrays(record["run_id"], "curves") for record in case.done]
    objective = objective_for(dataset.task, case.settings)
    peaks = sorted((_peak(metric, own) for own in curves), key=lambda p: METRICS[metric].sign * p)
    seeds = {record["settings"]["seed"]: i for record, i in zip(case.done, indices, strict=True)}
    probe = {
        step: _Rival(_probe_name(step), {seed: one.scores[metric, i] for seed, i in seeds.items()})
        for step, one in probed.items()
    }
    near = {step: probe[step] for step in probes.steps_for(depth)}
    rows = [one for one in live if one.metric == metric]
    depths = {
        one.depth: _Rival(f"depth {one.depth}", one.validation)
        for one in rows
        if one.variant == case.variant
    }
    known = [_Rival(f"{one.variant} at depth {one.depth}", one.validation) for one in rows]
    known += [own for step, own in probe.items() if step <= max(one.depth for one in rows)]
    references = [own for step, own in near.items() if step <= depth]
    references += [own for other, own in depths.items() if other < depth]
    deeper_probes = [own for step, own in near.items() if step > depth]
    graph_probes = [own for step, own in probe.items() if step]
    best, model = functools.partial(_best, metric), depths[depth]
    best_depth = next(d for d, own in depths.items() if own is best(depths.values()))
    deeper = deeper_probes + [depths[best_depth]] if best_depth > depth else deeper_probes

    def noise(rivals: Collection[_Rival], other: _Rival = model) -> float:
        """Of the best one's lead. A verdict is on these very runs, unlucky seeds and all."""
        leader, comparisons = best(rivals), sum(rival is not other for rival in rivals)
        if not leader.runs or not other.runs:
            return math.nan
        return compare(metric, leader.runs, other.runs, comparisons).node_noise

    chance_loss = objective.chance_loss(dataset.num_classes)
    falling = [own["valid_loss"].argmin() + 1 >= 0.9 * len(own["valid_loss"]) for own in curves]
    of_relations: dict[str, Any] = {}
    if by_relation and case.settings.get("relations", "merged") == "merged":
        apart, merged = (
            _Rival("", {seed: scores[metric, i] for seed, i in seeds.items()})
            for scores in (by_relation.apart, by_relation.merged)
        )
        merged = best([merged, *probe.values()])
        of_relations = {
            "relations": by_relation.relations,
            "relations_noise": noise([apart], merged),
        }
        of_relations |= {"relations_probe_score": apart.score, "merged_probe_score": merged.score}
    selected = [
        own["valid_score"][r["result"]["best_epoch"] - 1]
        for own, r in zip(curves, case.done, strict=True)
    ]
    return Evidence(
        **of_relations,
        edgeless_score=seen.edgeless_score,
        graph_gain=None if seen.edgeless_score is None else mean(selected) - seen.edgeless_score,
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
        probe_score=probe[depth].score,
        shallower_probe_score=best([own for step, own in near.items() if step < depth]).score,
        deeper_probe_score=best(deeper_probes).score,
        features_probe_score=probe[0].score,
        graph_probe_score=best(graph_probes).score,
        probe_spread=probed[depth].spread,
        reference_score=best(references).score,
        reference=best(references).name,
        best_score=best(known).score,
        best=best(known).name,
        best_depth=best_depth,
        best_depth_score=depths[best_depth].score,
        best_noise=noise(known),
        best_depth_noise=noise(depths.values()),
        reference_noise=noise(references),
        deeper_noise=noise(deeper),
        features_noise=noise([probe[0]], best([*graph_probes, depths[best_depth]])),
    )


def with_best_graph_gain(
    evidence: Mapping[int, Evidence], cases: Mapping[int, Case]
) -> dict[int, Evidence]:
    def completed(own: Evidence, metric: str) -> Evidence:
        sign, alike = (
            METRICS[metric].sign,
            [e for i, e in evidence.items() if cases[i].metric == metric],
        )
        gains = [e.graph_gain or 0 for e in alike if sign * (e.valid_score - own.valid_score) > 0]
        gains.append(own.graph_probe_score - own.features_probe_score)
        return dataclasses.replace(own, best_graph_gain=METRICS[metric].best(gains))

    return {index: completed(own, cases[index].metric) for index, own in evidence.items()}


def as_shares(evidence: Evidence, case: Case) -> Evidence:
    """Turns each error, such as MAE, into the share of a constant guess's error that is removed."""
    if METRICS[case.metric].higher_is_better:
        return evidence
    shares: dict[str, Any] = {}
    for name, error in dataclasses.asdict(evidence).items():
        if error is None:
            continue
        chance = evidence.train_chance if "train" in name else evidence.valid_chance
        if name.endswith(("_score", "_chance")):
            shares[name] = share_removed(error, chance)
        elif name.endswith("_gain"):
            shares[name] = -error / chance if chance else 0.0
        elif name.endswith("_noise"):
            shares[name] = error / chance if chance else 0.0
    return dataclasses.replace(evidence, **shares)


def share_removed(error: Any, blind_error: float) -> Any:
    """Of a number, or of each in an array."""
    return 1 - error / blind_error if blind_error else 0.0 * error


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
    shorter = _median_seed(found, case)
    after, before = longer.validation([run_id]), found.validation([shorter["run_id"]])
    return dataclasses.replace(
        evidence,
        longer_epochs=record["settings"]["epochs"],
        longer_train_score=_peak(case.metric, curves),
        longer_valid_score=score,
        longer_valid_gain=score - mean([shorter["result"]["valid_score"]]),
        longer_noise=compare(case.metric, after, before).node_noise if after and before else None,
        late_progress=_late_progress(curves["train_loss"]),
    )


def _median_seed(found: Results, case: Case) -> Record:
    fits = sorted(case.done, key=lambda r: _peak(case.metric, found.arrays(r["run_id"], "curves")))
    return fits[(len(fits) - 1) // 2]


def _probe_name(step: int) -> str:
    return f"a linear probe after {step} step{'s' * (step != 1)}"


def _best(metric: str, rivals: Collection[_Rival]) -> _Rival:
    """A score that is not defined is the worst."""
    sign = METRICS[metric].sign
    return max(rivals, key=lambda rival: np.nan_to_num(sign * rival.score, nan=-math.inf))


def _late_progress(loss: np.ndarray) -> float:
    if len(loss) < 4:
        return 1.0  # Too few epochs to have settled.
    lowest = np.minimum.accumulate(loss.astype(np.float64))
    fall = lowest[0] - lowest[-1]
    return float((lowest[-1 - len(loss) // 4] - lowest[-1]) / fall) if fall > 0 else 0.0


def _peak(metric: str, curves: Mapping[str, np.ndarray]) -> float:
    return METRICS[metric].best(curves["train_score"].tolist())
