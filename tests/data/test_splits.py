"""Splits with empty parts, splits from files, and unlabelled nodes of multi-label tasks."""

import numpy as np
import pytest

from jgcn.common.errors import InputError
from jgcn.data import describe, from_arrays, load_dataset


def load(labels=(0, 1) * 10, **options):
    return from_arrays([0], [1], np.eye(len(labels)), labels, **options)


def parts(data):
    return [part.tolist() for part in data.splits[0]]


@pytest.mark.parametrize(
    ("split", "sizes"),
    [
        ("random:0.8/0.2/0", [16, 4, 0]),
        ("random:0.8/0/0.2", [16, 0, 4]),
        ("random:1/0/0", [20, 0, 0]),
        ("per_class:3/5/0", [6, 5, 0]),
        ("per_class:3/0/0", [6, 0, 0]),
    ],
)
def test_parts_may_be_empty(split, sizes):
    data = load(split=split)
    assert (list(map(len, parts(data))), data.split) == (sizes, split)
    assert not any("split" in note for note in data.notes)
    assert len(set(sum(parts(data), []))) == sum(sizes)


@pytest.mark.parametrize("split", ["random:0/0.5/0.5", "random:1/-0.1/0", "per_class:0/1/1"])
def test_training_may_not_be_empty(split):
    with pytest.raises(InputError, match="above 0"):
        load(split=split)


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ("0.5/0.5/0", [[0, 1], [2, 3], []]),
        ("0.99/0/0.01", [[0, 1], [], [2, 3]]),
        ("1/0/0", [[0, 1, 2, 3], [], []]),
    ],
)
def test_a_split_by_time_needs_a_time_for_each_part_only(write, shares, expected):
    nodes = write("n.csv", "id,x,year,label\n0,1,2001,a\n1,0,2001,b\n2,1,2002,a\n3,0,2002,b\n")
    edges = write("e.csv", "source,target\n0,1\n2,3\n")
    assert parts(load_dataset(edges=edges, nodes=nodes, split=f"time:year:{shares}")) == expected


def test_a_fifth_is_held_out_only_if_a_class_can_spare_a_node():
    assert parts(load(splits=[([3, 0], [], [1])])) == [[3, 0], [], [1]]
    assert list(map(len, parts(load(splits=[(range(10), [], [])])))) == [8, 2, 0]


def test_a_split_file_is_taken_as_it_is(tmp_path):
    path = tmp_path / "split.npz"
    np.savez(path, train=[5, 0, 1, 2, 3], valid=[])
    assert parts(load(split=path)) == [[5, 0, 1, 2, 3], [], []]
    np.savez(path, train=[5, 0], valid=[2], test=[7, 6])
    assert parts(load(split=str(path))) == [[5, 0], [2], [7, 6]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"train": [0], "val": [1]}, "holds 'train', 'val'"),
        ({"train": [0], "valid": [1], "tset": [2]}, "'tset'"),
        ({"train": [0], "valid": [20]}, "split.npz, validation nodes.*outside 0 to 19"),
        ({"train": [0, 1], "valid": [1]}, "overlap"),
        ({"train": [True] * 20, "valid": [1]}, "vector of integers"),
        ({"train": [], "valid": [1]}, "no training node"),
        (None, "does not exist"),
    ],
)
def test_bad_split_files(tmp_path, arrays, message):
    if arrays:
        np.savez(tmp_path / "split.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load(split=tmp_path / "split.npz")


def test_tuned_says_where_it_looked(tmp_path, monkeypatch):
    monkeypatch.setenv("JGCN_DATA_DIR", str(tmp_path))
    with pytest.raises(InputError, match="Amazon and Coauthor.*splits/mine_split.npz"):
        load(split="tuned", name="mine")
    (tmp_path / "splits").mkdir()
    np.savez(tmp_path / "splits/mine_split.npz", train=[0, 1], valid=[2])
    assert parts(load(split="tuned", name="mine")) == [[0, 1], [2], []]


def test_rows_of_minus_one_are_unlabelled():
    labels = np.random.default_rng(0).integers(2, size=(20, 3))
    labels[15:] = -1
    data = load(labels)
    assert sorted(sum(parts(data), [])) == list(range(15))
    facts = describe(data)
    assert (facts["labelled"], facts["class_sizes"]) == (15, labels[:15].sum(axis=0).tolist())
    assert parts(load(labels, splits=[([0, 15], [1, 16], [17])])) == [[0], [1], []]
