"""Real graphs, each with a predictor that was fitted, saved and loaded again."""

from pathlib import Path
from typing import Any

import pandas as pd

import jgcn
from benchmarks.fit import graphs
from benchmarks.relations.graphs import BITCOIN_DATES, bitcoin_at
from jgcn.common.cache import cache_dir
from jgcn.data import Dataset

_SECONDS = {"arxiv-tape": 180}
_USUAL_SECONDS = 120


def bitcoin_tables(data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All 35,592 ratings, and the labels of the users at the second date."""
    ratings = pd.read_csv(data / "bitcoin_otc/ratings.csv", parse_dates=["time"])
    return ratings, bitcoin_at(BITCOIN_DATES[1], data)[1].reset_index()


def load(case: str, data: Path, work: Path) -> tuple[Any, Dataset]:
    """Bitcoin OTC's graph is the one at that date."""
    if case == "bitcoin":
        ratings, labels = bitcoin_at(BITCOIN_DATES[1], data)
        dataset = jgcn.data.from_pandas(ratings, labels=labels.reset_index(), needs_features=False)
    else:
        dataset = graphs.load(case, data, work)
    path = cache_dir() / "benchmarks" / f"{case}.jgcn"
    if not path.exists():
        jgcn.fit(dataset, _SECONDS.get(case, _USUAL_SECONDS)).save(path)
    return jgcn.load_predictor(path), dataset
