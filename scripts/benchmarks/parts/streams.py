"""Learning from chunks, against betula-cluster and MiniBatchKMeans."""

import numpy as np
from sklearn.cluster import MiniBatchKMeans

import streamclust
from scripts.benchmarks.costs import partition_error
from scripts.benchmarks.inputs import blobs, shaped
from scripts.benchmarks.measuring import best_call, compare, race, time_peers
from scripts.benchmarks.peers.files import Found
from scripts.benchmarks.peers.kmeans import BETULA, betula
from scripts.benchmarks.records import BIRCH, FUNCTION, Row
from streamclust import Birch


def chunks(rows, size):
    return (rows[start : start + size] for start in range(0, len(rows), size))


def feed(model, rows, size):
    for chunk in chunks(rows, size):
        model.partial_fit(chunk)
    return model


def summarise(size, *shapes):
    for n_rows, n_columns, dtype in shapes:
        rows = blobs(n_rows, n_columns, dtype)
        # Reading the weights makes streamclust insert the rows that still wait for a full block.
        yield race(
            BIRCH,
            lambda rows=rows: feed(Birch(50), rows, size).subcluster_weights_,
            {BETULA: lambda rows=rows: feed(betula(50), rows, size)},
            variant=f"{n_columns} columns" if len(shapes) > 1 else "",
        )


def learn_then_label(n_rows, n_columns, shape, size, k=20):
    rows = shaped(n_rows, n_columns, k, shape)
    error = partition_error(rows)

    def cost(labels):
        return error(Found(np.asarray(labels)))

    def by_function():
        return streamclust.fit(chunks(rows, size), k, scale="none").assign(rows).table["cluster"]

    peers = {BETULA: lambda: feed(betula(k), rows, size).partial_fit().predict(rows)}
    if size >= 1000:  # in smaller chunks it is the slowest by far
        peers["MiniBatchKMeans"] = lambda: feed(
            MiniBatchKMeans(k, random_state=0, compute_labels=False), rows, size
        ).predict(rows)
    runs = time_peers(peers, cost)
    yield compare(BIRCH, best_call(lambda: feed(Birch(k), rows, size).predict(rows), cost), runs)
    yield compare(FUNCTION, best_call(by_function, cost), runs)


def learn_and_predict(*cases):
    def loop(model, rows):
        for batch in chunks(rows, 1000):
            model.partial_fit(batch).predict(batch)

    def against_mini_batches(n_batches, n_columns, k):
        rows = blobs(1000 * n_batches, n_columns, n_clusters=k)
        # Its `partial_fit` leaves the batch's labels in `labels_`, so it needs no `predict`.
        peer = {"MiniBatchKMeans": lambda: feed(MiniBatchKMeans(k, random_state=0), rows, 1000)}
        variant = f"{n_batches:,} batches of {n_columns} columns, k={k}"
        return race(BIRCH, lambda: loop(Birch(k), rows), peer, variant=variant)

    return (against_mini_batches(*case) for case in cases)


SHAPES = [
    (10_000_000, 2, "float64"),
    (5_000_000, 16, "float64"),
    (1_000_000, 128, "float32"),
    (250_000, 768, "float32"),
]
SINGLE_ROWS = [(100_000, 2, "float64"), (100_000, 16, "float64")]
STREAMS = [
    (200_000, 7, "groups", 1),
    (1_000_000, 7, "groups", 100),
    (2_000_000, 7, "drifting", 10_000),
    (10_000_000, 3, "groups", 1_000_000),
]
LOOPS = [(100, 16, 8), (1000, 16, 8), (1000, 2, 50), (300, 128, 20)]
ROWS = [
    *(
        Row("`partial_fit`", "{:,} x {} {}, chunks of 65,536".format(*own), summarise, 65_536, own)
        for own in SHAPES
    ),
    Row("`partial_fit`", "100,000 rows, chunks of 1", summarise, 1, *SINGLE_ROWS),
    *(
        Row(
            "a stream, then labels",
            "{:,} x {}, {}, k=20, chunks of {:,}".format(*own),
            learn_then_label,
            *own,
        )
        for own in STREAMS
    ),
    Row("`partial_fit` and `predict` in turn", "chunks of 1,000", learn_and_predict, *LOOPS),
]
