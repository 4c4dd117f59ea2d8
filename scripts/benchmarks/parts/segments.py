"""What transforms and `--where` cost on a large table, and how faithful the rules are."""

from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import streamclust
from scripts.benchmarks.measuring import best_call, best_command
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import public, scaled, shared

N_ROWS, N_GROUPS, K = 20_000_000, 20, 8
COLUMNS = "spend,visits,age,score,basket,tenure"
DELAYS = ["dep_delay", "arr_delay", "air_time", "distance"]


@cache
def orders(n_rows):
    """Each row group holds one `batch`. `hour` is the time `at` as a plain number."""
    path, rng, size = (
        shared(f"orders-{n_rows}.parquet"),
        np.random.default_rng(0),
        scaled(n_rows) // N_GROUPS,
    )
    centers, writer = rng.normal(0, 2, (K, 6)), None
    for batch in range(N_GROUPS):
        rows = centers[rng.integers(K, size=size)] + rng.normal(size=(size, 6))
        rows[:, :2] = np.exp(4 + rows[:, :2] / 2)
        seconds = rng.integers(1_700_000_000, 1_730_000_000, size)
        columns = dict(zip(COLUMNS.split(","), rows.T, strict=True))
        times = {
            "at": pa.array(seconds * 1000).view(pa.timestamp("ms")),
            "hour": seconds / 3600 % 24,
        }
        table = pa.table({**columns, **times, "batch": np.full(size, batch)})
        writer = writer or pq.ParquetWriter(path, table.schema, use_dictionary=False)
        writer.write_table(table, row_group_size=size)
    writer.close()
    return path


def fit_command(n_rows, columns, *options):
    return best_command("fit", orders(n_rows), "-k", K, "-c", columns, *options)


def transforms():
    plain = fit_command(N_ROWS, f"{COLUMNS},hour").seconds
    for transform in (
        "spend=log,visits=log,at=hour",
        "spend=rank,visits=rank,at=hour",
        "auto,at=hour",
    ):
        run = fit_command(N_ROWS, COLUMNS, "--transform", transform)
        yield Check(
            f"`{transform}` {run.seconds / plain:.2f} times as long", run.seconds <= 1.25 * plain
        )
    tenth = fit_command(N_ROWS // 10, COLUMNS, "--transform", transform)
    yield Check(f"{run.peak_mb:.0f} MB, and {tenth.peak_mb:.0f} MB on a tenth of the rows")


def where():
    condition = f"batch < {N_GROUPS // 10}"
    fit = partial(streamclust.fit, orders(N_ROWS), K, columns=COLUMNS)
    share = best_call(partial(fit, where=condition)).seconds / best_call(fit).seconds
    yield Check(f"{share:.2f} of the time", share <= 0.25)
    run, whole = fit_command(N_ROWS, COLUMNS, "--where", condition), fit_command(N_ROWS, COLUMNS)
    share = run.seconds / whole.seconds
    yield Check(f"{share:.2f} as a command, with its start-up, in {run.peak_mb:.0f} MB")


def rules():
    flights = public("flights.parquet")
    for transform in (None, "auto"):
        found = (
            streamclust.fit(flights, 5, columns=DELAYS, transform=transform).describe(flights).rules
        )
        count, variant = len(found.text.splitlines()), " with `--transform auto`" * bool(transform)
        yield Check(
            f"{count} rules, {found.fidelity:.1%}{variant}", count <= 12 and found.fidelity >= 0.9
        )


INPUT = f"{N_ROWS:,} x 7 Parquet"
ROWS = [
    Row("`fit` with transforms against without", INPUT, transforms),
    Row("`fit` with a `--where` for one row group in ten", INPUT, where),
    Row("the fidelity of rules", "flights, four columns, k=5", rules),
]
