"""SAGE, GAT, GRAND, label propagation and the training methods, batched, sharded and resumed."""

import numpy as np
import pandas as pd
import pytest

from experiments import cli, diagnose, predict
from experiments.depth_sweep import COMMAND
from jgcn.models.registry import BUILT_IN

METHODS = "drop_node_rate=0.3:consistency=0.5:correct_alpha=0.5:smooth_alpha=0.5"
CASES = [
    (f"gat:family=tuned:norm=layer:residual=linear:heads=2:{METHODS}", "regression"),
    ("label_propagation", "classification"),
    ("gcn:relations=direction:edge_input=columns", "classification"),
    *(
        pytest.param(*case, marks=pytest.mark.slow)
        for case in [
            (f"sage:family=tuned:norm=batch:residual=linear:{METHODS}", "classification"),
            ("sage:family=original:drop_edge_rate=0.3", "multilabel"),
            ("gat:family=original:drop_edge_rate=0.3", "classification"),
            ("grand:mean_dropout=0.3:norm=batch", "classification"),
            ("grand", "multilabel"),
            ("dgcn:relations=types:edge_input=columns:drop_edge_rate=0.3", "regression"),
            ("sage:relations=types:family=tuned:norm=batch:residual=linear", "multilabel"),
            ("appnp:relations=direction:family=original", "classification"),
            ("label_propagation", "regression"),
        ]
    ),
]


@pytest.fixture
def grid(tmp_path, model, task):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(131, 3))
    target = {
        "regression": np.exp(x[:, 0]),
        "classification": x.argmax(axis=1),
        "multilabel": np.where(x[:, 0] > 0, "a;b", np.where(x[:, 1] > 0, "b", "c")),
    }[task]
    nodes = pd.DataFrame(x, columns=[*"abc"]).assign(label=target)
    nodes.to_csv(tmp_path / "nodes.csv", index_label="id")
    edges = pd.DataFrame(rng.integers(131, size=(400, 2)), columns=["source", "target"])
    if "relations" in model:
        edges = edges.assign(type=rng.choice(["a", "b"], 400), amount=rng.normal(size=400))
    edges.to_csv(tmp_path / "edges.csv", index=False)
    files = [f"--{name}={tmp_path / name}.csv" for name in ("edges", "nodes")]
    sizes = ["--width=8", "--depths=3", "--num_seeds=2", "--epochs=8", "--precision=float64"]
    return [*files, *sizes, f"--models={model}"]


@pytest.mark.parametrize(("model", "task"), CASES)
def test_shards_resume_what_one_device_began(tmp_path, grid, launch, assert_same):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    assert COMMAND.run([*grid, f"--out={whole}"]) == cli.SUCCESS
    assert COMMAND.run([*grid, f"--out={resumed}", "--epochs=4", "--num_seeds=1"]) == cli.SUCCESS
    process = launch(*grid, f"--out={resumed}", "--graph_shards=3", "--batching=seeds", devices=4)
    output = process.communicate(timeout=600)[0]
    assert process.returncode == cli.SUCCESS, output
    assert "1 of 4 devices will be idle" in output
    assert_same(resumed, whole, tolerance=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "task"), [("gcn:norm=batch:relations=direction", "classification")]
)
def test_shards_see_the_graph_as_it_stood(tmp_path, grid, launch, assert_same):
    nodes = pd.read_csv(tmp_path / "nodes.csv")
    nodes.assign(day=nodes["id"] // 3).to_csv(tmp_path / "nodes.csv", index=False)
    grid, whole, shards = [*grid, "--split=time:day"], tmp_path / "whole", tmp_path / "shards"
    assert COMMAND.run([*grid, f"--out={whole}"]) == cli.SUCCESS
    process = launch(*grid, f"--out={shards}", "--graph_shards=2", "--batching=seeds", devices=2)
    output = process.communicate(timeout=600)[0]
    assert process.returncode == cli.SUCCESS, output
    assert_same(shards, whole, tolerance=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "task"), CASES)
def test_padded_depths_tracking_diagnosis_and_predictions(tmp_path, grid, assert_same):
    grid += ["--depths=2,3", "--track=relative_subspace_distance,gradient_norm"]
    for batching, back_end in (("none", "auto"), ("depths", "gather")):  # The second is a `vmap`.
        out, how = tmp_path / batching, [f"--batching={batching}", f"--implementation={back_end}"]
        assert COMMAND.run([*grid, f"--out={out}", *how]) == cli.SUCCESS
    assert_same(out, tmp_path / "none", tolerance=1e-8)
    assert diagnose.COMMAND.run([f"--results={out}", "--longer_epochs=9"]) == cli.SUCCESS
    assert pd.read_csv(out / "verdicts.csv").depth.tolist() == [2, 3]
    arguments = [f"--results={out}", "--average_seeds", f"--output={tmp_path / 'found.csv'}"]
    assert predict.COMMAND.run(arguments) == cli.SUCCESS
    assert len(pd.read_csv(tmp_path / "found.csv")) == 131


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "task"), [("gcn:relations=types:edge_input=columns", "classification")]
)
@pytest.mark.parametrize("flags", [[], ["--self_loops=false", "--split=time:day"]])
def test_every_model_has_a_score_without_edges(tmp_path, grid, flags):
    nodes, out = pd.read_csv(tmp_path / "nodes.csv"), tmp_path / "out"
    nodes.assign(day=nodes["id"] // 3).to_csv(tmp_path / "nodes.csv", index=False)
    grid[-1] = ",".join([grid[-1], *BUILT_IN])
    assert COMMAND.run([*grid, *flags, "--num_seeds=1", f"--out={out}"]) == cli.SUCCESS
    assert diagnose.COMMAND.run([f"--results={out}", "--longer_epochs=0"]) == cli.SUCCESS
    verdicts = pd.read_csv(out / "verdicts.csv")
    assert set(verdicts["model"]) == set(BUILT_IN)
    assert verdicts["edgeless_score"].between(0, 1).all()
