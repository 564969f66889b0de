"""The graphs, as the data flags that load them, and the files that those need."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Flags = dict[str, Any]
_HGB_RELATIONS = {
    "dblp": (("author", "paper"), ("paper", "term"), ("paper", "venue")),
    "imdb": (("movie", "director"), ("movie", "actor"), ("movie", "keyword")),
}
BITCOIN_DATES = "2012-10-01", "2013-04-01"
_HORIZON = pd.Timedelta(days=180)


def arxiv_year(data: Path, work: Path) -> Flags:
    """Five classes by the quantiles of a paper's year, on the first of Lim et al.'s splits."""
    raw = data / "ogbn_arxiv/raw"
    years = pd.read_csv(raw / "node_year.csv.gz", header=None)[0].to_numpy()
    classes = np.searchsorted(np.quantile(years, [0.2, 0.4, 0.6, 0.8]), years, "right")
    parts = np.array(["train", "valid", "test"])[
        np.load(data / "splits/arxiv-year_splits.npz")["part"][0]
    ]
    nodes = pd.DataFrame({"id": range(len(years)), "label": classes, "split": parts})
    nodes.to_csv(work / "papers.csv", index=False)
    edges = pd.read_csv(raw / "edge.csv.gz", names=["source", "target"])
    edges.to_csv(work / "citations.csv", index=False)
    return {"edges": work / "citations.csv", "nodes": work / "papers.csv"}


def chameleon(data: Path) -> Flags:
    return {"dataset": data / "npz/chameleon_directed.npz"}


def hgb(name: str, data: Path) -> Flags:
    """The files as they are. The test labels are in none of them."""
    folder, pairs = data / "hgb" / name, _HGB_RELATIONS[name]
    types = dict.fromkeys(kind for pair in pairs for kind in pair)
    arrays = {kind: folder / f"{kind}.npz" for kind in types}
    return {
        "edges": ",".join(f"{a}:has:{b}={folder / f'{a}-{b}.csv'}" for a, b in pairs),
        "nodes": ",".join(f"{kind}={folder / kind}.csv" for kind in types),
        "features": ",".join(f"{kind}={path}" for kind, path in arrays.items() if path.exists()),
    }


def bitcoin_at(date: str, data: Path) -> tuple[pd.DataFrame, pd.Series]:
    """The ratings before that day, and whether each user so far gets a negative one in 180 days."""
    ratings = pd.read_csv(data / "bitcoin_otc/ratings.csv", parse_dates=["time"])
    start = pd.Timestamp(date)
    past = ratings[ratings["time"] < start]
    later = ratings[ratings["time"].between(start, start + _HORIZON, "left")]
    users = pd.Index(np.union1d(past["source"], past["target"]), name="id")
    is_flagged = users.isin(later.loc[later["rating"] < 0, "target"])
    return past, pd.Series(is_flagged.astype(int), users, name="label")


def bitcoin(data: Path, work: Path) -> tuple[Flags, Flags]:
    """Those of training, and those of the later graph, which has only the earlier labels."""
    labels, found = bitcoin_at(BITCOIN_DATES[0], data)[1], []
    labels.to_csv(work / "flagged.csv")
    for date in BITCOIN_DATES:
        bitcoin_at(date, data)[0].to_csv(work / f"ratings-{date}.csv", index=False)
        found.append({"edges": work / f"ratings-{date}.csv", "labels": work / "flagged.csv"})
    return found[0], found[1]
