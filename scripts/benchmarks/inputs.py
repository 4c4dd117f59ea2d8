"""Generated rows and files, and the public data sets. Counts of rows follow `--scale`."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datasets.generate import make_centers, make_groups, write_parquet
from scripts.benchmarks.peers.files import as_array, read_batches
from scripts.benchmarks.workspace import public, scaled, shared

MOST_COLUMNS = 500  # a wider row is one vector, as embeddings are


def blobs(n_rows, n_columns, dtype="float64", n_clusters=50):
    """Equal groups that lie far apart."""
    centers = make_centers("random", n_clusters, n_columns)
    return np.concatenate([rows for rows, _ in make_groups(centers, scaled(n_rows), dtype=dtype)])


@cache
def blobs_file(n_rows, n_columns=16, seed=0):
    """50 such groups, with their `label`. The file is written once for all parts."""
    path = shared(f"blobs-{n_rows}-{n_columns}-{seed}.parquet")
    write_parquet(path, make_groups(make_centers("random", 50, n_columns), scaled(n_rows), seed))
    return path


def sample_of(path):
    """The first rows of such a file, which is shuffled."""
    return as_array(next(read_batches(path)))


def shaped(n_rows, n_columns, k, shape="groups", dtype="float64"):
    """Unequal groups that touch; or with a `shape` that is hard for some method."""
    rng, n_rows = np.random.default_rng(9), scaled(n_rows)
    if shape == "structureless":
        return rng.random((n_rows, n_columns), dtype)
    n_groups = max(3, min(k, 300))
    centers = rng.normal(0, 12 / n_columns**0.4, (n_groups, n_columns)).astype(np.float32)
    groups = rng.choice(n_groups, n_rows, p=rng.dirichlet(np.full(n_groups, 2.0)))
    noise = rng.standard_normal((n_rows, n_columns), np.float32)
    if shape == "heavy tails":
        noise /= np.sqrt(rng.chisquare(3, (n_rows, 1)) / 3)
    rows = centers.take(np.sort(groups) if shape == "sorted" else groups, axis=0)
    rows += noise
    if shape == "drifting":
        rows += np.linspace(0, 30 / n_columns**0.5, n_rows, dtype=np.float32)[:, None]
    if shape == "duplicates":
        rows = (100 + 8 * rows[np.minimum(rng.zipf(1.2, n_rows), n_rows) - 1]).clip(0, 255)
    return rows.astype(dtype, copy=False)


def as_table(rows):
    if isinstance(rows, pa.Table):
        return rows
    if rows.shape[1] > MOST_COLUMNS:
        vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
        return pa.table({"vector": vectors.cast(pa.list_(vectors.type.value_type))})
    return pa.table({f"x{place}": column for place, column in enumerate(rows.T)})


def public_table(name, columns=None):
    return pq.read_table(public(f"{name}.parquet"), columns=columns)


def public_labels(name):
    return public_table(name, ["label"])["label"].to_numpy()


def public_rows(name, scale="none", columns=None):
    """The vector column, or the numeric features without the rows that have a null."""
    table = public_table(name, ["latitude", "longitude"] if name == "geonames_cities" else columns)
    if vectors := [column for column in table.columns if pa.types.is_nested(column.type)]:
        return np.stack(vectors[0].to_numpy())
    features = [field.name for field in table.schema if is_number(field) and field.name != "label"]
    rows = np.column_stack(table.select(features).drop_null().columns).astype(np.float64)
    if scale == "zscore":
        rows = rows[:, rows.std(axis=0) > 0]
        rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    return np.ascontiguousarray(rows)


def is_number(field):
    return pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
