"""Checks, scales, normalises or makes up the node features. Sparse ones stay sparse."""

import shlex
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError, NoFeatures
from jgcn.common.wording import listed
from jgcn.data import leaks, limits, matrices, recipes, scaling
from jgcn.data.blocks import blanked, blocks_of, check_kept, columns_of, features_of, unkept
from jgcn.data.dataset import is_labelled
from jgcn.data.notes import Caution, UnevenScale
from jgcn.data.options import Options
from jgcn.data.raw import RawData, dense
from jgcn.graph import Graph

FREE_TEXT = "names or free text"  # Why a column is left out.


def make_features(
    raw: RawData, graph: Graph | None, labels: np.ndarray, options: Options
) -> matrices.Matrix:
    """Returns [nodes, features] in float32. Adds to `raw.notes` and `raw.encoding`.

    Only synthetic features need the `graph`.
    """
    has_own = raw.features is not None and 0 not in raw.features.shape[1:]
    if options.synthetic_features:
        assert graph
        features = _synthetic(options.synthetic_features, graph)
        raw.notes.append(
            Caution.of(
                f"the features are synthetic ({options.synthetic_features})"
                f"{', and replace those of the data' if has_own else ''}, so scores do not compare "
                "with those on real features."
            )
        )
    elif has_own:
        features = _without_leaks(raw, _checked(raw), labels, options)
    elif not options.needs_features or (options.encoding or {}).get("num_features") == 0:
        features = np.zeros((raw.num_nodes, 0), np.float32)
    elif options.for_training:
        fix = "make some up with --synthetic_features=random:128 or --synthetic_features=degree"
        if flag := _text_flag(raw):
            fix = f"use its text with {flag} (for the edges alone, see --synthetic_features)"
        raise NoFeatures(f"{raw.source} has no node features. Add them, or {fix}.")
    else:
        features = np.zeros((raw.num_nodes, 0), np.float32)
        flag = _text_flag(raw) or "--synthetic_features"
        raw.notes.append(Caution.of(f"there are no node features; training needs {flag}."))

    _note_columns(raw)
    if options.encoding and features.shape[1] != options.encoding["num_features"]:
        raise InputError(
            f"{raw.source} has {features.shape[1]:,} features, but the model was trained on "
            f"{options.encoding['num_features']:,}. Give it the same features as in training."
        )
    if features.shape[1]:
        features = _scaled(raw, features, options)
    return matrices.row_normalized(features) if options.normalize_features else features


def _without_leaks(
    raw: RawData, features: matrices.Matrix, labels: np.ndarray, options: Options
) -> matrices.Matrix:
    """Late columns of a table go. An array keeps its shape, so its late features become 0."""
    if options.encoding:
        return blanked(features, options.encoding.get("blanked_features", []))
    known, unknown = np.flatnonzero(is_labelled(labels)), np.flatnonzero(~is_labelled(labels))
    columns = columns_of(blocks_of(raw.encoding, features.shape[1]))
    check_kept(columns, options.keep_columns)
    columns = unkept(columns, options.keep_columns)
    late = leaks.late_columns(features, labels, known, unknown, columns)
    named = [column for column in columns if column.is_column and column not in late]
    for column in leaks.telling_columns(features, labels, known, named):
        raw.notes.append(Caution.of(leaks.telling_clause(column.name)))
    if not late:
        return features
    raw.notes.append(leaks.warning(late))
    dropped = [column for column in late if column.is_column]
    for plan in raw.encoding.get("columns", {}).values():
        plan[:] = [step for step in plan if not any(step is column.step for column in dropped)]
    raw.encoding.get("left_out_columns", {}).update((column.name, leaks.LATE) for column in dropped)
    kept = np.setdiff1d(np.arange(features.shape[1]), features_of(dropped))
    if not len(kept) and options.for_training and options.needs_features:
        raise InputError(
            f"{raw.source} has no node features but {listed([column.name for column in late])}, "
            f"which is {leaks.LATE}. Add others, or see --synthetic_features and --keep_columns."
        )
    raw.encoding["blanked_features"] = np.flatnonzero(np.isin(kept, features_of(late))).tolist()
    return blanked(features[:, kept], raw.encoding["blanked_features"])


def _note_columns(raw: RawData) -> None:
    if used := [step["name"] for plan in raw.encoding.get("columns", {}).values() for step in plan]:
        raw.notes.append(f"Columns used as features: {listed(used, 30)}.")
    if left_out := raw.encoding.get("left_out_columns"):
        reasons = [f"{name!r} ({reason})" for name, reason in left_out.items()]
        raw.notes.append(f"Columns left out of the features: {', '.join(reasons)}.")
    if flag := _text_flag(raw):
        raw.notes.append(f"To use the words in them, add {flag}.")


def _text_flag(raw: RawData) -> str | None:
    left_out = raw.encoding.get("left_out_columns", {})
    names = [name for name, reason in left_out.items() if reason == FREE_TEXT]
    return f"--text_columns={shlex.quote(','.join(names))}" if names else None


def _scaled(raw: RawData, features: matrices.Matrix, options: Options) -> matrices.Matrix:
    kind, seen = options.scale_features, features
    if options.learn_until is not None and raw.node_times is not None:
        seen = features[np.flatnonzero(~(raw.node_times > options.learn_until))]
    if kind in (None, "none") and not options.encoding and (how := scaling.unevenness(seen)):
        if kind == "none":
            fix = "Add --scale_features=standard, or quantile if there are outliers."
            raw.notes.append(UnevenScale.of(f"the features are of very uneven scale: {how}. {fix}"))
        else:
            kind = "standard"
            raw.notes.append(
                f"The features are standardised, since {how}. --scale_features=none keeps them as "
                "they are."
            )
    if kind is None or kind == "none":
        return features
    if not options.encoding:
        raw.encoding |= {"scale_features": kind, "scaling": scaling.learn(kind, seen)}
    return scaling.apply(kind, (options.encoding or raw.encoding)["scaling"], features)


def _checked(raw: RawData) -> matrices.Matrix:
    what = f"{raw.source}: the features"
    features: Any = raw.features
    is_sparse = scipy.sparse.issparse(features) and features.ndim == 2
    is_sparse = is_sparse and features.dtype.kind in "biuf"
    features = features if is_sparse else dense(what, features)
    if features.shape[0] != raw.num_nodes:
        raise InputError(
            f"{raw.source} has features for {features.shape[0]:,} nodes, but {raw.num_nodes:,} "
            "nodes. Give one row to each node."
        )
    if is_sparse:
        limits.check_width(what, features.shape[1])
        with np.errstate(over="ignore", invalid="ignore"):
            features = matrices.canonical(features, np.float32)
    if not np.isfinite([features.min(), features.max()]).all():
        cells = scipy.sparse.coo_array(features if is_sparse else features * ~np.isfinite(features))
        first = np.argmin(np.isfinite(cells.data))
        raise InputError(
            f"{raw.source}: feature {cells.col[first]} of {raw.node(cells.row[first])} is "
            f"{cells.data[first]}. Features must be finite in float32, so replace such values."
        )
    return features


def _synthetic(text: str, graph: Graph) -> matrices.Matrix:
    nodes = graph.num_nodes
    kind, width = recipes.parse_features(text, nodes)
    if kind == "identity":
        return scipy.sparse.eye_array(nodes, dtype=np.float32, format="csr")
    limits.check_dense(f"--synthetic_features={text}", (nodes, width), "Try random:128.")
    if kind == "random":
        return np.random.default_rng(0).standard_normal((nodes, width), np.float32)
    if kind == "constant":
        return np.ones((nodes, 1), np.float32)
    senders, receivers = np.asarray(graph.senders), np.asarray(graph.receivers)
    doublings = np.log2(1 + np.bincount(receivers[senders != receivers], minlength=nodes))
    features = np.zeros((nodes, width), np.float32)
    features[np.arange(nodes), np.minimum(doublings.astype(int), recipes.DEGREE_BINS - 1)] = 1
    features[:, -1] = doublings / 4
    return features
