import contextlib
import dataclasses
import importlib
import io
import re
import shlex
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from flax.traverse_util import flatten_dict
from scipy.special import expit, softmax

import jgcn
from experiments import predict, report
from jgcn.results import records
from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder
from jgcn.results.source_hash import source_version
from jgcn.sweep.grid import Grid

DOCS = Path(__file__).parents[2] / "docs"
LINEAR = "sgc:family=original"


def follow(text):
    """Saves each CSV block under the file name that last precedes it, and runs each command."""
    for block in re.finditer(r"```(csv|sh)\n(.*?)```", text, re.DOTALL):
        if block[1] == "csv":
            Path(re.findall(r"`(\w+\.csv)`", text[: block.start()])[-1]).write_text(block[2])
            continue
        python, option, module, *arguments = shlex.split(block[2].replace("\\\n", " "))
        assert (python, option) == ("python", "-m")
        if module != "experiments.describe":
            assert importlib.import_module(module).COMMAND.run(arguments) == 0


@pytest.fixture(scope="module", autouse=True)
def _no_shared_cache():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", "")
        yield


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    path = tmp_path_factory.mktemp("guide")
    start = (DOCS / "data.md").read_text(encoding="utf-8").split("\n## ")[1]
    with contextlib.chdir(path):
        follow(start)
        follow((DOCS / "predict.md").read_text(encoding="utf-8"))
    return path


def test_predict_in_python_gives_the_commands_table(guide):
    found, written = jgcn.predict("results/team"), pd.read_csv("predictions.csv")
    pd.testing.assert_frame_equal(found, written, check_dtype=False)
    files = {"edges": "new_edges.csv", "nodes": "new_nodes.csv"}
    (trained,) = Results.load(["results/team"]).datasets.values()
    found = jgcn.predict("results/team", jgcn.load_dataset(**files, encoding=trained["encoding"]))
    pd.testing.assert_frame_equal(found, pd.read_csv("new_predictions.csv"), check_dtype=False)


def test_nothing_is_said_of_splits(guide, capsys):
    files = ["--edges=new_edges.csv", "--nodes=new_nodes.csv"]
    for given in (
        files,
        ["--edges=edges.csv", "--nodes=nodes.csv", "--label_column=team", "--split_seed=1"],
    ):
        assert predict.COMMAND.run(["--results=results/team", *given]) == 0
        assert "split" not in capsys.readouterr().err


@pytest.fixture
def guide(walked, monkeypatch):
    monkeypatch.chdir(walked)


@pytest.fixture
def predicted(capsys):
    def run(*arguments):
        capsys.readouterr()
        assert predict.COMMAND.run(arguments) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"id": str, "class": str})

    return run


def untrained(path, dataset, model, cuts=(0.0,), precision="float32", source=None, **settings):
    """A result folder with a run per cut, whose variables are as initialised."""
    folder, found = ResultFolder(path), []
    folder.create()
    facts = records.dataset_record(dataset) | {"source": source}
    folder.write_json(f"data/{dataset.fingerprint}.json", facts)
    settings |= {"width": 4, "metric": "accuracy"}
    for run in Grid([model], [2], settings, range(len(cuts)), precision).runs():
        seed, module = run.settings["seed"], run.build(dataset.num_classes)
        with jax.enable_x64(precision == "float64"):
            shapes = jax.eval_shape(module.init, jax.random.key(0), dataset.graph, dataset.features)
        draw = np.random.default_rng(seed).normal
        variables = jax.tree.map(lambda a, f=draw: f(size=a.shape).astype(a.dtype), dict(shapes))
        variables.pop("intermediates", None)
        record = {
            "run_id": f"run{seed}",
            "model": run.model,
            "model_version": source_version(run.model),
            "settings": dict(run.settings),
            "data": dataset.fingerprint,
            "result": {"status": "done", "valid_score": 1 - seed / 10, "cut": cuts[seed]},
        }
        folder.save_run(record, flatten_dict({"variables": variables}, sep="/"))
        found.append(variables["params"])
    return found


@pytest.fixture(scope="module")
def csbm():
    return jgcn.load_dataset("csbm:nodes=40:features=6")


def test_the_guide_ends_in_predictions_for_every_node(guide):
    nodes = pd.read_csv("nodes.csv")
    for name, ids in [
        ("predictions.csv", nodes["id"]),
        ("averaged.csv", nodes["id"]),
        ("new_predictions.csv", ["mia", "noor", "omar"]),
    ]:
        table = pd.read_csv(name)
        assert list(table) == ["id", "class", "p_design", "p_sales"]
        assert sorted(table["id"]) == sorted(ids)
        np.testing.assert_allclose(table["p_design"] + table["p_sales"], 1, rtol=1e-6)
        assert (table["class"] == "sales").equals(table["p_sales"] > table["p_design"])
    assert pd.read_csv("embeddings.csv").shape == (len(pd.read_csv("nodes.csv")), 1 + 64)


def test_the_default_run_gives_the_loss_that_training_recorded(guide):
    runs = pd.read_csv("results/team/runs.csv", dtype={"run_id": str})
    runs["mean"] = runs.groupby(["model", "depth"])["valid_score"].transform("mean")
    best = runs.sort_values(["mean", "valid_score"], ascending=False, kind="stable").iloc[0]
    data = jgcn.load_dataset(edges="edges.csv", nodes="nodes.csv", label_column="team")
    table = pd.read_csv("predictions.csv", index_col="id")
    teams = pd.read_csv("nodes.csv", index_col="id")["team"]
    for part in ("train", "valid"):
        ids = data.node_ids[getattr(data.splits[0], part)]
        loss = -np.mean([np.log(table.loc[i, f"p_{teams[i]}"]) for i in ids])
        assert loss == pytest.approx(best[f"{part}_loss"], abs=1e-5)


def test_averaging_is_the_mean_over_seeds(guide, predicted):
    runs = pd.read_csv("results/team/runs.csv", dtype={"run_id": str})
    ids = runs.query("model == 'dgcn' and depth == 4")["run_id"]
    each = [predicted("--results=results/team", f"--run_id={i}")["p_sales"] for i in ids]
    assert len(each) == 3 and not np.allclose(each[0], each[1])
    np.testing.assert_allclose(pd.read_csv("averaged.csv")["p_sales"], np.mean(each, 0), atol=1e-6)


def test_a_new_graph_is_encoded_as_in_training(guide, predicted, tmp_path):
    """A separate component would shift the scaling and the categories, were they fitted again."""
    nodes = pd.read_csv("nodes.csv")[["city", "id", "age"]][::-1]
    extra = pd.DataFrame({"city": "Bath", "id": ["=1+1", "-5"], "age": 900})
    pd.concat([extra, nodes]).to_csv(tmp_path / "n.csv", index=False)
    (tmp_path / "e.csv").write_text(Path("edges.csv").read_text() + "=1+1,-5\n")
    assert report.COMMAND.run(["--results=results/team", f"--out={tmp_path}/merged"]) == 0
    flags = [
        f"--results={tmp_path}/merged",
        f"--edges={tmp_path}/e.csv",
        f"--nodes={tmp_path}/n.csv",
    ]
    new, old = predicted(*flags).set_index("id"), pd.read_csv("predictions.csv", index_col="id")
    assert set(new.index) - set(old.index) == {"'=1+1", "-5"}
    np.testing.assert_allclose(new.loc[old.index, "p_sales"], old["p_sales"], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output=nodes.csv"], "not an earlier --output"),
        (["--output=results/team/runs.csv"], "not an earlier --output"),
        (["--embeddings=predictions.csv"], "not an earlier --embeddings"),
        (["--nodes=predictions.csv", "--output=predictions.csv"], "is an input file"),
        (["--output=a.csv", "--embeddings=./a.csv"], "the same file"),
        (["--output=results"], "is a folder"),
        (["--model=dgnc"], "Did you mean 'dgcn'"),
        (["--depth=3"], "Choose from: 2, 4"),
        (["--run_id=abc"], "no finished run 'abc'"),
        (["--run_id=abc", "--depth=2"], "Leave out --model and --depth"),
        (["--normalization=none"], "was symmetric in training"),
        (["--dataset=csbm:nodes=40:features=6"], "the model's classes are"),
        (["--dataset=csbm:nodes=40:features=6", "--unlabelled_values=0,1"], "features"),
    ],
)
def test_mistakes_get_one_line_and_change_no_file(guide, arguments, message, capsys):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    assert predict.COMMAND.run(["--results=results/team", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and contents() == before


def test_files_that_moved_or_changed_are_named(walked, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    source = {n: shutil.copy(walked / f"{n}.csv", str(tmp_path)) for n in ("edges", "nodes")}
    source["label_column"] = "team"
    untrained("out", jgcn.load_dataset(**source), "sgc", source=source)
    Path("nodes.csv").rename("moved.csv")
    assert predict.COMMAND.run(["--results=out"]) == 2
    assert f"{source['nodes']}, which is no longer there" in capsys.readouterr().err
    again = ["--results=out", "--nodes=moved.csv", "--output=p.csv"]
    assert predict.COMMAND.run(again) == 0
    assert "has changed" not in capsys.readouterr().err
    Path("moved.csv").write_text(Path("moved.csv").read_text().replace("34", "35"))
    assert predict.COMMAND.run(again) == 0
    assert "has changed" in capsys.readouterr().err


def sgc_logits(dataset, params):
    """P²XW + b, densely and in float64."""
    graph = dataset.graph
    a = np.zeros((graph.num_nodes,) * 2)
    a[np.asarray(graph.receivers), np.asarray(graph.senders)] = 1
    p = a / np.sqrt(np.outer(a.sum(1), a.sum(1)))
    bias, kernel = sorted(jax.tree.leaves(params), key=np.ndim)
    return p @ p @ dataset.features @ kernel + bias


def test_the_threshold_from_validation_decides(csbm, tmp_path):
    odds = [np.diff(sgc_logits(csbm, p))[:, 0] for p in untrained(tmp_path, csbm, LINEAR, (0, 0))]
    cuts = [float(np.quantile(each, 0.8)) for each in odds]
    untrained(tmp_path, csbm, LINEAR, cuts, threshold="valid")
    alone = jgcn.load_predictor(tmp_path, run_id="run0").predict(csbm)
    np.testing.assert_array_equal(alone["class"] == "1", odds[0] > cuts[0])
    assert (alone["class"].eq("1") != (alone.p_1 > 0.5)).any()
    both = jgcn.load_predictor(tmp_path, average_seeds=True).predict(csbm)
    np.testing.assert_array_equal(both["class"] == "1", expit(odds).mean(0) > expit(cuts).mean())


def test_float64_runs_stay_float64(csbm, tmp_path, predicted):
    (params,) = untrained(tmp_path, csbm, LINEAR, precision="float64")
    table = predicted(f"--results={tmp_path}", "--dataset=csbm:nodes=40:features=6")
    expected = softmax(sgc_logits(csbm, params), axis=1)
    np.testing.assert_allclose(table[["p_0", "p_1"]], expected, rtol=1e-12)


def test_each_task_of_many_gets_its_own_probability(csbm, tmp_path, predicted):
    labels = np.random.default_rng(0).integers(2, size=(40, 3))
    data = dataclasses.replace(csbm, labels=labels, num_classes=3, class_names=("a", "b", "c"))
    (params,) = untrained(tmp_path, data, LINEAR)
    table = predicted(f"--results={tmp_path}", "--dataset=csbm:nodes=40:features=6")
    logits = sgc_logits(data, params)
    np.testing.assert_allclose(table[["p_a", "p_b", "p_c"]], expit(logits), atol=1e-6)
    expected = [";".join(np.array(["a", "b", "c"])[row > 0]) for row in logits]
    assert table["class"].fillna("").tolist() == expected


def test_runs_from_python_ask_for_their_graph(csbm, tmp_path, capsys):
    untrained(tmp_path, csbm, LINEAR)
    assert predict.COMMAND.run([f"--results={tmp_path}"]) == 2
    assert "give it with --dataset" in capsys.readouterr().err


def test_embeddings_are_what_the_head_reads(csbm, tmp_path):
    (params,) = untrained(tmp_path, csbm, "dgcn")
    predictor = jgcn.load_predictor(tmp_path)
    logits = predictor.embeddings(csbm).set_index("id").to_numpy() @ params["head"]["kernel"]
    expected = softmax(logits + params["head"]["bias"], axis=1)
    found = predictor.predict(csbm)[["p_0", "p_1"]]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_model_without_a_separate_head_has_no_embeddings(csbm, tmp_path):
    untrained(tmp_path, csbm, "dagnn")
    with pytest.raises(jgcn.InputError, match="dagnn gives no embeddings"):
        jgcn.load_predictor(tmp_path).embeddings(csbm)
