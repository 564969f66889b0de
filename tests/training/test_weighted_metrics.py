import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

import jgcn
from jgcn.results.folder import ResultFolder
from jgcn.sweep.grid import Grid
from jgcn.sweep.runner import Runner
from jgcn.training import cross_fitting, weighted_metrics

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(size=(90, 3)).round(1)  # With ties.
ONE = (LOGITS + RNG.gumbel(size=(90, 3))).argmax(1)
MANY, TWO = 1 * (LOGITS + RNG.normal(size=(90, 3)) > 0), 1 * (ONE == 1)
VALUES = LOGITS[:, 0] + RNG.normal(size=90) + 1e6
ODDS, BEST = LOGITS[:, 1] - LOGITS[:, 0], LOGITS.argmax(1)
CASES = [
    ("accuracy", LOGITS, ONE, metrics.accuracy_score, (ONE, BEST), {}),
    ("macro_f1", LOGITS, ONE, metrics.f1_score, (ONE, BEST), {"average": "macro"}),
    ("micro_f1", LOGITS, MANY, metrics.f1_score, (MANY, LOGITS > 0), {"average": "micro"}),
    ("macro_f1", LOGITS, MANY, metrics.f1_score, (MANY, LOGITS > 0), {"average": "macro"}),
    ("roc_auc", LOGITS, MANY, metrics.roc_auc_score, (MANY, LOGITS), {}),
    ("roc_auc", LOGITS[:, :2], TWO, metrics.roc_auc_score, (TWO, ODDS), {}),
    ("average_precision", LOGITS[:, :2], TWO, metrics.average_precision_score, (TWO, ODDS), {}),
    ("average_precision", LOGITS, MANY, metrics.average_precision_score, (MANY, LOGITS), {}),
    ("r2", LOGITS[:, 0] + 1e6, VALUES, metrics.r2_score, (VALUES, LOGITS[:, 0] + 1e6), {}),
    ("rmse", ODDS, VALUES, metrics.root_mean_squared_error, (VALUES, ODDS), {}),
    ("mae", ODDS, VALUES, metrics.mean_absolute_error, (VALUES, ODDS), {}),
]


@pytest.mark.parametrize(("metric", "predictions", "labels", "oracle", "given", "options"), CASES)
def test_scores_are_scikit_learns(metric, predictions, labels, oracle, given, options):
    weights = np.random.default_rng(1).exponential(size=(3, 90))
    expected = [oracle(*given, sample_weight=own, **options) for own in weights]
    assert weighted_metrics.scores(metric, predictions, labels, weights) == pytest.approx(expected)


def test_ranking_several_classes_or_the_first_of_two():
    ones, logits = np.ones((1, 90)), RNG.normal(size=(90, 3))
    expected = metrics.roc_auc_score(ONE, softmax(logits, 1), multi_class="ovr")
    assert weighted_metrics.scores("roc_auc", logits, ONE, ones) == pytest.approx([expected])
    found = weighted_metrics.scores("average_precision", LOGITS[:, :2], TWO, ones, positive=0)
    assert found == pytest.approx([metrics.average_precision_score(TWO == 0, -ODDS)])


def test_the_bootstrap_has_a_shares_standard_error():
    labels = 1 * (np.arange(2000) % 5 == 0)
    score, *draws = weighted_metrics.resampled(
        "accuracy", np.tile([1, 0], (2000, 1)), labels, np.arange(2000)
    )
    assert (score, np.std(draws)) == pytest.approx((0.8, (0.8 * 0.2 / 2000) ** 0.5), rel=0.12)


def test_each_block_keeps_the_epoch_that_the_others_choose():
    """The oracle stops a run at each epoch in turn."""
    data = jgcn.load_dataset("csbm:nodes=200:features=16:phi=0.2", split="random:0.3/0.5/0.2")
    valid, model = data.splits[0].valid, jgcn.SGC(depth=1, num_classes=2)
    runs = (
        jgcn.train(model, data, epochs=e, select="last", learning_rate=0.5) for e in range(1, 13)
    )
    each = np.stack([run.predict(data)[valid] for run in runs])
    right, expected, chosen = each.argmax(2) == data.labels[valid], np.zeros_like(each[0]), set()
    for others in cross_fitting.outside_blocks(valid, len(valid)):
        chosen.add(epoch := right[:, others].mean(1).argmax())
        expected[~others] = each[epoch][~others]
    runner = Runner(data, folder=ResultFolder.in_memory(), stores_outputs=True)
    results = runner.run(
        Grid("sgc:dropout=0", [1], {"epochs": 12, "learning_rate": 0.5}, [0]).runs()
    )
    found = results.arrays(next(iter(results.records)), "validation")["outputs"]
    assert len(chosen) > 1
    np.testing.assert_allclose(softmax(found, 1), expected, atol=1e-4)
