"""`fit` of a large Parquet file: against a peer, against only decoding it, and its memory."""

from functools import cache, partial

import streamclust
from scripts.benchmarks.costs import squared_error
from scripts.benchmarks.inputs import blobs_file, sample_of
from scripts.benchmarks.measuring import best, best_command, flags, race_on_files, run_apart
from scripts.benchmarks.peers import commands as plain
from scripts.benchmarks.peers.kmeans import BETULA
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import scratch

N_ROWS, K = 20_000_000, 50


def fit_and_save(path, sample, **options):
    """pyarrow feeds the peer batch by batch, so its memory is bounded too."""
    model = scratch("fitted.model")
    return race_on_files(
        ["fit", path, "-k", K, "-m", model, *flags(options)],
        lambda: streamclust.fit(path, K, model=model, **options),
        {BETULA: partial(plain.fit, K, path, scratch("fitted.betula"))},
        partial(squared_error, sample),
    )


def against_peer():
    return fit_and_save(blobs_file(N_ROWS), sample_of(blobs_file(N_ROWS)))


def fit_command(n_rows, *options):
    return best_command("fit", blobs_file(n_rows), "-m", scratch("fitted.model"), *options)


@cache
def plain_fit():
    return fit_command(N_ROWS, "-k", K)


def against_decoding():
    ours = plain_fit().seconds
    times = ours / best(run_apart, partial(plain.decode, blobs_file(N_ROWS))).seconds
    yield Check(f"{ours:.2f} s: {times:.1f} times as long", times <= 2)


def memory():
    tenth = fit_command(N_ROWS // 10, "-k", K)
    labelled = fit_command(N_ROWS, "-k", K, "-o", scratch("labels.parquet"))
    yield Check(f"{plain_fit().peak_mb:.0f} MB, and {tenth.peak_mb:.0f} MB on a tenth of the rows")
    yield Check(f"with labels {labelled.peak_mb:.0f} MB and {labelled.seconds:.2f} s")


def range_of_k():
    times = fit_command(N_ROWS, "-k", "2..30").seconds / fit_command(N_ROWS, "-k", 8).seconds
    yield Check(f"{times:.2f} times as long")


INPUT = f"{N_ROWS:,} x 16 Parquet"
ROWS = [
    Row("`fit`, without labels", f"{INPUT}, k={K}", against_peer),
    Row("`fit` against a process that only decodes", INPUT, against_decoding),
    Row("the peak memory of `fit`", INPUT, memory),
    Row("`-k 2..30` against `-k 8`", INPUT, range_of_k),
]
