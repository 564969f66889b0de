"""Gradient-boosted trees on a node's own columns, and on what paths of relations carry to it.

LightGBM grows them, and they are stored in its text format. A round counts as an epoch. The
settings are named as a network's, so that a search varies them alike: `depth` is the longest path,
`width` a tree's leaves, and `dropout` the share of the columns that a tree goes without.
"""

import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from jgcn.data import Dataset
from jgcn.prediction import paths
from jgcn.prediction.learner import Candidate, CannotFit, FitRequest, Learner, Member, Query, Sizes
from jgcn.prediction.paths import Path, Walk
from jgcn.prediction.target import Target
from jgcn.prediction.transform import Arrays
from jgcn.sweep import timing

_MOST_COLUMNS = 200  # Of features that paths carry, and as many again of labels.
_MOST_CELLS = 1.5e8  # Rows × columns × outputs, which bounds a round's time.
_MOST_PARSED = 32  # Members whose trees are kept ready.
_PER_CELL, _PER_LEAF = 3e-9, 1e-4  # Seconds on one core.
# For a rare class: cuts at random values, and leaves that rest on more than one of its nodes.
_EXTRA_TREES, _EXTRA_L2 = {"extra_trees": True, "min_sum_hessian_in_leaf": 2}, 9
_SETTINGS = {"depth": 2, "width": 16, "learning_rate": 0.1, "dropout": 0.6}


class Boosting(Learner):
    needs_more_than_p = True
    baselines = {
        "boosted trees": Candidate("boosting", "edges", 100, _SETTINGS),
        "boosted trees, with the neighbours' labels": Candidate(
            "boosting", "edges", 100, _SETTINGS | {"label_input": 1}
        ),
    }

    def reads_labels(self, candidate: Candidate) -> bool:
        return bool(candidate.settings.get("label_input"))

    def cost(self, candidate: Candidate, sizes: Sizes) -> float:
        outputs = sizes.shape.classes if sizes.shape.classes > 2 else 1
        cells = min(sizes.labels * outputs * _MOST_COLUMNS, _MOST_CELLS)
        leaves = outputs * min(candidate.settings["width"], sizes.labels / 10)
        return cells * _PER_CELL + leaves * _PER_LEAF + timing.EMPTY_EPOCH

    def grow(self, request: FitRequest, train: np.ndarray, earlier: Arrays | None) -> Arrays:
        import lightgbm

        data, target, settings = request.data, request.target, request.candidate.settings
        truth = target.truth(data.labels[train])
        choice = earlier["choice"] if earlier else paths.stored(self._choose(request, train, truth))
        inputs = _inputs(paths.loaded(choice), target, data, train, train)
        heads = [*_heads(target, truth)]
        most = int(_MOST_CELLS / inputs.shape[1] / (1 if truth.shape[1] == 2 else truth.shape[1]))
        rows = np.sort(np.random.default_rng(request.seed).permutation(len(train))[:most])
        options = {
            "num_leaves": settings["width"],
            "learning_rate": settings["learning_rate"],
            "feature_fraction": 1 - settings["dropout"],
            "lambda_l2": 1 + settings.get("weight_decay", 0) * len(rows),
            "min_data_in_leaf": int(np.clip(len(rows) ** 0.5 / 4, 2, 100)),
            **{"bagging_fraction": 0.8, "bagging_freq": 1, "max_bin": 63, "min_data_in_bin": 1},
            **{"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbosity": -1},
            "seed": request.seed + request.epochs,
        }
        if settings.get("extra_trees"):
            options |= _EXTRA_TREES | {"lambda_l2": options["lambda_l2"] + _EXTRA_L2}
        before = _boosters(earlier["trees"].item()) if earlier else [None] * len(heads)
        done, grown = int(earlier["rounds"]) if earlier else 0, []
        for (objective, goal), start in zip(heads, before, strict=True):
            try:
                booster = lightgbm.train(
                    options | objective,
                    lightgbm.Dataset(inputs[rows], goal[rows]),
                    request.epochs - done,
                    init_model=start,
                    callbacks=[lambda _: request.check_stopping()],
                )
            except lightgbm.basic.LightGBMError as error:  # Its checks of a split can fail.
                raise CannotFit(f"LightGBM stopped: {str(error).strip()}") from error
            grown.append(booster.model_to_string())
        return {"choice": choice, "trees": paths.stored(grown), "rounds": np.array(request.epochs)}

    def halved(self, variables: Arrays) -> Arrays:
        return {**variables, "rounds": (variables["rounds"] + 1) // 2}

    def predict(self, member: Member, query: Query) -> np.ndarray:
        return query.by(lambda nodes: _estimates(member, *query[:3], nodes))

    def _choose(self, request: FitRequest, train: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
        """The paths that explain the training labels best, as many as there is room for."""
        data, kind = request.data, paths.kind_of(request.data.edges)
        walk, features = Walk.of(data, kind), data.dense_features()
        longest = request.candidate.settings["depth"] * (2 if data.node_types else 1)
        every, of_features, of_labels = walk.paths(longest), {}, {}
        for path in every:
            if len(path) <= request.candidate.settings["depth"]:
                rows = walk.carried(path, features)[train]
                of_features[path] = _most_telling(rows, truth)
            if self.reads_labels(request.candidate) and walk.can_carry_labels(path, train):
                rows = paths.shares(walk.labels(path, train, truth, train), truth.mean(axis=0))
                of_labels[path] = paths.gain(rows, truth), list(range(truth.shape[1] + 1))
        return {
            "kind": kind,
            "own": np.flatnonzero(np.ptp(features[train], axis=0)).tolist() or [0],
            "features": _best(of_features),
            "labels": [path for path, _ in _best(of_labels)],
        }


def _most_telling(rows: np.ndarray, truth: np.ndarray) -> tuple[float, list[int]]:
    """Its gain, and the columns that vary: those nearest to the labels, if there are many."""
    varying = np.flatnonzero(np.ptp(rows, axis=0) > 1e-6)
    standard = (rows[:, varying] - rows[:, varying].mean(axis=0)) / rows[:, varying].std(axis=0)
    strength = np.square(standard.T @ (truth - truth.mean(axis=0))).sum(axis=1)
    kept = np.sort(varying[np.argsort(-strength, kind="stable")[: _MOST_COLUMNS // 4]])
    return paths.gain(rows[:, kept], truth) if len(kept) else 0.0, kept.tolist()


def _best(found: dict[Path, tuple[float, list[int]]]) -> list[tuple[Path, list[int]]]:
    chosen, room = [], _MOST_COLUMNS
    for path in sorted(found, key=lambda path: -found[path][0]):
        if room > 0 and (columns := found[path][1]):
            chosen.append((path, columns))
            room -= len(columns)
    return chosen


def _inputs(
    choice: dict[str, Any], target: Target, data: Dataset, known: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """[these predicted nodes, columns]"""
    walk, features = Walk.of(data, choice["kind"]), data.dense_features()
    blocks = [features[np.ix_(nodes, choice["own"])]]
    blocks += [walk.carried_to(nodes, path, features, own) for path, own in choice["features"]]
    for path in choice["labels"]:
        sums = walk.labels(path, known, target.truth(data.labels[known]), nodes)
        # How much of a walk ends on a label grows with their number, unless it is measured by that.
        found = sums[:, -1:] * data.num_predicted / max(len(known), 1)
        blocks += [paths.shares(sums, np.full(target.num_classes, np.nan)), found.round(4)]
    return np.hstack(blocks, dtype=np.float32)


def _heads(target: Target, truth: np.ndarray) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """The objective and the labels of each booster."""
    if not target.objective.one_class_per_node:
        objective = "binary" if target.objective.has_classes else "regression"
        yield from (({"objective": objective}, column) for column in truth.T)
    elif target.num_classes == 2:
        yield {"objective": "binary"}, truth[:, 1]
    else:
        yield {"objective": "multiclass", "num_class": target.num_classes}, truth.argmax(axis=1)


@functools.lru_cache(_MOST_PARSED)
def _boosters(stored: bytes) -> list[Any]:
    import lightgbm

    return [lightgbm.Booster(model_str=text) for text in json.loads(stored)]


def _estimates(
    member: Member, target: Target, data: Dataset, known: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    inputs = _inputs(paths.loaded(member.variables["choice"]), target, data, known, nodes)
    options = {
        "num_iteration": int(member.variables["rounds"]),
        "raw_score": True,
        "num_threads": 1,
    }
    outputs = np.column_stack(
        [own.predict(inputs, **options) for own in _boosters(member.variables["trees"].item())]
    )
    outputs = np.pad(outputs, ((0, 0), (target.num_classes - outputs.shape[1], 0)))
    return target.estimates(outputs).astype(np.float32)


LEARNER = Boosting()
