"""Each example asserts that it learned something. They run as a user would run them."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
CASES = [pytest.param(p, marks=[pytest.mark.slow] * (p.stem != "own_loop")) for p in EXAMPLES]


@pytest.mark.parametrize("example", CASES, ids=lambda path: path.stem)
def test_example(example, tmp_path, request, monkeypatch):
    if '"cora"' in example.read_text():
        monkeypatch.setenv("JGCN_DATA_DIR", str(request.getfixturevalue("data_dir")))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    command = [sys.executable, shutil.copy(example, tmp_path)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [path.name for path in tmp_path.iterdir()] == [example.name]
