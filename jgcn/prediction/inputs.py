"""`Inputs`: a graph with the features that each of an ensemble's members takes."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from jgcn.data import Dataset
from jgcn.prediction.blend import Blend
from jgcn.prediction.learner import Member, Query
from jgcn.prediction.learners import learner
from jgcn.prediction.transform import Arrays
from jgcn.prediction.transforms import transform


class Inputs:
    """`transforms` holds what each has learned. Each is applied once, when it is first needed."""

    def __init__(self, data: Dataset, transforms: Mapping[str, Arrays]) -> None:
        self.data, self._transforms = data, transforms
        self._transformed: dict[str, Dataset] = {}

    def of(self, name: str) -> Dataset:
        if name not in self._transformed:
            features = transform(name).apply(self._transforms.get(name, {}), self.data)
            self._transformed[name] = dataclasses.replace(self.data, features=features)
        return self._transformed[name]

    def on(self, data: Dataset) -> Inputs:
        """Those of other data, which are these if it has the same features and edges."""
        is_same = data.features is self.data.features and data.edges is self.data.edges
        return self if is_same else Inputs(data, self._transforms)

    def estimates(self, blend: Blend, members: Mapping[str, Member], query: Query) -> np.ndarray:
        """The labels are those of the query's data."""

        def of_member(source: str, nodes: np.ndarray | None) -> np.ndarray:
            member = members[source]
            data = self.of(member.features)
            if data.labels is not query.data.labels:
                data = dataclasses.replace(data, labels=query.data.labels)
            own = query._replace(data=data, nodes=nodes)
            return learner(member.record["model"]).predict(member, own)

        return blend.combine(query, of_member)
