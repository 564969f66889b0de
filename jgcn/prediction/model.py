"""What a `Predictor` asks of its model: a fit's `Ensemble`, or a sweep's `SweepRuns`."""

from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from jgcn.data import Dataset
from jgcn.prediction.training_data import TrainingData


class Threshold(NamedTuple):
    """The class of this index is chosen where its probability is at least so high."""

    position: int
    probability: float

    def answers(self, probabilities: np.ndarray) -> np.ndarray:
        """Elsewhere it is the likeliest of the others."""
        others = np.where(np.arange(probabilities.shape[1]) == self.position, -1, probabilities)
        is_chosen = probabilities[:, self.position] >= self.probability
        return np.where(is_chosen, self.position, others.argmax(axis=1))


class Request(NamedTuple):
    """For a table. `nodes` are positions, and None asks for all of the predicted type."""

    nodes: np.ndarray | None = None
    coverage: float | None = None
    threshold: Threshold | None = None


class Applied(Protocol):
    """A model on one graph.

    Attributes:
        known: the nodes whose labels it reads.
    """

    data: Dataset
    known: np.ndarray

    def table(self, request: Request) -> pd.DataFrame: ...

    def values(self, nodes: np.ndarray) -> np.ndarray:
        """[nodes, outputs] of probabilities, or of values in the target's units."""

    def on(self, data: Dataset, known: np.ndarray) -> "Applied":
        """The same on a graph that was made from its own."""


class Model(Protocol):
    """`is_own` marks the graph of training."""

    @property
    def title(self) -> str: ...

    @property
    def task(self) -> str: ...

    @property
    def is_float64(self) -> bool: ...

    def applied(self, training: TrainingData, data: Dataset, is_own: bool) -> Applied:
        """What it returns does not hold `data` itself."""

    def kept_table(self, training: TrainingData, request: Request) -> pd.DataFrame | None:
        """That of the graph of training, if it can be had without that graph."""

    def embeddings(self, data: Dataset, is_own: bool) -> np.ndarray: ...
