"""Regression and multi-label targets, from a user's files to the report and the predictions."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import jgcn
from experiments import depth_sweep, describe, diagnose, predict
from jgcn.data import from_arrays
from jgcn.data.target_scale import TargetScale

SIZE = 300
RNG = np.random.default_rng(0)
SIGNAL = np.sin(np.arange(SIZE) / 8) + RNG.normal(size=SIZE) / 3
EDGES = np.arange(SIZE - 1), np.arange(1, SIZE)


@pytest.fixture
def files(tmp_path):
    def write(target, **csv):
        pd.DataFrame({"source": EDGES[0], "target": EDGES[1]}).to_csv(
            tmp_path / "e.csv", index=False
        )
        table = pd.DataFrame({"id": range(SIZE), "signal": SIGNAL, "target": target})
        table.to_csv(tmp_path / "n.csv", index=False, **csv)
        return {"edges": tmp_path / "e.csv", "nodes": tmp_path / "n.csv"}

    return write


def run(command, **flags):
    assert command.COMMAND.run([f"--{name}={value}" for name, value in flags.items()]) == 0


def predicted(capsys, **flags):
    capsys.readouterr()
    run(predict, **flags)
    return pd.read_csv(io.StringIO(capsys.readouterr().out), keep_default_na=False)


def test_page_views_from_end_to_end(files, tmp_path, capsys):
    views = np.round(np.exp(7 + 2.5 * SIGNAL))
    views[5] = np.nan
    source, out = files(views) | {"task": "regression"}, tmp_path / "out"
    grid = {"models": "sage,label_propagation", "depths": 2, "num_seeds": 1, "dropout": 0}
    run(depth_sweep, **source, **grid, width=16, epochs=100, out=out)
    assert "Test MAE on" in capsys.readouterr().out
    runs = pd.read_csv(out / "runs.csv").set_index("model")
    test = jgcn.load_dataset(**source).splits[0].test
    for model, least in (("sage", 0.95), ("label_propagation", 0.6)):
        table = predicted(capsys, results=out, model=model)
        assert list(table) == ["id", "value"]
        error = metrics.mean_absolute_error(views[test], table.value[test])
        assert runs.test_score[model] == pytest.approx(error, rel=1e-3)
        assert metrics.r2_score(np.log(views[test]), np.log(table.value[test])) > least
    assert pd.read_csv(out / "summary.csv").query("best").model.tolist() == ["sage"]

    run(diagnose, results=out, longer_epochs=0)
    findings = json.loads((out / "diagnosis.json").read_text())["findings"]
    assert findings[0]["verdict"] == "fits and generalises"
    assert 0.5 < findings[0]["evidence"]["valid_score"] < 1
    pd.read_csv(source["nodes"]).drop(columns="target").to_csv(tmp_path / "new.csv", index=False)
    new = {"edges": source["edges"], "nodes": tmp_path / "new.csv", "results": out}
    assert predicted(capsys, **new).equals(predicted(capsys, results=out))
    assert predict.COMMAND.run(
        [*(f"--{k}={v}" for k, v in new.items()), "--model=label_propagation"]
    )
    assert "spreads known labels" in capsys.readouterr().err
    run(describe, **source)
    assert f"{np.nanmedian(views):.6g}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [("r2", metrics.r2_score), ("rmse", metrics.root_mean_squared_error)],
)
def test_scores_are_in_the_targets_units_however_far_from_zero(metric, oracle):
    y = 1.7e9 + 3 * SIGNAL
    data = from_arrays(*EDGES, SIGNAL[:, None], y)
    trained = jgcn.train(jgcn.SGC(1, 4, 1), data, epochs=60, metric=metric)
    test, found = data.splits[0].test, trained.predict(data)[:, 0]
    assert trained.result["test_score"] == pytest.approx(oracle(y[test], found[test]), rel=1e-4)
    assert metrics.r2_score(y[test], found[test]) > 0.7


def test_several_labels_from_end_to_end(files, tmp_path, capsys):
    flags = np.c_[SIGNAL > 0, SIGNAL > 0.7, SIGNAL <= 0]
    source = files([";".join(np.array([*"abc"])[row]) for row in flags])
    out, grid = tmp_path / "out", {"models": "gat", "depths": 1, "num_seeds": 1, "epochs": 40}
    run(diagnose, **source, **grid, metric="micro_f1", smooth_alpha=0.3, longer_epochs=0, out=out)
    chosen = predicted(capsys, results=out)["class"].str.get_dummies(";")
    test = jgcn.load_dataset(**source).splits[0].test
    expected = metrics.f1_score(
        flags[test], chosen.reindex(columns=[*"abc"], fill_value=0).loc[test], average="micro"
    )
    assert pd.read_csv(out / "runs.csv").test_score[0] == pytest.approx(expected) and expected > 0.7


@pytest.mark.parametrize("csv", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("digits", [1, 4])
def test_fractions_are_a_regression_target(files, csv, digits):
    y = np.round(20 * SIGNAL + 50, digits)
    data = jgcn.load_dataset(**files(y, **csv))
    assert (data.task, data.metric, data.features.shape[1]) == ("regression", "r2", 1)
    np.testing.assert_allclose(data.labels, y)


def test_whole_numbers_are_classes_unless_they_look_like_counts(files):
    counts = jgcn.load_dataset(**files(np.round(np.exp(2 + SIGNAL))))
    classes = jgcn.load_dataset(**files(np.arange(SIZE) % 40))
    distinct = jgcn.load_dataset(**files(np.arange(SIZE) * 7), label_column="target")
    assert (counts.task, distinct.task) == ("regression",) * 2 and classes.task == "classification"


def test_fractions_that_an_earlier_release_took_for_classes_stay_classes(files, tmp_path):
    source, out = files(np.resize([1.5, 2.0, 4.5], SIZE)), tmp_path / "out"
    grid = {"models": "sgc", "depths": 1, "num_seeds": 1, "epochs": 1}
    run(depth_sweep, **source, **grid, task="classification", out=out)
    (path,) = out.glob("data/*.json")
    facts = json.loads(path.read_text())
    del facts["task"], facts["source"]["task"], facts["encoding"]["task"]
    path.write_text(json.dumps(facts))
    run(diagnose, results=out, longer_epochs=0)
    assert pd.read_csv(out / "verdicts.csv").metric[0] == "accuracy"


def test_the_flag_overrides_the_guess(files):
    stars = np.resize([1.5, 2.0, 4.5], SIZE)
    assert "--task=classification" in " ".join(jgcn.load_dataset(**files(stars)).notes)
    assert jgcn.load_dataset(**files(stars), task="classification").num_classes == 3
    assert from_arrays(*EDGES, SIGNAL[:, None], stars, task="classification").num_classes == 3
    pairs = files(np.resize(["a;b", "a", "b"], SIZE))
    assert jgcn.load_dataset(**pairs, task="classification").class_names == ("a", "a;b", "b")
    single = jgcn.load_dataset(**files(np.resize(["a", "b"], SIZE)), task="multilabel")
    np.testing.assert_array_equal(single.labels, np.resize(np.eye(2), (SIZE, 2)))


@pytest.mark.parametrize(
    ("cell", "message"), [("lots", "line 4.*'lots' is not a number"), ("inf", "line 4.*infinite")]
)
def test_a_value_that_is_no_number_is_named(files, cell, message):
    cells = SIGNAL.astype(object)
    cells[2] = cell
    with pytest.raises(jgcn.InputError, match=message):
        jgcn.load_dataset(**files(cells))
    assert jgcn.load_dataset(**files(cells), unlabelled_values=[cell]).is_labelled.sum() == SIZE - 1


def test_fractions_count_in_the_fingerprint():
    one, other = (from_arrays(*EDGES, SIGNAL[:, None], SIGNAL / k) for k in (10, 20))
    assert one.fingerprint != other.fingerprint


@pytest.mark.parametrize(
    "y",
    [
        RNG.lognormal(5, 3, 500),
        -RNG.pareto(0.7, 500),
        RNG.standard_cauchy(500),
        RNG.lognormal(3, 2, 500) * (RNG.random(500) < 0.3),
    ],
)
def test_heavy_tails_are_tamed_and_come_back(y):
    scale = TargetScale.fit(y)
    assert scale.is_heavy and abs(scale.scaled(y)).max() < 5
    np.testing.assert_allclose(scale.unscaled(scale.scaled(y)), y, atol=1e-9 * y.std())
    np.testing.assert_allclose(scale.unscaled(np.array([-99, 99])), [y.min(), y.max()], atol=1e-6)
