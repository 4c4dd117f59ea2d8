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


def run(kernels, cache, script=SCRIPT):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", script]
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


DAMAGE = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbled": lambda content: content[:300] + bytes(20 * [0xCC]) + content[320:],
}


def test_a_damaged_file_is_compiled_again_and_replaced(kernels, tmp_path):
    run(kernels, tmp_path / "cache")
    for suffix, damage in [("nbc", "garbled"), ("nbc", "emptied"), ("nbi", "truncated")]:
        (file,) = (tmp_path / "cache").rglob(f"*.{suffix}")
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
        assert run(kernels, tmp_path / "cache") == ["1", "0"]
    assert run(kernels, tmp_path / "cache") == ["1", "1"]


def test_a_save_that_a_full_disk_cuts_short_brings_in_no_other_signature(kernels, tmp_path):
    (kernels / "caller.py").write_text(CALLER.replace("run()", "run(x)").replace("step()", "x + x"))
    call = "from streamclust.kernels.caller import run; print(run({}))".format
    assert run(kernels, tmp_path / "cache", call(2)) == ["4"]
    next((tmp_path / "cache").rglob("*.nbi")).write_bytes(b"")
    room_for_an_index = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (3000, 3000)); "
    assert run(kernels, tmp_path / "cache", room_for_an_index + call(0.25)) == ["0.5"]
    assert run(kernels, tmp_path / "cache", call(0.25)) == ["0.5"]
