"""log(1 + |x|) times each column's inverse document frequency, in rows of length 1."""

import numpy as np
import scipy.sparse

from jgcn.data import Dataset, matrices
from jgcn.prediction.transform import Arrays, OfWords


class TfIdf(OfWords):
    def fit(self, data: Dataset) -> Arrays:
        nodes, width = data.features.shape
        counts = np.bincount(_words(data).indices, minlength=width)
        return {"idf": np.log((1 + nodes) / (1 + counts)) + 1}

    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        from sklearn.preprocessing import normalize

        words = _words(data)
        words.data = np.sign(words.data) * np.log1p(abs(words.data)) * arrays["idf"][words.indices]
        return scipy.sparse.csr_array(normalize(words), dtype=np.float32)


def _words(data: Dataset) -> scipy.sparse.csr_array:
    return matrices.canonical(scipy.sparse.csr_array(data.features), np.float32)


TRANSFORM = TfIdf()
