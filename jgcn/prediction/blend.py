"""`Blend`: the weights with which an ensemble's members are averaged, smoothed and calibrated."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgcn.data import Dataset
from jgcn.data.matrices import row_ranges
from jgcn.distributed import memory
from jgcn.prediction.conformal import Residuals
from jgcn.prediction.intervals import Intervals
from jgcn.prediction.target import Target
from jgcn.training import compiling, methods
from jgcn.training.config import TrainConfig
from jgcn.training.objectives.base import Subset, objective_for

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

    def combine(
        self,
        target: Target,
        estimates: Callable[[str], np.ndarray],
        data: Dataset,
        known: np.ndarray,
    ) -> np.ndarray:
        """`estimates` gives a source's."""
        mean = weighted_mean(target, self.parts, [estimates(part.source) for part in self.parts])
        each = [smoothed(target, mean, data, known, *part.source) for part in self.smoothing]
        return target.tempered(weighted_mean(target, self.smoothing, each), self.temperature)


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


def smoothed(
    target: Target,
    estimates: np.ndarray,
    data: Dataset,
    known: np.ndarray,
    correct: float,
    smooth: float,
) -> np.ndarray:
    """After Correct & Smooth from the labels of the nodes `known`."""
    if not correct and not smooth:
        return estimates
    config = TrainConfig.of({"correct_alpha": correct, "smooth_alpha": smooth}, np.float32)
    present = np.bincount(known, minlength=len(estimates)) > 0
    labels = Subset(None, target.objective.targets(data.labels, target.scale), present)
    smooth_all, arguments = _smoother(target.task), (data.graph, target.outputs(estimates), labels)
    outputs = memory.wherever_it_fits(lambda: np.asarray(smooth_all(config, *arguments)))
    return target.estimates(outputs)


@functools.cache
def _smoother(task: str) -> Any:
    def smooth(config: TrainConfig, graph: Any, outputs: Any, labels: Subset) -> Any:
        nodes, classes = outputs.shape
        known = methods.known_labels(objective_for(task), labels, nodes, classes, outputs.dtype)
        return methods.correct_and_smooth(objective_for(task), config, graph, outputs, known)

    return compiling.for_few_calls(smooth)
