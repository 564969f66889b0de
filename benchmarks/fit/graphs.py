"""The graphs, as the data flags that load them."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jgcn

if TYPE_CHECKING:
    from jgcn.data import Dataset


class Case(NamedTuple):
    """`published` is the best test score known to us, in percent. `splits` are each fitted."""

    flags: Mapping[str, Any]
    published: float | None = None
    seconds: int = 600
    splits: int = 1


def cases(data: Path, work: Path) -> dict[str, Case]:
    """`data` holds the data sets, and `work` the files that are made from them."""
    facebook = {"split": data / "splits/facebook_split.npz"}
    names = {
        "edges": data / "musae/facebook/facebook_edges.csv",
        "nodes": data / "musae/facebook/facebook_target.csv",
        "label_column": "page_type",
        "exclude_columns": "facebook_id",
    }
    traffic = {
        "edges": data / "musae/chameleon/chameleon_edges.csv",
        "features": data / "musae/chameleon/chameleon.json",
        "labels": work / "log_traffic.csv",
        "label_column": "target",
        "split": data / "splits/chameleon_split.npz",
    }
    return {
        "minesweeper": Case({"dataset": "minesweeper"}, 97.86),
        "tolokers": Case({"dataset": "tolokers"}, 85.91),
        "chameleon-filtered": Case({"dataset": "chameleon-filtered"}, 46.29, 120, 10),
        # The published score is from the features alone.
        "facebook": Case(
            {"dataset": "facebook", "exclude_columns": "page_name", **facebook}, 95.53
        ),
        "coauthor-cs": Case({"dataset": "coauthor-cs", "split": "tuned"}, 96.38),
        "amazon-photo": Case({"dataset": "amazon-photo", "split": "tuned"}, 96.78),
        "cora": Case({"dataset": "cora"}, 85.5),
        "citeseer": Case({"dataset": "citeseer"}, 75.4),
        "pubmed": Case({"dataset": "pubmed"}, 82.7),
        "facebook-names": Case(names | facebook | {"text_columns": "page_name"}),
        "chameleon-traffic": Case(traffic),
        "usa-airports": Case({"dataset": "usa-airports", "split": "random:0.6/0.2/0.2"}),
        "reddit": Case({"dataset": data / "npz/reddit_bans.npz", "split": "random:0.4/0.3/0.3"}),
        "texas": Case({"dataset": "texas"}),
        "arxiv-tape": Case({"dataset": "ogbn-arxiv", "features": work / "tape.npz"}),
    }


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data_dir",
        type=Path,
        default=os.environ.get("JGCN_DATA_DIR"),
        help="where the data sets and their splits are; by default $JGCN_DATA_DIR",
    )


def load(name: str, data: Path, work: Path) -> Dataset:
    prepare(name, data, work)
    flags: dict[str, Any] = {flag: str(v) for flag, v in cases(data, work)[name].flags.items()}
    return jgcn.load_dataset(flags.pop("dataset", "csbm"), data, needs_features=False, **flags)


def prepare(name: str, data: Path, work: Path) -> None:
    """Writes the file that a case derives from the data, if it has one."""
    import numpy as np
    import pandas as pd
    import scipy.sparse

    work.mkdir(parents=True, exist_ok=True)
    if name == "chameleon-traffic":
        table = pd.read_csv(data / "musae/chameleon/chameleon_target.csv")
        table.assign(target=np.log(table["target"])).to_csv(work / "log_traffic.csv", index=False)
    if name == "arxiv-tape":  # A one-hot vector for each of five ranked guesses.
        ranks = pd.read_csv(data / "tape/ogbn-arxiv.csv", names=range(5), skip_blank_lines=False)
        rows, columns = np.nonzero(ranks.notna().to_numpy())
        cells = rows, 40 * columns + ranks.to_numpy()[rows, columns].astype(int)
        ones = np.ones(len(rows), np.float32)
        scipy.sparse.save_npz(
            work / "tape.npz", scipy.sparse.csr_array((ones, cells), (len(ranks), 200))
        )
