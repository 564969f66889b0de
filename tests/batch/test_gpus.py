"""NVIDIA cards, with a stand-in for nvidia-smi."""

import os

import pytest

from experiments import cli
from jgcn.common.errors import InputError
from jgcn.distributed import gpus

CARDS = [f"GPU-{n}a-bc" for n in range(4)]


@pytest.fixture(autouse=True)
def four_cards(tmp_path, monkeypatch):
    listing = "".join(f"GPU {n}: NVIDIA H100 (UUID: {card})\n" for n, card in enumerate(CARDS))
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    "chosen, expected",
    [("3,1", [CARDS[3], CARDS[1]]), (CARDS[2], [CARDS[2]]), ("", []), ("-1", [])],
)
def test_cuda_visible_devices_narrows_the_cards(monkeypatch, chosen, expected):
    assert gpus.visible() == CARDS
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert gpus.visible() == expected


@pytest.mark.parametrize(
    "seen, expected",
    [
        ([CARDS, ["other host"]], [[0, 1, 2, 3], [0]]),
        ([CARDS, ["other host"], CARDS], [[0, 1], [0], [2, 3]]),
        ([CARDS] * 3, [[0], [1], [2, 3]]),
        ([CARDS[:2], CARDS[2:]], [[0, 1], [0, 1]]),  # Slurm has bound two to each task.
        ([[], []], [[], []]),
    ],
)
def test_each_card_goes_to_one_process(seen, expected):
    assert [gpus.own_share(seen, process) for process in range(len(seen))] == expected


def test_more_processes_than_cards_are_refused():
    with pytest.raises(InputError, match="5 processes share 4 GPUs"):
        gpus.own_share([CARDS] * 5, 0)


@pytest.mark.parametrize("flags, warns", [([], True), (["--platform=cpu"], False)])
def test_an_unused_card_gives_a_warning(launch, flags, warns):
    program = "import os, runpy; del os.environ['JAX_PLATFORMS']; "
    program += "runpy.run_module('experiments.depth_sweep', run_name='__main__')"
    process = launch("--dry_run", "--models=sgc", *flags, program=("-c", program))
    output = process.communicate()[0]
    assert process.returncode == cli.SUCCESS and ("the extra `cuda13`" in output) == warns, output
