"""Divides the labelled nodes into training, validation and test."""

from collections.abc import Sequence

import numpy as np

from jgcn.data import recipes
from jgcn.data.dataset import Split, task_of
from jgcn.data.raw import RawData, checked_indices, count, listed
from jgcn.errors import InputError

_PARTS = ("training", "validation", "test")
_FIX = "--split=random:0.6/0.2/0.2"


def make_splits(
    raw: RawData, labels: np.ndarray, recipe: recipes.SplitRecipe, seed: int
) -> tuple[tuple[Split, ...], recipes.SplitRecipe]:
    """Returns the splits and their recipe, with "auto" resolved. Adds to `raw.notes`."""
    rng = np.random.default_rng(seed)
    classes = labels if task_of(labels) == "classification" else np.zeros(len(labels), np.int32)
    labelled = np.flatnonzero(classes >= 0)
    if recipe.kind == "auto":
        recipe = recipes.parse_split("public" if raw.splits else "random")
        if not raw.splits:
            raw.notes.append(f"The data has no split of its own, so it gets --split={recipe}.")

    if recipe.kind == "public":
        if not raw.splits:
            raise InputError(f"{raw.source} has no split of its own. Make one with {_FIX}.")
        splits = _own(raw, raw.splits, classes, rng)
    elif recipe.kind == "full":
        if raw.full_split is None:
            raise InputError(f"--split=full is for Cora, Citeseer and PubMed only. Try {_FIX}.")
        splits = _own(raw, [raw.full_split], classes, rng)
    elif recipe.kind == "random":
        splits = [stratified(labelled, classes, recipe.sizes, rng)]
    elif recipe.kind == "per_class":
        splits = [_per_class(raw, labelled, classes, recipe, rng)]
    else:
        splits = [_by_time(raw, labelled, recipe)]

    for split in splits:
        for part, nodes in zip(_PARTS, split, strict=True):
            if not len(nodes):
                raise InputError(
                    f"{raw.source}: --split={recipe} leaves no {part} node among "
                    f"{count(len(labelled), 'labelled node')}. Label more, or choose another split."
                )
    return tuple(Split(*(part.astype(np.int32) for part in split)) for split in splits), recipe


def stratified(
    nodes: np.ndarray, classes: np.ndarray, fractions: Sequence[float], rng: np.random.Generator
) -> Split:
    """Splits each class in the given proportions.

    A class's first node goes to training, its second to validation and its third to test, however
    small the fractions. Rounding carries over from class to class, so the totals are near exact.
    """
    shares = np.array([*fractions, max(0.0, 1 - sum(fractions))])  # The last share is unused.
    owed = np.zeros(4)
    parts: list[list[np.ndarray]] = [[], [], []]
    for members in _shuffled_classes(nodes, classes, rng):
        exact = shares * len(members)
        sizes = np.floor(exact + 1e-9).astype(int)
        spare = len(members) - sizes.sum()
        sizes[
            np.argsort(np.where(shares > 1e-9, sizes - exact - owed, np.inf), kind="stable")[:spare]
        ] += 1
        for part in np.flatnonzero(shares[:3])[: len(members)]:
            if not sizes[part]:
                donor = 3 - np.argmax(sizes[::-1])
                sizes[donor] -= 1
                sizes[part] += 1
        owed += exact - sizes
        for chosen, piece in zip(parts, np.split(members, np.cumsum(sizes)), strict=False):
            chosen.append(piece)
    return Split(*(np.sort(np.concatenate(chosen)) for chosen in parts))


def _shuffled_classes(
    nodes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    nodes = rng.permutation(nodes)
    nodes = nodes[np.argsort(classes[nodes], kind="stable")]
    return np.split(nodes, np.flatnonzero(np.diff(classes[nodes])) + 1)


def _own(
    raw: RawData, given: Sequence[Split], classes: np.ndarray, rng: np.random.Generator
) -> list[Split]:
    splits, unlabelled, held_out = [], 0, False
    for split in given:
        parts = [
            checked_indices(f"{raw.source}, {part} nodes", nodes, raw.num_nodes)
            for part, nodes in zip(_PARTS, split, strict=True)
        ]
        uses = np.bincount(np.concatenate(parts), minlength=raw.num_nodes)
        if uses.max() > 1:
            node = np.argmax(uses > 1)
            places = [part for part, nodes in zip(_PARTS, parts, strict=True) if node in nodes]
            raise InputError(
                f"{raw.source}: the split's parts overlap in {count((uses > 1).sum(), 'node')}; "
                f"{raw.node(node)} is repeated in {' and '.join(places)}. Give each node one part."
            )
        unlabelled = max(unlabelled, int(uses[classes < 0].sum()))
        train, valid, test = (nodes[classes[nodes] >= 0] for nodes in parts)
        if len(train) and not len(valid):
            train, valid, _ = stratified(train, classes, (0.8, 0.2, 0), rng)
            held_out = True
        splits.append(Split(train, valid, test))
    if unlabelled:
        raw.notes.append(f"Left {count(unlabelled, 'node')} without a label out of the split.")
    if held_out:
        raw.notes.append("The split has no validation nodes, so a fifth of training is held out.")
    return splits


def _per_class(
    raw: RawData,
    labelled: np.ndarray,
    classes: np.ndarray,
    recipe: recipes.SplitRecipe,
    rng: np.random.Generator,
) -> Split:
    per_class, num_valid, num_test = map(int, recipe.sizes)
    groups = _shuffled_classes(labelled, classes, rng)
    chosen = [g[: per_class if len(g) > per_class else (len(g) + 1) // 2] for g in groups]
    if small := sum(len(group) <= per_class for group in groups):
        raw.notes.append(
            f"Classes of at most {per_class} nodes ({small} of {len(groups)}) train on half."
        )
    train = np.sort(np.concatenate(chosen))
    rest = rng.permutation(np.setdiff1d(labelled, train))
    if len(rest) < num_valid + num_test:
        raise InputError(
            f"{raw.source}: --split={recipe} needs {num_valid + num_test:,} labelled nodes beyond "
            f"training, and there are {len(rest):,}. Lower the counts, or use {_FIX}."
        )
    return Split(train, np.sort(rest[:num_valid]), np.sort(rest[num_valid:][:num_test]))


def _by_time(raw: RawData, labelled: np.ndarray, recipe: recipes.SplitRecipe) -> Split:
    """Trains on the earliest nodes and tests on the latest. Nodes of one time stay together."""
    if recipe.column not in raw.times:
        fix = f"It has {listed(list(raw.times))}." if raw.times else f"Try {_FIX}."
        raise InputError(f"{raw.source} has no time column {recipe.column!r}. {fix}")
    times = raw.times[recipe.column][labelled]
    if np.isnan(times).any():
        raise InputError(
            f"{raw.source}: {raw.node(labelled[np.argmax(np.isnan(times))])} has a label but no "
            f"{recipe.column!r}. Fill it in."
        )
    _, ranks, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(sizes) < 3:
        raise InputError(
            f"{raw.source}: a split by {recipe.column!r} needs three different times, and labelled "
            f"nodes have {len(sizes)}. Use a finer column, or {_FIX}."
        )
    reached = np.cumsum(sizes) / len(times)
    first, second, third = (int(np.argmin(abs(reached - goal))) for goal in np.cumsum(recipe.sizes))
    first = min(first, len(sizes) - 3)
    second = min(max(second, first + 1), len(sizes) - 2)
    parts = np.searchsorted([first, second, max(third, second + 1)], ranks)
    return Split(*(labelled[parts == part] for part in range(3)))
