"""`fit` of awkward sources under `--memory 512MB`: against a peer, and against only reading."""

from functools import partial

import numpy as np
from pyarrow import csv, parquet

from scripts.benchmarks.inputs import as_table, blobs, sample_of
from scripts.benchmarks.measuring import best, best_call, run_apart
from scripts.benchmarks.parts.files import fit_and_save
from scripts.benchmarks.peers.commands import decode, decode_whole
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import scaled, scratch


def write_csv(path):
    csv.write_csv(as_table(blobs(1_000_000, 16).round(6)), path)
    body = path.read_bytes().split(b"\n", 1)[1]
    with path.open("ab") as file:
        file.writelines([body] * (scaled(2 * 10**9) // len(body)))


def write_small_files(path):
    path.mkdir()
    rows = blobs(4_000_000, 16)
    for place, part in enumerate(np.array_split(rows, len(rows) // 2000)):
        parquet.write_table(as_table(part), path / f"part-{place}.parquet")


def write_vectors(path):
    parquet.write_table(as_table(blobs(250_000, 768, "float32")), path, row_group_size=25_000)


def fit(name, write):
    write(path := scratch(name))
    function, command = fit_and_save(path, sample_of(path), memory="512MB")
    yield from (function, command)
    reads = {read: best_call(partial(read, path), is_peer=True).seconds for read in READERS}
    fastest = min(reads, key=reads.get)
    times = command.seconds / best(run_apart, partial(fastest, path), is_peer=True).seconds
    yield Check(f"{times:.2f} times as long as pyarrow only reading it", times <= 2)
    times = function.seconds / reads[fastest]
    yield Check(f"without start-up {times:.2f} times", times <= 2)


READERS = (decode, decode_whole)
JOB = "`fit` under `--memory 512MB`, without labels"
ROWS = [
    Row(JOB, "a 2 GB CSV of 16 columns", fit, "table.csv", write_csv),
    Row(JOB, "2,000 Parquet files of 2,000 x 16", fit, "parts", write_small_files),
    Row(JOB, "a list column, 250,000 x 768 float32", fit, "vectors.parquet", write_vectors),
]
