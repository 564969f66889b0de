"""The advice as flags, and what --try_advice makes of it."""

import dataclasses
import shlex

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import jgcn
from experiments import depth_sweep, diagnose
from jgcn.diagnosis import remedies
from jgcn.diagnosis.cases import Case, cases_of
from jgcn.diagnosis.remedy_trials import Outcome, RemedyTrials
from jgcn.diagnosis.rules import Cause
from jgcn.models.registry import BUILT_IN
from jgcn.report import advice
from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.programs import check_steps
from jgcn.sweep.resources import shape_of
from jgcn.sweep.runner import Runner
from tests.diagnosis.test_rules import HEALTHY

DATA = "--dataset=csbm:nodes=600:features=8:phi=0.8"
SWEEP = [DATA, "--models=sgc:learning_rate=0.05/1e-7", "--depths=4", "--width=8", "--epochs=30"]


def case_of(text, variant=None):
    (run,) = Grid(text, [8], {"metric": "accuracy"}, [0]).runs(warn=False)
    result = {"status": "done", "parameters": int(run.model != "label_propagation")}
    return Case(variant or run.model, [vars(run) | {"result": result}])


@pytest.mark.parametrize("model", BUILT_IN)
def test_each_failing_verdict_on_each_model_has_flags_that_change_something(communities, model):
    case, data = case_of(model), communities(0)
    for cause in remedies.ORDERS.keys() - {Cause.NO_RUNS}:
        found = remedies.advised(cause, case, HEALTHY, data)
        assert found, cause
        for remedy in found:
            models, depths = (flag.partition("=")[2] for flag in shlex.split(remedy.flags))
            (run,) = Grid(models, [depths], {"metric": "accuracy"}, [0]).runs(warn=False)
            assert (run.model, run.settings) != (model, case.settings)


def test_a_remedy_that_needs_the_graph_trains_in_full_batch(communities):
    case, data = case_of("dgcn:batch_size=64:epochs=10"), communities(0)
    causes = remedies.ORDERS.keys() - {Cause.NO_RUNS}
    runs = [
        r.runs([0])[0] for cause in causes for r in remedies.advised(cause, case, HEALTHY, data)
    ]
    for run in runs:
        check_steps(run, shape_of(data), Execution())
    assert {run.settings.get("batch_size") for run in runs} == {64, None}
    assert all(run.settings["epochs"] >= 200 for run in runs if "batch_size" not in run.settings)


def test_flags_keep_the_cases_settings_and_override_a_swept_one(communities):
    case = case_of("gcn:width=16:learning_rate=0.003:bias=true", "gcn:weight_decay=0.0")
    first, second, *_ = remedies.advised(Cause.VANISHING_GRADIENTS, case, HEALTHY, communities(0))
    own = "learning_rate=0.003:weight_decay=0.0"
    assert first.flags == (
        f"--models=gcn:width=16:bias=True:{own}:norm=batch:residual=identity --depths=8"
    )
    assert second.flags == f"--models=dgcn:width=16:{own} --depths=8"


def test_more_epochs_are_not_advised_where_the_longer_run_gained_nothing(communities):
    longer = {"longer_epochs": 800, "longer_valid_score": 0.79, "longer_valid_gain": 0.0}
    given = case_of("gcn"), dataclasses.replace(HEALTHY, **longer), communities(0)
    assert not [
        one for one in remedies.advised(Cause.STILL_IMPROVING, *given) if "epochs" in one.flags
    ]


@pytest.mark.parametrize(
    ("columns", "value", "settings"),
    [
        (4, 0.3, "weight_decay=0.002"),  # 0.3 times a length of 0.6, over 90 labels.
        (100, 0.9, "weight_decay=0.03:input_dropout=0.5"),
        (4, 1e6, "weight_decay=0.1"),
    ],
)
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_the_decay_suits_the_labels_and_the_features(communities, columns, value, settings, kind):
    features = kind(np.full((300, columns), value, np.float32))
    data = dataclasses.replace(communities(0), features=features)
    first, *_ = remedies.advised(Cause.MEMORISES, case_of("gcn"), HEALTHY, data)
    assert first.flags == f"--models=dgcn:{settings} --depths=8"


def test_a_users_text_stays_text_in_the_flags():
    remedy = remedies.Remedy("", "mine.Net:mode=$(rm x) y", 2, "float32")
    assert shlex.split(remedy.flags) == ["--models=mine.Net:mode=$(rm x) y", "--depths=2"]


@pytest.mark.parametrize(
    ("after", "confirmed", "helped", "sentence"),
    [
        ([0.7, 0.6], (0.15, 0.05), True, "As the best of 2, it gains 20.0 points"),
        ([0.7, 0.6], (0.01, 0.05), False, "gains 1.0 points on fresh seeds, where 5.0 can be"),
        ([0.4, 0.45], None, False, "loses 5.0 points on validation."),
        ([0.7, 0.6], None, None, "The time did not suffice"),
        ([0.7], (0.01, 0.05), None, "The time did not suffice"),
        ([0.4], None, None, "The time did not suffice"),
        ([], None, None, "No remedy was trained"),
    ],
)
def test_a_remedy_helps_only_if_fresh_seeds_confirm_it(after, confirmed, helped, sentence):
    both = [remedies.Remedy("Try it", name, 2, "float32") for name in ("gcn", "dgcn")]
    tried = {remedy: [score] for remedy, score in zip(both, after, strict=False)}
    found = Outcome(case_of("gcn"), both, {0: 0.5}, tried, confirmed).as_finding()
    assert found["remedy_helped"] is helped
    ((said, (item,)),) = advice.by_advice([found | {"variant": "gcn", "depth": 8}]).items()
    assert sentence in item.outcome and ("none of the remedies helps" in said) == (helped is False)


def test_the_best_remedy_is_confirmed_and_its_pasted_flags_give_its_score(tmp_path, capsys):
    arguments = [*SWEEP, "--num_seeds=2", "--longer_epochs=0", f"--out={tmp_path / 'out'}"]
    assert diagnose.COMMAND.run([*arguments, "--try_advice", "--time_budget=0.001"]) == 0
    assert "A larger --time_budget goes on" in capsys.readouterr().out
    assert diagnose.COMMAND.run([*arguments, "--try_advice"]) == 0
    printed = capsys.readouterr()
    for phase in ("Probing propagation alone", "Examining the layers", "Trying the advice"):
        assert f"{phase}: 100%" in printed.err
    good, bad = pd.read_csv(tmp_path / "out/verdicts.csv").to_dict("records")
    assert good["verdict"] == "fits and generalises" and pd.isna(good["remedy"])
    assert bad["remedy"].startswith(" --models=")  # No formula, and no stray quote.
    bad["remedy"] = bad["remedy"].strip()
    assert bad["remedy_helped"] and "the best evidence for the verdict" in bad["evidence"]
    assert (
        bad["remedy"] in printed.out and bad["remedy"] in (tmp_path / "out/report.html").read_text()
    )

    def valid_scores(*flags):
        assert depth_sweep.COMMAND.run([*flags, f"--out={tmp_path / 'again'}"]) == 0
        return pd.read_csv(tmp_path / "again/runs.csv").valid_score

    pasted, fresh = [DATA, *shlex.split(bad["remedy"])], "--first_seed=2"
    assert bad["remedy_valid_score"] == pytest.approx(valid_scores(*pasted, "--num_seeds=2").mean())
    gains = valid_scores(*pasted, fresh) - valid_scores(
        *SWEEP, "--models=sgc:learning_rate=1e-7", fresh
    )
    assert bad["remedy_fresh_gain"] == pytest.approx(gains.mean())


def test_scaling_is_tried_where_features_are_uneven_and_no_test_label_matters(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    x = np.c_[2 * np.eye(3)[labels] + rng.normal(0, 0.3, (300, 3)), rng.uniform(2e4, 9e4, 300)]
    data = jgcn.data.from_arrays(
        np.arange(297), np.arange(3, 300), x, labels, scale_features="none"
    )
    scrambled, test = data.labels.copy(), data.splits[0].test
    scrambled[test] = rng.permutation(scrambled[test])
    found = []
    for index, own in enumerate([data, dataclasses.replace(data, labels=scrambled)]):
        jgcn.run_sweep(own, "sgc", [1], num_seeds=1, width=4, epochs=40, out=tmp_path / str(index))
        document = jgcn.diagnosis.diagnose(
            own, tmp_path / str(index), longer_epochs=0, try_advice=True
        )
        found.append(document["findings"][0] | {"run_ids": None})
    assert found[0] == found[1]
    assert found[0]["remedy_helped"] and "--scale_features=standard" in found[0]["remedy"]


def test_confirming_counts_as_one_trial_in_the_progress(tmp_path):
    data, heard = jgcn.load_dataset(DATA.partition("=")[2]), []
    model = "sgc:learning_rate=1e-7:width=8:epochs=30"
    jgcn.run_sweep(data, model, [4], num_seeds=2, out=tmp_path)
    (case,) = cases_of(found := Results.load([tmp_path]), found.records)
    remedy = remedies.Remedy("", model.replace("1e-7", "0.05"), 4, "float32")
    runner = Runner(data, Execution(workers=1, batching="none"), ResultFolder(tmp_path / "more"))
    RemedyTrials(runner, 1e6, lambda *said: heard.append(said)).run([(case, [remedy])])
    confirming = {round(share, 2) for share, done, planned in heard if (done, planned) == (1, 2)}
    shares = [share for share, _, _ in heard]
    assert shares == sorted(shares) and shares[-1] == 1
    assert len(confirming) > 2 and min(confirming) >= 0.5  # The second of two halves, in steps.


def test_a_budget_without_the_trial_is_refused(capsys):
    assert diagnose.COMMAND.run([*SWEEP, "--time_budget=5m"]) == 2
    assert "that of --try_advice" in capsys.readouterr().err
