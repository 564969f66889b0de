"""Independent jobs, in folders of their own, in one folder, and in a bucket."""

import concurrent.futures
import io
import shutil
import types

import fsspec
import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import cli, diagnose, predict, report
from experiments.depth_sweep import COMMAND
from jgcn.common import storage
from jgcn.data import download
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.plan import job_share

GRID = ["--dataset=csbm:nodes=120:features=16", "--width=16", "--models=gcn", "--depths=2"]
GRID += ["--num_seeds=3", "--epochs=8"]


class ObjectStore(fsspec.AbstractFileSystem):
    """Stands in for a bucket: whole objects under flat names, with no rename, append or lock."""

    protocol, cachable, objects, puts_left = "gs", False, {}, None

    def ls(self, path, detail=True, **_):
        path = self._strip_protocol(path)
        below = [name[len(path) + 1 :] for name in self.objects if name.startswith(f"{path}/")]
        names = {f"{path}/{name.split('/')[0]}" for name in below} | ({path} & set(self.objects))
        if not names:
            raise FileNotFoundError(path)
        kinds = {name: "file" if name in self.objects else "directory" for name in sorted(names)}
        return [{"name": n, "type": k, "size": 0} for n, k in kinds.items()] if detail else [*kinds]

    def cat_file(self, path, start=None, end=None, **_):
        if path not in self.objects:
            raise FileNotFoundError(path)
        return self.objects[path][start:end]

    def pipe_file(self, path, value, **_):
        if self.puts_left is not None:
            type(self).puts_left -= 1
            if self.puts_left < 0:
                raise RuntimeError("503 Service Unavailable")
        self.objects[path] = bytes(value)

    def get_file(self, rpath, lpath, **_):
        with open(lpath, "wb") as file:  # noqa: PTH123
            file.write(self.cat_file(rpath))

    def put_file(self, lpath, rpath, **_):
        with open(lpath, "rb") as file:  # noqa: PTH123
            self.pipe_file(rpath, file.read())

    def rm_file(self, path):
        self.objects.pop(path, None)


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    real = fsspec.filesystem

    def filesystem(protocol, **options):
        return ObjectStore() if protocol == "gs" else real(protocol, **options)

    monkeypatch.setattr(fsspec, "filesystem", filesystem)
    monkeypatch.setattr(ObjectStore, "objects", {})
    monkeypatch.setattr(ObjectStore, "puts_left", None)
    monkeypatch.setattr(storage, "_SECONDS_PER_WRITE", 0)
    monkeypatch.chdir(tmp_path)
    yield ObjectStore.objects
    assert not list(tmp_path.glob("gs*"))


def test_a_name_in_a_bucket_is_written_at_most_once_a_second(bucket, monkeypatch):
    waits, store = [], storage.Store("gs://bucket/limited")
    clock = types.SimpleNamespace(monotonic=lambda: 5.0, sleep=waits.append)
    monkeypatch.setattr(storage, "time", clock)
    monkeypatch.setattr(storage, "_SECONDS_PER_WRITE", 1)
    for name in "abaa":
        store.write(name, b"")
    assert waits == [0, 0, 1, 2]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert COMMAND.run([*GRID, f"--out={folder}"]) == cli.SUCCESS
    return folder


@pytest.mark.parametrize("count", [1, 7, 8, 500])
def test_shares_cover_the_grid_once_and_are_balanced(count):
    grid = Grid(["gcn", "dgcn"], [2, 4, 8, 12, 16], {"dropout": [0, 0.5]}, range(10))
    runs = grid.runs(warn=False)
    shares = [job_share(runs, Execution(job=f"{i}/{count}")) for i in range(count)]
    assert sorted(id(run) for share in shares for run in share) == sorted(map(id, runs))
    layers = [sum(run.settings["depth"] + 1 for run in share) for share in shares]
    assert max(layers) - min(layers) <= (3 if count < 10 else 17)


def test_the_report_merges_jobs_and_lists_what_is_missing(tmp_path, whole, assert_same, capsys):
    folders = [tmp_path / str(job) for job in range(4)]  # The last job has no run.
    merging = [f"--results={folder}" for folder in folders]
    for job, folder in enumerate(folders):
        assert COMMAND.run([*GRID, f"--job={job}/4", f"--out={folder}"]) == cli.SUCCESS
    assert [len(list(folder.glob("runs/*.json"))) for folder in folders] == [1, 1, 1, 0]
    assert report.COMMAND.run([*merging[1:], f"--out={tmp_path / 'some'}"]) == cli.FAILURE
    assert "depth 2, seed 0" in capsys.readouterr().err
    assert report.COMMAND.run([*merging, f"--out={tmp_path / 'all'}"]) == cli.SUCCESS
    assert_same(tmp_path / "all", whole)


def test_jobs_at_once_in_one_folder(tmp_path, launch, whole, assert_same):
    """Some of their runs are the very same."""
    how = "--checkpoint_every=1e-9", f"--out={tmp_path}"
    processes = [launch(*GRID, *how, f"--job={job}") for job in ("0/2", "0/1")]
    for process in processes:
        output = process.communicate()[0]
        assert process.returncode == cli.SUCCESS, output
    assert_same(tmp_path, whole)


def test_a_cached_program_that_is_half_written(tmp_path, launch, whole, assert_same, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    launch(*GRID, f"--out={tmp_path / 'first'}").communicate()
    entries = list((tmp_path / "cache").glob("*-cache"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:50])
    output = launch(*GRID, f"--out={tmp_path / 'second'}").communicate()[0]
    assert entries and "cache" not in output.replace(str(tmp_path), "")
    assert_same(tmp_path / "second", whole)


def test_a_bucket_holds_results_and_survives_an_outage(bucket, whole, assert_same, capsys):
    arguments = [*GRID, "--checkpoint_every=1e-9", "--workers=1", "--out=gs://lab/sweep/"]
    ObjectStore.puts_left = 19
    assert COMMAND.run(arguments) == cli.FAILURE
    assert "Cannot reach gs://lab/sweep/checkpoints" in capsys.readouterr().err
    ObjectStore.puts_left = None
    assert COMMAND.run(arguments) == cli.SUCCESS
    assert "resumes from epoch 3" in capsys.readouterr().err
    assert_same("gs://lab/sweep", whole)
    assert b"<html" in bucket["lab/sweep/report.html"]

    assert predict.COMMAND.run(["--results=gs://lab/sweep", "--output=p.csv"]) == cli.SUCCESS
    assert len(pd.read_csv("p.csv")) == 120
    assert diagnose.COMMAND.run(["--results=gs://lab/sweep", "--longer_epochs=9"]) == cli.SUCCESS
    assert "lab/sweep/verdicts.csv" in bucket


def test_a_bucket_holds_tables_and_their_split(bucket, data_dir):
    for path in data_dir.glob("csv/*"):
        bucket[f"lab/data/csv/{path.name}"] = path.read_bytes()
    split = io.BytesIO()
    np.savez(split, train=[4, 0], valid=[9])
    bucket["lab/data/splits/political-books_split.npz"] = split.getvalue()
    data = jgcn.load_dataset("political-books", "gs://lab/data", split="tuned", for_training=False)
    assert data.graph.num_nodes == 105
    assert [part.tolist() for part in data.splits[0]] == [[4, 0], [9], []]


def test_a_bucket_holds_data(bucket, data_dir, monkeypatch):
    """The first of two jobs to arrive adds the set. Afterwards nothing is downloaded."""
    expected = jgcn.load_dataset("cora", data_dir).fingerprint

    def from_the_data_folder(url, target):
        shutil.copy(data_dir / "planetoid" / url.rpartition("/")[2], target)

    monkeypatch.setattr(download, "_download", from_the_data_folder)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        loaded = list(pool.map(lambda _: jgcn.load_dataset("cora", "gs://lab/data"), range(2)))
    monkeypatch.setattr(download, "_download", None)
    loaded.append(jgcn.load_dataset("cora", "gs://lab/data"))
    for name in list(bucket):  # As PyG leaves it.
        bucket[name.replace("planetoid", "Planetoid/Cora/raw")] = bucket.pop(name)
    loaded.append(jgcn.load_dataset("cora", "gs://lab/data"))
    assert {data.fingerprint for data in loaded} == {expected}


def test_tensorboard_reads_each_epoch_once_across_a_restart(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    arguments = [*GRID, "--num_seeds=1", "--tensorboard", f"--out={tmp_path}"]
    for epochs in (3, 8):
        assert COMMAND.run([*arguments, f"--epochs={epochs}"]) == cli.SUCCESS
    (run,) = tmp_path.glob("tensorboard/gcn-depth2-seed0-*")
    events = EventAccumulator(str(run)).Reload().Scalars("valid_loss")
    assert [event.step for event in events] == list(range(1, 9))
    expected = jgcn.load_run(tmp_path).curves["valid_loss"]
    np.testing.assert_array_equal([event.value for event in events], expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--job=8/8", "from 0 to n − 1"),
        ("--job=two", "Cannot read job"),
        ("--max_time=soon", "like 90, 45m or 12h"),
        ("--checkpoint_every=0", "above 0"),
        ("--graph_shards=64", "Cannot make 64 graph shards"),
        ("--graph_shards=2 --track=norm", "Leave out graph_shards"),
        ("--process_id=0", "go together"),
        ("--coordinator=127.0.0.1 --num_processes=2 --process_id=0", "has no port"),
        ("--coordinator=127.0.0.1:1 --num_processes=2 --process_id=2", "from 0 to 1"),
        ("--target=v5e:2x2", "Add --dry_run"),
        ("--target=big --dry_run", "like v5e:2x2"),
        ("--out=s3://lab/sweep", "gs://BUCKET/FOLDER"),
    ],
)
def test_bad_flags_get_one_line(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    assert COMMAND.run(flags.split()) == cli.USAGE_ERROR
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1 and not list(tmp_path.iterdir())
