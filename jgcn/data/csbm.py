"""The contextual stochastic block model: two classes, seen through both edges and features."""

import numpy as np

from jgcn.data import limits, splits
from jgcn.data.raw import RawData
from jgcn.data.recipes import CsbmRecipe

_FRACTIONS = (0.75, 0.125, 0.125)


def generate(recipe: CsbmRecipe) -> RawData:
    """Draws a graph, in time linear in its edges.

    With y = ±1, two nodes are joined with probability (d + y y' λ√d) / n, and a node's features
    are √(μ/n) y u + z / √p, for one u ~ N(0, I/p) and its own z ~ N(0, I).
    """
    n, p = recipe.nodes, recipe.features
    limits.check_graph("csbm", n, round(n * recipe.degree / 2))
    limits.check_dense("csbm's features", (n, p), "Lower its nodes or features.")
    edge_rng, feature_rng, split_rng = np.random.default_rng(recipe.seed).spawn(3)
    labels = (np.arange(n) >= n // 2).astype(np.int32)
    first, second = np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)

    within, between = recipe.edge_probabilities
    blocks = [(first, first, within), (second, second, within), (first, second, between)]
    senders, receivers = np.hstack([_edges(edge_rng, *block) for block in blocks])

    signal = np.sqrt(recipe.mu / n) * feature_rng.standard_normal(p, np.float32)
    features = feature_rng.standard_normal((n, p), np.float32)
    features[: n // 2] -= signal
    features[n // 2 :] += signal
    features /= np.sqrt(p)
    split = splits.stratified(np.arange(n), labels, _FRACTIONS, split_rng)
    return RawData(
        "csbm",
        n,
        senders,
        receivers,
        undirected=True,
        features=features,
        labels=labels,
        splits=[split],
    )


def _edges(
    rng: np.random.Generator, rows: np.ndarray, columns: np.ndarray, probability: float
) -> np.ndarray:
    """Keeps each cell of rows × columns independently, and returns those above the diagonal."""
    cells = len(rows) * len(columns)
    chosen = rng.choice(cells, rng.binomial(cells, probability), replace=False, shuffle=False)
    pairs = np.stack([rows[chosen // len(columns)], columns[chosen % len(columns)]])
    return pairs[:, pairs[0] < pairs[1]]
