import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamclust

CALLER = """
from streamclust.kernels.callee import step
from streamclust.kernels.jit import kernel

@kernel
def run():
    return step()
"""
CALLEE = """
from streamclust.kernels.jit import inline

@inline
def step():
    return {}
"""
SCRIPT = "from streamclust.kernels.caller import run; print(run(), len(run.stats.cache_hits))"


@pytest.fixture
def kernels(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(streamclust.__file__).parent, tmp_path / "streamclust", ignore=ignored)
    folder = tmp_path / "streamclust" / "kernels"
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(1))
    return folder


def run(kernels, cache):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.check_output(
        command, cwd=kernels.parents[1], env=environment, text=True
    ).split()


def test_the_cache_is_used_until_a_callee_in_another_file_changes(kernels, tmp_path):
    assert run(kernels, tmp_path / "cache") == ["1", "0"]
    assert run(kernels, tmp_path / "cache") == ["1", "1"]
    (kernels / "callee.py").write_text(CALLEE.format(2))
    assert run(kernels, tmp_path / "cache") == ["2", "0"]


def test_kernels_run_where_no_cache_can_be_written(kernels, tmp_path):
    (tmp_path / "file").touch()
    assert run(kernels, tmp_path / "file" / "cache") == ["1", "0"]
    assert not list(kernels.rglob("*.nbi"))
