"""Each type of node's own features as TF-IDF or as quantiles, in columns of its own."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from jgcn.data import Dataset, matrices, node_types
from jgcn.prediction.transform import Arrays, Composite, Transform
from jgcn.prediction.transforms.compact import Compact


@dataclasses.dataclass(frozen=True)
class ByType(Composite):
    """Fits `inner` to each type's nodes and features. One that has none gets no columns."""

    inner: Transform

    def fit_apply(self, data: Dataset) -> tuple[Arrays, matrices.Matrix]:
        arrays, found = dict[str, np.ndarray](), []
        for index, part in enumerate(_parts(data)):
            features = part.features[:, :0]
            if part.features.shape[0] > 1 and matrices.count_nonzero(part.features):
                own, features = self.inner.fit_apply(part)
                arrays |= {f"type {index}/{name}": array for name, array in own.items()}
            found.append(features)
        return arrays | {"widths": np.array([own.shape[1] for own in found])}, _joined(found)

    def apply(self, arrays: Arrays, data: Dataset) -> matrices.Matrix:
        found = []
        for index, (part, width) in enumerate(zip(_parts(data), arrays["widths"], strict=True)):
            start, count = f"type {index}/", part.features.shape[0]
            own = {k.removeprefix(start): a for k, a in arrays.items() if k.startswith(start)}
            blank = np.zeros((count, width), np.float32)
            found.append(self.inner.apply(own, part) if width and count else blank)
        return _joined(found)


def _parts(data: Dataset) -> Iterator[Dataset]:
    """Only their features are those of one type."""
    for _, nodes, features in data.node_types:
        own = data.features[nodes.start : nodes.stop, features.start : features.stop]
        is_full = matrices.count_nonzero(own) > own.shape[0] * own.shape[1] / 2
        own = own.toarray() if is_full and not isinstance(own, np.ndarray) else own
        yield dataclasses.replace(data, features=own)
    if not data.node_types:
        yield data


def _joined(parts: list[matrices.Matrix]) -> matrices.Matrix:
    return node_types.joined(dict(zip(map(str, range(len(parts))), parts, strict=True)))[0]


TRANSFORM = ByType(Compact(components=None, has_structure=False))
