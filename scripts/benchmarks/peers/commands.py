"""Plain ways to the answers of the commands, each from files to its result."""

import numpy as np
import pyarrow.parquet as pq

from scripts.benchmarks.peers.files import (
    as_array,
    as_arrow,
    read_batches,
    read_table,
    write_labels,
)
from scripts.benchmarks.peers.kmeans import betula


def decode(path):
    for _ in read_batches(path):
        pass


def decode_whole(path):
    from pyarrow import csv

    return csv.read_csv(path) if path.suffix == ".csv" else pq.read_table(path)


def feed_betula(model, source, saved):
    for batch in read_batches(source):
        model.partial_fit(as_array(batch))
    model.partial_fit()  # which clusters
    model.save(str(saved))
    return model.cluster_centers_


def fit(k, source, saved):
    return feed_betula(betula(k), source, saved)


def load_betula(path):
    from betula_cluster import Betula

    return Betula.load(str(path))


def ingest(model, source, saved):
    return feed_betula(load_betula(model), source, saved)


def inspect(source):
    """The types, size and missing values. NaN and infinity count, so the footer cannot tell."""
    file, missing = pq.ParquetFile(source), 0
    for batch in read_batches(source):
        missing += np.array(
            [
                np.count_nonzero(~np.isfinite(column))
                for column in map(np.from_dlpack, batch.columns)
            ]
        )
    return file.schema_arrow, file.metadata.num_rows, missing


def recluster(peer, entries):
    with np.load(entries) as saved:
        return peer(saved["means"], weights=saved["weights"]).centers


def assign(nearest, centers, source, labels):
    write_labels(labels, nearest(as_array(read_table(source)), np.load(centers)))


def assign_by_betula(model, source, labels):
    write_labels(labels, load_betula(model).predict(as_array(read_table(source))))


def describe(nearest, centers, source):
    """Each cluster's size, means and standard deviations."""
    table = read_table(source)
    figures = [(name, figure) for name in table.column_names for figure in ("mean", "stddev")]
    labels = as_arrow(nearest(as_array(table), np.load(centers)))
    clusters = table.append_column("cluster", labels).group_by("cluster")
    return clusters.aggregate([([], "count_all"), *figures])


def outliers(nearest, centers, spreads, source, count=20):
    """The rows farthest from their centres, in their clusters' standard deviations."""
    centers, spreads, squared_scores = np.load(centers), np.load(spreads), []
    for rows in map(as_array, read_batches(source)):
        labels = nearest(rows, centers)
        rows -= centers.take(labels, axis=0)
        rows /= spreads.take(labels, axis=0)
        squared_scores.append(np.einsum("ij,ij->i", rows, rows))
    return np.argpartition(np.concatenate(squared_scores), -count)[-count:]


def outliers_by_betula(model, source, count=20):
    return load_betula(model).find_outliers(as_array(read_table(source)), count, "mahalanobis")
