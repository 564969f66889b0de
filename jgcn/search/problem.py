"""What a search may know of the data: its labels, their split, the metric, and what they show."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from jgcn.data import Dataset, Split
from jgcn.data.dataset import UNLABELLED, held_features, quick_fingerprint, replaced
from jgcn.data.splits import shuffled_classes, stratified, without_default_split
from jgcn.errors import InputError, check_choice
from jgcn.prediction.preprocessing import is_bag_of_words, suitable
from jgcn.prediction.target import Target
from jgcn.training.objectives.base import objective_for

_FOLDS, _MOST_NODES_FOR_FOLDS = 5, 4000
_VALID_SHARE, _FEWEST_LABELS = 0.2, 5
_DOMINANT = 0.8  # Where one class has this share of the labels, accuracy says little.
_FEW_LABELS, _HOMOPHILOUS, _FEWEST_EDGES = 0.1, 0.3, 20
KINDS = ("few labels", "homophilous", "heterophilous", "table")


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """The data without any label but the training and validation nodes'.

    Attributes:
        data: its splits are the folds: one, or several that share the same nodes out.
        test: the nodes that the data's split sets aside.
        seed: of the folds and of the trials.
        use_valid_labels: whether the final predictor may draw on the validation labels.
    """

    data: Dataset
    test: np.ndarray
    seed: int
    use_valid_labels: bool

    @classmethod
    def of(cls, dataset: Dataset, metric: str | None, seed: int, use_valid_labels: bool) -> Problem:
        folds, test = _folds(dataset, seed, use_valid_labels)
        known = np.concatenate(folds[0][:2])
        labels = np.full_like(
            dataset.labels, np.nan if dataset.task == "regression" else UNLABELLED
        )
        labels[known] = dataset.labels[known]
        data = replaced(dataset, labels=labels, splits=tuple(folds), encoding={}, notes=())
        objective, metric = objective_for(data.task), metric or _metric(data)
        check_choice(f"metric for {data.task}", metric, objective.metrics)
        usual = {"metric": metric, "threshold": "half", "class_weight": "none"}
        objective.checked(usual, data)
        return cls(replaced(data, metric=metric), test, seed, use_valid_labels)

    @functools.cached_property
    def fingerprint(self) -> str:
        return quick_fingerprint(self.data)

    @property
    def folds(self) -> Sequence[Split]:
        return self.data.splits

    @functools.cached_property
    def held_out(self) -> np.ndarray:
        """The validation nodes of one fold after another."""
        return np.concatenate([fold.valid for fold in self.folds])

    def held_out_rows(
        self, by_fold: Sequence[np.ndarray], folds: Sequence[Split] | None = None
    ) -> np.ndarray:
        """From each fold's estimates of all nodes. Other `folds` hold the same nodes out."""
        rows = np.empty_like(by_fold[0], order="C")
        for own, fold in zip(by_fold, folds or self.folds, strict=True):
            rows[fold.valid] = own[fold.valid]
        return rows[self.held_out]

    @functools.cached_property
    def refit_folds(self) -> Sequence[Split]:
        """What the members are trained on again, in the end.

        Twice the labels make a model so much better that its calibration no longer holds. Then
        each of two refits takes half of the validation nodes, and is judged on the others.
        """
        train, valid, nothing = self.folds[0]
        if not self.use_valid_labels or len(self.folds) > 1:
            return ()
        if len(valid) < max(len(train), _FEWEST_LABELS):
            return (Split(np.union1d(train, valid), nothing, nothing),)
        first, second = np.array_split(np.random.default_rng(self.seed).permutation(valid), 2)
        pairs = (first, second), (second, first)
        return [Split(np.union1d(train, taken), left, nothing) for taken, left in pairs]

    @property
    def known(self) -> np.ndarray:
        """The nodes whose labels the final predictor draws on."""
        first = self.folds[0]
        return np.concatenate(first[:2]) if self.use_valid_labels else first.train

    @functools.cached_property
    def target(self) -> Target:
        data = self.data
        scale = objective_for(data.task).target_scale(data.labels[self.folds[0].train])
        return Target(data.task, data.num_classes, scale)

    def prior(self, fold: int = 0) -> np.ndarray:
        """The estimate that is blind to the nodes. No class gets a probability of 0."""
        truth = self.target.truth(self.data.labels[self.folds[fold].train])
        if self.target.scale:
            return truth.mean(axis=0)
        outcomes = truth.shape[1] if self.target.objective.one_class_per_node else 2
        return (truth.sum(axis=0) + np.float32(1 / outcomes)) / (len(truth) + 1)

    @functools.cached_property
    def forms(self) -> tuple[str, ...]:
        return suitable(held_features(self.data))

    @functools.cached_property
    def kind(self) -> str:
        """One of `KINDS`, each of which has its own order of the portfolio."""
        is_homophilous = not self.homophily < _HOMOPHILOUS  # Most graphs are, if labels cannot say.
        has_features = held_features(self.data).shape[1] > 0
        has_few = len(self.folds[0].train) < _FEW_LABELS * self.data.graph.num_nodes
        if has_few and is_homophilous and has_features:
            return "few labels"
        if not is_bag_of_words(held_features(self.data)):
            return "table"
        return "homophilous" if is_homophilous else "heterophilous"

    @functools.cached_property
    def homophily(self) -> float:
        """The correlation of the labels at an edge's ends. For classes, the adjusted homophily."""
        data, graph = self.data, self.data.graph
        ends = np.stack([graph.senders, graph.receivers])
        ends = ends[:, data.is_labelled[ends].all(axis=0) & (ends[0] != ends[1])]
        if ends.shape[1] < _FEWEST_EDGES:
            return math.nan
        ends = ends[:, :: ends.shape[1] // 100_000 + 1]
        values = self.target.truth(data.labels[ends.ravel()])
        first, second = np.split(values - values.mean(axis=0), 2)
        spread = (np.square(first).sum() + np.square(second).sum()) / 2
        return float((first * second).sum() / spread) if spread else math.nan


def _folds(dataset: Dataset, seed: int, use_valid_labels: bool) -> tuple[list[Split], np.ndarray]:
    nothing, rng = np.zeros(0, np.int32), np.random.default_rng(seed)
    if without_default_split(dataset).splits:
        train, valid, test = dataset.splits[seed % len(dataset.splits)]
        if len(valid):
            return [Split(train, valid, nothing)], test
    else:
        train, test = np.flatnonzero(dataset.is_labelled), nothing
    if len(train) < _FEWEST_LABELS:
        raise InputError(
            f"{dataset.name} has {len(train)} labelled nodes to learn from, and fit needs "
            f"{_FEWEST_LABELS}. Label more."
        )
    has_classes = dataset.task == "classification"
    classes = dataset.labels if has_classes else np.zeros(len(dataset.labels), int)
    if use_valid_labels and dataset.graph.num_nodes <= _MOST_NODES_FOR_FOLDS:
        # Each fold gets two nodes or more, and every class that is not rare.
        sizes = np.sort(np.bincount(classes[train]))
        count = min(_FOLDS, len(train) // 2, max(sizes[-2:][0], 2))
        nodes = np.concatenate(shuffled_classes(train, classes, rng)).astype(np.int32)
        parts = [np.sort(nodes[k::count]) for k in range(count)]
        return [Split(np.setdiff1d(nodes, part), part, nothing) for part in parts], test
    train, valid, _ = stratified(train, classes, (1 - _VALID_SHARE, _VALID_SHARE, 0), rng)
    if not len(valid):
        raise InputError(f"No class of {dataset.name} has two labelled nodes. Label more.")
    return [Split(train.astype(np.int32), valid.astype(np.int32), nothing)], test


def _metric(data: Dataset) -> str:
    """The data's own, unless that is accuracy and always giving one class would score well."""
    if data.metric != "accuracy" or data.task != "classification":
        return data.metric
    sizes = np.bincount(data.labels[data.is_labelled], minlength=data.num_classes)
    if sizes.max() < _DOMINANT * sizes.sum():
        return "accuracy"
    has_both = all(np.ptp(data.labels[fold.valid]) for fold in data.splits)
    return "roc_auc" if data.num_classes == 2 and has_both else "macro_f1"
