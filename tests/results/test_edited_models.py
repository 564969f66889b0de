"""Code that changed never passes for the old, wherever the change is."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import depth_sweep, predict, report
from jgcn.models.families import PLAIN
from jgcn.results import comparison, model_checks
from jgcn.sweep.grid import Grid

DATA = "csbm:nodes=100:features=8"
SWEEP = [f"--dataset={DATA}", "--depths=2", "--num_seeds=1", "--epochs=5", "--width=16"]


@pytest.fixture(autouse=True)
def project(users_folder, monkeypatch):
    monkeypatch.setattr("jgcn.report.drawing.draw", lambda chart: {"png": b"", "pdf": b""})
    return users_folder(Path(__file__).with_name("edited_model"))


@pytest.fixture
def sweep(capsys):
    def run(model, *more, out="a"):
        assert depth_sweep.COMMAND.run([*SWEEP, f"--models={model}", f"--out={out}", *more]) == 0
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("model", "file", "old", "new"),
    [("mine.Net", "consts.py", "1.0", "0.0"), ("lazy.Net", "helper.py", "nn.relu", "nn.gelu")],
)
def test_an_edit_outside_the_hashed_files(sweep, edit, capsys, model, file, old, new):
    sweep(model)
    (first,) = pd.read_csv("a/runs.csv").run_id
    edit(file, old, new)
    assert predict.COMMAND.run(["--results=a"]) == 2
    assert f"The code of {model} has changed" in capsys.readouterr().err
    with pytest.raises(jgcn.InputError, match="has changed"):
        jgcn.load_run("a")

    said = sweep(model, "--epochs=7")
    assert "1 of 1 runs to train" in said and "resumes" not in said
    assert "1 of 1 runs to train" in sweep(model)
    assert predict.COMMAND.run(["--results=a"]) == 0

    edit(file, new, old)
    assert "0 of 1 runs to train" in sweep(model)
    assert list(pd.read_csv("a/runs.csv").run_id) == [first]


@pytest.mark.parametrize(
    ("file", "old", "new"), [("helper.py", "nn.relu", "nn.gelu"), ("consts.py", "1.0", "2.0")]
)
def test_old_and_new_code_are_never_averaged(sweep, edit, file, old, new):
    sweep("mine.Net")
    edit(file, old, new)
    sweep("mine.Net", "--depths=1")  # No configuration in common with the stored runs.
    sweep("mine.Net", "--first_seed=1")
    assert report.COMMAND.run(["--results=a", "--all_runs"]) == 0
    summary = pd.read_csv("a/summary.csv")
    assert list(summary.planned) == [1, 1, 1]
    assert sorted(summary.groupby("variant").depth.agg(sorted)) == [[1, 2], [2]]


def test_folders_of_different_code_are_not_merged(sweep, edit, capsys):
    sweep("mine.Net")
    edit("consts.py", "1.0", "2.0")
    sweep("mine.Net", "--depths=1", out="b")
    assert report.COMMAND.run(["--results=a,b", "--out=both"]) == 2
    assert "different code for mine.Net" in capsys.readouterr().err and not Path("both").exists()


def test_a_users_field_keeps_its_own_range(sweep):
    assert "jump has no effect on mine.Net:jump=2" in sweep("mine.Net:jump=2")
    assert list(pd.read_csv("a/runs.csv").jump) == [2]


TRAINING_ONLY = """
import flax.linen as nn, jax, jgcn
from consts import SCALE
class Net(nn.Module):
    depth: int
    width: int
    num_classes: int
    {field}
    @nn.compact
    def __call__(self, graph, x, train):
        h = nn.Dense(self.width)(x)
        return nn.Dense(self.num_classes)({line})
"""


@pytest.mark.parametrize(
    ("field", "line"),
    [
        ("", "jgcn.Dropout(SCALE / 4)(h, train)"),
        ("", "h if SCALE == 1 else jax.lax.stop_gradient(h)"),
        ("", "nn.Dense(4, kernel_init=nn.initializers.normal(SCALE))(h)"),
        ("gain: float = SCALE", "h * self.gain"),
        ("", "jgcn.Dropout(SCALE / 4)(h + jax.numpy.ones((100, 1)), train)"),
    ],
    ids=["dropout", "gradient", "initialiser", "default", "tied to its graph"],
)
def test_an_edit_that_changes_training_alone_retrains_but_still_loads(edit, field, line):
    Path("other.py").write_text(TRAINING_ONLY.format(field=field, line=line))
    data = jgcn.load_dataset(DATA)

    def run_id():
        table = jgcn.run_sweep(data, "other.Net", [1], num_seeds=1, epochs=2, width=4, out="a")
        return table.run_id[0]

    first = run_id()
    edit("consts.py", "1.0", "2.0")
    assert jgcn.load_run("a").result["epochs"] == 2
    assert run_id() != first


@pytest.mark.parametrize(
    ("line", "depths"),
    [
        ("SCALE * h * jax.numpy.log(-x.mean())", [1]),
        ("h * SCALE ** (self.depth == 2)", [1, 4]),
    ],
    ids=["not finite on the probe", "shows in a stored case alone"],
)
def test_edits_that_the_probe_could_miss(edit, line, depths):
    Path("other.py").write_text(TRAINING_ONLY.format(field="", line=line))
    data = jgcn.load_dataset(DATA)
    data = dataclasses.replace(data, features=9 * data.features - 9)
    options = {"num_seeds": 1, "epochs": 2, "width": 4, "out": "a"}
    before = jgcn.run_sweep(data, "other.Net", [1, 2], **options)
    edit("consts.py", "1.0", "2.0")
    after = jgcn.run_sweep(data, "other.Net", depths, **options)
    assert list(before.status) == ["done"] * 2 and before.run_id[0] != after.run_id[0]


def test_an_edit_that_changes_nothing_costs_nothing(sweep, edit):
    sweep("lazy.Net")
    edit("helper.py", "nn.relu(", "(lambda h: (h + abs(h)) / 2)(")
    assert "0 of 1 runs to train" in sweep("lazy.Net", "--implementation=segment_sum")


def test_an_edited_built_in_model_is_noticed(sweep, monkeypatch):
    sweep("gcn")
    monkeypatch.setitem(jgcn.GCN.families, "plain", PLAIN._replace(residual="identity"))
    assert "1 of 1 runs to train" in sweep("gcn")


def test_an_edit_to_the_input_shows_through_many_layers(edit):
    (run,) = Grid("mine.Net", [32], {"width": 16}, [0]).runs(warn=False)
    case = model_checks.case_of(run, jgcn.load_dataset(DATA))
    before = model_checks.take("mine.Net", case, with_training=False)
    edit("consts.py", "1.0", "1.1")
    assert not comparison.agree(before, model_checks.take("mine.Net", case, with_training=False))


def test_data_changed_in_place_is_other_data():
    data = jgcn.load_dataset(DATA)
    data = dataclasses.replace(data, features=np.array(data.features))
    model, losses = jgcn.SGC(1, 4, 2), []
    for _ in range(2):
        stored = jgcn.run_sweep(data, "sgc", [1], num_seeds=1, epochs=2, width=4, out="a")
        losses.append(jgcn.train(model, data, epochs=2).result["train_loss"])
        assert stored.train_loss[0] == pytest.approx(losses[-1])
        data.features[:] *= 50
    assert losses[0] != pytest.approx(losses[1])
