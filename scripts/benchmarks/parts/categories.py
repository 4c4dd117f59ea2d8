"""kmodes and kprototypes against the kmodes package and betula-cluster."""

from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from scripts.benchmarks.contest import Contest
from scripts.benchmarks.costs import mismatches
from scripts.benchmarks.inputs import public_table
from scripts.benchmarks.measuring import cli, run_python
from scripts.benchmarks.peers.kmeans import BETULA
from scripts.benchmarks.peers.methods import (
    CATEGORY_WEIGHT,
    by_betula_prototypes,
    by_kmodes,
    by_kprototypes,
    encoded,
)
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import public, scaled, scratch

MODES = {"mushroom": 2, "votes": 2, "soybean": 19}
ADULT_K = 6


def against(peers, name, k, category_weight, **options):
    table = public_table(name).drop_columns("label")
    peers = {peer: partial(call, k=k) for peer, call in peers.items()}
    contest = Contest(table, peers, mismatches(*encoded(table), category_weight))
    yield from contest.timings(n_clusters=k, **options)
    yield from contest.standings()


def modes(name, k):
    peers = {
        "kmodes": by_kmodes,
        # Its default start is fixed, and ten random ones often do better.
        "kmodes with ten starts": partial(by_kmodes, init="Huang", n_init=10),
        BETULA: by_betula_prototypes,
    }
    return against(peers, name, k, 1, method="kmodes")


def prototypes():
    peers = {"kmodes": by_kprototypes, BETULA: by_betula_prototypes}
    return against(peers, "adult", ADULT_K, CATEGORY_WEIGHT, method="kprototypes", scale="zscore")


def repeated():
    group = pa.concat_tables([public_table("adult").drop_columns("label")] * 10)
    path, n_rows = scratch("adult.parquet"), scaled(20_000_000)
    with pq.ParquetWriter(path, group.schema) as writer:
        for start in range(0, n_rows, len(group)):
            writer.write_table(group[: n_rows - start])
    options = ["-k", ADULT_K, "--method", "kprototypes", "--memory", "512MB"]
    run_python(*cli("fit", public("adult.parquet"), *options))  # which compiles
    run = run_python(*cli("fit", path, *options))
    yield Check(f"{run.seconds:.1f} s, {run.peak_mb:.0f} MB", run.peak_mb <= 512)


ROWS = [
    *(Row("`kmodes`", f"{name}, k={k}", modes, name, k) for name, k in MODES.items()),
    Row("`kprototypes`", f"adult, k={ADULT_K}", prototypes),
    Row("`kprototypes` under `--memory 512MB`", "adult repeated to 20M rows", repeated),
]
