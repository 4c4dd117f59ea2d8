"""Reading and writing for the peers, in pyarrow's fastest ways that were found.

They avoid `read_table`, `to_numpy`, `pa.table` and `pa.array`, which import pandas.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

VALUES_IN_CACHE = 1 << 16


class Found(NamedTuple):
    labels: Any
    centers: Any = None


def cluster_file(peer, path, labels_path, takes_table=False):
    table, extra = read_table(path), {}
    if "weight" in table.column_names:
        extra["weights"] = as_array(table.select(["weight"]))[:, 0]
        table = table.drop_columns("weight")
    write_labels(labels_path, peer(table if takes_table else as_array(table), **extra).labels)


def no_clustering(rows, weights=None):
    return Found(np.zeros(len(rows), np.int32))


def read_table(path):
    file = pq.ParquetFile(path, memory_map=True)
    return file.read(features_of(file))


def read_batches(path):
    """Of a Parquet file, a folder of them, or a CSV file."""
    if path.suffix == ".csv":
        from pyarrow import csv

        yield from csv.open_csv(path)
        return
    for part in sorted(path.iterdir()) if path.is_dir() else [path]:
        file = pq.ParquetFile(part, pre_buffer=False, buffer_size=1 << 20)
        is_wide = pa.types.is_list(file.schema_arrow[0].type)
        yield from file.iter_batches(1024 if is_wide else 65_536, columns=features_of(file))


def features_of(file):
    return [name for name in file.schema_arrow.names if name != "label"]


def as_array(table):
    """A table's or a batch's rows, without those that have a null."""
    if isinstance(table, pa.RecordBatch):
        table = pa.Table.from_batches([table])
    if any(column.null_count for column in table.columns):
        table = table.drop_null()
    if pa.types.is_list(table[0].type):
        vectors = table[0].chunk(0) if table[0].num_chunks == 1 else table[0].combine_chunks()
        return np.from_dlpack(vectors.flatten()).reshape(len(table), -1)
    batches = table.to_batches(max(1024, VALUES_IN_CACHE // table.num_columns))
    rows, start = np.empty(table.shape, np.asarray(batches[0][:1].to_tensor()).dtype), 0
    for batch in batches:
        rows[start : start + len(batch)] = batch.to_tensor(row_major=False)
        start += len(batch)
    return rows


def as_arrow(values):
    values = np.ascontiguousarray(values)
    buffers = [None, pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def write_labels(path, labels):
    """Only the clusters, where streamclust also writes each row's number and distance."""
    pq.write_table(pa.Table.from_arrays([as_arrow(labels)], ["cluster"]), path)
