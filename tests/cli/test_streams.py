"""A run that loses its terminal or its standard streams."""

import signal
import subprocess
import sys

import pytest

import streamclust
from tests.support import blobs, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and signals")
COMMAND = [sys.executable, "-m", "streamclust"]


def in_shell(folder, line):
    arguments = ["sh", "-c", f'exec "$@" {line}', "sh", *COMMAND]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("redirection", "status"),
    [("2>&-", 0), ("2>/dev/full", 0), (">/dev/full 2>&1", 2), (">&- <&-", 2)],
)
def test_the_outputs_are_whole_whatever_became_of_the_streams(tmp_path, redirection, status):
    write(tmp_path / "a.parquet", blobs(300)[0])
    run = in_shell(tmp_path, f"fit a.parquet -k 4 -m model -o labels.csv {redirection}")
    assert (run.returncode, "Traceback" in run.stderr) == (status, False)
    assert streamclust.load(tmp_path / "model").weights.sum() == 300
    assert len((tmp_path / "labels.csv").read_text().splitlines()) == 301
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.parquet", "labels.csv", "model"]


@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_hangup_leaves_no_temporary_file_and_nohup_holds(tmp_path, is_ignored):
    streamclust.fit(write(tmp_path / "a.parquet", blobs(300)[0]), 4, model=tmp_path / "model")
    line = [*["nohup"] * is_ignored, *COMMAND, "assign", "model", "-", "-o", "labels.csv", "-q"]
    with subprocess.Popen(line, cwd=tmp_path, stdin=subprocess.PIPE) as run:
        run.stdin.write(b"a,b\n")
        while not any(tmp_path.glob(".*.tmp")):
            run.stdin.write(b"1.5,2.5\n" * 100_000)
        run.stdin.flush()
        run.send_signal(signal.SIGHUP)
    assert run.returncode == (0 if is_ignored else 130)
    left = sorted(path.name for path in tmp_path.iterdir())
    assert left == ["a.parquet", *["labels.csv"] * is_ignored, "model"]
