"""The benchmark's result, from a row for each fit."""

import math

import numpy as np
import pandas as pd

from benchmarks.processes import print_table

_SLACK = 0.01  # Beyond two standard errors.


def print_tables(fits: pd.DataFrame) -> None:
    for column, title in (("way", "Labels kept"), ("graph", "Graph")):
        parts = [*fits.groupby(column, sort=False), ("**all**", fits)]
        header = [title, "Fits", "No estimate", "Within", "Mean excess", "Stated error"]
        header += ["Covered", "Fits short", "Classes covered", "Classes short"]
        rows = [[name, *scores(own), *coverage(own)] for name, own in parts]
        print_table("On the nodes whose labels were hidden, in percent", header, rows)


def scores(fits: pd.DataFrame) -> list[object]:
    stated = fits.dropna(subset="expected_score")
    excess = stated["expected_score"] - stated["real_score"]
    within = excess.abs() <= 2 * stated["standard_error"] + _SLACK
    return [
        *(len(fits), len(fits) - len(stated), f"{100 * within.mean():.0f}"),
        f"{100 * excess.mean():+.1f} ± {100 * excess.sem():.1f}",
        f"{100 * stated['standard_error'].median():.1f}",
    ]


def coverage(fits: pd.DataFrame) -> list[str]:
    """Overall, and of the classes that have enough labels for the promise to be made of them.

    A share is short if it is two sampling errors under the promise, as one in forty is by chance.
    """
    (goal,) = set(fits["coverage"])
    fewest = math.ceil(round(goal / (1 - goal), 6))
    classes = [one for own in fits["classes"] for one in own if one[0] >= fewest]
    cells = []
    for rows in (fits["overall"].tolist(), classes):
        shown, hidden, covered = np.array(rows).reshape(-1, 3).T
        short = covered < goal - 2 * np.sqrt(goal * (1 - goal) * (1 / shown + 1 / hidden))
        cells += (
            [f"{100 * covered.mean():.1f}", f"{short.sum()} of {len(rows)}"] if rows else [""] * 2
        )
    return cells
