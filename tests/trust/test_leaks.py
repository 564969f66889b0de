"""A column that only labelled nodes have is left out, and one that gives the label away is said."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse

import jgcn
from tests.trust.commands import accuracy, fitted, is_honest, load, unlabelled, write_graph

RNG = np.random.default_rng(0)
CLASSES, KNOWN, NOISE = RNG.integers(3, size=400), RNG.random(400) < 0.6, RNG.random(400)
NAMES = np.array(["red", "green", "blue"])[CLASSES]
HONEST = {"x": CLASSES + RNG.normal(size=400), "city": RNG.choice(["Hull", "York", "Bath"], 400)}
LABELS = {"label": np.where(KNOWN, NAMES, "")}


def columns(data):
    return jgcn.data.describe(data)["feature_columns"]


@pytest.mark.parametrize(
    ("name", "label", "column"),
    [
        ("filled-only-where-labelled", "outcome", "refund"),
        ("leak-of-a-class", "churned", "exit_survey"),
        ("leak-of-a-number", "price", "price_with_tax"),
        ("text-leak", "y", "note"),
    ],
)
def test_the_cases_late_column_is_left_out_and_named(case, caplog, name, label, column):
    case(name)
    text = {"text_columns": column} if name == "text-leak" else {}
    assert column not in columns(load(label, **text)) and f"left out {column!r}" in caplog.text
    assert column in columns(load(label, keep_columns=column, **text))


@pytest.mark.parametrize(
    ("name", "flag", "left_out", "least"),
    [
        ("text-leak", "--label_column=y", ["note"], 0.88),
        ("label-file-comment", "--labels=labels.csv", [], 0.7),
        *(
            pytest.param(*values, marks=pytest.mark.slow)
            for values in [
                ("filled-only-where-labelled", "--label_column=outcome", ["refund"], 0.8),
                ("leak-of-a-class", "--label_column=churned", ["exit_survey"], 0.7),
                ("leak-of-a-number", "--label_column=price", ["price_with_tax"], 0.8),
            ]
        ),
    ],
)
def test_the_expected_score_is_that_of_the_unlabelled_nodes(
    case, capsys, name, flag, left_out, least
):
    case(name)
    summary, table = fitted(flag), unlabelled()
    if "value" in table:
        real = 1 - np.mean((table["value"] - table["truth"]) ** 2) / table["truth"].var()
    else:
        real = accuracy(table)
    assert real > least and is_honest(summary, real) and table["covered"].mean() > 0.82
    said = capsys.readouterr().out
    assert summary["left_out"] == left_out and all(repr(column) in said for column in left_out)
    assert f"on the {len(table)} unlabelled nodes" in said


@pytest.mark.parametrize(
    ("filled", "placeholder"),
    [
        (CLASSES + NOISE, ""),
        (CLASSES + NOISE, 0),
        (NOISE, -1),  # It says nothing of the label, and is still no use.
        (np.where(CLASSES == 0, NOISE, 0), 0),
        (np.char.add("closed as ", NAMES), "open"),
        (np.char.add("closed as ", NAMES), RNG.choice(["open", "new", "waiting"], 400)),
        (
            np.where(CLASSES == 0, "won", RNG.choice(["lead", "called"], 400)),
            RNG.choice(["lead", "called"], 400),
        ),
        ([f"[{a}, {b:.2f}]" for a, b in zip(CLASSES, NOISE, strict=True)], ""),
        (CLASSES + 1, np.where(NOISE < 0.2, CLASSES + 1, 0)),  # Some are known already.
    ],
)
def test_whatever_it_holds_until_then(tmp_path, monkeypatch, filled, placeholder):
    monkeypatch.chdir(tmp_path)
    late = np.where(KNOWN, np.array(filled, str), np.array(placeholder, str))
    write_graph({**HONEST, "late": late, **LABELS}, CLASSES)
    assert columns(load()) == ["x", "city"]


def test_columns_that_only_differ_stay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    others = {
        "often_blank": np.where(np.where(KNOWN, 0.6, 0.25) > NOISE, HONEST["x"].astype(str), ""),
        "larger": HONEST["x"] + 3 * KNOWN,
        "region": np.where(KNOWN & (NOISE < 0.4), "north", RNG.choice(["south", "west"], 400)),
        "rare": 1 * (np.arange(400) == np.argmax(KNOWN)),
    }
    write_graph({**HONEST, **others, **LABELS}, CLASSES)
    assert columns(load()) == [*HONEST, *others]


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_a_late_feature_of_an_array_is_zero_then_and_later(kind):
    x = np.stack([HONEST["x"], (1 + CLASSES) * KNOWN, NOISE], axis=1).astype("f")
    edges, labels = RNG.integers(400, size=(2, 900)), np.where(KNOWN, CLASSES, -1)
    data = jgcn.data.from_arrays(*edges, kind(x), labels)
    later = jgcn.data.from_arrays(*edges, kind(x), encoding=data.encoding)
    for found in (data, later):
        np.testing.assert_array_equal(found.dense_features(), x * [1, 0, 1])
    kept = jgcn.data.from_arrays(*edges, kind(x), labels, keep_columns="feature 2")
    np.testing.assert_array_equal(kept.dense_features(), x)


def test_nodes_without_any_features_take_none_from_the_others():
    x = RNG.normal(size=(400, 5)).astype("f") * KNOWN[:, None]
    data = jgcn.data.from_arrays(*RNG.integers(400, size=(2, 900)), x, np.where(KNOWN, CLASSES, -1))
    np.testing.assert_array_equal(data.features, x)


def test_fit_looks_again_at_labels_that_were_hidden_in_python(caplog):
    x = np.stack([HONEST["x"], (1 + CLASSES) * KNOWN], axis=1).astype("f")
    data = jgcn.data.from_arrays(*RNG.integers(400, size=(2, 900)), x, CLASSES)
    data = dataclasses.replace(data, labels=np.where(KNOWN, CLASSES, -1))
    predictor = jgcn.fit(data, max_trials=0)
    assert "left out 'feature 2'" in caplog.text
    table = predictor.predict(data)
    real = np.mean((table["class"].astype(int) == CLASSES)[~KNOWN])
    assert real > 0.5 and abs(predictor.expected_score - real) < 2 * predictor.standard_error
    assert table.equals(predictor.predict())


def test_a_column_that_tells_on_all_nodes_stays_and_the_score_without_it_is_given(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    write_graph({"x": NOISE, "code": 7 * CLASSES + NOISE, **LABELS})
    summary = fitted()
    assert summary["expected_score"] > 0.97 and summary["without_telling"][0] < 0.45
    said = capsys.readouterr().out
    assert "'code' gives the label away" in said
    assert f"Without it, accuracy would be {100 * summary['without_telling'][0]:.2f}" in said


def test_a_name_that_is_no_feature_is_refused(case):
    case("leak-of-a-class")
    with pytest.raises(jgcn.InputError, match="'survey', which is no feature.*'exit_survey'"):
        load("churned", keep_columns="survey")
