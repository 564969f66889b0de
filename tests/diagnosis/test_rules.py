"""The rules alone, on evidence written by hand."""

import dataclasses
import math

import pytest

from jgcn.diagnosis import messages
from jgcn.diagnosis.evidence import Evidence, Seeds
from jgcn.diagnosis.rules import Cause, judge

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
    probe_spread=0.5,
    reference_score=0.81,
    reference="depth 2",
)


def scores(train, valid, **others):
    seeds = {"worst_seed_train_score": train, "best_seed_train_score": train}
    return {"train_score": train, "valid_score": valid} | seeds | others


def longer(train, valid, gain):
    names = ("longer_epochs", "longer_train_score", "longer_valid_score", "longer_valid_gain")
    return dict(zip(names, (800, train, valid, gain), strict=True))


STUCK = scores(0.2, 0.3) | longer(0.2, 0.3, 0)
LOST = {"probe_score": 0.3, "probe_spread": 1e-7, "roughness": 0.0}
CASES = [
    (Cause.SOUND, {}),
    (Cause.SOUND, LOST | {"roughness": 0.3}),  # APPNP, where PᴸX is useless.
    (Cause.SOUND, scores(0.85, 0.79) | longer(0.97, 0.8, 0.01)),  # Noisy labels.
    (Cause.SOUND, {"valid_score": 0.7, "valid_nodes": 40}),  # Within the noise.
    (Cause.BEHIND_REFERENCE, {"valid_score": 0.7}),
    (Cause.MEMORISES, {"valid_score": 0.33, "reference_score": 0.33}),
    (Cause.MEMORISES, scores(0.8, 0.31) | longer(1.0, 0.33, 0.02)),
    (Cause.VALIDATION_IMPROVING, {"valid_score": 0.7, "valid_still_falling": True}),
    (Cause.STOPPED_EARLY, scores(0.7, 0.45) | longer(1.0, 0.62, 0.17)),
    (Cause.SEEDS_DIFFER, scores(0.7, 0.6, worst_seed_train_score=0.2, best_seed_train_score=1.0)),
    (Cause.CLASSES_LOST, STUCK | LOST),
    (Cause.CLASSES_LOST, STUCK | LOST | {"gradient_before": 1e-20}),
    (Cause.CLASSES_LOST, scores(0.93, 0.68, probe_score=0.69, roughness=1e-4)),
    (Cause.CLASSES_FAINT, STUCK | {"probe_spread": 1e-4, "roughness": 1e-7}),
    (Cause.FITS_LATER, STUCK | LOST | longer(1.0, 0.31, 0.01)),
    (Cause.VANISHING_GRADIENTS, STUCK | {"gradient_before": 1e-15, "roughness": 0.0}),
    (Cause.VANISHING_GRADIENTS, STUCK | {"gradient_after": 0.0}),
    (Cause.VANISHING_GRADIENTS, STUCK | {"gradient_before": 0, "roughness": 0, "probe_score": 0.7}),
    (Cause.EXPLODING_GRADIENTS, STUCK | {"loss_peak": 1e6}),
    (Cause.EXPLODING_GRADIENTS, STUCK | {"gradient_before": math.nan}),
    (Cause.STILL_IMPROVING, STUCK | {"late_progress": 0.25}),
    (Cause.STILL_IMPROVING, scores(0.85, 0.79, late_progress=0.25)),
    (Cause.UNEXPLAINED, STUCK),
    (Cause.UNEXPLAINED, STUCK | LOST | {"roughness": 0.3}),
    (Cause.UNEXPLAINED, STUCK | LOST | {"roughness": None}),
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


def test_every_rule_is_tested_and_has_advice():
    assert {cause for cause, _ in CASES} | {Cause.DIVERGED, Cause.NO_RUNS} == set(Cause)
    assert set(messages.ADVICE) == set(Cause)
