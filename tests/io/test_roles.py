"""Keys, times and partition keys are left out, and measurements that resemble them are not."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import dataset, parquet

import streamclust
from streamclust import Birch, InputError
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.opening.sources import open_source
from streamclust.model.columns import choose_encoder
from streamclust.options import Options

N = 3000
RANDOM = np.random.default_rng(0)
HEIGHT, COLOUR = RANDOM.normal(size=N), RANDOM.choice(["red", "blue"], N)
SECONDS = np.sort(RANDOM.integers(1_600_000_000, 1_700_000_000, N))
MOMENTS = pd.to_datetime(SECONDS, unit="s")
SPARSE, FEW = RANDOM.integers(10**8, 10**9, N), RANDOM.integers(40, size=N)

SKIPPED = {
    "counter": ("c", np.arange(N)),
    "counter in floats and in tens": ("c", 10.0 * np.arange(N)),
    "counter with deleted rows": ("c", np.cumsum(RANDOM.geometric(0.1, N))),
    "counter with some rows twice": ("c", np.r_[np.arange(N - 50), np.arange(50)]),
    "counter in long steps": ("c", np.cumsum(RANDOM.integers(1, 5000, N))),
    "glued name": ("storeid", FEW),
    "name first": ("ID_CLIENT", FEW),
    "warehouse key": ("c_custkey", FEW),
    "numbered thing": ("InvoiceNo", FEW),
    "likely name": ("account", SPARSE),
    **{f"times in 1e-{e} s": ("c", SECONDS * 10**e) for e in (0, 3, 6, 9)},
    "fractional times": ("c", SECONDS + RANDOM.random(N)),
    "times with never": ("c", SECONDS * (FEW > 3)),
    "times in bursts": ("c", 1.7e9 + RANDOM.exponential(1e6, N)),
    "times over many years": ("c", RANDOM.uniform(1.2e9, 1.8e9, N)),
    "times of one second": ("c", 1.7e12 + 1000 * RANDOM.random(N)),
    "old timestamps": ("timestamp", SECONDS // 2),
    "uneven named times": ("lastlogintime", RANDOM.normal(1.5e9, 1e8, N)),
    **{
        form: ("c", MOMENTS.strftime(form).astype(int))
        for form in ("%Y%m", "%Y%m%d", "%Y%m%d%H%M%S")
    },
}
KEPT = {
    **{word: (word, FEW) for word in ("paid", "humid", "valid", "uricacid", "maxbid", "key")},
    "flag": ("hasid", FEW % 2),
    "fractions": ("tepid", HEIGHT**2),
    "repeated number": ("education_num", FEW),
    "sorted price": ("c", np.sort(RANDOM.lognormal(3, 1, N)).round(2)),
    **{
        f"sorted amount below 1e{e}": ("c", np.sort(RANDOM.integers(10**e, size=N)))
        for e in (4, 5, 6, 9)
    },
    "amount that never repeats": ("amount", np.cumsum(RANDOM.integers(1, 9, N))),
    "coordinate": ("x", np.arange(N)),
    "daily money": ("revenue_day", SPARSE),
    "population": ("c", RANDOM.lognormal(12, 2, N).round()),
    "money": ("c", RANDOM.normal(1.5e9, 1e8, N).round()),
    "money of any size": ("c", RANDOM.uniform(1e9, 2e9, N).round()),
    "named money": ("revenue", SECONDS),
    "lifetime money": ("lifetime_value", SECONDS),
    "sales so far": ("units_to_date", 30_000 + FEW),
    "far from the origin": ("c", 1.7e9 + HEIGHT**2),
    "eight digits": ("c", 20_240_101 + FEW),
    "duration": ("response_time", SPARSE),
}


def columns_of(table, method="kmeans", **options):
    return choose_encoder(open_source(table), Options(method=method, **options)).layout.columns


@pytest.mark.parametrize("case", [*SKIPPED, *KEPT])
def test_names_and_values_decide_in_any_order(case):
    name, values = (SKIPPED | KEPT)[case]
    table = pa.table({name: np.asarray(values), "height": HEIGHT, "colour": COLOUR})
    for rows in (table, table.take(np.random.default_rng(1).permutation(N))):
        for method in ("kmeans", "kprototypes"):
            assert (name in columns_of(rows, method)) == (case in KEPT)
    assert case in KEPT or columns_of(table, "kmodes") == ["colour"]
    assert columns_of(table, columns=[name]) == [name]


def test_measurements_are_not_taken_for_keys_by_chance():
    random = np.random.default_rng(2)
    for n_rows in (12, 35, 100, 1000):
        widths = np.r_[np.geomspace(n_rows, 10 * n_rows**2, 100), [n_rows**2 / 8] * 300].astype(int)
        table = {f"c{i}": random.integers(width, size=n_rows) for i, width in enumerate(widths)}
        assert columns_of(table) == list(table)


def test_a_few_rows_prove_nothing():
    table = {"ref": [5, 9, 2], "c": [1, 2, 3], "d": SECONDS[[0, N // 2, -1]], "e": HEIGHT[:3]}
    assert columns_of(table) == list(table)


def test_the_keys_of_a_long_shuffled_table():
    random = np.random.default_rng(3)
    table = {
        "c": random.choice(10**8, 140_000, replace=False),
        "d": random.integers(10**8, size=140_000),
    }
    assert columns_of(table) == ["d"]


def test_a_dask_frame_is_judged_by_its_first_rows():
    frames = pytest.importorskip("dask.dataframe")
    amounts = np.random.default_rng(4).integers(10**12, size=9000)
    frame = pd.DataFrame({"c": amounts, "name": amounts.astype(str), "colour": np.tile(COLOUR, 3)})
    options = {"method": "kprototypes", "max_entries": 64, "scheduler": "synchronous"}
    assert streamclust.fit(frames.from_pandas(frame, 3), 2, **options).columns == ["c", "colour"]


def test_what_is_said_and_what_is_left(scan, save):
    table = {"c": np.arange(N), "d": SECONDS, "userid": FEW, "height": HEIGHT}
    for extension in ("csv", "jsonl", "parquet"):
        assert (
            "'c' (whole numbers that do not repeat, like keys); 'd' (numbers like dates or times); "
            "'userid' (named like an identifier). Choose with `columns`"
        ) in scan(save(f"t.{extension}", table)).said
    assert scan(table, exclude="height").names == ["c", "d"]
    assert columns_of(table, transform="height=rank") == ["height"]
    with pytest.raises(InputError, match="no column of numbers"):
        scan(table, exclude="height,c,d")


def test_text_keys_and_dates_are_no_categories(save):
    table = {
        "storeid": [f"s{code}" for code in FEW[:60]],
        "name": [f"n{row}" for row in range(60)],
        "when": [f"2024-01-0{1 + code % 3}" for code in FEW[:60]],
        "paid": COLOUR[:60],
    }
    assert columns_of(save("t.csv", table), "kmodes") == ["paid"]


def test_a_column_that_begins_with_its_rare_values_is_kept():
    rare = [f"r{row}" for row in range(9000)]
    table = {
        "shop": rare + ["mall"] * 6000,
        "name": rare + rare[:6000],
        "nick": rare + [None] * 6000,
    }
    assert columns_of(table, "kmodes") == ["shop"]


def test_partition_keys(tmp_path):
    table = pa.table({"height": HEIGHT, "colour": COLOUR, "year": 2023 + FEW % 2, "shop": COLOUR})
    parquet.write_to_dataset(table, tmp_path, ["year", "shop"])
    for source in (tmp_path, dataset.dataset(tmp_path, partitioning="hive")):
        assert columns_of(source) == ["height"]
        assert columns_of(source, "kprototypes") == ["height", "colour"]
        assert columns_of(source, "kmodes", categorical="shop") == ["colour", "shop"]
    unpartitioned = dataset.dataset(tmp_path)
    assert columns_of(unpartitioned) == columns_of(
        unpartitioned.filter(dataset.field("height") > 0)
    )


def test_a_key_that_only_later_files_have_needs_no_warning(save):
    files = [save("1.csv", {"a": HEIGHT}), save("2.csv", {"a": HEIGHT, "c": np.arange(N)})]
    assert not choose_columns(open_source(files)).warnings


@pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
def test_arrays_and_birch_use_every_column():
    frame = pd.DataFrame({"c": np.arange(100), "d": SECONDS[:100], "height": HEIGHT[:100]})
    assert Birch(2).fit(frame).cluster_centers_.shape == (2, 3)
    assert Birch(2, exclude="d").fit(frame).cluster_centers_.shape == (2, 2)
    model = streamclust.fit(frame.to_numpy(), 2)
    assert model.assign(frame).cost == pytest.approx(model.cost)
    model = streamclust.fit(frame[["height"]].to_numpy(), 2)
    assert model.assign(frame).cost == pytest.approx(model.cost)


@pytest.mark.parametrize(
    "index", [range(40), FEW[:40], HEIGHT[:40], pd.MultiIndex.from_arrays([FEW[:40], range(40)])]
)
@pytest.mark.parametrize("names", [["colour"], ["colour", "pet"]])
def test_an_unnamed_index_beside_text(save, index, names):
    frame = pd.DataFrame({"colour": COLOUR[:40], "pet": ["cat", "dog"] * 20}, index)[names]
    path = save("t.csv", frame.to_csv())
    assert columns_of(path, "kmodes") == names
    with pytest.raises(InputError, match="no column of numbers"):
        columns_of(path)


def test_a_first_row_that_only_lacks_its_number(save):
    assert columns_of(save("1.csv", ",red\n3,blue\n4,red\n5,red\n")) == ["x0"]
    assert columns_of(save("2.csv", ",Ann\n3.5,Bob\n1.5,Cy\n")) == ["x0"]
    assert columns_of(save("3.csv", ",name\n0,Bob\n1,Cy\n"), "kmodes") == ["name"]
    assert columns_of(save("5.csv", "a,b,\nx,y,7\nx,y,2\n"), "kmodes") == ["a", "b"]
    assert columns_of(save("6.csv", ",Ann,red\n3,Bob,red\n3,Cy,red\n")) == ["x0"]
    with pytest.raises(InputError, match="may be names or data"):
        columns_of(save("4.csv", ",Ann\n34,Bob\n27,Cy\n"))
