import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from experiments import stability
from jgcn.diagnosis import trials

FLAGS = [
    *("--dataset=csbm:nodes=100:features=8", "--models=appnp", "--depths=2", "--width=4"),
    *("--epochs=5", "--num_swaps=2", "--learning_rate=0.001"),
]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stability") / "out"
    assert stability.COMMAND.run([*FLAGS, f"--out={folder}"]) == 0
    return folder


@pytest.fixture
def folder(measured, tmp_path, monkeypatch):
    monkeypatch.delattr(trials, "measure")  # Whatever uses this must find all done.
    return shutil.copytree(measured, tmp_path / "out")


def test_both_settings_are_measured_at_each_epoch_and_the_bound_holds(measured):
    table = pd.read_csv(measured / "stability.csv")
    assert list(table["setting"]) == ["theorem"] * 6 + ["practical"] * 6
    assert list(table["epoch"]) == [*range(6)] * 2
    assert list(table["largest_change"] > 0) == list(table["epoch"] > 0)
    assert list(table["bound_applies"]) == list(table["setting"] == "theorem")
    np.testing.assert_allclose(table["gap"], table["test_loss"] - table["train_loss"], atol=1e-6)
    theorem = table[table["setting"] == "theorem"]
    assert (theorem["largest_change"] <= 10 ** theorem["log10_epsilon"]).all()
    assert not theorem["vacuous"].any()
    assert "figures/stability_theorem.pdf" in (measured / "report.html").read_text()


def test_stored_flags_repeat_the_command_without_measuring_again(folder, capsys):
    assert stability.COMMAND.run([f"--flagfile={folder}/config.flags", f"--out={folder}"]) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("lower estimate", "holds", "yardstick", "projected"))
    assert "vacuous in 1 of 2 rows" in printed  # The practical one.


def test_vacuous_bounds_and_diverged_runs_are_named(folder, capsys):
    for path in folder.glob("stability/*.json"):
        stored = json.loads(path.read_text())
        stored["curves"]["log10_epsilon"][-1] = 1130.7 if stored["bound_applies"] else None
        stored["curves"]["largest_change"][-1] = 0.1 if stored["bound_applies"] else None
        path.write_text(json.dumps(stored))
    assert stability.COMMAND.run([*FLAGS, f"--out={folder}"]) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("vacuous in 2 of 2 rows", "1130.7", "diverged"))


def test_a_sweeps_plan_and_flags_are_left_alone(folder):
    own = {"plan.json": '{"runs": [], "batches": []}', "config.flags": "--models=gcn\n"}
    for name, text in own.items():
        (folder / name).write_text(text)
    assert stability.COMMAND.run([*FLAGS, f"--out={folder}"]) == 0
    assert {name: (folder / name).read_text() for name in own} == own
    assert "--num_swaps=2" in (folder / "stability.flags").read_text()


def test_help_and_flag_errors_import_nothing_heavy():
    code = (
        "import sys; from experiments.stability import COMMAND as c\n"
        "assert c.run(['--help']) == 0\n"
        "bad = '--setting=theory', '--num_swaps=0', '--margin=0', '--width=x', '--num_seeds=0'\n"
        "assert {c.run([flag]) for flag in bad} == {2}\n"
        "assert not {'jax', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
