"""The configurations that a search may start with. `portfolio` orders them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jgcn.prediction import learners
from jgcn.prediction.learner import Candidate

BASELINES = {
    name: candidate
    for model in learners.NAMES
    for name, candidate in learners.learner(model).baselines.items()
}
LINEAR = "linear"  # The cheapest of them.


def _of(model: str, depth: int, features: str, *groups: Mapping[str, Any], **own: Any) -> Candidate:
    """Later settings win."""
    settings = {"depth": depth, "width": 64, "learning_rate": 0.01, "epochs": 100}
    for group in (*groups, own):
        settings.update(group)
    return Candidate(model, features, int(settings.pop("epochs")), settings)


# Luo et al.'s layer, with either norm.
_BATCH = {"family": "tuned", "norm": "batch", "residual": "linear", "dropout": 0.2}
_LAYER = _BATCH | {"norm": "layer"}
_LABELS = _BATCH | {"label_input": 0.7}
_WORDS = {
    "stem": True,
    "input_dropout": 0.4,
    "dropout": 0.4,
    "learning_rate": 0.005,
    "weight_decay": 5e-5,
}
# GRAND's DropNode and consistency term.
_CONSISTENCY = {"drop_node_rate": 0.5, "consistency": 1.0, "consistency_ramp": 100, "epochs": 200}
_CONSISTENCY |= {"width": 32, "input_dropout": 0.5, "weight_decay": 5e-4}
_DGCN = {"stem_relu": True, "head_dropout": 0.5, "own_weight": 0.2, "layer_weight_decay": 0.1}
_GATES = {"feature_selection": "gates", "width": 32, "head_dropout": 0.5}
_GATES |= {"learning_rate": 0.02, "weight_decay": 0.03, "layer_weight_decay": 0.1}
_GCNII = {"family": "original", "dropout": 0.5}
_PLAIN_GCN = {"family": "tuned", "weight_decay": 1e-3}

# fmt: off
CANDIDATES = {
    "dgcn-8-consistency": _of(
        "dgcn", 8, "row_normalized", _CONSISTENCY, _DGCN, input_dropout=0.7, consistency=1.5),
    "dgcn-2-consistency": _of(
        "dgcn", 2, "row_normalized", _CONSISTENCY, _DGCN, head_dropout=0.2, own_weight=0.4,
        consistency_temperature=0.3),
    "dgcn-4-consistency": _of(
        "dgcn", 4, "tfidf", _CONSISTENCY, _DGCN, width=64, own_weight=0.5, weight_decay=5e-5,
        drop_node_rate=0.2),
    "dgcn-8-gates-consistency": _of(
        "dgcn", 8, "standard", _CONSISTENCY, _GATES, input_dropout=0.0, drop_node_rate=0.3,
        consistency=2.0, consistency_ramp=150),
    "grand-2": _of(
        "grand", 2, "row_normalized", _CONSISTENCY, input_dropout=0.0, dropout=0.2,
        consistency=0.7, consistency_temperature=0.3),
    "grand-8": _of("grand", 8, "row_normalized", _CONSISTENCY, dropout=0.5),
    "grand-4": _of("grand", 4, "tfidf", _CONSISTENCY, dropout=0.5),
    "dgcn-4-gates": _of("dgcn", 4, "standard", _GATES, own_weight=0.2),
    "dgcn-4": _of(
        "dgcn", 4, "tfidf", _DGCN, width=128, own_weight=0.5, input_dropout=0.5, weight_decay=1e-5),
    "dgcn-8-batch": _of("dgcn", 8, "compact", family="ogb", dropout=0.2, own_weight=0.3),
    "appnp-10": _of(
        "appnp", 10, "tfidf", family="ogb", norm="none", dropout=0.5, weight_decay=5e-4),
    "appnp-4-linear": _of(
        "appnp", 4, "tfidf", propagation_weight=0.7, input_dropout=0.5, weight_decay=1e-5),
    "gcnii-16": _of(
        "gcnii", 16, "row_normalized", _GCNII, dropout=0.6, weight_decay=5e-4,
        layer_weight_decay=0.01, epochs=200),
    "gcnii-4": _of(
        "gcnii", 4, "tfidf", _GCNII, width=128, propagation_weight=0.5, identity_decay=1.0,
        weight_decay=1e-5),
    "gcn-2": _of("gcn", 2, "given", _PLAIN_GCN, width=128, dropout=0.7),
    "gcn-5": _of("gcn", 5, "given", _PLAIN_GCN, width=256, dropout=0.2, learning_rate=0.005),
    "mlp-1": _of("mlp", 1, "tfidf", width=128, dropout=0.5, input_dropout=0.3, weight_decay=5e-5),
    "mlp-2-compact": _of(
        "mlp", 2, "compact", family="ogb", width=128, dropout=0.3, weight_decay=5e-4),
    "sage-6-layer": _of(
        "sage", 6, "row_normalized", _LAYER, learning_rate=0.003, weight_decay=5e-5),
    "sage-2-layer": _of(
        "sage", 2, "row_normalized", _LAYER, width=128, dropout=0.5, learning_rate=0.003,
        weight_decay=5e-4),
    "gcn-3-layer": _of("gcn", 3, "tfidf", _LAYER, _WORDS, width=128),
    "gat-3-layer": _of("gat", 3, "tfidf", _LAYER, _WORDS, heads=4),
    "sage-4-batch": _of("sage", 4, "given", _BATCH, _WORDS, weight_decay=1e-3),
    "gcn-12-batch": _of("gcn", 12, "standard", _BATCH),
    "gcn-4-batch": _of("gcn", 4, "compact", _BATCH),
    "gat-4-batch": _of("gat", 4, "compact", _BATCH, stem=True, heads=4),
    "gcn-10-labels": _of("gcn", 10, "compact", _LABELS, dropout=0.1),
    "gcn-4-labels": _of("gcn", 4, "compact", _LABELS),
    "gcn-2-labels": _of("gcn", 2, "compact", _LABELS, width=128, dropout=0.5, weight_decay=5e-4),
    "sage-3-labels": _of("sage", 3, "compact", _LABELS, norm="layer", width=128, dropout=0.3),
    "gat-3-labels": _of("gat", 3, "compact", _LABELS, heads=4),
}

# For edges that hold more than P, in this order. The data decides which `relations` they get.
_APART = {"relations": "types"}
_TREES = {"depth": 2, "width": 64, "learning_rate": 0.06, "dropout": 0.7}
RELATIONAL = {
    "boosting-labels": Candidate("boosting", "edges", 200, _TREES | {"label_input": 1}),
    "gcn-3-relations": _of("gcn", 3, "edges", _LABELS, _APART, residual="none", dropout=0.3),
    "sage-2-relations": _of("sage", 2, "by_type", _LAYER, _WORDS, _APART, residual="none"),
    "linear-paths": Candidate("linear_paths", "by_type", 1, {"depth": 2, "weight_decay": 3e-4}),
    "boosting-small": Candidate(
        "boosting", "edges", 300, _TREES | {"depth": 1, "width": 6, "learning_rate": 0.03,
        "extra_trees": 1}),
    "dgcn-4-relations": _of("dgcn", 4, "by_type", _DGCN, _APART, weight_decay=5e-5),
    "resgcn-6-relations": _of("resgcn", 6, "edges", _APART, family="ogb", dropout=0.2),
}

# For a large graph, first and in this order. They train on precomputed hops.
_ON_HOPS = {"batch_size": 1024, "epochs": 6, "own_weight": 0.5, "head_dropout": 0.2}
ON_HOPS = {
    "dgcn-4-hops": _of("dgcn", 4, "given", _ON_HOPS),
    "dgcn-2-hops": _of("dgcn", 2, "given", _ON_HOPS, width=128, own_weight=0.2),
    "dgcn-8-hops": _of("dgcn", 8, "given", _ON_HOPS, hop_prior=0.2, own_weight=0.2),
}
# fmt: on
