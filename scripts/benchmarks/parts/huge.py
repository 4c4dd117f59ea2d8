"""A file larger than this machine's memory, or as large as its disk allows."""

import shutil

import psutil
import pyarrow.parquet as pq

from scripts.benchmarks.inputs import as_table, blobs, blobs_file
from scripts.benchmarks.measuring import cli, run_python
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import scaled, scratch


def fit_and_label():
    path, labels = scratch("huge.parquet"), scratch("labels.parquet")
    memory = psutil.virtual_memory().total
    size = scaled(min(1.05 * memory, 0.7 * shutil.disk_usage(path.parent).free))
    # One row group is written again and again, which is quicker than drawing new rows.
    table = as_table(blobs(4_000_000, 16))
    plainly = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(path, table.schema, **plainly) as writer:
        for _ in range(size // table.nbytes + 1):
            writer.write_table(table)
    options = ["-k", 50, "--memory", "512MB", "-o", labels]
    run_python(*cli("fit", blobs_file(500_000), *options))  # which compiles
    run = run_python(*cli("fit", path, *options))
    yield Check(
        f"{pq.read_metadata(labels).num_rows:,} rows in {path.stat().st_size / 1e9:.1f} GB, "
        f"with {memory / 1e9:.1f} GB of memory: {run.seconds:.0f} s, {run.peak_mb:.0f} MB",
        run.peak_mb <= 512,
    )


ROWS = [Row("`fit` with labels under `--memory 512MB`", "a file larger than memory", fit_and_label)]
