"""The features as they were loaded."""

from jgcn.data import Dataset, matrices
from jgcn.prediction.transform import Arrays, OfWords


class Given(OfWords):
    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        return data.features


TRANSFORM = Given()
