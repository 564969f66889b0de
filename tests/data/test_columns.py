"""What a node table's columns become, and that a stored encoding does the same again."""

import json
import math

import numpy as np
import pandas as pd
import pytest

from jgcn.common.errors import InputError
from jgcn.data import load_dataset

LABELS = ["a", "b", "b", "a", "a", "b"]


@pytest.fixture
def load(write):
    def load(parquet=False, options=None, **columns):
        table = pd.DataFrame({"id": list("uvwxyz"), "label": LABELS, **columns})
        nodes = write("nodes", table.to_parquet() if parquet else table.to_csv(index=False))
        edges = write("edges.csv", "source,target\nu,v\nw,x\n")
        return load_dataset(edges=edges, nodes=nodes, **{"for_training": False, **(options or {})})

    return load


def stored(data):
    return {"encoding": json.loads(json.dumps(data.encoding, allow_nan=False))}


@pytest.mark.parametrize("blank", [None, "NA", "?", "NaN"])
def test_missing_numbers_become_the_mean_and_are_marked(load, blank):
    data = load(size=[1, 3, blank, 1, 3, blank], flag=[1, 1, 1, 0, blank, blank])
    expected = [
        [-1, 1, 0, -1, 1, 0],
        [0, 0, 1, 0, 0, 1],
        [1, 1, 1, 0, 0.75, 0.75],
        [0, 0, 0, 0, 1, 1],
    ]
    np.testing.assert_array_equal(data.dense_features().T, expected)
    new = load(size=[5, blank] * 3, flag=[blank, 0] * 3, options=stored(data))
    np.testing.assert_array_equal(new.dense_features()[:2], [[3, 0, 0.75, 1], [0, 1, 0, 0]])


def test_a_number_that_training_never_missed_gets_its_mean(load):
    new = load(size=[None, 4] * 3, options=stored(load(size=[1, 3] * 3)))
    np.testing.assert_array_equal(new.dense_features().ravel(), [0, 2] * 3)
    assert "was full in training" in " ".join(new.notes)


VECTORS = np.random.default_rng(0).normal(size=(6, 30)).round(3)


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        lambda v: str(v.tolist()),
        lambda v: str(list(v)),
        lambda v: str(tuple(v.tolist())),
        lambda v: " ".join(map(str, v)),
        lambda v: ";".join(map(str, v)),
        lambda v: "{" + ",".join(map(str, v)) + "}",
    ],
)
def test_a_vector_in_a_cell(load, spell):
    data = load(v=list(map(spell, VECTORS)))
    np.testing.assert_allclose(data.dense_features(), VECTORS, rtol=1e-6)
    assert load(v=list(VECTORS), parquet=True, options=stored(data)).fingerprint == data.fingerprint


@pytest.mark.parametrize("parquet", [False, True])
def test_lists(load, parquet):
    vectors = load(v=[[1.5, 2], None, [2.5, 0]] * 2, parquet=parquet)
    np.testing.assert_array_equal(
        vectors.dense_features()[:3], [[1.5, 2, 0], [2, 1, 1], [2.5, 0, 0]]
    )
    flags = load(v=[[0, 1, 0], [1, 1, 0]] * 3, parquet=parquet)
    np.testing.assert_array_equal(flags.dense_features()[:2], [[0, 1, 0], [1, 1, 0]])
    indices = load(v=[[3], [0, 2], []] * 2, parquet=parquet)
    np.testing.assert_array_equal(
        indices.dense_features()[:3], [[0, 0, 0, 1], [1, 0, 1, 0], [0] * 4]
    )
    codes = load(v=[[10**9], [7, 10**9]] * 3, parquet=parquet)
    np.testing.assert_array_equal(codes.dense_features()[:2], [[0, 1], [1, 1]])
    tags = load(v=[["red ash"], ["oak", "red ash"], []] * 2, parquet=parquet)
    np.testing.assert_array_equal(tags.dense_features()[:3], [[0, 1], [1, 1], [0, 0]])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([str(np.arange(2000.0))] * 6, "line 2, column 'v'.*shortened"),
        (
            ["1.5 2.5"] * 5 + ["1.5 2.5 3"],
            "line 7, column 'v': 3 numbers, where the vectors have 2",
        ),
        (["[1.5, inf]"] * 6, "line 2, column 'v'.*finite"),
    ],
)
def test_bad_vectors(load, cells, message):
    with pytest.raises(InputError, match=message):
        load(v=cells)


def test_text_becomes_tf_idf(load):
    texts = ["Oak oak elm", "elm, ash", "ash tree", "OAK", "elm only", "中文 x"]
    assert "--text_columns=bio" in " ".join(load(bio=texts).notes)
    data = load(bio=texts, options={"text_columns": ["bio"]})
    counts = np.array([[0, 1, 2], [1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 0]])
    weights = counts * [1 + math.log(7 / (1 + nodes)) for nodes in (2, 3, 2)]
    expected = weights / np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-9)
    np.testing.assert_allclose(data.dense_features(), expected, rtol=1e-6)
    new = load(bio=["ash yew"] * 6, options=stored(data))
    np.testing.assert_array_equal(new.dense_features()[0], [1, 0, 0])


SPELLINGS = [
    "%Y-%m-%d",
    "%m/%d/%y",
    "%d/%m/%Y",
    "%d.%m.%Y",
    "%d-%b-%Y",
    "%Y/%m/%d",
    "%Y%m%d",
    "%B %d, %Y",
    "%d %b %y",
    "%m/%d/%Y %I:%M %p",
    "%a %b %d %H:%M:%S +0000 %Y",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_are_no_features_and_can_split(load, spelling):
    days = pd.to_datetime(
        ["2024-03-01", "2023-12-30", "2024-01-02", "2024-02-01", "2023-12-30", "2023-12-30"]
    )
    cells = days.strftime(spelling)
    assert load(seen=cells).encoding["left_out_columns"]["seen"] == "dates"
    split = load(seen=cells, options={"split": "time:seen"}).splits[0]
    assert [part.tolist() for part in split] == [[1, 2, 4, 5], [3], [0]]


def test_identifiers_are_no_features(load):
    numbers = [901, 17, 5531, 44, 78, 12]
    data = load(facebook_id=numbers, userID=numbers, h_index=numbers, group_id=[1, 2, 3] * 2)
    assert [step["name"] for step in data.encoding["columns"]["nodes"]] == ["h_index", "group_id"]


@pytest.mark.parametrize(
    "cells",
    [
        ["x;y", "y", "y; z", "z", None, "x"],
        ["x|y", "y", "z|y", "z", None, "x"],
        ["x, y", "y", "y, z", "z", None, "x"],
        [["x", "y"], ["y"], ["y", "z"], ["z"], None, ["x"]],
    ],
)
def test_several_labels_in_a_cell(load, cells):
    data = load(label=cells)
    assert data.class_names == ("x", "y", "z")
    assert data.labels.tolist() == [[1, 1, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1], [-1] * 3, [1, 0, 0]]
    assert 4 not in np.concatenate(data.splits[0])
    assert load(label=cells, options=stored(data)).fingerprint == data.fingerprint
    assert load(label=["z", "new"] * 3, options=stored(data)).labels[:2].tolist() == [
        [0, 0, 1],
        [0] * 3,
    ]


@pytest.mark.parametrize("names", [("Arts, Film", "Arts, Music"), ("a;b", "c;d")])
def test_a_class_may_have_a_separator_in_its_name(load, names):
    assert load(label=names * 3).class_names == names


def test_labels_with_a_decimal_comma_are_one_value_or_one_class(load):
    cells = ("0,5", "1,5")
    assert load(label=cells * 3).labels.ravel().tolist() == [0.5, 1.5] * 3
    assert load(label=cells * 3, options={"task": "classification"}).class_names == cells


def test_one_hot_label_columns_are_classes(load):
    data = load(p=[1, 0, 0] * 2, q=[0, 1, 0] * 2, options={"label_column": "p,q"})
    assert (data.class_names, data.labels.tolist()) == (("p", "q"), [0, 1, -1] * 2)


def test_an_encoding_of_version_1_keeps_its_meaning(load):
    """Version 1 took `x;y` for a class, and dates and identifiers for features."""
    plan = [
        {"name": "seen", "categories": ["1/1/24", "1/2/24"]},
        {"name": "user_id", "mean": 2, "scale": 2},
    ]
    encoding = {
        **{"version": 1, "symmetrize": "max", "self_loops": True, "normalization": "symmetric"},
        **dict.fromkeys(["synthetic_features", "id_column", "source_column", "target_column"]),
        **{"normalize_features": False, "weight_column": None, "unlabelled_values": []},
        **{"label_column": "label", "columns": {"nodes": plan}, "left_out_columns": {}},
        **{"num_features": 3, "class_names": ["x", "x;y", "y"]},
    }
    data = load(
        label=["x", "x;y", "y"] * 2,
        seen=["1/1/24", "1/2/24"] * 3,
        user_id=range(6),
        options={"encoding": encoding},
    )
    assert data.labels.tolist() == [0, 1, 2] * 2
    np.testing.assert_array_equal(data.dense_features()[:2], [[1, 0, -1], [0, 1, -0.5]])
