import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_array_equal

from streamclust.errors import InputError, OptionError
from streamclust.io.choosing.categorical import choose_categories
from streamclust.io.choosing.inspection import inspect_source
from streamclust.io.frames import to_rows
from streamclust.io.opening.sources import open_source
from streamclust.options import Options
from tests.support import peak_bytes

SMALL = [pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.float16(), pa.float32(), pa.bool_()]
LARGE = [pa.int32(), pa.uint32(), pa.int64(), pa.uint64(), pa.float64(), pa.decimal256(40, 2)]
LISTS = [pa.list_, pa.large_list, pa.list_view, lambda kind: pa.list_(kind, 2)]


@pytest.mark.parametrize("encode", [lambda a: a, pc.dictionary_encode, pc.run_end_encode])
@pytest.mark.parametrize("kind", SMALL + LARGE, ids=str)
def test_every_type_of_number(scan, kind, encode):
    column = encode(pa.array([0, 1, None, 1, 0], pa.int8()).cast(kind))[1:]
    found = scan(pa.table({"a": column}))
    assert_array_equal(found.rows.ravel(), [1, np.nan, 1, 0])
    assert found.rows.dtype == (np.float32 if kind in SMALL else np.float64)


def test_extreme_integers_and_decimals_are_the_nearest_floats(scan):
    cents = [Decimal(n) / 100 for n in range(1, 2000)]
    assert scan({"a": cents}).rows.ravel().tolist() == list(map(float, cents))
    assert scan({"a": pa.array([2**64 - 1], pa.uint64())}).rows.item() == 2.0**64


@pytest.mark.parametrize("kind", LISTS)
def test_a_vector_column_is_used_alone(scan, kind):
    vectors = pa.array([[0, 0], [1, 2], None, [3, None], [5, 6]], kind(pa.float32()))
    table = pa.table({"price": [1, 2, 3, 4, 5], "v": vectors})[1:]
    found = scan(table)
    assert (found.names, found.layout.is_table, found.missing) == (["v[0]", "v[1]"], False, [2])
    assert found.rows[found.usable].tolist() == [[1, 2], [5, 6]]
    assert "'v' is used alone" in found.said
    both = scan(table, columns="v,price")
    assert both.rows[both.usable].tolist() == [[1, 2, 2], [5, 6, 5]]
    assert both.layout.is_table


def test_lists_of_unequal_length(scan):
    assert scan({"a": [1, 2], "v": [[1], [1, 2]]}).names == ["a"]
    with pytest.raises(InputError, match="row 300, column 'v': the list's length is 1; expected 2"):
        scan({"v": [[1, 2]] * 300 + [[1], [1, 2, 3]]})


def test_vectors_that_start_late(scan, save):
    found = scan(save("t.parquet", {"v": [None] * 300 + [[1, 2]] * 400}))
    assert found.usable.sum() == 400


def test_what_is_skipped_by_default_and_why(scan):
    names = ["id", "user_id", "userID", "Order Id", "Unnamed: 0", "Label", "cluster"]
    table = {name: [1, 2, 3] for name in [*names, "paid", "grid", "y"]} | {
        "text": ["1", "2", "3"],
        "when": [datetime.date(2024, 1, 1)] * 3,
        "nested": [{"a": 1}] * 3,
        "rare": [1.0, np.nan, None],
    }
    found = scan(table)
    assert found.names == ["paid", "grid", "y"]
    assert all(repr(name) in found.said for name in table if name not in found.names)
    assert "Choose with `columns`" in found.said
    assert scan(table, columns="rare,id,text").names == ["rare", "id", "text"]
    assert scan(table, exclude="grid", weight="y").names == ["paid"]


def test_leading_zeros_are_codes(scan, save):
    assert scan(save("t.csv", "zip,month\n02134,01\n90210,12\n")).names == ["month"]


def test_a_column_that_starts_empty_or_constant_is_used(scan, save):
    late = np.where(np.arange(20_000) < 9000, np.nan, 1.0)
    table = pa.table({"late": late, "constant": np.zeros(20_000), "rare": late + late[::-1]})
    assert scan(save("t.parquet", table), batch_rows=9999).names == ["late", "constant"]
    streamed = scan(table.to_reader(500), batch_rows=9999)
    assert "'late' was skipped as mostly empty, judged by the first" in streamed.said
    assert len(streamed.rows) == 20_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "hieght"}, "no column 'hieght'. Did you mean 'height'"),
        ({"exclude": "Visits"}, "Did you mean 'visits'"),
        ({"weight": "zzz"}, "It has 'id', 'name'"),
        ({"weight": "name"}, "holds text"),
        ({"columns": "name"}, "holds text, such as 'Ann'"),
        ({"columns": "height,height"}, "only once"),
        ({"exclude": "height,visits,member"}, "no column of numbers"),
    ],
)
def test_bad_choices(scan, people, options, message):
    with pytest.raises((InputError, OptionError), match=message):
        scan(people.table, **options)


def test_limits(scan):
    with pytest.raises(InputError, match="limit is 65,536"):
        scan({"v": [[0] * 70_000]})
    with pytest.raises(InputError, match="limit is 20,000"):
        scan(pa.Table.from_arrays([pa.array([1])] * 20_001, list(map(str, range(20_001)))))


def test_warnings_about_duplicates_and_codes(scan):
    random = np.random.default_rng(0)
    route = random.integers(300, size=3000)
    miles = random.integers(100, 3000, 300)[route]
    minutes = np.rint(miles / 8 + random.normal(0, 20, 3000))
    table = {"route": route, "miles": miles, "km": miles * 1.609, "minutes": minutes}
    found = scan(table | {"zip": random.integers(9999, size=3000)})
    duplicates, codes = map(str, found.layout.warnings)
    assert ": 'miles' with 'km'." in duplicates
    assert ": 'route', 'zip'." in codes


def test_far_groups_and_plain_counts_raise_no_warning(scan):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 2000)) + np.repeat([0, 1000], 1000)
    assert not scan({"a": a, "b": b, "n": random.poisson(200, 2000)}).layout.warnings


def test_a_stored_layout_meets_new_sources(scan):
    layout = scan({"a": [1], "b": [2]}).layout
    assert scan({"b": [4], "c": [0], "a": [3]}, layout=layout).rows.tolist() == [[3, 4]]
    assert scan(np.array([[3, 4]]), layout=layout).rows.tolist() == [[3, 4]]
    with pytest.raises(InputError, match="found dates or times; expected numbers"):
        scan({"a": [datetime.date(2024, 1, 1)], "b": [1]}, layout=layout)


def test_the_layout_of_an_array_matches_by_position(scan):
    array = np.arange(8.0).reshape(2, 4)
    found = scan(array, columns="x2,x0", weight="x3")
    assert (found.rows.tolist(), found.batches[0].weights.tolist()) == ([[2, 0], [6, 4]], [3, 7])
    layout = scan(array[:, :2]).layout
    assert scan({"id": [0], "p": [1], "q": [2]}, layout=layout).rows.tolist() == [[1, 2]]
    with pytest.raises(InputError, match="array with 2 columns"):
        scan({"p": [1]}, layout=layout)


@pytest.mark.parametrize("extension", ["parquet", "csv", "jsonl"])
def test_inspect(save, people, extension):
    path = save(f"t.{extension}", people.table)
    found = inspect_source(open_source(path))
    assert (found.rows, found.width, found.bytes) == (300, 3, path.stat().st_size)
    assert [c.name for c in found.columns if c.used] == people.names
    assert [c.nulls for c in found.columns] == [c.null_count for c in people.table.columns]
    assert [c.reason for c in found.columns if not c.used] == [
        "named like an identifier",
        "text",
        "mostly empty",
        "named like a target",
    ]
    assert bool(found.dialect) == (extension == "csv")


def test_inspect_explains_a_table_that_cannot_be_fitted():
    found = inspect_source(open_source({"a": ["x", None]}))
    assert (found.width, found.columns[0].nulls, found.columns[0].reason) == (0, 1, "text")


FRAMES = [
    lambda table: pa.concat_tables([table[:5], table[5:]]),
    lambda table: table.to_batches()[0],
    lambda table: table.to_pandas(),
    lambda table: table.to_pandas().astype(float),
    lambda table: table.to_pandas().convert_dtypes(),
    pl.from_arrow,
]


@pytest.mark.parametrize("convert", FRAMES)
def test_to_rows(people, convert):
    frame = convert(people.table.select(people.names))
    rows, names = to_rows(frame, None)
    assert_array_equal(rows, people.rows)
    assert names == people.names
    assert_array_equal(to_rows(frame, names[::-1])[0], people.rows[:, ::-1])
    assert to_rows(frame[:0], names)[0].shape == (0, 3)
    with pytest.raises(InputError, match="Did you mean 'height'"):
        to_rows(frame, ["Height", "visits", "member"])
    with pytest.raises(InputError, match="model lacks: 'member'"):
        to_rows(frame, names[:2])


def test_to_rows_of_text_vectors_and_unnamed_columns():
    with pytest.raises(InputError, match="'a' holds text"):
        to_rows(pd.DataFrame({"a": ["1"]}), None)
    rows, names = to_rows(pa.table({"v": [[1.0, 2.0]]}), None)
    assert (rows.tolist(), names) == ([[1, 2]], ["v[0]", "v[1]"])
    assert to_rows(pd.DataFrame(np.eye(2)), ["a", "b"])[1] is None


def test_long_texts_are_counted_without_being_held(save):
    texts = [f"{row}" + "x" * 30_000 for row in [*range(2000), 7, 7, 9]]
    path = save("t.parquet", {"doc": texts}, row_group_size=100)
    source, options = (
        open_source(path),
        Options(method="kmodes", categorical="doc", max_categories=2),
    )
    _, categories = choose_categories(source, options, with_numbers=False)
    peak = peak_bytes(lambda: choose_categories(source, options, with_numbers=False))
    assert peak < sum(map(len, texts)) / 3
    assert categories.known == ((0, texts[7]), (0, texts[9]))
