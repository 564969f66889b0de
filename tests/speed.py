"""With JGCN_SLOW set, as in .ci/full, the slow tests run, and the others take all their cases."""

import os

import pytest

IS_SLOW = bool(os.environ.get("JGCN_SLOW"))


def slow_but(quick, cases):
    """The cases for `parametrize`, marked as slow unless they are among the quick ones."""
    cases = list(cases)
    assert all(case in cases for case in quick)
    return [
        case
        if case in quick
        else pytest.param(*case if isinstance(case, tuple) else [case], marks=pytest.mark.slow)
        for case in cases
    ]
