"""A fit of awkward sources under `--memory 512MB`, against pyarrow only reading them.

Both are timed in this process, where imports play no part, and then as whole processes.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import streamclust
from scripts.benchmarks.common import best_runs, best_seconds, blobs, cli


def as_table(rows):
    return pa.table({f"x{place}": column for place, column in enumerate(rows.T)})


def write_csv(path):
    """2 GB of 16 numbers a row."""
    rows = blobs(1_000_000, 16).round(6)
    csv.write_csv(as_table(rows), path)
    body = path.read_bytes().split(b"\n", 1)[1]
    copies = -(-2 * 10**9 // len(body))
    with path.open("ab") as file:
        file.writelines([body] * (copies - 1))
    return np.tile(rows, (copies, 1))


def write_small_files(path):
    """2,000 Parquet files of 2,000 x 16."""
    path.mkdir()
    rows = blobs(4_000_000, 16)
    for place, part in enumerate(np.split(rows, 2000)):
        parquet.write_table(as_table(part), path / f"part-{place}.parquet")
    return rows


def write_vectors(path):
    """A list column of 768 float32 values, in 250,000 rows."""
    rows = blobs(250_000, 768, np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), 768).cast(pa.list_(pa.float32()))
    parquet.write_table(pa.table({"embedding": vectors}), path, row_group_size=25_000)
    return rows


# pyarrow's two ways, of which the faster counts.
WHOLE = """
from pyarrow import csv, parquet
(csv.read_csv if path.endswith(".csv") else parquet.read_table)(path)
"""
STREAMED = """
import glob
from pyarrow import csv, parquet
for file in sorted(glob.glob(path + "/*")) or [path]:
    if file.endswith(".csv"):
        batches = csv.open_csv(file)
    else:
        opened = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
        batches = opened.iter_batches(1024 if "vectors" in file else 65_536)
    for batch in batches:
        pass
"""


def compare(path, write):
    rows, ways = write(path), (WHOLE, STREAMED)
    scale = "zscore" if rows.shape[1] == 16 else "none"
    ours, from_array, *theirs = best_seconds(
        lambda: streamclust.fit(path, 50, memory="300MB"),
        lambda: streamclust.fit(rows, 50, scale=scale, memory="300MB"),
        *(lambda way=way: exec(way, {"path": str(path)}) for way in ways),
        rounds=2,
    )
    fastest = f"path = {str(path)!r}" + ways[np.argmin(theirs)]
    process, reader = best_runs(
        cli("fit", path, "-k", 50, "--memory", "512MB"), ["-c", fastest], rounds=1
    )
    print(
        f"{write.__doc__} {ours:.2f} s: {ours / min(theirs):.2f}x pyarrow's read, "
        f"{ours / from_array:.2f}x from an array. As a process {process.seconds:.2f} s, "
        f"{process.seconds / reader.seconds:.2f}x pyarrow's, and {process.peak_mb:.0f} MB"
    )


CASES = {"table.csv": write_csv, "parts": write_small_files, "vectors.parquet": write_vectors}


def main(data_folder):
    for name, write in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder, name), write)
