"""Start-up, and the commands other than `fit`, with their Python functions."""

import shutil
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import streamclust
from scripts.benchmarks.costs import squared_error
from scripts.benchmarks.inputs import blobs_file, sample_of
from scripts.benchmarks.measuring import (
    best,
    best_command,
    cli,
    race_on_files,
    run_python,
)
from scripts.benchmarks.peers import commands as plain
from scripts.benchmarks.peers.kmeans import (
    BETULA,
    kmeans_peers,
    nearest_by_faiss,
    nearest_by_lloyd,
)
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import scratch, shared

N_ROWS, K = 5_000_000, 50


class Fitted(NamedTuple):
    """The paths of some data, and of what each contender has kept from a fit of it."""

    data: Path
    model: Path
    betula: Path
    centers: Path
    spreads: Path


@cache
def fitted():
    names = ("data.model", "data.betula", "centers.npy", "spreads.npy")
    paths = Fitted(blobs_file(N_ROWS), *map(shared, names))
    model = streamclust.fit(paths.data, K, scale="none", model=paths.model)
    np.save(paths.centers, model.centers)
    np.save(paths.spreads, model.describe().spreads)
    plain.fit(K, paths.data, paths.betula)
    return paths


def by_each_search(job, *arguments):
    """A plain job, with each peer's search for the nearest centre."""
    searches = {"faiss": nearest_by_faiss, "KMeans": nearest_by_lloyd}
    return {name: partial(job, search, *arguments) for name, search in searches.items()}


def inspect():
    data = fitted().data
    peers = {"pyarrow": partial(plain.inspect, data)}
    return race_on_files(["inspect", data], partial(streamclust.inspect, data), peers)


def assign():
    own, labels, theirs = fitted(), scratch("labels.parquet"), scratch("peer.parquet")
    peers = by_each_search(plain.assign, own.centers, own.data, theirs)
    peers[BETULA] = partial(plain.assign_by_betula, own.betula, own.data, theirs)
    return race_on_files(
        ["assign", own.model, own.data, "-o", labels],
        lambda: streamclust.load(own.model).assign(own.data, labels),
        peers,
    )


def ingest():
    own, later, grown = fitted(), blobs_file(N_ROWS, seed=1), scratch("grown.model")
    return race_on_files(
        ["ingest", grown, later],
        lambda: streamclust.ingest(grown, later),
        {BETULA: partial(plain.ingest, own.betula, later, scratch("grown.betula"))},
        partial(squared_error, sample_of(later)),
        prepare=partial(shutil.copy, own.model, grown),  # or the file would be counted already
    )


def recluster(k=20):
    own, entries = fitted(), scratch("entries.npz")
    summary = streamclust.load(own.model).summary
    np.savez(entries, means=summary.means, weights=summary.weights)
    peers = kmeans_peers(k, has_weights=True)
    return race_on_files(
        ["recluster", own.model, "-k", k],
        lambda: streamclust.load(own.model).recluster(k),
        {name: partial(plain.recluster, peer, entries) for name, peer in peers.items()},
        partial(squared_error, sample_of(own.data)),
    )


def merge():
    models, merged = [fitted().model, scratch("later.model")], scratch("merged.model")
    streamclust.fit(blobs_file(N_ROWS, seed=1), K, scale="none", model=models[1])
    return race_on_files(
        ["merge", *models, "-m", merged], lambda: streamclust.merge(models).save(merged), {}
    )


def describe():
    own = fitted()
    return race_on_files(
        ["describe", own.model, own.data],
        lambda: streamclust.load(own.model).describe(own.data),
        by_each_search(plain.describe, own.centers, own.data),
    )


def outliers():
    own = fitted()
    peers = by_each_search(plain.outliers, own.centers, own.spreads, own.data)
    peers[BETULA] = partial(plain.outliers_by_betula, own.betula, own.data)
    return race_on_files(
        ["outliers", own.model, own.data],
        lambda: streamclust.load(own.model).outliers(own.data),
        peers,
    )


def report():
    own, page = fitted(), scratch("report.html")
    return race_on_files(
        ["report", own.model, own.data, "-o", page],
        lambda: streamclust.load(own.model).report(page, own.data),
        {},
    )


def show_help():
    seconds = best(run_python, "-m", "streamclust", "--help").seconds
    yield Check(f"{seconds:.2f} s", seconds < 0.2)


def small_fit():
    ours = best_command("fit", blobs_file(1000), "-k", 5).seconds
    limit = best(run_python, "-c", "import sklearn.cluster").seconds
    yield Check(f"{ours:.2f} s; importing `sklearn.cluster` takes {limit:.2f} s", ours <= limit)


def first_run():
    command = cli("fit", blobs_file(500_000), "-k", K, "-o", scratch("labels.arrow"))
    seconds = run_python(*command, NUMBA_CACHE_DIR=str(scratch("kernels"))).seconds
    yield Check(f"{seconds:.0f} s", seconds < 20)


ROWS = [
    *(
        Row(f"`{job.__name__}`", f"{N_ROWS:,} x 16, k={K}", job)
        for job in (inspect, assign, ingest, merge, describe, outliers, report)
    ),
    Row("`recluster`", f"a model of {N_ROWS:,} x 16, k=20", recluster),
    Row("`--help`", "", show_help),
    Row("a warm `fit`, as a process", "1,000 x 16", small_fit),
    Row("the first `fit` ever, which compiles", "500,000 x 16, with labels", first_run),
]
