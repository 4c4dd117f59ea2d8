"""Start-up, each command as a whole process, and a file larger than this machine's memory."""

import shutil
import tempfile
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from datasets.generate import make_centers, make_groups, write_parquet
from scripts.benchmarks.common import best_runs, blobs, cli, run_python


def write(path, n_rows, seed=0):
    write_parquet(path, make_groups(make_centers("random", 50, 16), n_rows, seed))
    return path


def start_up(folder):
    fit = cli("fit", write(folder / "small.parquet", 1000), "-k", 5)
    first = run_python(
        *cli(
            "fit", write(folder / "first.parquet", 500_000), "-k", 50, "-o", folder / "first.arrow"
        ),
        NUMBA_CACHE_DIR=str(folder / "cache"),
    )
    helped, small, imported = best_runs(
        ["-m", "streamclust", "--help"], fit, ["-c", "import sklearn.cluster"]
    )
    print(f"--help {helped.seconds:.2f} s; the first run ever {first.seconds:.1f} s")
    print(
        f"a fit of 1,000 rows {small.seconds:.2f} s; "
        f"importing sklearn.cluster {imported.seconds:.2f} s"
    )


def each_command(folder):
    data, later = (
        write(folder / "data.parquet", 5_000_000),
        write(folder / "later.parquet", 5_000_000, 1),
    )
    model, other, grown = (folder / f"{name}.model" for name in ("data", "later", "grown"))
    run_python(*cli("fit", later, "-k", 50, "-m", other))
    commands = [
        ["inspect", data],
        ["fit", data, "-k", 50, "-m", model],
        ["assign", model, data, "-o", folder / "labels.parquet"],
        ["ingest", grown, later],
        ["merge", model, other, "-m", folder / "both.model"],
        ["recluster", model, "-k", 20],
        ["describe", model, data],
        ["outliers", model, data],
        ["report", model, data, "-o", folder / "report.html"],
    ]
    print("on 5M x 16:")
    for command in commands:
        for _ in range(2):  # the first may compile
            if command[0] == "ingest":
                shutil.copy(model, grown)
            run = run_python(*cli(*command))
        print(f"  {command[0]:10} {run.seconds:.2f} s, {run.peak_mb:.0f} MB")


def larger_than_memory(folder):
    """One row group is written again and again, which is quicker than drawing new rows."""
    size = min(1.05 * psutil.virtual_memory().total, shutil.disk_usage(folder).free / 2)
    table = pa.table({f"x{place}": column for place, column in enumerate(blobs(4_000_000, 16).T)})
    path, copies = folder / "huge.parquet", int(size // table.nbytes) + 1
    with pq.ParquetWriter(path, table.schema, compression="none", use_dictionary=False) as writer:
        for _ in range(copies):
            writer.write_table(table)
    run = run_python(
        *cli("fit", path, "-k", 50, "--memory", "512MB", "-o", folder / "huge-labels.parquet")
    )
    print(
        f"{pq.read_metadata(folder / 'huge-labels.parquet').num_rows:,} rows in "
        f"{path.stat().st_size / 1e9:.1f} GB, "
        f"on a machine with {psutil.virtual_memory().total / 1e9:.1f} GB: "
        f"fitted and labelled in {run.seconds:.0f} s and {run.peak_mb:.0f} MB"
    )


def main(data_folder):
    for part in (start_up, each_command, larger_than_memory):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))
