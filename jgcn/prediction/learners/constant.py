"""The estimate that is the same for every node: the classes' shares, or the mean."""

import numpy as np

from jgcn.prediction.learner import Learner, Member, Query


class Constant(Learner):
    """It takes no trial, since every ensemble may draw on it."""

    def predict(self, member: Member, query: Query) -> np.ndarray:
        return query.by(lambda nodes: np.tile(member.variables["estimate"], (len(nodes), 1)))


def member_of(estimate: np.ndarray) -> Member:
    return Member({"model": "constant"}, "given", None, {"estimate": estimate})


LEARNER = Constant()
