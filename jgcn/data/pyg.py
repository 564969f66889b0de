"""Makes a `Dataset` from PyG's and ogb's objects, with the options that `convert` takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data.convert import as_array, assembled, raw_of
from jgcn.data.dataset import Dataset, Split
from jgcn.data.raw import RawData, checked_indices, splits_from_masks

_REVERSED = "rev_"  # As PyG's `ToUndirected` names the relations that it adds.


def from_pyg(data: Any, *, name: str = "graph", **options: Any) -> Dataset:
    """Makes a data set from PyTorch Geometric's `Data` or `HeteroData`.

    It reads x, y, the masks and time; and edge_index, edge_weight, edge_attr, edge_type and
    edge_time. Of several types of node, the one that has y is predicted.
    """
    if hasattr(data, "node_types"):
        return assembled(_raw_from_hetero(data, name, options.get("encoding")), options)
    raw = _raw_from_pyg(data, name)
    raw.splits = _splits(data, raw)
    return assembled(raw, options)


def from_ogb(dataset: Any, **options: Any) -> Dataset:
    """Makes a data set from ogb's `NodePropPredDataset` or `PygNodePropPredDataset`."""
    if getattr(dataset, "is_hetero", False):
        raise InputError(f"{dataset.name} has several types of node. Use a set with one type.")
    item = dataset[0]
    if not isinstance(item, tuple):
        raw, edge_features = _raw_from_pyg(item, dataset.name), item.edge_attr
        years = getattr(item, "node_year", None)
    elif isinstance(graph := item[0], Mapping):
        senders, receivers = graph["edge_index"]
        raw = raw_of(
            dataset.name,
            senders,
            receivers,
            graph["node_feat"],
            item[1],
            num_nodes=graph["num_nodes"],
        )
        edge_features, years = graph["edge_feat"], graph.get("node_year")
    else:
        raise InputError("ogb's DGL data sets are not supported. Use NodePropPredDataset.")
    if raw.features is None and edge_features is not None:
        receivers = checked_indices(raw.source, raw.receivers, raw.num_nodes)
        sums = [
            np.bincount(receivers, column, raw.num_nodes) for column in as_array(edge_features).T
        ]
        raw.features = (sums / np.maximum(np.bincount(receivers, minlength=raw.num_nodes), 1)).T
    if years is not None:
        raw.times["year"] = as_array(years).ravel().astype(np.float64)
    parts = dataset.get_idx_split()
    raw.splits = [Split(*(as_array(parts[part]) for part in Split._fields))]
    raw.metric = "roc_auc" if dataset.eval_metric == "rocauc" else "accuracy"
    return assembled(raw, options)


def _raw_from_pyg(data: Any, name: str) -> RawData:
    if hasattr(data, "node_types") or getattr(data, "edge_index", None) is None:
        raise InputError("Expected a PyG `Data` with an `edge_index`, such as `dataset[0]`.")
    senders, receivers = as_array(data.edge_index)
    weights = getattr(data, "edge_weight", None)
    raw = raw_of(name, senders, receivers, data.x, data.y, weights, num_nodes=data.num_nodes)
    for key in ("edge_attr", "edge_type", "edge_time"):
        if (values := _per_row(data, key, len(senders))) is not None:
            raw.edge_columns[key] = values
    raw.spent_columns = ("edge_type", "edge_time")
    if "edge_type" in raw.edge_columns:
        raw.edge_types = raw.edge_columns["edge_type"].ravel().astype(str)
    _add_times(data, raw)
    is_of_edges = raw.node_times is None or "edge_time" in raw.edge_columns
    raw.edge_times = _edge_times(data, len(senders)) if is_of_edges else None
    return raw


def _raw_from_hetero(data: Any, name: str, encoding: Mapping[str, Any] | None) -> RawData:
    labelled = [kind for kind in data.node_types if "y" in data[kind]]
    order = [kind for kind, _ in (encoding or {}).get("node_types", ())]
    if order and set(order) != set(data.node_types):
        raise InputError(f"{name} needs the types of node that training had: {listed(order)}.")
    if not order and len(labelled) != 1:
        raise InputError(
            f"{name}: one type of node must have labels y, and {listed(labelled) or 'none'} do."
        )
    parts, starts, count, none = {}, {}, 0, np.zeros(0, np.int32)
    for index, kind in enumerate(order or [*labelled, *sorted({*data.node_types} - {*labelled})]):
        store = data[kind]
        if store.num_nodes is None:
            raise InputError(f"{name}: the number of {kind!r} is unknown. Set its num_nodes.")
        labels = None if index else store.get("y")
        parts[kind] = part = raw_of(
            name, none, none, store.get("x"), labels, num_nodes=store.num_nodes
        )
        part.splits = [] if index else _splits(store, part)
        _add_times(store, part)
        starts[kind], count = count, count + part.num_nodes

    relations = [key for key in data.edge_types if not _is_added_reverse(data, key)]
    ends = [
        [
            starts[kind] + checked_indices(f"{name}, {key}", own, parts[kind].num_nodes)
            for kind, own in zip(key[::2], as_array(data[key].edge_index), strict=True)
        ]
        for key in relations
    ]
    senders, receivers = np.hstack([np.zeros((2, 0), np.int32), *ends])
    raw = RawData(name, count, senders, receivers, parts=parts)
    raw.node_ids = np.concatenate([np.arange(part.num_nodes) for part in parts.values()])
    sizes = [len(own[0]) for own in ends]
    raw.edge_types = np.repeat(np.array([*map(":".join, relations)], object), sizes)
    stores = [(data[key], size) for key, size in zip(relations, sizes, strict=True)]
    raw.weights = _stacked([_per_row(s, "edge_weight", n) for s, n in stores], sizes, 1.0)
    raw.edge_times = _stacked([_edge_times(s, n) for s, n in stores], sizes, np.nan)
    for k, (store, size) in enumerate(stores):
        if (own := _per_row(store, "edge_attr", size)) is not None:
            each = [own if j == k else None for j in range(len(sizes))]
            raw.edge_columns[f"edge_attr of {':'.join(relations[k])}"] = _stacked(
                each, sizes, np.nan
            )
    return raw


def _is_added_reverse(data: Any, key: tuple[str, str, str]) -> bool:
    """Each relation gets an operator in both directions anyway."""
    forward = key[2], key[1].removeprefix(_REVERSED), key[0]
    if not key[1].startswith(_REVERSED) or forward not in data.edge_types:
        return False
    return np.array_equal(as_array(data[key].edge_index)[::-1], as_array(data[forward].edge_index))


def _stacked(parts: list[np.ndarray | None], sizes: list[int], blank: float) -> Any:
    if not (shapes := [part.shape[1:] for part in parts if part is not None]):
        return None
    pairs = zip(parts, sizes, strict=True)
    return np.concatenate([np.full((n, *shapes[0]), blank) if p is None else p for p, n in pairs])


def _per_row(store: Any, key: str, rows: int) -> np.ndarray | None:
    values = getattr(store, key, None)
    return as_array(values) if values is not None and np.shape(values)[:1] == (rows,) else None


def _edge_times(store: Any, rows: int) -> np.ndarray | None:
    found = (_per_row(store, key, rows) for key in ("edge_time", "time"))
    return next((own.astype(np.float64) for own in found if own is not None), None)


def _add_times(store: Any, raw: RawData) -> None:
    """PyG calls both the nodes' and the edges' `time`, and tells them by their length."""
    if (times := _per_row(store, "time", raw.num_nodes)) is not None:
        raw.times["time"] = raw.node_times = times.ravel().astype(np.float64)


def _splits(store: Any, raw: RawData) -> list[Split]:
    train, valid, test = (getattr(store, f"{p}_mask", None) for p in ("train", "val", "test"))
    if train is None:
        return []
    if valid is None and test is None:
        test = as_array(train) == 0
    none = np.zeros_like(as_array(train))
    masks = [as_array(none if mask is None else mask).T for mask in (train, valid, test)]
    try:
        masks = list(np.broadcast_arrays(*masks))  # WikiCS has one test mask for 20 splits.
    except ValueError:
        raise InputError(f"{raw.source}: the masks have different shapes. Give them one.") from None
    return splits_from_masks(raw.source, masks, raw.num_nodes)
