import contextlib
from pathlib import Path

import pandas as pd
import pytest

import jgcn
from benchmarks.predictor import planted
from jgcn.search.candidates import BASELINES
from tests.speed import IS_SLOW

SAMPLE = Path(__file__).with_name("saved_3")


@contextlib.contextmanager
def few_baselines():
    """A network, and trees that read labels, unless JGCN_SLOW asks for all."""
    whole = dict(BASELINES)
    for name, own in whole.items():
        if not IS_SLOW and "neighbours" not in name:
            del BASELINES[name]
        elif not IS_SLOW and own.model != "sage":
            BASELINES[name] = own._replace(epochs=30)
    yield
    BASELINES.clear()
    BASELINES.update(whole)


@pytest.fixture(scope="session")
def fit_planted(tmp_path_factory):
    """Gives the predictor, its data, the tables and the result folder."""
    known = {}

    def fit(case):
        if case not in known:
            tables, folder = planted.graph(case, 1500), tmp_path_factory.mktemp("planted")
            data = jgcn.data.from_pandas(tables.edges, tables.nodes, split="random:0.6/0.4/0")
            with few_baselines():
                known[case] = jgcn.fit(data, max_trials=0, out=folder), data, tables, folder
        return known[case]

    return fit


@pytest.fixture
def fitted(fit_planted):
    return fit_planted("relation")


@pytest.fixture(scope="session")
def sample():
    """A predictor that was saved in version 3 of the format, and its edges and nodes."""
    tables = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("edges", "nodes"))
    return jgcn.load_predictor(SAMPLE / "model.jgcn"), *tables
