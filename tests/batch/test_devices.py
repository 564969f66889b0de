"""Results do not depend on the devices, the shards or the processes."""

import dataclasses
import signal
import socket
import time

import numpy as np
import pytest

import jgcn
from experiments import cli
from experiments.depth_sweep import COMMAND
from jgcn.distributed.devices import DeviceGroup
from tests.speed import IS_SLOW

# These have batch statistics and dropout, and change P's entries in each step.
MODELS = ["dgcn:family=ogb", "appnp:family=original:drop_edge_rate=0.2:metric=roc_auc"]
MODELS = MODELS if IS_SLOW else ["dgcn:family=ogb:drop_edge_rate=0.2:metric=roc_auc"]
# 131 nodes divide by no number of shards.
GRID = [
    *("--dataset=csbm:nodes=131:features=16", "--width=16", "--depths=3", "--num_seeds=2"),
    *("--precision=float64", "--epochs=10", "--normalization=random_walk"),
    f"--models={','.join(MODELS)}",
]


@pytest.fixture(scope="module")
def one_device(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_device")
    assert COMMAND.run([*GRID, f"--out={folder}"]) == cli.SUCCESS
    return folder


@pytest.fixture
def pair(launch):
    def start(*arguments, folders=None, **how):
        with socket.create_server(("127.0.0.1", 0)) as server:
            joining = f"--coordinator=127.0.0.1:{server.getsockname()[1]}", "--num_processes=2"
        own = [[f"--out={folder}"] for folder in folders] if folders else [[], []]
        return [launch(*arguments, *joining, f"--process_id={i}", *own[i], **how) for i in range(2)]

    return start


def ended(process, status=cli.SUCCESS):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == status and "Traceback" not in output, output
    return output


def wait_for_checkpoints(folder, processes):
    while len(list(folder.glob("checkpoints/[!.]*"))) < 1:
        assert all(process.poll() is None for process in processes)
        time.sleep(0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("devices", "shards", "batching", "idle"),
    [
        (8, 3, "seeds", 2),
        (1, 1, "seeds", 0),
        (3, 1, "auto", 0),
        (3, 3, "auto", 0),
        (8, 1, "auto", 4),
        (8, 8, "auto", 0),
    ],
)
def test_virtual_devices(
    tmp_path, launch, one_device, assert_same, devices, shards, batching, idle
):
    """Half of the epochs come from a checkpoint that one device wrote."""
    arguments = [*GRID, f"--out={tmp_path}"]
    assert COMMAND.run([*arguments, "--epochs=5", "--num_seeds=1"]) == cli.SUCCESS
    how = f"--graph_shards={shards}", f"--batching={batching}"
    output = ended(launch(*arguments, *how, devices=devices))
    assert f"on {devices} × cpu" in output and output.count("resumes from epoch 5") == len(MODELS)
    assert (f"{idle} of {devices} devices will be idle" in output) == bool(idle)
    assert_same(tmp_path, one_device, tolerance=1e-9)


# As on a TPU slice, the devices' process_index is not the number that the coordinator gave.
RENUMBERED = """
import sys, jax
from jax._src.distributed import global_state
from experiments.depth_sweep import COMMAND
initialize = jax.distributed.initialize

def renumbered(*arguments, **options):
    initialize(*arguments, **options)
    global_state.process_id = 1 - global_state.process_id
    jax.devices()
    global_state.process_id = 1 - global_state.process_id

jax.distributed.initialize = renumbered
sys.exit(COMMAND.run_as_process(sys.argv[1:]))
"""


@pytest.mark.parametrize(
    ("shards", "renumbered"),
    [
        (4, True),
        *(pytest.param(shards, False, marks=pytest.mark.slow) for shards in (1, 2, 4)),
        *(pytest.param(shards, True, marks=pytest.mark.slow) for shards in (1, 2)),
    ],
)
def test_two_processes(tmp_path, pair, one_device, assert_same, shards, renumbered):
    how = {"program": ("-c", RENUMBERED)} if renumbered else {}
    processes = pair(*GRID, f"--graph_shards={shards}", f"--out={tmp_path}", devices=2, **how)
    outputs = [*map(ended, processes)]
    assert all("on 4 × cpu in 2 processes" in output for output in outputs)
    assert ["report.html" in output for output in outputs] == [not renumbered, renumbered]
    assert_same(tmp_path, one_device, tolerance=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize(
    ("victim", "ending"), [(0, signal.SIGKILL), (1, signal.SIGKILL), (1, signal.SIGTERM)]
)
def test_ending_one_process_ends_the_other(tmp_path, pair, assert_same, shards, victim, ending):
    grid = [*GRID, "--models=dgcn:family=ogb", "--checkpoint_every=0.01", "--select=last"]
    how = f"--graph_shards={shards}", f"--out={tmp_path / 'pair'}"
    processes = pair(*grid, *how, "--epochs=2000000000")
    wait_for_checkpoints(tmp_path / "pair", processes)
    processes[victim].send_signal(ending)
    if ending == signal.SIGTERM:
        assert all("Interrupted" in ended(process, cli.INTERRUPTED) for process in processes)
    assert processes[1 - victim].wait(timeout=180) != cli.SUCCESS

    reached = max(int(np.load(p)["state/epoch"]) for p in tmp_path.glob("pair/checkpoints/[!.]*"))
    grid += [f"--epochs={reached + 3}", "--checkpoint_every=60"]
    assert "resumes from epoch" in "".join(map(ended, pair(*grid, *how)))
    for process in pair(*grid, how[0], f"--out={tmp_path / 'unbroken'}"):
        ended(process)
    assert_same(tmp_path / "pair", tmp_path / "unbroken")


@pytest.mark.slow
def test_processes_that_share_no_folder_are_refused(tmp_path, pair):
    for process in pair(*GRID, folders=[tmp_path / "a", tmp_path / "b"]):
        assert "do not see the same" in ended(process, cli.USAGE_ERROR)


def test_an_accelerators_dense_features_and_masks_change_nothing(
    tmp_path, monkeypatch, assert_same, float64
):
    data = jgcn.load_dataset("csbm:nodes=131:features=16")
    data = dataclasses.replace(data, features=np.where(data.features > 0.3, data.features, 0))
    settings = {"metric": "macro_f1", "threshold": "valid", "class_weight": "balanced"}
    settings |= {"num_seeds": 1, "epochs": 10, "track": ["within_class_distance"], "width": 8}
    for name, on_cpu in (("cpu", True), ("accelerator", False)):
        monkeypatch.setattr(DeviceGroup, "is_single_cpu", on_cpu)
        jgcn.run_sweep(
            data, "gcnii:family=original", [2], precision="float64", out=tmp_path / name, **settings
        )
    assert_same(tmp_path / "accelerator", tmp_path / "cpu", tolerance=1e-9)


@pytest.mark.slow
def test_an_error_in_one_process_ends_the_other_with_a_failure(tmp_path, pair):
    (tmp_path / "notes.txt").write_text("Only the first process looks at the folder.")
    first, second = pair(*GRID, f"--out={tmp_path}")
    assert "holds other files" in ended(first, cli.USAGE_ERROR)
    assert "Another process has failed" in ended(second, cli.FAILURE)


@pytest.mark.slow
def test_steps_spread_over_the_devices_of_two_processes(tmp_path, pair, assert_same):
    methods = "drop_edge_rate=0.2:label_input=0.5:consistency=1:drop_node_rate=0.1"
    models = f"gcnii:family=ogb:{methods}:partitions=8:partitions_per_step=4,dgcn:batch_size=25"
    grid = [*GRID, f"--models={models}", "--batching=seeds"]
    assert COMMAND.run([*grid, f"--out={tmp_path / 'alone'}"]) == cli.SUCCESS
    for process in pair(*grid, "--graph_shards=4", f"--out={tmp_path / 'pair'}", devices=2):
        ended(process)
    assert_same(tmp_path / "pair", tmp_path / "alone", tolerance=1e-9)
