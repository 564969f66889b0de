"""What is tried, and for how long, with made-up learning curves and no training."""

import dataclasses
import itertools

import numpy as np
import pytest
import scipy.sparse

import jgcn
from benchmarks.fit import portfolio as choice
from jgcn.search import portfolio
from jgcn.search.candidates import CANDIDATES, RELATIONAL
from jgcn.search.costs import Costs
from jgcn.search.options import FitOptions
from jgcn.search.problem import KINDS, Problem
from jgcn.search.schedule import Schedule, Time
from jgcn.search.variations import vary
from jgcn.sweep.grid import Grid

NOISE, FIRST = 0.005, 6


def load(options="", **flags):
    return jgcn.load_dataset(f"csbm:nodes=400:features=8{options}", **flags)


@pytest.fixture(scope="module")
def problem():
    return Problem.of(load(), FitOptions(use_valid_labels=False))


def simulate(problem, curve, budget=None, max_trials=None, each=0.05):
    """One worker, on which an epoch takes `each` and a new trial 3 s more."""
    schedule, trials, clock = Schedule(problem, Costs(problem), max_trials), [], 0.0
    while step := schedule.next_step(trials, (), NOISE, budget and Time(budget - clock, budget)):
        old, epochs = step
        assert epochs > old.epochs
        taken = (epochs - old.epochs) * each + 3 * (not old.epochs)
        score, clock = curve(old.number, epochs), clock + taken
        scores = {
            "score": score,
            "smoothed_score": score,
            "gain": score - curve(old.number, epochs / 2),
        }
        new = dataclasses.replace(
            old, epochs=epochs, seconds=epochs * each, spent=old.spent + taken, **scores
        )
        trials[old.number : old.number + 1] = [new]
    return trials, clock


def one_slow_starter(number, epochs):
    """The third network is behind after its first epochs, and the best by far in the end."""
    return 0.95 - 0.3 * np.exp(-epochs / 200) if number == FIRST + 2 else 0.8 - 0.001 * number


def test_weak_trials_stop_and_a_slow_starter_goes_on(problem):
    trials, clock = simulate(problem, one_slow_starter, budget=200)
    assert [trial.name for trial in trials[:FIRST]] == problem.baselines
    assert [trial.name for trial in trials[FIRST:][:3]] == list(portfolio.ORDERS[problem.kind][:3])
    assert trials[FIRST + 2].smoothed_score > 0.94 and clock <= 200
    assert all(t.epochs <= t.candidate.epochs for t in trials if t.number != FIRST + 2)


@pytest.mark.parametrize("each", [0.01, 0.3, 3])
def test_the_budget_is_used_and_kept(problem, each):
    _, clock = simulate(problem, lambda number, epochs: 0.002 * number, budget=600, each=each)
    assert 300 < clock <= 1.02 * 600  # A new trial's time is a guess, and the loop allows 2 %.


def test_it_ends_once_nothing_gains(problem):
    trials, clock = simulate(problem, lambda number, epochs: 0.8, budget=10_000)
    assert 20 < len(trials) < 30 and clock < 300
    assert len(simulate(problem, lambda number, epochs: 1.0, budget=10_000)[0]) == FIRST + 1


def test_time_that_is_left_refines_the_leaders(problem):
    trials, _ = simulate(problem, lambda number, epochs: 0.002 * number, max_trials=30)
    assert len(trials) == FIRST + 30
    copies = [t for t in trials[FIRST:] if t.candidate.settings != CANDIDATES[t.name].settings]
    assert len(copies) >= 10
    assert any(t.candidate.depth != CANDIDATES[t.name].depth for t in copies)


def test_every_candidate_and_variation_is_a_valid_run():
    rng = np.random.default_rng(0)
    for candidate in CANDIDATES.values():
        for _ in range(12):
            assert len(Grid([candidate.spec], [1], {}, [0]).runs(warn=False)) == 1
            candidate = vary(candidate, rng)


def test_the_portfolio_is_what_the_stored_trials_give():
    stored = choice.stored_scores()
    assert {kind: tuple(choice.order(stored[kind])) for kind in KINDS} == portfolio.ORDERS
    for kind in KINDS:
        assert sorted([*portfolio.ORDERS[kind], *portfolio.others(kind)]) == sorted(CANDIDATES)


def test_a_portfolio_covers_each_graph_before_it_repeats_itself():
    a, b, c, d = itertools.islice(CANDIDATES, 4)
    first, second = {a: 0.9, b: 0.89, c: 0.5, d: 0.6}, {a: 0.5, b: 0.5, c: 0.9, d: 0.6}
    assert choice.order({"one": first, "again": first, "other": second})[:2] == [a, c]


def test_the_kind_of_graph_is_measured():
    def kind(data):
        return Problem.of(data, FitOptions(use_valid_labels=False)).kind

    words = scipy.sparse.random_array((400, 100), density=0.05, rng=0, dtype="f")
    alike, unlike = load(":phi=0.8"), load(":phi=-0.8")
    assert kind(alike) == "table"
    assert kind(dataclasses.replace(alike, features=words)) == "homophilous"
    assert kind(dataclasses.replace(unlike, features=words)) == "heterophilous"
    assert kind(load(":phi=0.8", split="per_class:10/200/100")) == "few labels"


def test_homophily_is_the_adjusted_homophily():
    data = load(":phi=0.5", split="random:0.5/0.5/0")
    expected = jgcn.data.describe(data)["adjusted_homophily"]
    assert Problem.of(data, FitOptions(use_valid_labels=False)).homophily == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(("classes", "metric"), [(2, "roc_auc"), (3, "macro_f1")])
def test_rare_classes_get_a_fitting_metric(classes, metric):
    labels = np.where(np.arange(400) % 10 == 0, 1 + np.arange(400) // 10 % (classes - 1), 0)
    data = dataclasses.replace(load(), labels=labels, num_classes=classes, splits=())
    assert Problem.of(data, FitOptions()).data.metric == metric
    assert Problem.of(data, FitOptions(metric="accuracy")).data.metric == "accuracy"


def test_no_label_is_set_aside_unless_the_data_has_a_split():
    own = load(split="random:0.5/0.2/0.3")
    problem = Problem.of(own, FitOptions())
    assert np.array_equal(problem.test, own.splits[0].test)
    assert not problem.data.is_labelled[problem.test].any()

    whole = Problem.of(dataclasses.replace(own, splits=()), FitOptions())
    assert len(whole.folds) == 5 and sorted(whole.held_out) == list(range(400))
    for train, valid, test in whole.folds:
        assert sorted([*train, *valid]) == list(range(400)) and not len(test)
    kept = Problem.of(dataclasses.replace(own, splits=()), FitOptions(use_valid_labels=False))
    assert (len(kept.known), len(kept.held_out), len(kept.test)) == (320, 80, 0)


def test_refits_that_would_double_the_labels_each_hold_half_of_them_out():
    (whole,) = Problem.of(load(split="random:0.5/0.2/0.3"), FitOptions()).refit_folds
    assert (len(whole.train), len(whole.valid)) == (280, 0)
    data = load(split="random:0.2/0.5/0.3")
    problem, (train, valid, _) = Problem.of(data, FitOptions()), data.splits[0]
    first, second = halves = problem.refit_folds
    assert sorted([*first.valid, *second.valid]) == sorted(valid)
    for fold in halves:
        assert len(fold.valid) == 100 and sorted([*fold.train, *fold.valid]) == sorted(
            [*train, *valid]
        )
    rows = problem.held_out_rows([np.arange(400), -np.arange(400)], halves)
    assert np.array_equal(rows, np.where(np.isin(valid, first.valid), valid, -valid))
    assert not Problem.of(data, FitOptions(use_valid_labels=False)).refit_folds


@pytest.mark.parametrize("direction_helps", [True, False])
def test_candidates_that_read_direction_come_first_only_while_it_leads(direction_helps):
    rng = np.random.default_rng(0)
    data = jgcn.data.from_arrays(*rng.integers(400, size=(2, 900)), np.eye(400), [0, 1] * 200)
    problem = Problem.of(data, FitOptions(use_valid_labels=False))
    leader = problem.baselines.index("boosted trees" if direction_helps else "forest")
    trials, _ = simulate(problem, lambda number, _: 0.6 + 0.2 * (number == leader), max_trials=6)
    relational = [trial.name in RELATIONAL for trial in trials if not trial.is_baseline]
    assert relational == ([True, True, False] * 2 if direction_helps else [False] * 6)
