"""What a search may know of the data: its labels, their split, the metric, and what they show."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError, check_choice
from jgcn.data import Dataset, Split, edge_columns, leaks, relations, structure, target_mean, views
from jgcn.data.blocks import FeatureBlock, blanked, columns_of, edge_names, features_of, unkept
from jgcn.data.dataset import (
    GRAPH_OPTIONS,
    UNLABELLED,
    class_names,
    groups_of,
    quick_fingerprint,
    unlabelled,
)
from jgcn.data.splits import without_default_split
from jgcn.prediction import learners, paths, transforms
from jgcn.prediction.blend import Blend
from jgcn.prediction.intervals import Intervals
from jgcn.prediction.learner import Query
from jgcn.prediction.target import Target
from jgcn.prediction.transform import is_bag_of_words
from jgcn.results.run import short_hash
from jgcn.search import copies, forwards
from jgcn.search.candidates import BASELINES, LINEAR
from jgcn.search.folds import FEWEST_LABELS, Folds, make_folds
from jgcn.search.options import FitOptions
from jgcn.training import weighted_metrics
from jgcn.training.inference import Programs
from jgcn.training.objectives import RANKING_METRICS
from jgcn.training.objectives.base import objective_for
from jgcn.training.objectives.classification import Classification, positive_index

_BLOCKS, _FEW_UNLABELLED = 10, 30
_MOST_QUERY_NODES, _MOST_QUERY_CELLS = 20_000, 2**19
_NOTHING = np.zeros(0, np.int32)
_DOMINANT = 0.8  # Where one class has this share of the labels, accuracy says little.
_FEW_LABELS, _HOMOPHILOUS, _FEWEST_EDGES = 0.1, 0.3, 20
_MOST_EDGES, _MOST_EDGE_CELLS = 100_000, 5_000_000  # That the homophily is measured on.
_LARGE = 50_000  # Nodes.
KINDS = ("few labels", "homophilous", "heterophilous", "table")


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """The data without any label but the training and validation nodes'.

    Attributes:
        data: its splits are the folds: one, or several that share the same nodes out.
        test: the nodes that the data's split sets aside.
        query: the nodes to be predicted, or a sample of them, and `query_size` how many they are.
        seed: of the folds and of the trials.
        use_valid_labels: whether the final predictor may draw on the validation labels.
        positive: of two classes, the one that a ranking metric scores.
        kept_together: what the folds do not part, as `Folds` names it.
        is_stratified: whether they were made to have equal shares of the classes.
        columns: of the features.
        left_out: those of nodes or edges that `data` hides, since only labelled nodes have them.
        telling: those that give the label away, and stay.
    """

    data: Dataset
    test: np.ndarray
    query: np.ndarray
    query_size: int
    seed: int
    use_valid_labels: bool
    positive: int
    kept_together: tuple[str, ...]
    is_stratified: bool
    columns: list[FeatureBlock]
    left_out: list[FeatureBlock]
    telling: list[FeatureBlock]

    @classmethod
    def of(cls, dataset: Dataset, options: FitOptions) -> Problem:
        seed, use_valid_labels = options.first_seed, options.use_valid_labels
        train, valid, test = _given_split(dataset, seed)
        known, query = np.append(train, valid).astype(np.int32), _to_predict(dataset, test)
        blank = np.nan if dataset.task == "regression" else UNLABELLED
        labels = np.full_like(dataset.labels, blank)
        labels[known] = dataset.labels[known]

        # Loading has looked for late columns, but the labels may have been changed since.
        features, kept = dataset.features, dataset.encoding.get("keep_columns", ())
        columns = columns_of(dataset.blocks)
        unknown = query if len(unlabelled(dataset)) else _NOTHING
        late = leaks.late_columns(
            features, labels, known, unknown, unkept(columns, kept), spare_none=not len(test)
        )
        late += edge_columns.late(dataset.edges, labels, known, unknown, kept)
        of_graph = {
            name: dataset.encoding[name] for name in GRAPH_OPTIONS if name in dataset.encoding
        }
        data = dataclasses.replace(dataset, labels=labels, encoding=of_graph, notes=())
        data = _without(data, late)
        staying = [column for column in columns if column not in late]

        asked = query[: max(_MOST_QUERY_CELLS // data.num_classes, _MOST_QUERY_NODES // 10)][
            :_MOST_QUERY_NODES
        ]
        is_forward = data.is_split_by_time or forwards.are_newest(data, train, query)
        if len(valid):
            by_time = ("time",) if data.is_split_by_time else ()
            found = Folds([Split(train, valid, _NOTHING)], data.groups, by_time)
        elif is_forward and (split := forwards.split(data, train)):
            found = Folds([split], data.groups, ("time",))
            data = dataclasses.replace(data, is_split_by_time=True)
        else:
            found = make_folds(data, columns, train, asked, seed, use_valid_labels)
        data = dataclasses.replace(
            data, splits=tuple(found.splits), groups=found.groups, default_splits=()
        )
        objective, metric = objective_for(data.task), options.metric or _metric(data)
        check_choice(f"metric for {data.task}", metric, objective.metrics)
        usual = {"metric": metric, "threshold": "half", "class_weight": "none"}
        objective.checked(usual | {"positive_class": options.positive_class}, data)
        has_two = (data.task, data.num_classes) == ("classification", 2)
        return cls(
            data=dataclasses.replace(data, metric=metric),
            test=test,
            query=asked,
            query_size=len(query),
            seed=seed,
            use_valid_labels=use_valid_labels,
            positive=positive_index(data, options.positive_class) if has_two else 1,
            kept_together=found.kept_together,
            is_stratified=data.task == "classification"
            and not len(valid)
            and set(found.kept_together) <= {"copies"},
            columns=columns,
            left_out=late,
            telling=leaks.telling_columns(data.features, labels, known, staying)
            + edge_columns.telling(data.edges, labels, known),
        )

    def without_telling(self) -> Problem:
        """The same folds, without the columns that give the label away."""
        data, left_out = _without(self.data, self.telling), [*self.left_out, *self.telling]
        return dataclasses.replace(self, data=data, left_out=left_out, telling=[])

    @functools.cached_property
    def fingerprint(self) -> str:
        return quick_fingerprint(self.data)

    @functools.cached_property
    def edge_fingerprint(self) -> str:
        """Of what the edges hold beyond P, and of the ids that name items. "" if there is none."""
        data, edges = self.data, self.data.edges
        if not (
            relations.finest(edges) or edges.plan or edges.times is not None or data.node_types
        ):
            return ""
        ids, times = (None if own is None else own.tolist() for own in (data.node_ids, data.times))
        return short_hash([relations.fingerprint(edges), str(ids), str(times)])

    @functools.cached_property
    def relations(self) -> str:
        """The setting of that name, for a network that keeps them apart."""
        return paths.kind_of(self.data.edges)

    @functools.cached_property
    def baselines(self) -> list[str]:
        """Those that suit it."""
        needy = {name for name in learners.NAMES if learners.learner(name).needs_more_than_p}
        return [
            n for n, own in BASELINES.items() if self.edge_fingerprint or own.model not in needy
        ]

    @property
    def is_large(self) -> bool:
        """Whether some baselines may take minutes, and a full batch seconds."""
        return self.data.graph.num_nodes >= _LARGE

    @property
    def first_baselines(self) -> list[str]:
        """Those that are trained whatever the budget."""
        return [LINEAR] if self.is_large else self.baselines

    @property
    def identity(self) -> str:
        """The same for the commands that resume one search."""
        return "-".join(filter(None, [self.identity_by_p, self.edge_fingerprint]))

    @property
    def identity_by_p(self) -> str:
        """That of the same problem, were P all that is known of the edges."""
        parts = [self.fingerprint, self.data.metric, self.seed]
        is_first_class = self.data.metric == "average_precision" and self.positive == 0
        return short_hash([*parts, "first class"] if is_first_class else parts)

    @property
    def folds(self) -> Sequence[Split]:
        return self.data.splits

    @functools.cached_property
    def held_out(self) -> np.ndarray:
        """The validation nodes of one fold after another."""
        return np.concatenate([fold.valid for fold in self.folds])

    @functools.cached_property
    def blocks(self) -> np.ndarray:
        """[held-out nodes]. Each block is judged by choices that the others made."""
        distinct, ranks = np.unique(groups_of(self.data, self.held_out), return_inverse=True)
        return np.random.default_rng(0).permutation(len(distinct))[ranks] % _BLOCKS

    @functools.cached_property
    def adjacency(self) -> scipy.sparse.csr_array:
        """Under a split by time, the held-out nodes have the neighbours that they had then."""
        whole = structure.adjacency_of(self.data)
        if not self.data.is_split_by_time:
            return whole
        then, now = views.view(self.data, 1), whole.tocoo()
        old = structure.simple_adjacency(then.data.graph).tocoo()
        parts = [np.stack([now.row, now.col]), then.nodes[np.stack([old.row, old.col])]]
        ends = np.hstack([e[:, np.isin(e[0], self.held_out) == k] for k, e in enumerate(parts)])
        return scipy.sparse.csr_array(
            (np.ones(ends.shape[1], np.float32), tuple(ends)), whole.shape
        )

    @functools.cached_property
    def twin_keys(self) -> list[np.ndarray]:
        return copies.twin_keys(self.data.features, self.adjacency)

    @property
    def settings(self) -> dict[str, Any]:
        """Those that every trial's runs have."""
        if self.data.metric == "average_precision" and self.positive_class:
            return {"positive_class": self.positive_class}
        # The squared errors of a logarithmic fit, in the target's units, are those of few nodes.
        is_heavy = target_mean.is_wanted(self.target.scale, self.data.metric)
        return {"select": "valid_loss"} if is_heavy else {}

    @property
    def positive_class(self) -> str | None:
        """The class that the metric scores, if it scores one."""
        data = self.data
        has_two = (data.task, data.num_classes) == ("classification", 2)
        return (
            class_names(data)[self.positive] if has_two and data.metric in RANKING_METRICS else None
        )

    def predictions(self, estimates: np.ndarray, blend: Blend | None = None) -> np.ndarray:
        """What the metric scores: values in the target's units, or logits."""
        if scale := self.target.scale:
            return (blend.intervals if blend else Intervals()).values(scale, estimates)
        outputs = self.target.outputs(estimates)
        return outputs + blend.offsets if blend and self.data.metric.endswith("f1") else outputs

    def scores(
        self,
        predictions: np.ndarray,
        nodes: np.ndarray,
        weights: np.ndarray | None = None,
        metric: str | None = None,
    ) -> np.ndarray:
        """Of these nodes' predictions, under each row of the weights."""
        weights = np.ones((1, len(nodes))) if weights is None else weights
        labels, metric = self.data.labels[nodes], metric or self.data.metric
        return weighted_metrics.scores(metric, predictions, labels, weights, self.positive)

    def held_out_rows(
        self, by_fold: Sequence[np.ndarray], folds: Sequence[Split] | None = None
    ) -> np.ndarray:
        """From each fold's estimates of all nodes. Other `folds` hold the same nodes out."""
        if len(by_fold) == 1:
            return by_fold[0][self.held_out]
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
        if len(valid) < max(len(train), FEWEST_LABELS) or self.data.is_split_by_time:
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
        return Target.of(data.task, data.num_classes, scale)

    @functools.cached_property
    def programs(self) -> Programs:
        """Those that apply its members. A large graph is not copied to be padded."""
        return Programs(pads=not self.is_large)

    def asking(self, known: np.ndarray) -> Query:
        """For the estimates of all nodes, from the labels of these."""
        return Query(self.target, self.data, known, self.programs)

    def prior(self, fold: int = 0) -> np.ndarray:
        return self.target.prior(self.data.labels[self.folds[fold].train])

    @functools.cached_property
    def transforms(self) -> list[str]:
        """Those that make sense for its features."""
        return [name for name in transforms.NAMES if transforms.transform(name).suits(self.data)]

    @functools.cached_property
    def kind(self) -> str:
        """One of `KINDS`, each of which has its own order of the portfolio."""
        has_features = self.data.features.shape[1] > 0
        has_few = len(self.folds[0].train) < _FEW_LABELS * self.data.graph.num_nodes
        if has_few and self.is_homophilous and has_features:
            return "few labels"
        if not is_bag_of_words(self.data.features):
            return "table"
        return "homophilous" if self.is_homophilous else "heterophilous"

    @property
    def is_homophilous(self) -> bool:
        """Most graphs are, if the labels cannot say."""
        return not self.homophily < _HOMOPHILOUS

    @functools.cached_property
    def homophily(self) -> float:
        """The correlation of the labels at an edge's ends. For classes, the adjusted homophily."""
        data = views.view(self.data, 1).data
        ends = np.stack([data.graph.senders, data.graph.receivers])
        ends = ends[:, data.is_labelled[ends].all(axis=0) & (ends[0] != ends[1])]
        if ends.shape[1] < _FEWEST_EDGES:
            return math.nan
        most = min(_MOST_EDGES, _MOST_EDGE_CELLS // data.num_classes + 1)
        ends = ends[:, :: ends.shape[1] // most + 1]
        values = self.target.truth(data.labels[ends.ravel()])
        first, second = np.split(values - values.mean(axis=0), 2)
        spread = (np.square(first).sum() + np.square(second).sum()) / 2
        return float((first * second).sum() / spread) if spread else math.nan


def _without(data: Dataset, columns: list[FeatureBlock]) -> Dataset:
    features = blanked(data.features, features_of(columns))
    edges = data.edges.without(edge_names(columns))
    return dataclasses.replace(data, features=features, edges=edges)


def _given_split(dataset: Dataset, seed: int) -> Split:
    """The data's or the user's, or else all labels for training."""
    splits, labelled = without_default_split(dataset).splits, dataset.is_labelled
    if not splits:
        return Split(np.flatnonzero(labelled), _NOTHING, _NOTHING)
    parts = (np.asarray(part) for part in splits[seed % len(splits)])
    nodes = [np.flatnonzero(p) if p.dtype == bool else p.astype(np.int32) for p in parts]
    if len(np.unique(np.concatenate(nodes))) < sum(map(len, nodes)):
        raise InputError(f"The parts of {dataset.name}'s split overlap. Give each node one part.")
    return Split(*(own[labelled[own]] for own in nodes))


def _to_predict(dataset: Dataset, test: np.ndarray) -> np.ndarray:
    """The unlabelled nodes. If they are few, the test nodes join them. In a random order."""
    nodes = unlabelled(dataset)
    nodes = nodes if len(nodes) >= _FEW_UNLABELLED else np.union1d(nodes, test)
    return np.random.default_rng(0).permutation(nodes)


def _metric(data: Dataset) -> str:
    """The data's own, unless always giving one class would score well, or sums would be wrong."""
    if data.task == "regression":  # Loading gives heavy tails MAE, which the median would suit.
        return data.metric if data.metric == "rmse" else "r2"
    if data.task == "classification":
        return Classification().metric_for(data, _DOMINANT)
    return data.metric
