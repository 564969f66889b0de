"""An objective per kind of task, each in a file named as `Dataset.task` names it.

The metrics are listed here, without JAX, since flags and tables need their names and directions.
"""

import importlib
from collections.abc import Iterable
from typing import Any, NamedTuple


class Metric(NamedTuple):
    title: str
    higher_is_better: bool = True

    @property
    def sign(self) -> int:
        """A score times this is higher for the better model."""
        return 1 if self.higher_is_better else -1

    def best(self, scores: Iterable[float]) -> float:
        return (max if self.higher_is_better else min)(scores)


METRICS = {
    "accuracy": Metric("accuracy"),
    "macro_f1": Metric("macro-F1"),
    "roc_auc": Metric("ROC-AUC"),
    "average_precision": Metric("average precision"),
}


def load(task: str) -> Any:
    return importlib.import_module(f"{__name__}.{task}").OBJECTIVE
