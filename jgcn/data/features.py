"""Checks, normalises or makes up the node features."""

import numpy as np

from jgcn.data import limits, recipes
from jgcn.data.options import Options
from jgcn.data.raw import RawData, dense
from jgcn.errors import InputError
from jgcn.graph import Graph


def make_features(raw: RawData, graph: Graph, options: Options) -> np.ndarray:
    """Returns [nodes, features] in float32. Adds to `raw.notes`."""
    has_own = raw.features is not None and 0 not in raw.features.shape[1:]
    if options.synthetic_features:
        features = _synthetic(options.synthetic_features, graph)
        raw.notes.append(
            f"Warning: the features are synthetic ({options.synthetic_features})"
            f"{', and replace those of the data' if has_own else ''}, so scores do not compare "
            "with those on real features."
        )
    elif has_own:
        features = _checked(raw)
    elif options.for_training:
        raise InputError(
            f"{raw.source} has no node features. Add them, or make some up with "
            "--synthetic_features=random:128 or --synthetic_features=degree."
        )
    else:
        features = np.zeros((raw.num_nodes, 0), np.float32)
        raw.notes.append(
            "Warning: there are no node features; training needs --synthetic_features."
        )

    if options.encoding and features.shape[1] != options.encoding["num_features"]:
        raise InputError(
            f"{raw.source} has {features.shape[1]:,} features, but the model was trained on "
            f"{options.encoding['num_features']:,}. Give it the same features as in training."
        )
    if options.normalize_features:
        sums = np.abs(features).sum(axis=1, keepdims=True)
        features = features / np.where(sums > 0, sums, 1)
    return features


def _checked(raw: RawData) -> np.ndarray:
    features = dense(f"{raw.source}: the features", raw.features)
    if len(features) != raw.num_nodes:
        raise InputError(
            f"{raw.source} has features for {len(features):,} nodes, but {raw.num_nodes:,} nodes. "
            "Give one row to each node."
        )
    if not np.isfinite([features.min(), features.max()]).all():
        row, column = np.unravel_index(np.argmin(np.isfinite(features)), features.shape)
        raise InputError(
            f"{raw.source}: feature {column} of {raw.node(row)} is {features[row, column]}. "
            "Features must be finite in float32, so replace such values."
        )
    return features


def _synthetic(text: str, graph: Graph) -> np.ndarray:
    nodes = graph.num_nodes
    kind, width = recipes.parse_features(text, nodes)
    limits.check_dense(f"--synthetic_features={text}", (nodes, width), "Try random:128.")
    if kind == "random":
        return np.random.default_rng(0).standard_normal((nodes, width), np.float32)
    if kind == "identity":
        return np.eye(nodes, dtype=np.float32)
    if kind == "constant":
        return np.ones((nodes, 1), np.float32)
    senders, receivers = np.asarray(graph.senders), np.asarray(graph.receivers)
    doublings = np.log2(1 + np.bincount(receivers[senders != receivers], minlength=nodes))
    features = np.zeros((nodes, width), np.float32)
    features[np.arange(nodes), np.minimum(doublings.astype(int), recipes.DEGREE_BINS - 1)] = 1
    features[:, -1] = doublings / 4
    return features
