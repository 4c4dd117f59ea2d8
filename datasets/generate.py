"""Write a Parquet file of Gaussian clusters, in one of the BIRCH paper's patterns."""

import argparse
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

VALUES_PER_GROUP = 1 << 24


def make_centers(pattern, n_clusters, n_columns, seed=0):
    places = np.arange(n_clusters)
    if pattern == "random":
        return np.random.default_rng(seed).uniform(0, n_clusters, (n_clusters, n_columns))
    if pattern == "grid":
        plane = 4 * math.sqrt(2) * np.array(np.divmod(places, math.ceil(math.sqrt(n_clusters))))
    else:
        plane = [2 * np.pi * places, n_clusters * np.sin(2 * np.pi * places * 4 / n_clusters)]
    return np.pad(np.transpose(plane), [(0, 0), (0, max(0, n_columns - 2))])[:, :n_columns]


def make_groups(centers, n_rows, seed=0, ordered=False, noise=0.0, dtype=np.float64):
    """Yield the rows and their labels, a row group at a time."""
    rng = np.random.default_rng([seed, 1])
    step = max(1, min(1 << 20, VALUES_PER_GROUP // centers.shape[1]))
    for start in range(0, n_rows, step):
        places = np.arange(start, min(start + step, n_rows))
        labels = (
            places * len(centers) // n_rows
            if ordered
            else rng.integers(len(centers), size=len(places))
        )
        rows = rng.standard_normal((len(places), centers.shape[1]), dtype)
        rows += centers.astype(dtype)[labels]
        if noise:
            noisy = rng.random(len(rows)) < noise
            rows[noisy] = rng.uniform(
                centers.min(axis=0) - 4, centers.max(axis=0) + 4, rows[noisy].shape
            )
            labels[noisy] = -1
        yield rows, labels


def write_parquet(path, groups):
    def as_table(rows, labels):
        return pa.table({**{f"x{i}": column for i, column in enumerate(rows.T)}, "label": labels})

    tables = (as_table(*group) for group in groups)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("path")
    parser.add_argument(
        "--pattern", choices=["grid", "sine", "random"], default="random", help="of the centres"
    )
    parser.add_argument("--rows", type=int, default=1_000_000, help="in all")
    parser.add_argument("--columns", type=int, default=2, help="of features")
    parser.add_argument("--clusters", type=int, default=100, help="of equal size")
    parser.add_argument("--noise", type=float, default=0.0, help="the share of uniform rows")
    parser.add_argument("--ordered", action="store_true", help="cluster by cluster")
    parser.add_argument(
        "--dtype", choices=["float64", "float32"], default="float64", help="of features"
    )
    parser.add_argument("--seed", type=int, default=0, help="of centres and rows")
    given = parser.parse_args()
    if min(given.rows, given.columns, given.clusters) < 1:
        parser.error("--rows, --columns and --clusters must be at least 1")
    centers = make_centers(given.pattern, given.clusters, given.columns, given.seed)
    groups = make_groups(centers, given.rows, given.seed, given.ordered, given.noise, given.dtype)
    write_parquet(given.path, groups)


if __name__ == "__main__":
    main()
