"""Follows docs/data.md as a newcomer would: saves its files, and runs its commands and code."""

import importlib
import re
import shlex
from pathlib import Path

import pytest

GUIDE = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


@pytest.fixture(autouse=True)
def saved_files(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in zip(("edges.csv", "nodes.csv"), blocks("csv"), strict=True):
        write(name, content)


def test_commands(capsys):
    for block in blocks("sh"):
        for line in block.replace("\\\n", "").splitlines():
            _, _, module, *arguments = shlex.split(line)
            assert importlib.import_module(module).COMMAND.run(arguments) == 0, line
    assert "Columns used as features: 'age', 'city'" in capsys.readouterr().err
    assert Path("results/team/summary.csv").exists()


def test_code():
    names = {}
    exec("".join(blocks("python")), names)
    assert names["data"].class_names == ("design", "sales")
    assert names["other"].fingerprint == names["data"].fingerprint
