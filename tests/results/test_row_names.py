import pandas as pd
import pytest

from experiments import depth_sweep, predict, report
from jgcn.results.tables import variant_names
from jgcn.sweep.grid import Grid


def names(models, best=None, **settings):
    runs = Grid(models, [2, 4], settings, [0]).runs(best, warn=False)
    records = [vars(run) for run in runs]
    return list(dict.fromkeys(variant_names(records)))


def test_a_name_has_what_differs_from_the_models_other_rows():
    found = names("gcn:depth=2:weight_decay=5e-4/5e-3,gcn:depth=2:width=16,gcn:family=ogb:depth=8")
    assert found == [
        "gcn:width=64:family=plain:weight_decay=0.0005",
        "gcn:width=64:family=plain:weight_decay=0.005",
        "gcn:width=16:family=plain:weight_decay=0.0",
        "gcn:width=64:family=ogb:weight_decay=0.0",
    ]


def test_a_name_has_what_was_given_for_that_model_alone():
    assert names("gcn:family=ogb,dgcn", width=8) == ["gcn:family=ogb", "dgcn"]
    assert names("gcn:depth=2,gcn:depth=8:norm=layer") == ["gcn", "gcn:norm=layer"]


def test_the_best_settings_of_each_depth_stay_in_one_row():
    best = {("gcn", 2): {"width": 8}, ("gcn", 4): {"width": 16}}
    assert names("gcn", best) == names("gcn:width=8/16", best) == ["gcn"]


def test_names_are_stored_and_merged_and_choose_a_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    models = "--models=sgc:depth=1:learning_rate=0.1/0.2:width=4,sgc:depth=2:learning_rate=0.3"
    data = ["--dataset=csbm:nodes=60:features=4", "--num_seeds=1", "--epochs=2"]
    assert depth_sweep.COMMAND.run([*data, models, "--out=out"]) == 0
    expected = [f"sgc:width={w}:learning_rate={r}" for w, r in ((4, 0.1), (4, 0.2), (64, 0.3))]
    assert report.COMMAND.run(["--results=out", "--out=all"]) == 0
    runs = pd.read_csv("all/runs.csv")
    assert runs.variant.tolist() == pd.read_csv("out/runs.csv").variant.tolist() == expected
    assert expected[2].replace("_", r"\_") in (tmp_path / "all/tables/scores.tex").read_text()
    capsys.readouterr()
    assert predict.COMMAND.run(["--results=all", f"--model={expected[1]}"]) == 0
    assert runs.run_id[1] in capsys.readouterr().err
    assert predict.COMMAND.run(["--results=all", "--model=sgc:learning_rate=0.4"]) == 2


@pytest.mark.parametrize("models", ["gcn:width=8/16", "gcn:width=8:depth=2,gcn:width=16:depth=2"])
def test_in_a_folder_that_lacks_own_settings_rows_still_show_what_differs(models):
    runs = Grid(f"{models},gcn:family=ogb:depth=8", [2], {}, [0]).runs(warn=False)
    records = [{"model": run.model, "settings": run.settings} for run in runs]
    assert variant_names(records)[-1] == "gcn:width=64:family=ogb"
