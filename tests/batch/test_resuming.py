"""However a sweep is cut short, the same command ends with the results of an unbroken one."""

import errno
import os
import random
import shutil
import signal
import time

import numpy as np
import pytest

import jgcn
from experiments import cli, runtime
from experiments.depth_sweep import COMMAND
from jgcn.distributed import memory
from jgcn.results.folder import ResultFolder
from jgcn.sweep.estimates import Estimates
from jgcn.training.program import Training
from tests.speed import IS_SLOW, slow_but

DATA = "csbm:nodes=120:features=16"
SMALL = [f"--dataset={DATA}", "--width=16", "--family=ogb", "--models=dgcn", "--num_seeds=2"]
PADDED = [*SMALL, "--depths=2,3", "--batching=depths", "--epochs=12", "--checkpoint_every=1e-9"]
PADDED += ["--workers=1"]  # Two would each get one depth.


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert COMMAND.run([*PADDED, f"--out={folder}"]) == cli.SUCCESS
    return folder


@pytest.fixture
def trained(monkeypatch):
    """The epochs that batches have trained."""
    counts, advance = [], Training.advance
    monkeypatch.setattr(Training, "advance", lambda *a: counts.append(advance(*a)) or counts[-1])
    return counts


def run_until_the_disk_fills(monkeypatch, arguments, is_full):
    fsync = os.fsync

    def failing(descriptor):
        if is_full():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing)
        assert COMMAND.run(arguments) == cli.FAILURE


def test_a_full_disk_then_a_torn_checkpoint(
    tmp_path, unbroken, monkeypatch, capsys, trained, assert_same
):
    arguments = [*PADDED, f"--out={tmp_path}"]

    def two_of_four_runs_have_saved_epoch_7():
        saved = (np.load(path)["curves"] for path in tmp_path.glob("checkpoints/*.npz"))
        return sum(len(curves) == 7 for curves in saved) == 2

    run_until_the_disk_fills(monkeypatch, arguments, two_of_four_runs_have_saved_epoch_7)
    error = capsys.readouterr().err
    assert "No space left" in error and "Traceback" not in error
    assert not list(tmp_path.glob("**/*.partial")) and not list(tmp_path.glob("runs/*"))

    torn = min(tmp_path.glob("checkpoints/*"))
    content = bytearray(torn.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 400] = bytes(400)
    torn.write_bytes(content)
    assert COMMAND.run(arguments) == cli.SUCCESS
    error = capsys.readouterr().err
    assert error.count("is damaged") == 1 and error.count("resumes from epoch") == 3
    assert "from epoch 6" in error and "from epoch 7" in error
    assert_same(tmp_path, unbroken)


def test_a_restart_keeps_its_batches_with_runs_done_and_other_memory(
    tmp_path, monkeypatch, trained, assert_same, unbroken
):
    arguments = [*PADDED, f"--out={tmp_path}"]
    with monkeypatch.context() as patch:
        patch.setattr(memory, "budget", lambda: 400_000)  # Two runs to a batch.
        patch.setattr(Estimates, "of", lambda _, batch, enough: 150_000 * len(batch.runs))
        run_until_the_disk_fills(monkeypatch, arguments, lambda: any(tmp_path.glob("runs/*.json")))
    folder = ResultFolder(tmp_path)
    before = folder.read_json("plan.json")["batches"]
    assert [len(batch) for batch in before] == [2, 2] and len(folder.run_ids()) == 1
    trained.clear()
    assert COMMAND.run(arguments) == cli.SUCCESS
    assert folder.read_json("plan.json")["batches"] == before and sum(trained) == 12
    assert_same(tmp_path, unbroken, tolerance=1e-4)


def test_more_epochs_carry_on_and_other_settings_do_not(tmp_path, trained, assert_same):
    data = jgcn.load_dataset(DATA)

    def sweep(name, **settings):
        trained.clear()
        how = {"num_seeds": 1, "width": 16, "track": ["norm"], "track_every": 4, **settings}
        jgcn.run_sweep(data, "gcn", [2], out=tmp_path / name, **how)
        return sum(trained)

    assert sweep("once", epochs=15) == 15
    assert [sweep("twice", epochs=6), sweep("twice", epochs=15)] == [6, 9]
    assert_same(tmp_path / "twice", tmp_path / "once")
    assert sweep("twice", epochs=5) == 5 and sweep("twice", epochs=16, learning_rate=0.02) == 16


def test_tracking_more_often_trains_again_and_a_failure_keeps_the_result(tmp_path, monkeypatch):
    data, how = jgcn.load_dataset(DATA), {"num_seeds": 1, "width": 16, "epochs": 4, "out": tmp_path}
    for every in (4, 2):
        jgcn.run_sweep(data, "gcn", [2], track=["norm"], track_every=every, **how)
    assert np.load(next(tmp_path.glob("runs/*.npz")))["track/epoch"].tolist() == [0, 2, 4]
    monkeypatch.delattr(Training, "__init__")
    assert jgcn.run_sweep(data, "gcn", [2], track=["lambda_w"], **how).status[0] == "failed"
    assert jgcn.load_run(tmp_path).result["status"] == "done"


def test_a_checkpoint_fits_another_batch(tmp_path, unbroken, trained, assert_same):
    arguments = [*PADDED, f"--out={tmp_path}"]
    assert COMMAND.run([*arguments, "--batching=none", "--epochs=5"]) == cli.SUCCESS
    trained.clear()
    assert COMMAND.run(arguments) == cli.SUCCESS and sum(trained) == 7
    assert_same(tmp_path, unbroken, tolerance=1e-4)


def test_a_checkpoint_from_a_later_release_is_refused_and_kept(tmp_path, unbroken, capsys):
    shutil.copytree(unbroken, tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("checkpoints/*"):
        np.savez(path, version=99)
    assert COMMAND.run([*PADDED, "--epochs=13", f"--out={tmp_path}"]) == cli.USAGE_ERROR
    assert "Upgrade jgcn" in capsys.readouterr().err


@pytest.mark.parametrize(
    "ending",
    slow_but(
        [signal.SIGINT, "--max_time=2"],
        [signal.SIGTERM, signal.SIGINT, "--max_time=2", "--max_time=15"],
    ),
)
def test_told_to_stop_it_saves_and_exits(tmp_path, launch, ending):
    arguments = [*SMALL, "--depths=2", "--num_seeds=1", "--epochs=2000000000", f"--out={tmp_path}"]
    process = launch(*arguments, "--checkpoint_every=1e9", *[ending] * isinstance(ending, str))
    if not isinstance(ending, str):
        next(line for line in process.stdout if "elapsed" in line)
        process.send_signal(ending)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == cli.INTERRUPTED and "Traceback" not in output
    if not isinstance(ending, str) or "elapsed" in output:
        (saved,) = tmp_path.glob("checkpoints/*")
        assert np.load(saved)["state/epoch"] == len(np.load(saved)["curves"]) > 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_that_comes_within_a_destructor_is_not_lost(number, request):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))

    class Unlucky:
        def __del__(self):
            signal.raise_signal(number)

    with pytest.raises(KeyboardInterrupt), runtime.configured_jax():
        Unlucky()
        for _ in range(1000):
            time.sleep(0.01)


@pytest.mark.parametrize("batching", slow_but(["depths"], ["none", "depths"]))
def test_killed_at_random_moments(tmp_path, launch, assert_same, batching):
    """The moments are counted in checkpoints, so that they fall inside the sweep on any machine."""
    kills, rng = 20 if IS_SLOW else 1, random.Random(0)
    arguments = [*PADDED, f"--batching={batching}", f"--epochs={60 * kills}"]
    arguments += ["--drop_edge_rate=0.1"] * IS_SLOW  # Without it, the program is already compiled.
    assert COMMAND.run([*arguments, f"--out={tmp_path / 'unbroken'}"]) == cli.SUCCESS
    folder = tmp_path / "killed"

    def stamp():
        return [path.stat().st_mtime_ns for path in folder.glob("checkpoints/[!.]*")]

    for _ in range(kills):
        process, seen = launch(*arguments, f"--out={folder}"), stamp()
        for _ in range(rng.randrange(1, 80 if IS_SLOW else 20)):
            while stamp() == seen and process.poll() is None:
                time.sleep(0.0005)
            seen = stamp()
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        assert process.wait() == -signal.SIGKILL, process.stdout.read()
    assert COMMAND.run([*arguments, f"--out={folder}"]) == cli.SUCCESS
    assert_same(folder, tmp_path / "unbroken")
