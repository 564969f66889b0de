"""The estimate that is the same for every node: the classes' shares, or the mean."""

from typing import Any

import numpy as np

from jgcn.data import Dataset
from jgcn.prediction.learner import Learner, Member
from jgcn.prediction.target import Target


class Constant(Learner):
    """It takes no trial, since every ensemble may draw on it."""

    def predict(
        self,
        member: Member,
        target: Target,
        data: Dataset,
        known: np.ndarray,
        cache: dict[Any, Any],
    ) -> np.ndarray:
        return np.tile(member.variables["estimate"], (data.graph.num_nodes, 1))


def member_of(estimate: np.ndarray) -> Member:
    return Member({"model": "constant"}, "given", None, {"estimate": estimate})


LEARNER = Constant()
