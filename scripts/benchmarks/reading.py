"""Time streamclust's readers against pyarrow only reading the same files.

    python scripts/benchmarks/reading.py [CASE...] [--folder DIR] [--scale 0.25]

Ours opens the source, chooses the columns and lays out every row for the tree. pyarrow's time is
the best of its ways to read, streaming or not. Each run is a fresh process, timed after its
imports and one warm-up on a small part; the memory is that whole process's peak.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

BATCH_BYTES = 4 << 20


def blobs(n_rows, width, seed, dtype=np.float64):
    centres = np.random.default_rng(0).normal(0, 5, (50, width)).astype(dtype)
    random = np.random.default_rng(seed + 1)
    return centres[random.integers(50, size=n_rows)] + random.standard_normal(
        (n_rows, width), dtype
    )


def as_table(rows):
    return pa.table({f"x{place}": column for place, column in enumerate(rows.T)})


def write_csv(path, scale=1.0):
    """2 GB of 16 numbers a row, with 6 decimals."""
    with Path(path).open("wb") as file:
        seed = 0
        while file.tell() < 2e9 * scale:
            table = as_table(blobs(100_000, 16, seed).round(6))
            csv.write_csv(table, file, csv.WriteOptions(include_header=seed == 0))
            seed += 1


def write_small_files(path, scale=1.0):
    """A folder of 2,000 Parquet files of 2,000 x 16 values."""
    Path(path).mkdir()
    for part in range(max(2, round(2000 * scale))):
        parquet.write_table(as_table(blobs(2000, 16, part)), Path(path, f"part-{part}.parquet"))


def write_vectors(path, scale=1.0):
    """Parquet with an id and a list column of 768 float32 values, in 250,000 rows."""
    schema = pa.schema({"id": pa.int64(), "embedding": pa.list_(pa.float32())})
    with parquet.ParquetWriter(path, schema) as writer:
        for part in range(max(1, round(10 * scale))):
            values = blobs(25_000, 768, part, np.float32).ravel()
            vectors = pa.FixedSizeListArray.from_arrays(values, 768)
            ids = np.arange(25_000) + 25_000 * part
            writer.write_table(pa.table({"id": ids, "embedding": vectors}).cast(schema))


def write_tall(path, scale=1.0):
    """One Parquet file of 20M x 16 float64 values."""
    with parquet.ParquetWriter(path, as_table(blobs(1, 16, 0)).schema) as writer:
        for part in range(max(1, round(20 * scale))):
            writer.write_table(as_table(blobs(1_000_000, 16, part)))


CASES = {
    "csv": ("table.csv", write_csv),
    "small-files": ("parts", write_small_files),
    "vectors": ("vectors.parquet", write_vectors),
    "tall": ("tall.parquet", write_tall),
}


def read_ours(path, warm_up):
    from streamclust.io import choose_columns, open_source, read_batches

    source = open_source(path)
    layout = choose_columns(source)
    batch_rows = min(65_536, BATCH_BYTES // (8 * layout.width))
    for _ in read_batches(source, layout, batch_rows=batch_rows):
        if warm_up:
            return


def read_whole(path, warm_up):
    if warm_up:
        import pyarrow.dataset  # noqa: F401
    elif path.suffix == ".csv":
        csv.read_csv(path)
    else:
        parquet.read_table(path)


def read_streaming(path, warm_up):
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.suffix == ".csv":
            batches = csv.open_csv(file)
        else:
            opened = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            batches = opened.iter_batches(
                1024 if "embedding" in opened.schema_arrow.names else 65_536
            )
        for _ in batches:
            if warm_up:
                return


READERS = {"streamclust": read_ours, "whole": read_whole, "streaming": read_streaming}


def measure(reader, path):
    READERS[reader](path, warm_up=True)
    wall, processor = time.perf_counter(), time.process_time()
    READERS[reader](path, warm_up=False)
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "wall": wall,
        "cpu": processor,
        "MB": peak / (2**20 if sys.platform == "darwin" else 2**10),
    }


def in_new_process(*arguments):
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def compare(case, path, repeats):
    best = {}
    for reader in READERS:
        runs = [json.loads(in_new_process("--measure", reader, path)) for _ in range(repeats)]
        best[reader] = min(runs, key=lambda run: run["wall"])
    ours = best.pop("streamclust")
    way, theirs = min(best.items(), key=lambda item: item[1]["wall"])
    print(
        f"{case:12} streamclust {ours['wall']:.2f} s ({ours['cpu']:.2f} s CPU, {ours['MB']:.0f} MB)"
        f"   pyarrow, {way}: {theirs['wall']:.2f} s ({theirs['cpu']:.2f} s CPU, "
        f"{theirs['MB']:.0f} MB)   ratio {ours['wall'] / theirs['wall']:.2f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--folder", type=Path, help="keep the inputs here, and reuse them")
    parser.add_argument("--scale", type=float, default=1.0, help="of the inputs' sizes")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.measure[0], Path(arguments.measure[1]))))
    elif arguments.write:
        CASES[arguments.write[0]][1](arguments.write[1], arguments.scale)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for case in arguments.cases or CASES:
                path = Path(arguments.folder or scratch, f"{arguments.scale:g}-{CASES[case][0]}")
                if not path.exists():  # apart, since a child's peak memory starts at its parent's
                    in_new_process("--write", case, path, "--scale", arguments.scale)
                compare(case, path, arguments.repeats)


if __name__ == "__main__":
    main()
