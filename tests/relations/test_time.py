"""Nothing that came later reaches training, or the score of an earlier part."""

import numpy as np
import pandas as pd
import pytest

import jgcn
from jgcn.data import from_pandas
from jgcn.diagnosis import probes, relation_probes
from tests.speed import slow_but

DAYS = 150


def history():
    """A node a day. The later ones have other features, categories and amounts."""
    rng, days = np.random.default_rng(0), np.arange(DAYS)
    nodes = pd.DataFrame({"id": days, "day": days, "x": rng.normal(size=DAYS) + days / 30})
    nodes["city"] = np.where(days > 100, "York", rng.choice(["Hull", "Leeds"], DAYS))
    nodes["label"] = (nodes["x"] - days / 30 + rng.normal(size=DAYS) > 0).astype(int)
    edges = pd.DataFrame(rng.integers(DAYS, size=(900, 2)), columns=["source", "target"])
    edges["time"] = edges.max(axis=1) + rng.integers(40, size=900)
    edges["amount"] = rng.normal(size=900) * edges["time"]
    return edges, nodes


def until(day, shares):
    edges, nodes = history()
    earlier = edges[edges["time"] <= day], nodes[nodes["day"] <= day]
    return from_pandas(*earlier, split=f"time:day:{shares}", needs_features=False)


MODELS = [
    (
        jgcn.GCN(2, 16, 2, norm="batch", dropout=0.3, relations="direction", edge_input="columns"),
        {},
    ),
    (jgcn.DGCN(2, 16, 2, pair_norm="pn"), {"label_input": 0.5, "consistency": 1.0}),
    (jgcn.SGC(2, 16, 2), {"correct_alpha": 0.5, "smooth_alpha": 0.5}),
]


@pytest.mark.parametrize(("model", "methods"), slow_but(MODELS[:1], MODELS))
def test_deleting_all_after_a_cut_off_changes_no_earlier_number(model, methods):
    whole, cut = until(999, "0.6/0.2/0.2"), until(119, "0.75/0.25/0")
    assert [len(part) for part in (*whole.splits[0], *cut.splits[0])] == [90, 30, 30, 90, 30, 0]
    assert whole.encoding == cut.encoding
    found, wanted = (jgcn.train(model, data, epochs=8, **methods) for data in (whole, cut))
    for name, curve in wanted.curves.items():
        np.testing.assert_allclose(found.curves[name], curve, atol=1e-6)
    assert found.result["valid_score"] == wanted.result["valid_score"]


def test_each_part_is_scored_as_a_plain_graph_of_its_time_would_be():
    (edges, nodes), data = history(), until(999, "0.6/0.2/0.2")
    run = jgcn.train(jgcn.GCN(2, 16, 2, dropout=0.0), data, epochs=8, select="last")
    for part, day in (("train", 89), ("valid", 119), ("test", 149)):
        earlier = edges[edges["time"] <= day], nodes[nodes["day"] <= day]
        own = getattr(data.splits[0], part)
        probabilities = run.predict(from_pandas(*earlier, encoding=data.encoding))[own]
        right = probabilities.argmax(axis=1) == data.labels[own]
        assert run.result[f"{part}_score"] == pytest.approx(right.mean())
        if part != "test":
            loss = -np.log(probabilities[np.arange(len(own)), data.labels[own]]).mean()
            assert run.curves[f"{part}_loss"][-1] == pytest.approx(loss, abs=1e-5)


def test_the_probes_score_alike_without_what_came_later():
    def scores(data):
        apart = relation_probes.run(data, [key := ("roc_auc", 0)], 1)
        each = [probe.scores for probe in probes.run_probes(data, [0, 2], [key]).values()]
        return [own[key].score for own in (*each, apart.apart, apart.merged)]

    assert scores(until(999, "0.6/0.2/0.2")) == pytest.approx(scores(until(119, "0.75/0.25/0")))


@pytest.mark.slow
def test_fit_validates_alike_without_what_came_later():
    found, wanted = (
        jgcn.fit(data, max_trials=2).leaderboard.set_index("trial")["valid_score"].sort_index()
        for data in (until(999, "0.6/0.2/0.2"), until(119, "0.75/0.25/0"))
    )
    pd.testing.assert_series_equal(found, wanted)


@pytest.mark.parametrize("split", slow_but(["auto"], ["auto", "time:opened"]))
def test_links_that_come_after_the_label_do_not_raise_the_expected_score(case, split):
    case("edges-from-the-future")
    files = {"edges": "edges.csv", "nodes": "nodes.csv", "label_column": "status"}
    data = jgcn.load_dataset(**files, split=split)
    predictor = jgcn.fit(data, max_trials=0)
    table = predictor.predict().merge(pd.read_csv("truth.csv"))
    real = np.mean(table["class"] == table["status"])
    assert predictor.summary["kept_together"] == ["time"]
    assert predictor.expected_score < min(real + 2 * predictor.standard_error, 0.85)
    assert predictor.summary.get("test_score", 0) < 0.85
    pd.testing.assert_frame_equal(predictor.predict(data), predictor.predict(), atol=1e-5)


def test_times_that_cannot_be_compared_or_read_are_refused():
    edges, nodes = history()
    dated = edges.assign(time=pd.to_datetime(edges["time"] + 19_000, unit="D"))
    with pytest.raises(jgcn.InputError, match="do not overlap"):
        from_pandas(dated, nodes, split="time:day")
    with pytest.raises(jgcn.InputError, match="without guessing"):
        from_pandas(edges.assign(time="01/02/2024"), nodes, split="time:day")
    with pytest.raises(jgcn.InputError, match="counts later edges"):
        from_pandas(edges, nodes, split="time:day", synthetic_features="degree")
