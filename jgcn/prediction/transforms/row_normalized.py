"""Each row divided by the sum of its absolute values."""

from jgcn.data import Dataset, matrices
from jgcn.prediction.transform import Arrays, OfWords


class RowNormalized(OfWords):
    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        return matrices.row_normalized(data.features)


TRANSFORM = RowNormalized()
