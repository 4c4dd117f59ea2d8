"""What only a real process shows: imports, signals, locks, pipes and resident memory."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import streamclust
from streamclust.cli import warming
from tests.support import blobs, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(streamclust.__file__).parents[1]))
    write("small.parquet", blobs()[0])


def start(command, before="", **keywords):
    """`before` is Python that runs first."""
    script = f"{before}\nfrom streamclust.__main__ import run\nrun()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script, *command.split()], **pipes, **keywords)


def finish(process, status=0):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == status, errors
    return output, errors


def at_exit(expression):
    return f"import atexit, sys; atexit.register(lambda: print({expression}, file=sys.stderr))"


def wait_for(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.001)


def test_heavy_libraries_are_loaded_only_when_needed():
    listing = at_exit("*sys.modules")
    assert "numpy" not in finish(start("fit --help", listing))[1].split()
    loaded = finish(start("fit small.parquet -k 4 -m model -o labels.parquet", listing))[1].split()
    assert "numba" in loaded
    assert not {"sklearn", "pandas", "dask", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("flags", ["", "--json --quiet"])
def test_a_fit_in_a_pipe_loads_only_what_it_uses(flags):
    process = start(f"fit small.parquet -k 4 -m model {flags}", at_exit("*sys.modules"))
    loaded = set(finish(process)[1].split())
    assert not {"rich.console", "streamclust.explain", "streamclust.model.ingest"} & loaded
    assert not flags or not {"rich", "streamclust.cli.tables"} & loaded


def test_a_terminal_gets_progress_and_a_table_with_users_text_as_text():
    import pty

    write("odd.parquet", blobs()[0], **{"[red]x\x07": blobs()[0][:, 0]})
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "streamclust", "fit", "odd.parquet", "-k", "4"]
    environment = {**os.environ, "TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    process = subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    with (
        contextlib.suppress(OSError),
        os.fdopen(ours, "rb", buffering=0) as screen,
    ):  # it ends in EIO
        while chunk := screen.read(1 << 16):
            shown += chunk
    assert process.wait() == 0
    assert all(part in shown.decode() for part in ("Clustering", "\u2500", "[red]x\\x07"))
    assert b"\x07" not in shown


def test_a_letter_that_the_output_s_encoding_lacks_is_escaped(monkeypatch):
    write("wide.parquet", blobs()[0], **{"\u4e2d": blobs()[0][:, 0]})
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "\\u4e2d" in finish(start("fit wide.parquet -k 4"))[0]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_partial_output(stop):
    write("large.parquet", blobs(3_000_000)[0])
    streamclust.fit("small.parquet", 4, model="model")
    process = start("assign model large.parquet -o labels.csv")
    wait_for(lambda: any(Path().glob(".labels*")), process)
    process.send_signal(stop)
    assert "Interrupted" in finish(process, 130)[1]
    assert not any(Path().glob("*labels*"))


def test_a_closed_pipe_and_a_full_disk_each_give_one_line():
    write("large.parquet", blobs(300_000)[0])
    streamclust.fit("small.parquet", 4, model="model")
    before, process = Path("model").read_bytes(), start("assign model large.parquet -o - --quiet")
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read().count("\n"), process.wait()) == (1, 2)
    process.stderr.close()

    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    for command in ("assign model large.parquet -o labels.parquet", "ingest model large.parquet"):
        assert re.fullmatch(
            "Error: Cannot write .*\n", finish(start(command + " --quiet", limit), 2)[1]
        )
    assert Path("model").read_bytes() == before
    assert not [*Path().glob("*labels*"), *Path().glob("*.tmp")]


def test_killed_at_random_moments_an_ingest_ends_as_an_unbroken_one():
    files = " ".join(
        write(f"{day}.parquet", blobs(700_000, seed=day)[0], 90_000) for day in range(3)
    )
    command = f"ingest {{0}} {files} -k 6 -o {{0}}.arrow --checkpoint-every 0 --quiet"
    finish(start(command.format("unbroken")))
    model, progress = Path("killed"), []
    for delay in np.random.default_rng(0).uniform(0, 0.02, 6):
        stamp = model.exists() and model.stat().st_mtime_ns
        process = start(command.format("killed"))
        wait_for(lambda stamp=stamp: model.exists() and model.stat().st_mtime_ns != stamp, process)
        time.sleep(delay)
        process.kill()
        process.communicate()
        progress.append(json.loads(finish(start("describe killed --json"))[0])["rows_read"])
    assert 0 < progress[0] < progress[-1]
    finish(start(command.format("killed")))
    for suffix in ("", ".arrow"):
        assert Path(f"killed{suffix}").read_bytes() == Path(f"unbroken{suffix}").read_bytes()


def test_ingests_at_once_lose_nothing():
    files = [write(f"{day}.parquet", blobs(400_000, seed=day)[0]) for day in range(3)]
    for process in [start(f"ingest model {file} small.parquet -k 4") for file in files]:
        finish(process)
    assert streamclust.load("model").to_dict()["rows_read"] == 1_205_000


def test_the_memory_that_a_refusal_names_is_enough_even_for_one_huge_row_group():
    write("large.parquet", np.random.default_rng(0).normal(size=(4_000_000, 16)), 4_000_000)
    command = "fit large.parquet -k 20 -m model -o labels.parquet --quiet --memory "
    (needed,) = re.findall(r"at least --memory (\d+)MB", finish(start(command + "50MB"), 2)[1])
    assert int(needed) < Path("large.parquet").stat().st_size / 1e6
    finish(start(command + f"{needed}MB"))  # which may have to compile
    status = finish(start(command + f"{needed}MB", at_exit("open('/proc/self/status').read()")))[1]
    assert int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 < int(needed) * 1e6


def test_the_compiling_process_imports_nothing_from_the_current_folder():
    Path("numpy.py").write_text("open('was-run', 'w').close()")
    assert warming._compile('{"method": "kmeans"}', "float64")
    assert not Path("was-run").exists()


def test_a_container_too_small_to_compile_in_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    script = """if True:
        import numpy
        from streamclust.machine import cgroup
        from streamclust.kernels.screening import all_in_range
        cgroup.memory_limit = lambda: 200 * 10**6
        all_in_range(numpy.ones((1, 1)))
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "limit of 200MB is too little to compile" in run.stderr
