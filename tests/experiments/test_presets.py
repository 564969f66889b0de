from pathlib import Path

import pandas as pd
import pytest

import experiments
from experiments import cli
from experiments.depth_sweep import COMMAND
from jgcn.sweep.estimates import Estimates
from tests.speed import IS_SLOW

PRESETS = sorted(path.name for path in Path(experiments.__file__).parent.glob("flags/*.flags"))


@pytest.mark.parametrize("preset", PRESETS)
def test_each_plans_without_a_warning(preset, capsys, monkeypatch):
    if not IS_SLOW:  # An estimate traces the whole program.
        monkeypatch.setattr(Estimates, "of", lambda *_, **__: 1000)
    assert COMMAND.run([f"--flagfile={preset}", "--dry_run"]) == cli.SUCCESS
    output = capsys.readouterr()
    assert int(output.out.split()[0]) >= 1 and not output.err


@pytest.mark.slow
@pytest.mark.parametrize(("model", "published"), [("gcn", 81.5), ("sgc", 81.0)])
def test_cora_reaches_the_published_accuracy(data_dir, tmp_path, model, published):
    arguments = [f"--flagfile=cora-{model}.flags", f"--data_dir={data_dir}", f"--out={tmp_path}"]
    assert COMMAND.run(arguments) == cli.SUCCESS
    assert 100 * pd.read_csv(tmp_path / "runs.csv").test_score.mean() >= published - 0.7


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", [0, 100])
def test_the_demo_shows_the_paper(tmp_path, capsys, first_seed):
    arguments = ["--flagfile=demo.flags", f"--first_seed={first_seed}", f"--out={tmp_path}"]
    assert COMMAND.run(arguments) == cli.SUCCESS
    scores = pd.read_csv(tmp_path / "runs.csv").groupby(["model", "depth"]).test_score
    lowest, highest = scores.min(), scores.max()
    assert lowest["dgcn", 32] > max(highest["gcn", 2], highest["dgcn", 2]) + 0.2
    assert lowest["dgcn", 32] > max(highest["gcn", 8], highest["dgcn", 8])
    assert highest["gcn", 32] < lowest["gcn", 8] - 0.2
    said = capsys.readouterr().out
    assert "dgcn at depth 32 is best" in said and "Depth helps" in said
