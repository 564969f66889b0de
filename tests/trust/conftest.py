from pathlib import Path

import pytest

from jgcn.search.candidates import BASELINES
from tests.speed import IS_SLOW

CASES = Path(__file__).with_name("cases")


@pytest.fixture(autouse=True)
def fewer_baselines(request):
    """Four models less, and fewer trees, unless JGCN_SLOW or the test asks for all."""
    whole = dict(BASELINES)
    if not (IS_SLOW or request.node.get_closest_marker("all_baselines")):
        del BASELINES["linear"], BASELINES["linear, corrected and smoothed"]
        del BASELINES["boosted trees"], BASELINES["linear, along paths"]
        trees = {
            name: own for name, own in BASELINES.items() if own.model in ("forest", "boosting")
        }
        BASELINES.update({name: own._replace(epochs=25) for name, own in trees.items()})
    yield
    BASELINES.clear()
    BASELINES.update(whole)


@pytest.fixture
def case(users_folder):
    """Works in a copy of a case's folder."""
    return lambda name: users_folder(CASES / name)
