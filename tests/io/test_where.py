"""Conditions select the rows that DuckDB selects, in every format, and skip only what they may."""

import datetime
import decimal
import json
import random

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from streamclust.errors import InputError, OptionError
from streamclust.io.batches import read_batches
from streamclust.io.formats.selection import Selection
from streamclust.io.layout import Layout
from streamclust.io.opening.sources import open_source
from streamclust.options import Options

N_ROWS = 240
WORDS = ["ant", "Bee", "cat", "it's", "50%", "a_b", "élan", " pad ", "a\\b", "zebra"]
START = datetime.datetime(2023, 12, 20)


def selected(data, where, **options):
    """The numbers of the rows that meet the condition."""
    source = open_source(data, Options(where=where, **options))
    rows, count = [], 0
    for batch in read_batches(source, Layout(["id"], [None]), batch_rows=100):
        assert batch.first_row == count
        count += len(batch.rows)
        kept = np.ones(len(batch.rows), bool) if batch.left_out is None else ~batch.left_out
        assert (batch.rows[kept, 0] == batch.first_row + np.flatnonzero(kept)).all()
        rows += batch.rows[kept, 0].astype(int).tolist()
    return rows


def table_of(**columns):
    return pa.table({"id": np.arange(len(next(iter(columns.values())))), **columns})


@pytest.fixture(scope="module")
def table():
    """Its columns rise, with noise, so that statistics rule out some row groups."""
    rng = np.random.default_rng(0)

    def rising(most):
        return np.arange(N_ROWS) * most // N_ROWS + rng.integers(2, size=N_ROWS)

    def with_nulls(values):
        lacks = (rng.random(N_ROWS) < 0.08) | (np.arange(N_ROWS) // 20 == rng.integers(12))
        return pa.array(list(values), mask=lacks)

    return table_of(
        n=with_nulls((rising(12) - 4).tolist()),
        m=pa.array(rng.integers(-3, 9, N_ROWS), pa.int8()).cast(pa.int64()),
        x=with_nulls((rising(40) / 4 - 3).tolist()),
        word=with_nulls(sorted(WORDS)[at] for at in rising(9)),
        **{"other word": with_nulls(rng.choice(WORDS, N_ROWS).tolist())},
        flag=with_nulls((rising(2) > 1).tolist()),
        day=with_nulls(START.date() + datetime.timedelta(int(own)) for own in rising(30)),
        seen=with_nulls(START + datetime.timedelta(hours=6 * int(own)) for own in rising(120)),
        part=np.arange(N_ROWS) // 60,
        month=[f"2024-0{1 + row // 120}-01" for row in range(N_ROWS)],
    )


def condition(rng, depth):
    pick = rng.choice

    def number(depth=1):
        plain = [pick(["n", "m", "x", "part"])] * 3 + [literal()]
        if not depth or rng.random() < 0.6:
            return pick(plain)
        a, b = number(depth - 1), number(depth - 1)
        return pick(
            [
                *(f"({a} {sign} {b})" for sign in "+-*"),
                *(f"({a} {sign} nullif({b}, 0))" for sign in "/%"),
                *(f"{name}({a})" for name in ("abs", "floor", "ceil", "round", "-")),
                f"round({a}, 1)",
                f"coalesce({a}, {b})",
                f"sqrt(abs({a}))",
                f"length({text()})",
                f"case when {number(0)} > {literal()} then {a} else {b} end",
                f"{pick(['month', 'day', 'quarter', 'dayofweek', 'isodow'])}({time()})",
                f"extract({pick(['hour', 'minute', 'dow'])} from seen)",
            ]
        )

    def literal():
        return pick([str(rng.randint(-4, 8)), str(rng.randint(-12, 30) / 4)])

    def word():
        return "'" + pick([*WORDS, "b"]).replace("'", "''") + "'"

    def text():
        name = pick(["word", '"other word"'])
        made = [f"{how}({name})" for how in ("lower", "upper", "trim")]
        return pick([name] * 6 + made + [f"substr({name}, 2, 2)", f"coalesce({name}, 'ant')"])

    def time():
        return pick(["day", "seen", "seen", "cast(seen as date)", "(seen + interval 2 day)"])

    def moment():
        at = START + datetime.timedelta(hours=6 * rng.randint(0, 120))
        return pick([f"'{at.date()}'", f"date '{at.date()}'", f"timestamp '{at}'"])

    if depth:
        a, b = condition(rng, depth - 1), condition(rng, rng.randrange(depth))
        tested = pick(["true", "false", "not true", "null"])
        return pick(
            [*[f"({a} and {b})", f"({a} or {b})"] * 3, f"not ({a})", f"(({a}) is {tested})"]
        )
    value, constant = pick([(number, literal), (number, literal), (text, word), (time, moment)])
    sign, no = pick(["=", "<>", "<", "<=", ">", ">="]), pick(["", "not "])
    pattern = pick(["'a%'", "'%a_'", "'_E%'", "'%!%' escape '!'", "'a\\b'", "'a_b'"])
    return pick(
        [
            *[f"{value()} {sign} {constant()}"] * 3,
            f"{constant()} {sign} {value()}",
            f"{value()} {sign} {value()}",
            f"{value()} {no}between {constant()} and {constant()}",
            f"{value()} {no}in ({constant()}, {constant()}, {pick([constant(), 'null'])})",
            f"{value()} is {no}null",
            f"({value()} is {no}distinct from {pick([constant, value])()})",
            f"{text()} {no}{pick(['like', 'ilike'])} {pattern}",
            f"{pick(['starts_with', 'ends_with', 'contains'])}({text()}, 'a')",
            pick(["flag", "not flag", "flag = true", f"year({time()}) {sign} 2024"]),
            pick([f"month {sign} '2024-02-01'", "month like '%-01-%'", f"part {sign} 2"]),
        ]
    )


@pytest.fixture(scope="module")
def forms(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    pq.write_table(table, folder / "t.parquet", row_group_size=20)
    csv.write_csv(table, folder / "t.csv")
    lines = (json.dumps(row, default=str) for row in table.to_pylist())
    (folder / "t.jsonl").write_text("\n".join(lines))
    for part in range(4):
        own = table.slice(60 * part, 60)
        place = folder / "hive" / f"month={own['month'][0]}" / f"part={part:02}"
        place.mkdir(parents=True)
        pq.write_table(own.drop_columns(["part", "month"]), place / "0.parquet", row_group_size=30)
    files = {name: folder / name for name in ("t.parquet", "t.csv", "t.jsonl", "hive")}
    frames = {"pandas": table.to_pandas(), "polars": pl.from_arrow(table)}
    return {**files, **frames, "batches": table.to_batches(1 + N_ROWS // 2)}


def test_generated_conditions_select_what_duckdb_does(table, forms):
    rng, database = random.Random(0), duckdb.connect()
    database.register("t", table)
    for index in range(30):
        where = condition(rng, index % 3)
        expected = [row for (row,) in database.sql(f"select id from t where {where}").fetchall()]
        for name, data in forms.items():
            assert selected(data, where) == sorted(expected), (name, where)


@pytest.fixture
def groups_read(monkeypatch):
    """The row groups that are decoded, each with its columns."""
    seen, decode = [], Selection.decode

    def watched(self, reader, names):
        seen.extend((group, name) for group in self.groups for name in names)
        return decode(self, reader, names)

    monkeypatch.setattr(Selection, "decode", watched)
    return seen


NAN = float("nan")
DAYS = [datetime.date(2023 + row // 2, 6, 1 + row) for row in range(6)]


@pytest.mark.parametrize(
    ("values", "where", "rows", "groups"),
    [
        ([1, 2, 3, 4, 5, 6], "v between 3 and 4", [2, 3], [1]),
        ([1, 2, 3, 4, 5, 6], "not (v > 1 and 6 > v)", [0, 5], [0, 2]),
        ([1, 2, 3, 4, 5, 6], "v in (1, 6, 9) and id > 0", [5], [0, 2]),
        ([1, 1, 1, 2, 1, None], "v <> 1", [3], [1]),
        ([1, 1, 2, 2, 3, 3], "v % 2 = 0", [2, 3], [1]),
        ([1, 2, None, None, 5, None], "v is null", [2, 3, 5], [1, 2]),
        ([1, 2, None, None, 5, None], "not v < 3", [4], [2]),
        ([1.0, NAN, NAN, NAN, 5.0, 6.0], "v is null", [1, 2, 3], [0, 1, 2]),
        ([1.0, NAN, NAN, NAN, 5.0, 6.0], "not v <= 1", [4, 5], [1, 2]),
        ([1.0, NAN, 1.0, 1.0, 5.0, 6.0], "coalesce(v, 0) = 0", [1], [0, 1, 2]),
        ([-0.0, -0.0, 1.0, 1.0, 0.0, 2.0], "v in (0, 7)", [0, 1, 4], [0, 2]),
        (np.float32([0.1, 0.1, 0.2, 0.3, 1, 2]), "v = 0.1", [0, 1], [0]),
        (np.uint64([1, 2, 2**63, 2**63 + 1, 3, 4]), f"v = {2**63 + 1}", [3], [1]),
        ([2**53, 2**53, 2**53 + 1, 2**53 + 1, 0, 0], f"v = {2**53 + 1}", [2, 3], [1]),
        ([decimal.Decimal(f"0.{n}") for n in range(1, 7)], "v = 0.3", [2], [1]),
        (["a", "b", "z", "é", "c", "d"], "v > 'z'", [3], [1]),
        (["10", "9", "1", "2", "3", "4"], "v = 10", [0], [0, 1, 2]),
        (pa.array(list("aabbcc")).dictionary_encode(), "upper(v) like 'B%'", [2, 3], [1]),
        ([True, True, False, False, True, False], "v", [0, 1, 4], [0, 2]),
        (DAYS, "year(v) = 2024", [2, 3], [1]),
        (pa.array(DAYS).cast(pa.timestamp("s")), "v >= '2025-01-01'", [4, 5], [2]),
        (pa.array(DAYS).cast(pa.timestamp("ns", "Asia/Tokyo")), "v < '2024-01-01'", [0, 1], [0]),
    ],
)
def test_statistics_rule_out_row_groups(tmp_path, groups_read, values, where, rows, groups):
    pq.write_table(table_of(v=values), tmp_path / "t.parquet", row_group_size=2)
    assert selected(tmp_path / "t.parquet", where) == rows
    assert sorted({group for group, _ in groups_read}) == groups
    pq.write_table(table_of(v=values), tmp_path / "u.parquet", 2, write_statistics=False)
    assert selected(tmp_path / "u.parquet", where) == rows


def test_a_partition_that_is_ruled_out_gives_only_its_kept_columns(forms, groups_read):
    source = open_source(forms["hive"], Options(where="part = 1"))
    batches = list(read_batches(source, Layout(["x"], [None]), batch_rows=50, keep=["id"]))
    assert pa.concat_tables(b.kept for b in batches)["id"].to_pylist() == list(range(N_ROWS))
    assert [name for _, name in groups_read].count("x") == 2
    assert [batch.first_row for batch in batches] == list(range(0, N_ROWS, 50))


@pytest.mark.parametrize("start", [10, 70, 130, 239])
def test_a_scan_resumes_among_skipped_row_groups(forms, start):
    source = open_source(forms["t.parquet"], Options(where="id between 65 and 75 or id > 200"))
    batches = list(read_batches(source, Layout(["id"], [None]), batch_rows=1000, start=start))
    expected = [row if 65 <= row <= 75 or row > 200 else NAN for row in range(start, N_ROWS)]
    assert [batch.first_row for batch in batches] == [start]
    np.testing.assert_array_equal(batches[0].rows[:, 0], expected)


def test_a_time_is_on_its_own_clock_unless_the_literal_has_an_offset(tmp_path):
    """The second row is later than the first, but shows an earlier time: the clocks went back."""
    utc = [datetime.datetime(2024, 11, 3, 5, 50), datetime.datetime(2024, 11, 3, 6, 10)]
    table = table_of(seen=pa.array(utc).cast(pa.timestamp("us", "America/New_York")))
    pq.write_table(table, tmp_path / "t.parquet")
    table.to_pandas().to_csv(tmp_path / "t.csv", index=False)
    for data in (tmp_path / "t.parquet", tmp_path / "t.csv"):
        assert selected(data, "seen < '2024-11-03 01:30'") == [1]
        assert selected(data, "seen < '2024-11-03T06:00:00Z'") == [0]
        assert selected(data, "seen > timestamptz '2024-11-03 08:00:00+02'") == [1]
        assert selected(data, "cast(seen as time) > '01:30'") == [0]


def test_text_files_are_read_as_their_columns_would_be(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(f"id;price;zip;land;key\n0;1.200,50;007;NA;{2**53}\n1;NA;7;DE;{2**53 + 1}\n")
    assert selected(path, "price > 1000") == [0]
    assert selected(path, "price is null") == [1]
    assert selected(path, "zip = '007'") == selected(path, "land = 'NA'") == [0]
    assert selected(path, "zip = 7") == [0, 1]
    assert selected(path, f"key = {2**53 + 1}") == [1]


def test_unreadable_text_matters_only_where_it_decides(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("id,kind,size\n0,a,5\n1,b,12 kg\n2,a,1\n3,c,large\n")
    assert selected(path, "kind = 'a' and size > 2") == [0]
    assert selected(path, "size > 2 or kind <> 'a'") == [0, 1, 3]
    with pytest.raises(InputError, match=r"row 1, column 'size'.*'12 kg' for a number"):
        selected(path, "size > 2")
    assert selected(path, "size > 2", bad_numbers="missing") == [0]


def test_a_late_key_and_the_currencies_of_other_rows(tmp_path):
    lines = [json.dumps({"id": row} | ({"k": 1} if row == 2500 else {})) for row in range(2501)]
    (tmp_path / "t.jsonl").write_text("\n".join(lines))
    assert selected(tmp_path / "t.jsonl", "k = 1") == [2500]
    (tmp_path / "t.csv").write_text("id,land\n$0,US\n€1,DE\n$2,US\n", encoding="utf-8")
    assert selected(tmp_path / "t.csv", "land = 'US'") == [0, 2]


def test_a_lakehouse_table_skips_row_groups(tmp_path, groups_read):
    deltalake = pytest.importorskip("deltalake")
    properties = deltalake.WriterProperties(max_row_group_size=10)
    deltalake.write_deltalake(tmp_path, table_of(v=np.arange(50)), writer_properties=properties)
    assert selected(tmp_path, "v between 21 and 22") == [21, 22]
    assert {group for group, _ in groups_read} == {2}


def test_long_lists_and_chains():
    table = table_of(v=np.arange(50))
    assert selected(table, f"v in ({', '.join(map(str, range(48, 3000)))})") == [48, 49]
    assert selected(table, " or ".join(f"v = {n}" for n in range(49, 300))) == [49]
    assert selected(table, f"v * {2**62} > 0 and v / 0 is null and v < 3") == [1, 2]


@pytest.mark.parametrize(
    ("where", "error", "words"),
    [
        ("", OptionError, "expected one condition"),
        ("n > 1; drop table t", OptionError, "expected one condition"),
        ("n >", OptionError, "cannot be read as SQL"),
        ("word = 'a", OptionError, "cannot be read as SQL"),
        ("n in (select 1)", OptionError, "not supported"),
        ("__import__('os').getcwd()", OptionError, "not supported"),
        ("random() < 0.5", OptionError, "not supported"),
        ("n between symmetric 2 and 1", OptionError, "not supported"),
        ("trim(word, 'a') = 'b'", OptionError, "not supported"),
        ("word like word", OptionError, "expected text in single quotes"),
        ("day < current_date", OptionError, "write out the date"),
        ("t.n > 1", OptionError, "goes in double quotes"),
        ("n" + " + 1" * 200 + " > 0", OptionError, "nested too deeply"),
        ("id < 0 and wrod = 'a'", InputError, "no column 'wrod'. Did you mean 'word'"),
        ('word = "ant"', InputError, "Text goes in single quotes"),
        ("id < 0 and day > 5", InputError, "cannot compare dates or times with numbers"),
        ("day > '01/02/2024'", InputError, "is not a date"),
        ("n = 'many'", InputError, "'many' is not a number"),
        ("n like '1%'", InputError, "found numbers; expected text"),
        ("word > 5", InputError, "for a number"),
    ],
)
def test_refusals(forms, where, error, words):
    with pytest.raises(error, match=words):
        selected(forms["t.parquet"], where)
