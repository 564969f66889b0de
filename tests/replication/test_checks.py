import numpy as np
import pytest
import scipy.stats

from jgcn.replication.checks import greater, interval, verdict


def test_the_interval_is_that_of_a_paired_t_test():
    a, b = np.random.default_rng(0).normal(size=(2, 6))
    assert interval(a - b) == pytest.approx(scipy.stats.ttest_rel(a, b).confidence_interval())


def test_pairing_finds_a_difference_that_the_spread_over_seeds_hides():
    seeds = np.array([1.0, 5, 9, 13])
    assert greater("", seeds + [0.1, 0.12, 0.09, 0.11], seeds).outcome == "supported"
    assert greater("", seeds, seeds + 0.1).outcome == "contradicted"
    assert greater("", seeds + 0.1, seeds[::-1]).outcome == "open"


def test_one_seed_decides_nothing_and_a_diverged_one_is_left_out():
    assert greater("", [9.0], [1.0]).outcome == "open"
    assert greater("", 9.0, 1.0).outcome == "supported"
    assert greater("", [9.0, np.nan, 9.1, 9.2], 1.0).outcome == "supported"
    assert greater("", [np.nan, np.nan], 1.0).outcome == "open"


@pytest.mark.parametrize(
    ("signs", "expected"),
    [
        ("++", "holds"),
        ("+?", "partly"),
        ("+-", "partly"),
        ("+--", "does not hold"),
        ("??", "does not hold"),
    ],
)
def test_verdicts(signs, expected):
    sides = {"+": [1.0, 1.0], "-": [-1.0, -1.0], "?": [-1.0, 1.0]}
    assert verdict([greater("", sides[sign], 0) for sign in signs])[0] == expected
