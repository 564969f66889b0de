"""Link prediction's data: edges that are held out of P, and pairs that are no edges."""

import dataclasses

import numpy as np

from jgcn.common.errors import InputError
from jgcn.common.wording import count
from jgcn.data import recipes
from jgcn.data.dataset import Dataset, Split
from jgcn.data.edge_table import EdgeTable
from jgcn.data.examples import Pairs
from jgcn.data.options import Options
from jgcn.data.structure import adjacency_of

CLASS_NAMES: tuple[str, ...] = ("no link", "link")
_USUAL_SPLIT = "random:0.85/0.05/0.1"
_MOST_DENSITY = 0.5  # Of all pairs, the share that may be joined.


def held_out(data: Dataset, options: Options) -> Dataset:
    """A pair's rows go together, in both directions. Each part gets a negative for each edge.

    A graph to predict on needs no split, and gets none if it cannot have one.
    """
    if data.node_types:
        raise InputError(
            f"{data.name} has several types of node, and --task=link takes one. Give all nodes in "
            "one table, with --node_type_column=none."
        )
    size, edges = data.graph.num_nodes, data.edges
    recipe = recipes.parse_split(_USUAL_SPLIT if options.split == "auto" else options.split)
    joined, rng = _keys(edges, size), np.random.default_rng(options.split_seed)
    ties = rng.permutation(np.unique(_keys(edges.ties(), size)))
    ties = ties[ties // size != ties % size]
    counts = [max(round(share * len(ties)), share > 0) for share in recipe.sizes]
    counts[0] = min(counts[0], len(ties) - sum(counts[1:]))
    if problem := _problem(counts, len(np.unique(joined)), size):
        if not options.encoding:
            raise InputError(f"{data.name} {problem}")
        none = Pairs(np.zeros((0, 2), np.int32), edges)
        return dataclasses.replace(data, labels=np.zeros(0, np.int32), examples=none)

    valid, test, train, _ = np.split(ties, np.cumsum([*counts[1:], counts[0]]))
    is_kept = ~np.isin(joined, np.append(valid, test))
    later = np.split(_negatives(len(valid) + len(test), joined, size, rng), [len(valid)])
    negatives = _negatives(len(train), joined[is_kept], size, rng), *later
    parts = [np.append(*own) for own in zip((train, valid, test), negatives, strict=True)]
    keys = np.concatenate(parts)
    places = np.split(np.arange(len(keys), dtype=np.int32), 2 * np.cumsum(counts[:2]))
    note = f"Held {counts[1]:,} edges out of the graph for validation, and {counts[2]:,} for test."
    return dataclasses.replace(
        data,
        edges=edges.take(is_kept),
        examples=Pairs(np.stack(np.divmod(keys, size), axis=1).astype(np.int32), edges),
        labels=np.concatenate([np.repeat([1, 0], own) for own in counts], dtype=np.int32),
        splits=(Split(*places),),
        split=str(recipe),
        notes=(*data.notes, *[note] * (not options.encoding)),
    )


def heuristics(data: Dataset, ends: np.ndarray) -> dict[str, np.ndarray]:
    """Each pair's score by its shared neighbours in P, counted once or by 1 / log(degree)."""
    links = adjacency_of(data)
    shared = links[ends[:, 0]].multiply(links[ends[:, 1]])
    rarity = 1 / np.log(np.maximum(np.diff(links.indptr), 2))
    return {"common neighbours": shared.sum(axis=1), "Adamic-Adar": (shared @ rarity).round(12)}


def _keys(edges: EdgeTable, size: int) -> np.ndarray:
    """A number for each row's pair, whichever way it points."""
    ends = edges.senders, edges.receivers
    return np.minimum(*ends).astype(np.int64) * size + np.maximum(*ends)


def _problem(counts: list[int], pairs: int, size: int) -> str | None:
    if counts[0] < 1:
        return f"has {count(pairs, 'edge')}, too few to hold some out. Give a larger graph."
    if pairs > _MOST_DENSITY * size * (size - 1) / 2:
        return "joins most pairs of its nodes, so few are left as negatives. Drop its weak edges."
    return None


def _negatives(wanted: int, joined: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """The keys of distinct pairs of two nodes, drawn evenly among those that are not `joined`."""
    found = np.zeros(0, np.int64)
    while len(found) < wanted:
        first, second = np.sort(rng.integers(size, size=(2, 2 * wanted)), axis=0)
        drawn = (first * size + second)[first != second]
        found = np.union1d(found, drawn[~np.isin(drawn, joined)])
    return rng.permutation(found)[:wanted]
