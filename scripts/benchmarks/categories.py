"""kmodes and kprototypes against the kmodes package, and adult repeated to 20M rows."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import streamclust
from scripts.benchmarks.common import best_seconds, cli, run_python

CLUSTERS = {"mushroom": 2, "votes": 2, "soybean": 19, "adult": 6}
CATEGORY_WEIGHT = 0.5  # the default of both, on z-scores
PEER_RESULTS = Path(tempfile.gettempdir(), "streamclust-kmodes-peer.json")  # it takes minutes


def read(folder, name):
    """The table, its numbers, and its categories, of which a missing value is one."""
    table = pq.read_table(folder / f"{name}.parquet").drop_columns("label")
    frame = table.to_pandas()
    numbers = frame.select_dtypes("number").astype(float)
    texts = frame.drop(columns=numbers.columns).astype(object).fillna("(missing)")
    return table, numbers, texts


def cost(numbers, texts, centers):
    """By plain NumPy, so that streamclust does not mark its own work."""
    centers = np.array(centers, object)
    centers[np.equal(centers, None)] = "(missing)"
    center_numbers, center_texts = np.hsplit(centers, [numbers.shape[1]])
    spread, weight = numbers.std(ddof=0).to_numpy(), CATEGORY_WEIGHT if numbers.shape[1] else 1
    distances = [
        (((numbers.to_numpy() - own.astype(float)) / spread) ** 2).sum(axis=1)
        + weight * (texts.to_numpy() != modes).sum(axis=1)
        for own, modes in zip(center_numbers, center_texts, strict=True)
    ]
    return float(np.min(distances, axis=0).sum())


def peer(name, numbers, texts):
    """Seconds and cost. On adult it gets one start, not its default ten, and so runs faster."""
    from kmodes.kmodes import KModes
    from kmodes.kprototypes import KPrototypes

    known = json.loads(PEER_RESULTS.read_text()) if PEER_RESULTS.exists() else {}
    if name not in known:
        k, n_numbers = CLUSTERS[name], numbers.shape[1]
        codes = np.column_stack([texts[column].factorize()[0] for column in texts])
        rows = np.column_stack([(numbers - numbers.mean()) / numbers.std(ddof=0), codes])
        started = time.perf_counter()
        if n_numbers:
            found = KPrototypes(k, n_init=1, gamma=CATEGORY_WEIGHT, random_state=0)
            costs = [found.fit(rows, categorical=list(range(n_numbers, rows.shape[1]))).cost_]
        else:
            costs = [KModes(k, random_state=0).fit(codes).cost_]
        seconds = time.perf_counter() - started
        if not n_numbers:  # its default start is fixed, and ten random ones often do better
            costs.append(KModes(k, init="Huang", n_init=10, random_state=0).fit(codes).cost_)
        known[name] = [seconds, float(min(costs))]
        PEER_RESULTS.write_text(json.dumps(known))
    return known[name]


def compare(folder, name):
    table, numbers, texts = read(folder, name)
    n_numbers = numbers.shape[1]

    def fit():
        method = "kprototypes" if n_numbers else "kmodes"
        return streamclust.fit(table, CLUSTERS[name], method=method, columns=table.column_names)

    ours = cost(numbers, texts, fit().centers)
    [seconds], (their_seconds, theirs) = best_seconds(fit), peer(name, numbers, texts)
    print(
        f"{name}, k = {CLUSTERS[name]}: cost {ours:,.0f} against {theirs:,.0f} "
        f"({ours / theirs - 1:+.2%}); {seconds:.3f} s against {their_seconds:.2f} s "
        f"({their_seconds / seconds:.0f}x)"
    )


def repeated(folder, n_rows=20_000_000):
    table, numbers, texts = read(folder, "adult")
    group = pa.concat_tables([table] * 10)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "adult.parquet")
        with pq.ParquetWriter(path, table.schema) as writer:
            for start in range(0, n_rows, len(group)):
                writer.write_table(group[: n_rows - start])
        options = ["-k", CLUSTERS["adult"], "--method", "kprototypes", "--memory", "512MB"]
        run_python(*cli("fit", folder / "adult.parquet", *options))  # which compiles
        run = run_python(*cli("fit", path, *options))
    found = json.loads(run.output)
    ours = cost(numbers, texts, [cluster["center"] for cluster in found["clusters"]])
    print(
        f"adult repeated to {found['rows_used']:,} rows, --memory 512MB: {run.seconds:.1f} s, "
        f"{run.peak_mb:.0f} MB, cost on adult itself {ours:,.0f}"
    )


def main(data_folder):
    if data_folder:
        for name in CLUSTERS:
            compare(data_folder, name)
        repeated(data_folder)
