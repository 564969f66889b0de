"""Divides the labelled nodes into training, validation and test."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jgcn.common.errors import InputError
from jgcn.common.wording import count, listed
from jgcn.data import recipes, split_files
from jgcn.data.dataset import Dataset, Split, is_labelled, task_of
from jgcn.data.notes import Caution, ForSweeps
from jgcn.data.options import Options
from jgcn.data.raw import RawData, checked_indices

_PARTS = ("training", "validation", "test")
_FIX = "--split=random:0.6/0.2/0.2"


def make_splits(
    raw: RawData, labels: np.ndarray, options: Options, name: str
) -> tuple[tuple[Split, ...], recipes.SplitRecipe]:
    """Returns the splits and their recipe, with "auto" resolved. Adds to `raw.notes`."""
    recipe, rng = recipes.parse_split(options.split), np.random.default_rng(options.split_seed)
    classes = labels if task_of(labels) == "classification" else is_labelled(labels) - 1
    labelled = np.flatnonzero(classes >= 0)
    if recipe.kind == "auto":
        usual = "folds" if options.predicts == "graph" else "random"
        recipe = recipes.parse_split("public" if raw.splits else usual)
        if not raw.splits:
            note = f"The data has no split of its own, so it gets --split={recipe}."
            raw.notes.append(ForSweeps(note))

    if recipe.kind == "public":
        if not raw.splits:
            raise InputError(f"{raw.source} has no split of its own. Make one with {_FIX}.")
        splits = _validated(raw, _own(raw, raw.source, raw.splits, classes), classes, rng)
    elif recipe.kind == "full":
        if raw.full_split is None:
            raise InputError(f"--split=full is for Cora, Citeseer and PubMed only. Try {_FIX}.")
        splits = _validated(raw, _own(raw, raw.source, [raw.full_split], classes), classes, rng)
    elif recipe.path:
        splits = _own(raw, recipe.path, [split_files.read(recipe.path)], classes)
    elif recipe.kind == "tuned":
        splits = _own(raw, "--split=tuned", [split_files.tuned(name, options.data_dir)], classes)
    elif recipe.kind == "random":
        splits = [stratified(labelled, classes, recipe.sizes, rng)]
    elif recipe.kind == "folds":
        splits = _folds(raw, labelled, classes, int(recipe.sizes[0]), rng)
    elif recipe.kind == "per_class":
        splits = [_per_class(raw, labelled, classes, recipe, rng)]
    else:
        splits = [_by_time(raw, labelled, recipe)]

    among = count(len(labelled), f"labelled {raw.noun}")
    if not all(len(split.train) for split in splits):
        raise InputError(
            f"{raw.source}: --split={recipe} leaves no training {raw.noun} among {among}. Label "
            "more, or choose another split."
        )
    for k in (1, 2):
        if not all(len(split[k]) for split in splits) and (not recipe.sizes or recipe.sizes[k]):
            raw.notes.append(f"--split={recipe} leaves no {_PARTS[k]} {raw.noun} among {among}.")
    return tuple(Split(*(part.astype(np.int32) for part in split)) for split in splits), recipe


def without_default_split(dataset: Dataset) -> Dataset:
    """Takes away a split that neither the data nor the user gave, and the notes for sweeps."""
    notes = tuple(note for note in dataset.notes if not isinstance(note, ForSweeps))
    if not dataset.default_splits:
        return dataclasses.replace(dataset, notes=notes)
    is_default = len(dataset.splits) == 1 and all(
        map(np.array_equal, dataset.splits[0], dataset.default_splits[0])
    )
    splits = () if is_default else dataset.splits
    return dataclasses.replace(dataset, splits=splits, default_splits=(), split=None, notes=notes)


def note_unseen_classes(
    labels: np.ndarray, names: Sequence[str], splits: Sequence[Split]
) -> list[str]:
    """A warning for the classes that only the first split's test nodes have."""
    if not splits or task_of(labels, len(names)) != "classification":
        return []
    train, valid, test = splits[0]
    unseen, sizes = np.unique(labels[test], return_counts=True)
    is_unseen = ~np.isin(unseen, labels[np.append(train, valid).astype(int)])
    if not is_unseen.any():
        return []
    return [
        Caution.of(
            f"all {count(sizes[is_unseen].sum(), 'labelled node')} of "
            f"{listed([names[k] for k in unseen[is_unseen]])} are test nodes, so no model can ever "
            "name that class."
        )
    ]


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
    for members in shuffled_classes(nodes, classes, rng):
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


def shuffled_classes(
    nodes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    nodes = rng.permutation(nodes)
    nodes = nodes[np.argsort(classes[nodes], kind="stable")]
    return np.split(nodes, np.flatnonzero(np.diff(classes[nodes])) + 1)


def _own(raw: RawData, source: str, given: Sequence[Split], classes: np.ndarray) -> list[Split]:
    splits, unlabelled = [], 0
    for split in given:
        parts = [
            checked_indices(f"{source}, {part} nodes", nodes, raw.num_nodes)
            for part, nodes in zip(_PARTS, split, strict=True)
        ]
        uses = np.bincount(np.concatenate(parts), minlength=raw.num_nodes)
        if uses.max() > 1:
            node = np.argmax(uses > 1)
            places = [part for part, nodes in zip(_PARTS, parts, strict=True) if node in nodes]
            raise InputError(
                f"{source}: the split's parts overlap in {count((uses > 1).sum(), 'node')}; "
                f"{raw.node(node)} is repeated in {' and '.join(places)}. Give each node one part."
            )
        unlabelled = max(unlabelled, int(uses[classes < 0].sum()))
        splits.append(Split(*(nodes[classes[nodes] >= 0] for nodes in parts)))
    if unlabelled:
        raw.notes.append(f"Left {count(unlabelled, 'node')} without a label out of the split.")
    return splits


def _validated(
    raw: RawData, given: Sequence[Split], classes: np.ndarray, rng: np.random.Generator
) -> list[Split]:
    """Gives validation nodes to the splits that have none, if some class can spare one."""
    splits, held_out = [], False
    for split in given:
        if len(split.train) and not len(split.valid):
            train, valid, _ = stratified(split.train, classes, (0.8, 0.2, 0), rng)
            if len(valid):
                split, held_out = Split(train, valid, split.test), True
        splits.append(split)
    if held_out:
        raw.notes.append("The split has no validation nodes, so a fifth of training is held out.")
    return splits


def _folds(
    raw: RawData, labelled: np.ndarray, classes: np.ndarray, folds: int, rng: np.random.Generator
) -> list[Split]:
    """Each fold has its share of each class. It is tested on once, and the next validates then."""
    if len(labelled) < folds:
        raise InputError(
            f"{raw.source}: {folds} folds need as many labelled {raw.noun}s, and there are "
            f"{len(labelled)}. Label more, or give {_FIX}."
        )
    order = np.concatenate(shuffled_classes(labelled, classes, rng))
    places = ((np.arange(len(order)) - fold) % folds for fold in range(folds))
    return [Split(*(np.sort(order[own]) for own in (k > 1, k == 1, k == 0))) for k in places]


def _per_class(
    raw: RawData,
    labelled: np.ndarray,
    classes: np.ndarray,
    recipe: recipes.SplitRecipe,
    rng: np.random.Generator,
) -> Split:
    per_class, num_valid, num_test = map(int, recipe.sizes)
    groups = shuffled_classes(labelled, classes, rng)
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
    wanted = np.flatnonzero(recipe.sizes)
    if len(sizes) < len(wanted):
        raise InputError(
            f"{raw.source}: a split by {recipe.column!r} needs "
            f"{'three' if len(wanted) == 3 else 'two'} different times, and labelled nodes have "
            f"{len(sizes)}. Use a finer column, or {_FIX}."
        )
    reached, ends = np.cumsum(sizes) / len(times), [-1]
    for k, goal in enumerate(np.cumsum(recipe.sizes)[wanted]):
        nearest = int(np.argmin(abs(reached - goal)))
        ends.append(min(max(nearest, ends[-1] + 1), len(sizes) - len(wanted) + k))
    parts = np.append(wanted, -1)[np.searchsorted(ends[1:], ranks)]
    return Split(*(labelled[parts == part] for part in range(3)))
