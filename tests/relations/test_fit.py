"""What `fit` makes of direction, types and columns."""

import dataclasses
import importlib
import json
import re
import shlex
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import fit, predict
from jgcn.data import from_pandas
from jgcn.prediction.edge_summaries import EdgeSummaries
from jgcn.prediction.paths import Walk

pytestmark = pytest.mark.all_baselines


def test_labels_along_a_path_are_the_dense_products_without_its_diagonal(ratings, rating_files):
    data = jgcn.load_dataset(**rating_files)
    rates, follows = np.zeros((2, 230, 230))
    rates[ratings["ratings"]["film_id"] + 199, ratings["ratings"]["user_id"] - 1] = 1
    follows[ratings["follows"]["target"] - 1, ratings["follows"]["source"] - 1] = 1
    np.fill_diagonal(follows, 0)
    steps = {"user:rates:film": rates, "user:follows:user": follows}
    steps |= {f"{name} reversed": own.T for name, own in steps.items()}
    walk, known = Walk.of(data, "types"), np.arange(150)
    truth = np.eye(2)[data.labels[known]]
    paths = [path for path in walk.paths(4) if walk.can_carry_labels(path, known)]
    assert {len(path) for path in paths} == {1, 2, 3, 4}
    for path in paths:
        product = np.eye(230)
        for name in path:
            product = product @ (steps[name] / np.maximum(steps[name].sum(axis=1), 1)[:, None])
        np.fill_diagonal(product, 0)
        wanted = product[:200, known] @ np.c_[truth, np.ones(150)]
        whole = walk.labels(path, known, truth, np.arange(200))
        np.testing.assert_allclose(whole, wanted, atol=1e-12)
        for nodes in map(np.array, ([199, 3, 0, 3], [170, 3], [3, 3], [8])):
            np.testing.assert_array_equal(walk.labels(path, known, truth, nodes), whole[nodes])


def test_the_summaries_hold_what_pandas_aggregates(ratings, rating_files):
    data, table = jgcn.load_dataset(**rating_files), ratings["ratings"]
    columns = EdgeSummaries().fit_apply(data)[1][:200].T
    table = table.assign(age=(table["day"].max() - table["day"]).dt.days, low=table["stars"] < 0)
    by_user = table.groupby("user_id")
    wanted = (
        by_user["stars"]
        .agg(["sum", "mean", "min", "max"])
        .assign(
            films=by_user["film_id"].nunique(),
            negative=by_user["low"].sum(),
            last=by_user["age"].min(),
            first=by_user["age"].max(),
            recent=by_user["age"].agg(lambda ages: (ages <= 0.2 * table["age"].max()).sum()),
        )
    )
    found = columns[:, wanted.index - 1]
    found = found[np.ptp(found, axis=1) > 0]
    for name, column in wanted.items():  # Each is there, in some unit.
        assert np.corrcoef(column, found)[0, 1:].max() > 1 - 1e-6, name


def test_from_users_and_ratings_to_predictions(ratings, rating_files):
    flags = [f"--{name}={value}" for name, value in rating_files.items()]
    assert fit.COMMAND.run([*flags, "--max_trials=0", "--nouse_valid_labels", "--out=out"]) == 0
    table, summary = (
        pd.read_csv("out/predictions.csv"),
        json.loads(Path("out/fit.json").read_text()),
    )
    assert table["id"].tolist() == list(range(1, 201)) and summary["unlabelled_nodes"] == 50
    assert np.mean(table["class"][150:] == ratings["truth"][150:]) > 0.9
    assert summary["baselines"]["boosted trees"] > 0.9 > 0.75 > summary["baselines"]["forest"]

    Path("next").mkdir()
    assert predict.COMMAND.run(["--results=out", "--output=next/same.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("next/same.csv"), table, atol=1e-5)
    ratings["ratings"].drop(columns="stars").to_csv("ratings.csv", index=False)
    with pytest.raises(jgcn.InputError, match="Training used the edges' column 'stars'"):
        jgcn.predict("out")


@pytest.mark.slow
def test_direction_is_used_unasked(case):
    case("direction-unused")
    data = jgcn.load_dataset(
        edges="edges.csv", nodes="nodes.csv", label_column="role", needs_features=False
    )
    table = jgcn.fit(data, max_trials=3).predict().merge(pd.read_csv("truth.csv"))
    assert np.mean(table["class"] == table["role"]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classification", "regression", "multilabel"])
def test_which_items_a_user_has_is_learned_and_found_again_in_another_order(task):
    rng = np.random.default_rng(0)
    effects, has = rng.normal(size=(40, 2)), rng.random((600, 40)) < 0.25
    sums = has @ (effects - effects.mean(axis=0))
    labels = {
        "classification": np.where(sums[:, 0] > 0, "a", "b"),
        "regression": sums[:, 0],
        "multilabel": np.char.add(
            np.where(sums[:, 0] > 0, "a;", "b;"), np.where(sums[:, 1] > 0, "c", "d")
        ),
    }[task]
    users = pd.DataFrame({"id": range(600), "label": labels})
    users.loc[500:, "label"] = None
    edges = {("user", "has", "item"): pd.DataFrame(np.argwhere(has), columns=["user", "item"])}
    items = pd.DataFrame({"id": range(40)})
    data = from_pandas(edges, {"user": users, "item": items}, task=task)
    predictor = jgcn.fit(data, max_trials=0)
    assert predictor.summary["baselines"]["linear, along paths"] > 0.85
    other = from_pandas(edges, {"user": users, "item": items[::-1]}, encoding=predictor.encoding)
    found, wanted = (predictor.predict(own).filter(regex="^p_|value") for own in (other, None))
    pd.testing.assert_frame_equal(found, wanted, atol=1e-3)


@pytest.mark.slow
def test_a_failure_inside_lightgbm_ends_only_its_trial(rating_files, monkeypatch):
    def fail(*_, **__):
        raise lightgbm.basic.LightGBMError("Check failed")

    monkeypatch.setattr(lightgbm, "train", fail)
    baselines = jgcn.fit(jgcn.load_dataset(**rating_files), max_trials=0).summary["baselines"]
    assert baselines["forest"] and not baselines.get("boosted trees")


def checked_payments(is_checked):
    """Of these nodes, each payment says the sender's class. Nothing else does."""
    rng = np.random.default_rng(0)
    classes, edges = rng.integers(2, size=300), rng.integers(300, size=(2000, 2))
    edges = pd.DataFrame(edges, columns=["source", "target"]).assign(amount=rng.random(2000))
    edges["checked"] = ((1 + classes) * is_checked)[edges["source"]]
    return edges, pd.DataFrame({"id": range(300), "x": rng.random(300), "label": classes})


@pytest.mark.slow
@pytest.mark.parametrize(("checked", "options"), [(300, {}), (200, {"keep_columns": "checked"})])
def test_of_a_telling_edge_column_that_stays_the_score_without_it_is_given(checked, options):
    edges, nodes = checked_payments(np.arange(300) < checked)
    nodes.loc[200:, "label"] = None
    summary = jgcn.fit(from_pandas(edges, nodes, **options), max_trials=0).summary
    assert summary["telling"] == ["checked"] and not summary["left_out"]
    assert summary["baselines"]["boosted trees"] > 0.95 and summary["without_telling"][0] < 0.62


@pytest.mark.slow
def test_fit_looks_again_at_the_edges_of_nodes_whose_labels_were_hidden_in_python(tmp_path):
    is_known = np.arange(300) < 200
    data = from_pandas(*checked_payments(is_known))
    data = dataclasses.replace(data, labels=np.where(is_known, data.labels, -1))
    predictor = jgcn.fit(data, max_trials=0, out=tmp_path)
    assert predictor.summary["left_out"] == ["checked"] and predictor.expected_score < 0.62
    found = jgcn.load_predictor(tmp_path).predict(data)
    pd.testing.assert_frame_equal(found, predictor.predict(), atol=1e-5)


@pytest.mark.slow
def test_labels_of_noise_score_as_chance_does(ratings, rating_files):
    data, scores = jgcn.load_dataset(**rating_files), []
    for seed in range(1, 5):
        labels = data.labels.copy()
        labels[:150] = np.random.default_rng(seed).integers(2, size=150)
        summary = jgcn.fit(dataclasses.replace(data, labels=labels), max_trials=0).summary
        scores.append([summary["expected_score"], *summary["baselines"].values()])
    assert np.mean(scores, axis=0).max() < 0.58


@pytest.mark.slow
def test_other_edge_columns_start_another_search(ratings, rating_files):
    def score():
        data = jgcn.load_dataset(**rating_files)
        return jgcn.fit(data, out="out", max_trials=0).summary["baselines"]["boosted trees"]

    assert score() > 0.9
    stars = np.random.default_rng(1).permutation(ratings["ratings"]["stars"])
    ratings["ratings"].assign(stars=stars).to_csv("ratings.csv", index=False)
    assert score() < 0.7


@pytest.mark.slow
def test_the_guide(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs/relations.md").read_text(encoding="utf-8")
    blocks = {
        kind: re.findall(rf"(?s)```{kind}\n(.*?)```", guide) for kind in ("csv", "sh", "python")
    }
    monkeypatch.chdir(tmp_path)
    for name, content in zip(("users.csv", "ratings.csv"), blocks["csv"], strict=True):
        Path(name).write_text(content)
    for line in "".join(blocks["sh"]).replace("\\\n", "").splitlines():
        _, name, *arguments = shlex.split(line)
        assert importlib.import_module(f"experiments.{name}").COMMAND.run(arguments) == 0, line
    table = pd.read_csv("results/plan/predictions.csv")
    assert table["id"].tolist() == list(range(1, 11))
    assert table["class"].tolist()[8:] == ["free", "paid"]
    exec(blocks["python"][0], {})
