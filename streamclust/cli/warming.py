"""Where memory is tight, compile in short-lived processes before any data is read.

The compiler's memory is never given back, so it would come on top of all that the run then holds.
"""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.machine.limits import MemoryLimits
from streamclust.options import Options

_LEAST_MEMORY = 250 * 10**6  # less will be refused anyway
_KERNEL_OPTIONS = ("method", "metric", "p", "linkage", "covariance", "remove_outliers")
_PACKAGE = Path(__file__).parents[1]


def compile_ahead(keywords: Mapping[str, Any]) -> None:
    options = Options(**keywords)
    if options.memory < _LEAST_MEMORY or not MemoryLimits.of(options).is_tight:
        return
    from streamclust.kernels.cache_files import is_intact

    refine = min(options.refine, 2) if "refine" in keywords else None
    settings = json.dumps({**options.values_of(_KERNEL_OPTIONS), "refine": refine})
    with contextlib.suppress(OSError):  # without a cache there is nothing to gain
        listing = _listing_for(settings)
        files = os.fsdecode(listing.read_bytes()).splitlines() if listing.exists() else []
        if not files or not all(is_intact(Path(file)) for file in files):
            listener().compiling()
            wide, narrow = _compile(settings, "float64"), _compile(settings, "float32")
            if wide and narrow:
                listing.write_bytes(os.fsencode("\n".join(wide | narrow)))


def _listing_for(settings: str) -> Path:
    """The file that lists the cached kernels which this version needs for such a job."""
    from importlib.metadata import version

    from streamclust.kernels.cache_files import cache_root

    digest = hashlib.sha256(f"{settings} {sys.version} {version('numba')}".encode())
    for source in sorted(_PACKAGE.rglob("*.py")):
        digest.update(source.read_bytes())
    cache_root().mkdir(parents=True, exist_ok=True)
    return cache_root() / f"{digest.hexdigest()[:16]}.ready"


def _compile(settings: str, dtype: str) -> set[str]:
    """The cache's files that a trial run used, or none if it could not finish.

    One that comes near a container's limit stops, and the next goes on from what it has cached.
    """
    # Without -P, a file such as random.py in the current folder would be imported.
    command = [sys.executable, "-P", "-m", __name__, settings, dtype]
    files: set[str] = set()
    while True:
        run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        before, files = files, files | set(os.fsdecode(run.stdout).splitlines())
        if run.returncode == 0:
            return files
        if files == before:
            return set()


def _main(settings: str, dtype: str) -> None:
    from streamclust.kernels.cache_files import is_intact, used

    try:
        _trial_run(settings, dtype)
    except OptionError:
        sys.exit(2)
    finally:
        sys.stdout.buffer.writelines(bytes(file) + b"\n" for file in used if is_intact(file))


def _trial_run(settings: str, dtype: str) -> None:
    """A small job that takes every path of a large one."""
    import numpy as np
    import pyarrow as pa

    import streamclust
    from streamclust.io.buffers import to_arrow
    from streamclust.methods.registry import method_named

    options = json.loads(settings)
    rng = np.random.default_rng(0)
    rows = (np.sort(rng.integers(1, 9, 60_000)) * 8 + rng.normal(size=(2, 60_000))).astype(dtype)
    rows[0, -1] = np.nan
    table = pa.table({"a": to_arrow(rows[0]), "b": to_arrow(rows[1])})
    method = method_named(options["method"])
    if method.columns != "numbers":
        table = table.append_column("c", to_arrow(rng.integers(40, size=60_000)))
        table = table.append_column("d", to_arrow(rng.integers(40, size=60_000)))
        options["categorical"] = "c,d"
    options |= method.example_options
    options |= {} if method.finds_k else {"n_clusters": 8}
    with tempfile.TemporaryDirectory() as folder:
        labels = Path(folder, "labels.arrow")
        streamclust.fit(table, max_entries=300, labels=labels, **options).ingest(table)
        (text := Path(folder, "quoted.csv")).write_text('a,b\n1,"x, y"\n2,"z"\n,\n')
        streamclust.fit(text, 1)


if __name__ == "__main__":
    _main(*sys.argv[1:])
