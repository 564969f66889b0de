"""Sets and intervals serve the decision."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import jgcn
from tests.trust.commands import fitted, is_honest, load, unlabelled, write_graph


def test_the_rare_class_is_scored_named_and_covered(case, capsys):
    case("positive-class")  # Its files are those of rare-class-in-no-set.
    summary = fitted("--label_column=status", "--metric=average_precision")
    table = unlabelled()
    is_fraud = table["truth"] == "fraud"
    assert is_honest(summary, average_precision_score(is_fraud, table["p_fraud"]))
    assert summary["expected_score"] < 0.4
    assert "average precision for 'fraud'" in capsys.readouterr().out
    assert table["covered"][is_fraud].mean() > 0.8 and table["covered"][~is_fraud].mean() > 0.85
    pairs = zip(table["class"], table["prediction_set"], strict=True)
    assert all(answer in own.split(";") for answer, own in pairs)
    assert pd.read_csv("out/tables/fit_coverage.csv")["class"].tolist() == ["fraud", "legit"]


@pytest.mark.slow
def test_the_rare_class_under_the_defaults_and_another_on_request(case):
    case("rare-class-in-no-set")
    fitted("--label_column=status")
    assert unlabelled().groupby("truth")["covered"].mean().min() > 0.8
    summary = fitted(
        "--label_column=status", "--metric=average_precision", "--positive_class=legit"
    )
    assert summary["expected_score"] > 0.95 and summary["positive_class"] == "legit"


def test_a_sweep_scores_the_rarer_class_too(case):
    case("positive-class")
    data, settings = load("status"), {"metric": "average_precision", "epochs": 20, "num_seeds": 1}
    test = data.splits[0].test
    for index, given in enumerate([{}, {"positive_class": "legit"}]):
        runs = jgcn.run_sweep(data, "sgc", [1], out=str(index), **settings, **given)
        name, table = data.class_names[index], jgcn.predict(str(index), data).iloc[test]
        expected = average_precision_score(data.labels[test] == index, table[f"p_{name}"])
        assert runs["test_score"][0] == pytest.approx(expected, abs=1e-4)
        assert runs["majority_score"][0] == pytest.approx(np.mean(data.labels[test] == index))
        assert f"average precision for {name!r}" in jgcn.load_report(str(index)).conclusion
    with pytest.raises(jgcn.InputError, match="positive_class.*fraud"):
        jgcn.run_sweep(data, "sgc", [1], positive_class="frod", **settings)


@pytest.mark.parametrize(
    ("rare", "metric"), [([1] * 40, "accuracy"), ([1] * 20, "roc_auc"), ([1, 2] * 10, "macro_f1")]
)
def test_a_sweep_is_not_scored_by_accuracy_where_one_answer_would_do(rare, metric):
    labels = np.random.default_rng(0).permutation(np.pad(rare, (0, 300 - len(rare))))
    data = jgcn.data.from_arrays(np.arange(299), np.arange(1, 300), np.eye(3)[labels], labels)
    assert jgcn.run_sweep(data, "sgc", [1], num_seeds=1, epochs=2)["metric"][0] == metric


@pytest.mark.slow
def test_sets_cover_labels_that_are_noise(case):
    case("noise-coverage")
    fitted("--label_column=y", "--max_trials=1")
    table = unlabelled()
    assert 0.87 < table["covered"].mean() < 0.95
    assert table.groupby("truth")["covered"].mean().min() > 0.84


def test_intervals_are_narrow_where_errors_are_small_and_never_below_zero(case):
    case("one-width-for-all")
    fitted("--label_column=spend")
    table = unlabelled().merge(pd.read_csv("nodes.csv")[["id", "size"]])
    small, large = table[table["size"] < 2.5], table[table["size"] >= 7.5]
    assert table["lower"].min() >= 0 and table["covered"].mean() == pytest.approx(0.9, abs=0.04)
    assert 2.5 * (small["upper"] - small["lower"]).mean() < (large["upper"] - large["lower"]).mean()
    assert min(small["covered"].mean(), large["covered"].mean()) > 0.83
    again = jgcn.predict("out").set_index("id").loc[table["id"]]
    np.testing.assert_allclose(again["upper"], table["upper"], rtol=1e-5)


def test_an_amount_that_is_mostly_zero_is_covered_and_adds_up(case):
    case("zero-interval")
    fitted("--label_column=y")
    table = unlabelled()
    assert table["covered"].mean() == pytest.approx(0.9, abs=0.04) and table["lower"].min() == 0
    assert table["value"].sum() == pytest.approx(table["truth"].sum(), rel=0.2)


def test_a_sweep_by_squared_errors_predicts_means(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    amounts = np.exp(x + 1.2 * noise)  # Whose medians add up to half of the total.
    write_graph({"x": x, "label": amounts})
    for metric, share in (("rmse", 1), ("mae", 0.5)):
        jgcn.run_sweep(
            load(),
            "mlp:dropout=0",
            [1],
            num_seeds=1,
            metric=metric,
            select="valid_loss",
            out=metric,
        )
        total = jgcn.predict(metric, load())["value"].sum()
        assert total / amounts.sum() == pytest.approx(share, abs=0.15)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_six_labels_give_infinite_intervals_and_one_warning(case, capsys):
    case("six-labels")
    fitted("--label_column=v")
    table, said = pd.read_csv("out/predictions.csv"), "".join(capsys.readouterr())
    assert (table["lower"] == -np.inf).all() and (table["upper"] == np.inf).all()
    assert said.count("too few to vouch") == 1


def test_intervals_hold_where_only_hubs_have_labels():
    """The noise is larger where a node has fewer neighbours."""
    rng = np.random.default_rng(0)
    reach = rng.lognormal(size=900)
    edges = rng.choice(900, size=(2, 3000), p=reach / reach.sum())
    degrees = np.bincount(edges.ravel(), minlength=900)
    x, is_hub = rng.normal(size=(900, 2)), degrees > 7
    truth = x[:, 0] + rng.normal(size=900) / np.sqrt(1 + degrees)
    data = jgcn.data.from_arrays(*edges, x, np.where(is_hub, truth, np.nan))
    table = jgcn.fit(data, max_trials=0).predict(data)[~is_hub]
    assert (table["lower"].le(truth[~is_hub]) & table["upper"].ge(truth[~is_hub])).mean() > 0.87


def test_every_trial_takes_the_accuracy_that_was_asked_for(tmp_path):
    labels = (np.arange(400) % 16 == 0).astype(int)
    data = jgcn.data.from_arrays(np.arange(399), np.arange(1, 400), np.eye(2)[labels], labels)
    jgcn.fit(data, metric="accuracy", max_trials=0, out=tmp_path)
    records = [json.loads(path.read_text()) for path in tmp_path.glob("**/runs/*.json")]
    assert {record["settings"]["metric"] for record in records} == {"accuracy"}
