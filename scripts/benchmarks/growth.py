"""What ten times the rows, columns, entries or clusters costs, in time and in memory."""

from scripts.benchmarks.common import run_python

BASE = {"rows": 2_000_000, "columns": 10, "entries": 4096, "k": 10}
CHANGES = [
    {},
    {"rows": 20_000_000},
    {"columns": 100},
    {"entries": 40_960},
    {"k": 100},
    {"entries": 1_000_000},
]
FIT = """
import time, numpy as np, streamclust
rng = np.random.default_rng(0)
chunk = rng.normal(size=(50_000, {columns}))
chunk += rng.normal(0, 5, (50, {columns}))[np.arange(50_000) % 50]
def fit(n_rows, entries):
    batches = (chunk + rng.normal(0, 0.2, {columns}) for _ in range(n_rows // len(chunk)))
    streamclust.fit(batches, {k}, max_entries=entries, memory="2GB")
fit(200_000, 4096)
started = time.perf_counter()
fit({rows}, {entries})
print(time.perf_counter() - started)
"""


def main(data_folder):
    print(f"from {BASE}:")
    for change in CHANGES:
        run = run_python("-c", FIT.format(**BASE | change))
        print(f"  {change or 'as it is'}: {float(run.output):.2f} s, {run.peak_mb:.0f} MB")
