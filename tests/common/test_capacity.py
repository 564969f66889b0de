import pytest

from jgcn.common import capacity

MB = 10**6


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    def make(own, files):
        for name, text in (files | {"own": own}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(capacity, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(capacity, "_GROUPS", tmp_path)
    return make


SLURM = {
    "slurm/job_7/memory.max": 300 * MB,
    "slurm/job_7/memory.stat": f"anon {100 * MB}\nfile {190 * MB}",
    "slurm/job_7/task_0/memory.max": "max",
    "slurm/job_7/task_0/memory.stat": "anon 5",
    "slurm/job_8/memory.max": MB,
    "slurm/job_8/memory.stat": "anon 0",
}
# The container sees its own group as the root, under the name that it has on the host.
DOCKER_V1 = {
    "memory/memory.limit_in_bytes": 300 * MB,
    "memory/memory.stat": f"rss 1\ntotal_rss {100 * MB}",
}


@pytest.mark.parametrize(
    "own, files",
    [
        ("0::/slurm/job_7/task_0", SLURM),
        ("5:cpuset:/x\n4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab\n0::/", DOCKER_V1),
    ],
)
def test_the_limits_of_our_own_groups_hold(control_groups, own, files):
    control_groups(own, files)
    assert capacity.free_bytes() == 200 * MB
    assert capacity.max_bytes.__wrapped__() == 150 * MB
