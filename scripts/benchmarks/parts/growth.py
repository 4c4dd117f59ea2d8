"""What ten times the rows, columns, entries or clusters costs, in time and in memory."""

from functools import partial

from scripts.benchmarks.measuring import run_python
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import scaled

CHANGES = {
    "2M x 10, k=10, 4,096 entries": {},
    "20M rows": {"n_rows": 20_000_000},
    "100 columns": {"n_columns": 100},
    "40,960 entries": {"n_entries": 40_960},
    "k=100": {"k": 100},
    "1,000,000 entries": {"n_entries": 1_000_000},
}
FIT = """
import sys, time, numpy as np, streamclust
n_rows, n_columns, n_entries, k = map(int, sys.argv[1:])
rng = np.random.default_rng(0)
chunk = rng.normal(size=(50_000, n_columns))
chunk += rng.normal(0, 5, (50, n_columns))[np.arange(50_000) % 50]
def fit(n_rows, n_entries):
    batches = (chunk + rng.normal(0, 0.2, n_columns) for _ in range(0, n_rows, len(chunk)))
    streamclust.fit(batches, k, max_entries=n_entries, memory="2GB")
fit(200_000, 4096)
started = time.perf_counter()
fit(n_rows, n_entries)
print(time.perf_counter() - started)
"""


def fit_stream(n_rows=2_000_000, n_columns=10, n_entries=4096, k=10):
    run = run_python("-c", FIT, scaled(n_rows), n_columns, n_entries, k)
    yield Check(f"{float(run.value):.2f} s, {run.peak_mb:.0f} MB")


ROWS = [
    Row(
        "the same, but for one figure" if change else "growth: `fit` of a stream",
        text,
        partial(fit_stream, **change),
    )
    for text, change in CHANGES.items()
]
