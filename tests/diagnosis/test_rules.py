"""The rules alone, on evidence written by hand."""

import dataclasses
import math

import pytest

from jgcn.diagnosis import messages, remedies
from jgcn.diagnosis.evidence import Evidence, Seeds
from jgcn.diagnosis.rules import GOOD, Cause, judge


def noises(size):
    return {
        f"{name}_noise": size
        for name in ("best", "best_depth", "reference", "deeper", "features", "longer")
    }


ALL_DONE = Seeds(planned=3, done=3, diverged=0)
# Like a good shallow model on a citation graph with few labels: a gap of 21 points.
HEALTHY = Evidence(
    depth=8,
    train_score=1.0,
    worst_seed_train_score=1.0,
    best_seed_train_score=1.0,
    valid_score=0.79,
    train_chance=0.14,
    valid_chance=0.3,
    valid_nodes=500,
    late_progress=0.0,
    valid_still_falling=False,
    loss_peak=1.0,
    gradient_before=1e-4,
    gradient_after=1e-4,
    roughness=0.2,
    probe_score=0.79,
    shallower_probe_score=0.8,
    deeper_probe_score=0.78,
    features_probe_score=0.55,
    graph_probe_score=0.8,
    probe_spread=0.5,
    reference_score=0.81,
    reference="depth 2",
    best_score=0.81,
    best="gcn at depth 2",
    best_depth=2,
    best_depth_score=0.81,
    **noises(0.049),
)


def scores(train, valid, **others):
    seeds = {"worst_seed_train_score": train, "best_seed_train_score": train}
    return {"train_score": train, "valid_score": valid} | seeds | others


def longer(train, valid, gain):
    names = ("longer_epochs", "longer_train_score", "longer_valid_score", "longer_valid_gain")
    return dict(zip(names, (800, train, valid, gain), strict=True))


STUCK = scores(0.2, 0.3) | longer(0.2, 0.3, 0)
VANISHED = {"gradient_before": 1e-15, "gradient_after": 1e-8}
LOST = {"probe_score": 0.3, "probe_spread": 1e-7, "roughness": 0.0}
NOTHING_WORKS = dict.fromkeys(("reference_score", "best_score", "best_depth_score"), 0.33)
NOTHING_WORKS |= dict.fromkeys(("probe_score", "shallower_probe_score", "deeper_probe_score"), 0.3)
DEEPER = {"reference_score": 0.6, "probe_score": 0.6, "best_depth": 24}
NOTHING_WORKS |= dict.fromkeys(("features_probe_score", "graph_probe_score"), 0.3)
# Like Texas, whose neighbours mostly differ in class.
MISLED = dict.fromkeys(("features_probe_score", "reference_score", "best_score"), 0.86)
MISLED |= dict.fromkeys(("graph_probe_score", "best_depth_score", "valid_score"), 0.7)
EDGES_UNUSED = {"edgeless_score": 0.57, "graph_gain": 0.03, "best_graph_gain": 0.25}
CASES = [
    (Cause.IGNORES_EDGES, scores(1.0, 0.6, **EDGES_UNUSED)),
    (Cause.SOUND, {}),
    (Cause.SOUND, LOST | {"roughness": 0.3}),  # APPNP, where PᴸX is useless.
    (Cause.SOUND, scores(0.85, 0.79) | longer(0.97, 0.8, 0.01)),  # Noisy labels.
    (Cause.SOUND, {"valid_score": 0.7} | noises(0.19)),  # Within the noise.
    (Cause.AS_GOOD, scores(0.85, 0.79, late_progress=0.25)),
    # Like a GCN of depth 8 on filtered Chameleon, which starts slowly and validates best of all.
    (Cause.AS_GOOD, scores(0.5, 0.45, gradient_before=1e-8) | NOTHING_WORKS | {"best_score": 0.45}),
    (Cause.AS_GOOD, NOTHING_WORKS | {"valid_score": 0.43, "best_score": 0.45}),  # A hard graph.
    (Cause.TOO_SHALLOW, DEEPER | {"valid_score": 0.6}),
    (Cause.TOO_SHALLOW_TO_FIT, DEEPER | scores(0.62, 0.6)),
    # Like Citeseer: a probe of its own depth is nearly as far ahead as the deeper one.
    (Cause.BEHIND_REFERENCE, {"valid_score": 0.76, "deeper_probe_score": 0.82, "best_score": 0.82}),
    (Cause.NEIGHBOURS_MISLEAD, MISLED),
    (Cause.BEHIND_REFERENCE, MISLED | {"roughness": 1.0}),  # It ignores the graph already.
    (Cause.BEHIND_REFERENCE, MISLED | {"best_depth_score": 0.85}),  # It can, at another depth.
    (Cause.BEHIND_REFERENCE, MISLED | {"graph_probe_score": 0.85}),
    (Cause.UNDER_FITS, scores(0.8, 0.79, best_score=0.95)),  # Only another model does better.
    (Cause.BEHIND_REFERENCE, {"valid_score": 0.7}),
    (Cause.BEHIND_REFERENCE, {"best_score": 0.9}),
    (Cause.MEMORISES, {"valid_score": 0.33} | NOTHING_WORKS),
    (Cause.MEMORISES, scores(0.8, 0.31) | longer(1.0, 0.33, 0.02)),
    (Cause.VALIDATION_IMPROVING, {"valid_score": 0.7, "valid_still_falling": True}),
    (Cause.STOPPED_EARLY, scores(0.7, 0.45) | longer(1.0, 0.67, 0.22)),
    (Cause.UNDER_FITS, scores(0.5, 0.45) | longer(0.6, 0.57, 0.12)),  # A third of its cost.
    (Cause.UNDER_FITS, STUCK | {"loss_peak": 12, "gradient_before": 1e-9}),
    (Cause.SEEDS_DIFFER, scores(0.7, 0.6, worst_seed_train_score=0.2, best_seed_train_score=1.0)),
    (Cause.CLASSES_LOST, STUCK | LOST),
    (Cause.CLASSES_LOST, STUCK | LOST | {"gradient_before": 1e-20}),
    (Cause.CLASSES_LOST, scores(0.93, 0.68, probe_score=0.69, roughness=1e-4)),
    (Cause.CLASSES_FAINT, STUCK | {"probe_spread": 1e-4, "roughness": 1e-7}),
    (Cause.FITS_LATER, STUCK | LOST | longer(1.0, 0.31, 0.01)),
    (Cause.VANISHING_GRADIENTS, STUCK | VANISHED | {"roughness": 0.0}),
    (Cause.UNDER_FITS, STUCK | {"gradient_before": 1e-15}),  # The gradient recovered.
    (Cause.VANISHING_GRADIENTS, STUCK | {"gradient_after": 0.0}),
    (Cause.VANISHING_GRADIENTS, STUCK | VANISHED | {"roughness": 0, "probe_score": 0.7}),
    (Cause.EXPLODING_GRADIENTS, STUCK | {"loss_peak": 1e6}),
    (Cause.EXPLODING_GRADIENTS, STUCK | {"gradient_before": math.nan}),
    (Cause.STILL_IMPROVING, STUCK | {"late_progress": 0.25}),
    (Cause.STILL_IMPROVING, scores(0.75, 0.7, late_progress=0.25)),
    (Cause.UNDER_FITS, STUCK),
    (Cause.UNDER_FITS, STUCK | LOST | {"roughness": 0.3}),
    (Cause.UNDER_FITS, STUCK | LOST | {"roughness": None}),
    (Cause.UNEXPLAINED, STUCK | NOTHING_WORKS),
    (Cause.UNEXPLAINED, {"train_chance": 1.0, "valid_chance": 1.0, "valid_score": 1.0}),
    (Cause.UNEXPLAINED, {"valid_score": math.nan}),
]


@pytest.mark.parametrize(("cause", "changes"), CASES)
def test_rule(cause, changes):
    evidence = dataclasses.replace(HEALTHY, **changes)
    assert judge(ALL_DONE, evidence) is cause
    assert "None" not in " ".join(messages.reasons(cause, ALL_DONE, evidence))


def test_runs_that_did_not_finish():
    assert judge(Seeds(3, 0, 3), None) is Cause.DIVERGED
    assert judge(Seeds(2, 1, 1), HEALTHY) is Cause.DIVERGED
    assert judge(Seeds(3, 0, 0), None).verdict == "unclear"
    assert judge(Seeds(3, 2, 1), HEALTHY) is Cause.SOUND
    assert "1 of 3 runs diverged" in messages.reasons(Cause.SOUND, Seeds(3, 2, 1), HEALTHY)[0]


def test_a_cause_whose_evidence_does_not_apply_is_passed_over():
    evidence = dataclasses.replace(HEALTHY, valid_score=0.45)
    assert judge(ALL_DONE, evidence) is judge(ALL_DONE, evidence, "graph") is Cause.MEMORISES
    assert judge(ALL_DONE, evidence, "link") is Cause.BEHIND_REFERENCE


def test_every_rule_is_tested_and_has_advice():
    assert {cause for cause, _ in CASES} | {Cause.DIVERGED, Cause.NO_RUNS} == set(Cause)
    assert set(remedies.ORDERS) == {cause for cause in Cause if cause.verdict != GOOD}


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({"valid_score": 0.7}, "This depth costs you 11.0 points against depth 2, because what"),
        ({"best_score": 0.9, "best": "sage at depth 4"}, "costs you 11.0 points against sage at"),
        ({}, "no worse than the best that we know on this graph: gcn at depth 2 is 2.0 points"),
        ({"valid_score": 0.81}, "It is the best that we know"),
    ],
)
def test_the_first_reason_is_the_cost(changes, sentence):
    evidence = dataclasses.replace(HEALTHY, **changes)
    assert sentence in messages.reasons(judge(ALL_DONE, evidence), ALL_DONE, evidence)[0]
