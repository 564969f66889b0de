"""How long a candidate's epoch will take: a count of its work, scaled by the trials so far."""

import math
import statistics
from collections.abc import Sequence

from jgcn.data import matrices
from jgcn.data.dataset import held_features
from jgcn.prediction import forest
from jgcn.search.candidates import Candidate
from jgcn.search.problem import Problem
from jgcn.search.trial import Trial
from jgcn.sparse import SPARSE_BELOW

# Seconds on one core: of a product in a sparse and in a dense matrix, of a pass over a hidden unit,
# of a parameter's update, of an epoch with no work, of compiling a trial, and of a row in a tree.
_SPARSE, _DENSE, _UNIT, _UPDATE, _EPOCH, _START = 2e-10, 4e-11, 1.5e-9, 8e-9, 1e-3, 5.0
_TREE_PER_ROW = 5e-6
_COMPACT_COLUMNS = 140


class Costs:
    def __init__(self, problem: Problem) -> None:
        features, graph = held_features(problem.data), problem.data.graph
        self._nodes, self._entries = graph.num_nodes, graph.num_edges
        self._folds, self._labels = len(problem.folds), len(problem.folds[0].train)
        self._columns, self._classes = features.shape[1], problem.data.num_classes
        stored, cells = matrices.count_nonzero(features), math.prod(features.shape)
        self._reading = stored * _SPARSE if stored < SPARSE_BELOW * cells else cells * _DENSE

    def epoch(self, trial: Trial, trials: Sequence[Trial]) -> float:
        """The seconds of an epoch on every fold."""
        if trial.epochs:
            return trial.seconds / trial.epochs + 1e-6
        ratios = [
            other.seconds / other.epochs / self._work(other.candidate)
            for other in _compiled(trials)
            if not other.candidate.settings.get("smooth_alpha")
        ]
        return self._work(trial.candidate) * (statistics.median(ratios) if ratios else 1)

    def start(self, trials: Sequence[Trial]) -> float:
        """The seconds that a new trial takes besides its epochs."""
        latest = [trial.spent - trial.seconds for trial in _compiled(trials)][-5:]
        return statistics.median(latest) if latest else _START

    def _work(self, candidate: Candidate) -> float:
        if candidate.is_forest:
            return self._folds * (min(self._labels, forest.MOST_ROWS) * _TREE_PER_ROW + _EPOCH)
        settings, model = candidate.settings, candidate.model
        width, depth = settings.get("width", self._classes), settings["depth"]
        kernels = 1 + (model == "sage") + (settings.get("residual") == "linear")
        columns, reading = self._columns, self._reading
        if candidate.features == "compact":
            columns = min(columns + 10, _COMPACT_COLUMNS)
            reading = self._nodes * columns * _DENSE
        inner = 0 if model in ("appnp", "grand", "label_propagation") else kernels
        edges = self._entries * {"gat": 3, "mlp": 0}.get(model, 1)
        layer = edges * _SPARSE + self._nodes * (inner * width * _DENSE + _UNIT)
        first = 1 if settings.get("stem") else kernels
        head = self._nodes * self._classes * (width * _DENSE + 4 * _UNIT)
        passes = 7 if settings.get("consistency") else 4
        updates = width * (first * columns + inner * depth * width) * _UPDATE
        one = passes * (width * (first * reading + depth * layer) + head) + updates + _EPOCH
        return one * self._folds


def _compiled(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.epochs > 1 and not trial.candidate.is_forest]
