"""`Blend`: the weights with which an ensemble's members are averaged, smoothed and calibrated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgcn.data.matrices import row_ranges
from jgcn.distributed import memory
from jgcn.graph.padding import longer
from jgcn.prediction.conformal import Residuals
from jgcn.prediction.intervals import Intervals
from jgcn.prediction.learner import Query
from jgcn.prediction.target import Target
from jgcn.training import methods
from jgcn.training.config import TrainConfig
from jgcn.training.objectives.base import Subset

PRIOR = "prior"  # The id of the constant member.
NO_SMOOTHING = (0.0, 0.0)


class Part(NamedTuple):
    """A term of a weighted mean: what gives its estimates, and the temperature that they get."""

    source: Any
    weight: float
    temperature: float


class Blend(NamedTuple):
    """From the members' estimates to calibrated ones, and to answers.

    Attributes:
        parts: each source is a member's id.
        smoothing: a second mean, over the first. Each source is Correct & Smooth's two α.
        temperature: of the result.
        offsets: [classes]. Are added to the log-probabilities when a class is chosen.
        residuals: of held-out nodes, for conformal sets and intervals.
        intervals: for a regression.
    """

    parts: Sequence[Part]
    smoothing: Sequence[Part]
    temperature: float
    offsets: np.ndarray
    residuals: Residuals
    intervals: Intervals

    @property
    def is_smoothed(self) -> bool:
        return any(any(part.source) for part in self.smoothing)

    def combine(
        self, query: Query, estimates: Callable[[str, np.ndarray | None], np.ndarray]
    ) -> np.ndarray:
        """`estimates` gives a source's, of some nodes or all. Smoothing draws on all."""
        target, nodes = query.target, None if self.is_smoothed else query.nodes
        mean = weighted_mean(target, self.parts, [estimates(p.source, nodes) for p in self.parts])
        if self.is_smoothed:
            each = [smoothed(query, mean, *part.source)[query.rows] for part in self.smoothing]
            mean = weighted_mean(target, self.smoothing, each)
        else:
            mean = weighted_mean(target, self.smoothing, [mean] * len(self.smoothing))
        return target.tempered(mean, self.temperature)


def weighted_mean(
    target: Target, parts: Sequence[Part], estimates: Sequence[np.ndarray]
) -> np.ndarray:
    if [part[1:] for part in parts] == [(1, 1)]:
        return np.asarray(estimates[0], np.float32)
    total = np.zeros(estimates[0].shape, np.float32)
    for part, own in zip(parts, estimates, strict=True):
        for rows in row_ranges(total):
            total[rows] += np.float32(part.weight) * target.tempered(own[rows], part.temperature)
    return total


def smoothed(query: Query, estimates: np.ndarray, correct: float, smooth: float) -> np.ndarray:
    """All nodes' estimates after Correct & Smooth, from the labels that the query knows."""
    target, data, known, programs, _ = query
    if not correct and not smooth:
        return estimates
    config = TrainConfig.of({"correct_alpha": correct, "smooth_alpha": smooth}, np.float32)
    graph, objective = programs.graph(data), target.objective
    present = np.bincount(known, minlength=graph.num_nodes) > 0
    labels = longer(objective.targets(data.labels, target.scale), graph.num_nodes)
    arguments = graph, longer(target.outputs(estimates), len(labels)), Subset(None, labels, present)

    def function(config: TrainConfig, graph: Any, outputs: Any, labels: Subset) -> Any:
        known = methods.known_labels(
            objective, labels, len(outputs), outputs.shape[1], outputs.dtype
        )
        return methods.correct_and_smooth(objective, config, graph, outputs, known)

    program = programs.compiled("smoothing", function)
    outputs = memory.wherever_it_fits(lambda: np.asarray(program(config, *arguments)))
    return target.estimates(outputs[: len(estimates)])
