"""An objective per kind of task, each in a file named as `Dataset.task` names it.

The metrics are listed here, without JAX, since flags and tables need their names and directions.
"""

import importlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Metric(NamedTuple):
    """`higher_is_better` marks shares, which are shown in percent. The others are errors."""

    title: str
    higher_is_better: bool = True

    @property
    def factor(self) -> int:
        return 100 if self.higher_is_better else 1

    @property
    def label(self) -> str:
        """For an axis."""
        return self.title + " (%)" * self.higher_is_better

    def text(self, score: float) -> str:
        if self.higher_is_better:
            return f"{100 * score:.2f}"
        return f"{score:.0f}" if 1e3 <= score < 1e9 else f"{score:.4g}"

    @property
    def sign(self) -> int:
        """A score times this is higher for the better model."""
        return 1 if self.higher_is_better else -1

    def of_class(self, names: Sequence[str]) -> "Metric":
        """With the positive class in its title, if there is one."""
        if not names:
            return self
        return self._replace(title=f"{self.title} for {' or '.join(map(repr, names))}")

    def best(self, scores: Iterable[float]) -> float:
        return (max if self.higher_is_better else min)(scores)


HITS = {f"hits@{k}": k for k in (1, 3, 10, 20, 50, 100)}
LINK_METRICS = ("mrr", *HITS)  # Of each edge among the negatives.
METRICS = {
    "accuracy": Metric("accuracy"),
    "macro_f1": Metric("macro-F1"),
    "micro_f1": Metric("micro-F1"),
    "roc_auc": Metric("ROC-AUC"),
    "average_precision": Metric("average precision"),
    "mrr": Metric("MRR"),
    **{name: Metric(name.capitalize()) for name in HITS},
    "r2": Metric("R²"),
    "rmse": Metric("RMSE", higher_is_better=False),
    "mae": Metric("MAE", higher_is_better=False),
}
RANKING_METRICS: tuple[str, ...] = (
    "roc_auc",
    "average_precision",
)  # They judge an order of the nodes.


def load(task: str) -> Any:
    return importlib.import_module(f"{__name__}.{task}").OBJECTIVE
