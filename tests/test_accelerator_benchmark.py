"""`python -m benchmarks accelerator`, on a CPU."""

import dataclasses
import json
import multiprocessing
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from benchmarks.accelerator import command, graphs, products, steps, training
from benchmarks.accelerator.isolation import Worker
from jgcn.data.catalogue import ENTRIES
from jgcn.ops import back_ends

ON_A_GPU = ["segment_sum", "gather", "cusparse", "dense", "deterministic"]


@pytest.fixture
def on_made_up_gpu(tmp_path, monkeypatch, capsys):
    """Runs the command on made-up answers. Each takes 10 seconds of a made-up clock."""
    out, clock = tmp_path / "out.json", [0.0]
    device = {"platform": "gpu", "kind": "Card", "back_ends": ON_A_GPU}
    product = {"least": 1e-3, "seconds": 2e-3, "most": 3e-3, "traffic_bytes": 1e9}
    sweep = {"seconds": 2, "first_seconds": 20, "epoch_seconds": 0.01}
    usual = {
        "products.device": device | {"bandwidth": 1e12, "call_seconds": 1e-5},
        "products.check": products.verdict(1e-7, 1e-4),
        "products.product": products.verdict(1e-7, 1e-4) | product,
        "training.check": products.verdict(1e-7, 1e-3),
        "training.sweep": sweep | {"planned_bytes": 3e9, "peak_bytes": 2e9},
        "peer.sweep": {"seconds": 40, "epoch_seconds": 0.03},
    }

    def run(*words, unusual=lambda function, arguments: {}):
        def call(self, function, arguments, variables, seconds):
            assert not json.loads(out.read_text())["finished"]
            clock[0] += min(seconds, 10)
            name = function.removeprefix("benchmarks.accelerator.")
            answer = {"status": "ok"} | usual.get(name, {}) | unusual(name, arguments)
            return answer if seconds >= 10 else {"status": "timeout"}

        with monkeypatch.context() as patch:
            patch.setattr(Worker, "call", call)
            patch.setattr(command.time, "monotonic", lambda: clock[0])
            patch.setattr(steps, "find_spec", lambda name: True)
            status = command.main([f"--out={out}", *words])
        return status, json.loads(out.read_text()), capsys.readouterr().out

    return run


def test_each_goal_stands_beside_its_figure(on_made_up_gpu):
    status, file, text = on_made_up_gpu()
    assert status == 0 and {found["status"] for found in file["results"].values()} == {"ok"}
    assert "| Cora-shaped, 40 runs | ≥ 10× PyG | 20.00× | met |" in text
    assert "with compiling | ≥ 10× PyG | 2.00× | missed |" in text
    assert "GCN, depth 4, an epoch | ≥ 2× PyG | 3.00× | met |" in text
    assert "| ≤ 1.5× the floor | 2.00× | missed |" in text


def test_a_wrong_product_fails_the_command_and_meets_no_goal(on_made_up_gpu):
    def unusual(function, arguments):
        is_it = function == "products.product" and "cusparse" in arguments
        return products.verdict(np.nan, 1e-4) | {"seconds": 1e-3} if is_it else {}

    status, file, text = on_made_up_gpu(unusual=unusual)
    assert status == 1 and not file["passed"] and "P·X by segment_sum" in text
    assert file["results"]["product/star/cusparse"]["error"] is None
    assert file["results"]["jgcn/dgcn"]["status"] == "ok"


@pytest.mark.parametrize(
    ("broken", "expected", "step", "its_status"),
    [
        ("peer.sweep", 0, "pyg/sweep", "failed"),
        ("training.export_for_peer", 0, "pyg/sweep", "skipped"),
        ("training.reference", 1, "check/sweep/auto", "skipped"),
        ("products.device", 1, "device", "failed"),
    ],
)
def test_only_a_check_that_crashes_fails_the_command(
    on_made_up_gpu, broken, expected, step, its_status
):
    failure = {"status": "failed", "reason": "It broke."}
    status, file, text = on_made_up_gpu(unusual=lambda name, _: failure if name == broken else {})
    assert status == expected and file["finished"] and "It broke." in text
    assert file["results"][step]["status"] == its_status


def test_what_the_deadline_cuts_off_is_recorded(on_made_up_gpu):
    status, file, text = on_made_up_gpu("--seconds=25")
    first, second, *rest = (found["status"] for found in file["results"].values())
    assert (status, first, second, set(rest)) == (0, "ok", "ok", {"skipped"})
    assert file["wall_seconds"] == 25 and "not measured" in text


def test_a_chosen_step_brings_what_it_needs(on_made_up_gpu):
    _, file, _ = on_made_up_gpu("--only", "pyg/gcn")
    assert list(file["results"]) == ["device", "export", "pyg/gcn"]


def test_a_tpu_gets_no_pyg():
    peers = [step for step in steps.steps("tpu", ["gather"], "") if step.side == "pyg"]
    assert {step.skip for step in peers} == {"PyG does not run on a TPU"}


def test_a_worker_outlives_a_crash_a_hang_and_an_error(tmp_path):
    worker, others = Worker(tmp_path / "log"), set(multiprocessing.active_children())
    assert worker.call("os._exit", [3], {}, 60)["reason"] == "exit status 3"
    assert worker.call("time.sleep", [600], {}, 0.1)["status"] == "timeout"
    failed = worker.call("builtins.int", ["x"], {}, 60)
    assert failed["reason"].startswith("ValueError") and "Traceback" in failed["log"]
    processes = []
    for variables in ({}, {}, {"SIDE": "other"}):
        assert worker.call("builtins.dict", [{"a": 1}], variables, 60) == {"status": "ok", "a": 1}
        (alive,) = set(multiprocessing.active_children()) - others
        processes.append(alive.pid)
    worker.close()
    assert processes[0] == processes[1] != processes[2]
    assert set(multiprocessing.active_children()) == others


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "hub"), [("cora", 168), ("tolokers", 2138), ("ogbn-arxiv", 13161)]
)
def test_the_graphs_have_the_real_sizes_and_hubs(name, hub):
    data = graphs.dataset(name, small=False)
    sizes = data.graph.num_nodes, data.graph.num_edges, data.features.shape[1], data.num_classes
    assert sizes == ENTRIES[name].shape[:4]
    assert np.bincount(data.graph.receivers).max() == pytest.approx(hub, rel=0.2)


@pytest.mark.slow
def test_the_checks_notice_a_back_end_that_loses_an_entry(tmp_path, monkeypatch):
    planned = {step.name: step for step in steps.steps("cpu", ["gather"], str(tmp_path))}
    jobs = [dataclasses.replace(planned["check/cpu"].arguments[0][0], seeds=1)]
    training.reference(jobs, True)
    right = back_ends.by_dense_matrix
    monkeypatch.setattr(
        back_ends, "by_dense_matrix", lambda p, values, x: right(p, values.at[0].set(0), x)
    )
    assert products.check("dense")["status"] == "wrong"
    assert products.product("cora", True, "dense")["status"] == "wrong"
    monkeypatch.setattr(
        back_ends, "by_dense_matrix", lambda p, values, x: right(p, 0.9 * values, x)
    )
    assert training.check(jobs, True, "dense")["status"] == "wrong"


@pytest.mark.slow
def test_the_command_measures_a_cpu(tmp_path):
    out, data = tmp_path / "out.json", tmp_path / "data"
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks", "accelerator", f"--out={out}", "--seconds=1800"],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JGCN_DATA_DIR": str(data)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    file = json.loads(out.read_text())
    results, has_pyg = file["results"], bool(find_spec("torch") and find_spec("torch_geometric"))
    assert (file["format"], file["finished"], file["passed"]) == (1, True, True)
    assert file["versions"]["jax"] and results["device"]["kind"] == "cpu"
    assert list(tmp_path.iterdir()) == [out] and out.stat().st_size < 30_000
    for name, found in results.items():
        is_left_out = name.startswith(("pyg/", "export")) and not has_pyg
        assert found["status"] == ("skipped" if is_left_out else "ok"), (name, found)

    for back_end in ("csr", "segment_sum", "gather", "dense", "deterministic"):
        assert max(results[f"check/product/{back_end}"]["errors"].values()) < 1e-5
        for graph in ("cora", "tolokers", *(("ogbn-arxiv", "star") * (back_end != "dense"))):
            found = results[f"product/{graph}/{back_end}"]
            assert 0 < found["least"] <= found["seconds"] <= found["most"]
            assert found["traffic_bytes"] > found["entries"] * found["width"] * 4
    assert results["check/sweep/auto"]["runs"] == 8 and results["check/sweep/auto"]["error"] < 1e-4
    assert (results["jgcn/sweep"]["runs"], results["jgcn/sweep"]["epochs"]) == (40, 400)
    for case in ("sweep", "gcn", "dgcn"):
        ours = results[f"jgcn/{case}"]
        assert ours["implementation"] == "csr" and 0 < ours["planned_bytes"] < ours["peak_bytes"]
        assert not has_pyg or results[f"pyg/{case}"]["epoch_seconds"] > 0
    assert all(results[f"jgcn/{case}"]["epoch_seconds"] > 0 for case in ("hops", "partitions"))
    assert result.stdout.count("not measured |") == (0 if has_pyg else 4)
