from pathlib import Path

import pandas as pd
import pytest

import experiments
from experiments import cli
from experiments.depth_sweep import COMMAND

PRESETS = sorted(path.name for path in Path(experiments.__file__).parent.glob("flags/*.flags"))


@pytest.mark.parametrize("preset", PRESETS)
def test_each_plans_without_a_warning(preset, capsys):
    assert COMMAND.run([f"--flagfile={preset}", "--dry_run"]) == cli.SUCCESS
    output = capsys.readouterr()
    assert int(output.out.split()[0]) >= 1 and not output.err


@pytest.mark.parametrize(("model", "published"), [("gcn", 81.5), ("sgc", 81.0)])
def test_cora_reaches_the_published_accuracy(data_dir, tmp_path, model, published):
    arguments = [f"--flagfile=cora-{model}.flags", f"--data_dir={data_dir}", f"--out={tmp_path}"]
    assert COMMAND.run(arguments) == cli.SUCCESS
    assert 100 * pd.read_csv(tmp_path / "runs.csv").test_score.mean() >= published - 0.7
