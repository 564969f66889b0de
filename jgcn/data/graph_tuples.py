"""Makes a `Dataset` of whole graphs from jraph's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data.convert import as_array, assembled, raw_of
from jgcn.data.dataset import Dataset


def from_jraph(
    graphs: Sequence[Any], labels: Any = None, *, name: str = "graphs", **options: Any
) -> Dataset:
    """Makes a data set of whole graphs from a list of `GraphsTuple`s, or from one that is a batch.

    Args:
        graphs: whose `nodes` are the features, or None. They must have no padding.
        labels: a class, a value or a row of 0 and 1 for each graph. By default the `globals`.
        **options: as for `from_arrays`.

    >>> import jraph
    >>> pair = jraph.GraphsTuple(np.eye(2), None, np.array([1]), np.array([0]), None, [2], [1])
    >>> data = from_jraph([pair] * 12, ["a", "b"] * 6)
    >>> data.predicts, len(data.labels), len(data.splits)
    ('graph', 12, 10)
    """
    import jraph

    listed = [graphs] if isinstance(graphs, jraph.GraphsTuple) else list(graphs)
    if not listed or not all(isinstance(own, jraph.GraphsTuple) for own in listed):
        raise InputError(
            "from_jraph takes a list of GraphsTuples. Give at least one, and no other."
        )
    try:
        whole = jraph.batch_np([own._replace(edges=None) for own in listed])
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The graphs do not fit together ({error}). Give all the same arrays."
        ) from None
    sizes, given = as_array(whole.n_node), whole.globals if labels is None else labels
    if isinstance(whole.nodes, dict) or isinstance(given, dict) or not sizes.all():
        raise InputError("Give each graph some nodes, and one array as its nodes and its globals.")
    if given is not None and len(given := as_array(given)) != len(sizes):
        raise InputError(
            f"There are {len(sizes):,} graphs and {len(given):,} labels. Give each one."
        )
    members = np.repeat(np.arange(len(sizes)), sizes)
    ends = whole.senders, whole.receivers
    raw = raw_of(name, *ends, whole.nodes, num_nodes=len(members))
    raw.graph_ids, raw.labels = members, None if given is None else given[members]
    return assembled(raw, options, predicts="graph")
