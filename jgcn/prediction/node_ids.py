"""Between a user's ids and the nodes' positions."""

import difflib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import Dataset
from jgcn.data.examples import Graphs
from jgcn.data.labels import as_text

_MOST_COMPARED = 20_000  # Ids among which a misspelt one is looked for.


def node_ids(dataset: Dataset) -> np.ndarray:
    """Of the type that is predicted."""
    count = dataset.num_predicted
    if dataset.typed_ids is not None:
        return dataset.typed_ids
    return np.arange(count) if dataset.node_ids is None else dataset.node_ids[:count]


def predicted_ids(dataset: Dataset) -> np.ndarray:
    """Those of the whole graphs, if they have the labels."""
    return dataset.examples.ids if isinstance(dataset.examples, Graphs) else node_ids(dataset)


def name_of(dataset: Dataset, node: int) -> Any:
    """Its id, after its type's name unless that type is predicted."""
    if node < dataset.num_predicted:
        return node_ids(dataset)[node : node + 1].tolist()[0]
    kind = next(own.name for own in dataset.node_types if node in own.nodes)
    return f"{kind} {node if dataset.node_ids is None else dataset.node_ids[node]}"


def positions(ids: np.ndarray, asked: Any) -> np.ndarray:
    """Of one id or of several. As in a table, 5 and "5" are one id."""
    if isinstance(asked, pd.DataFrame):
        raise InputError(
            "nodes takes the ids to predict, as in nodes=table['id']. Tables go into "
            "predictor.load_data(edges=…, nodes=…)."
        )
    is_one = isinstance(asked, str | bytes) or not isinstance(asked, Iterable)
    texts = [as_text(one).strip() for one in ([asked] if is_one else asked)]
    if ids.dtype.kind in "iu":
        wanted = [int(t) if t.isascii() and t.removeprefix("-").isdecimal() else t for t in texts]
        found = pd.Index(ids).get_indexer(pd.Index(wanted))
    else:
        own = ids if pd.api.types.infer_dtype(ids) == "string" else [*map(as_text, ids)]
        found = pd.Index(own, dtype=object).get_indexer(pd.Index(texts, dtype=object))
    if unknown := [text for text, place in zip(texts, found, strict=True) if place < 0]:
        nearest = difflib.get_close_matches(unknown[0], [*map(as_text, ids[:_MOST_COMPARED])], 1)
        hint = (
            f"Did you mean {nearest[0]!r}?" if nearest else f"Its ids are like {listed(ids[:3])}."
        )
        raise InputError(f"The graph has no node {listed(unknown, 3)} to predict. {hint}")
    return found
