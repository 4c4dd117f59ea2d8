import gzip
import lzma
import os
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet
from scipy import sparse

from streamclust.errors import InputError
from streamclust.io.batches import read_batches
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.opening.sources import open_source
from streamclust.io.shards import Shard, split_files
from streamclust.io.source import Source
from streamclust.messages.message import Message

FORMATS = ["parquet", "arrow", "arrows", "csv", "tsv", "csv.gz", "csv.zst", "csv.bz2", "jsonl"]
X = np.random.default_rng(0).integers(0, 100, (500, 3)).astype(float)


@pytest.mark.parametrize("n_files", [1, 12])
@pytest.mark.parametrize("extension", FORMATS)
def test_one_table_reads_alike_in_any_format_and_cut(scan, save, people, extension, n_files):
    step = 300 // n_files
    for part in range(n_files):
        path = save(f"t/part-{part}.{extension}", people.table.slice(part * step, step))
    found = scan(path.parent, keep=["name"])
    assert found.names == people.names
    assert_array_equal(found.rows, people.rows)
    assert found.kept["name"] == people.table["name"].to_pylist()
    assert [batch.first_row for batch in found.batches] == [0, 64, 128, 192, 256]
    progress = [batch.progress for batch in found.batches]
    assert progress == sorted(progress)
    assert progress[-1] == 1
    assert found.source.n_rows == (300 if extension in ("parquet", "arrow") else None)


@pytest.mark.parametrize("extension", ["arrows", "csv", "jsonl"])
def test_standard_input_loses_no_rows(scan, save, people, pipe_in, small_blocks, extension):
    found = scan(pipe_in(save(f"t.{extension}", people.table).read_bytes()))
    assert_array_equal(found.rows, people.rows)
    assert not found.source.rescannable
    with pytest.raises(InputError, match="only once"):
        list(read_batches(found.source, found.layout, batch_rows=10))


def test_parquet_in_a_pipe_is_refused(scan, save, people, pipe_in):
    with pytest.raises(InputError, match="cannot be read from a pipe"):
        scan(pipe_in(save("t.parquet", people.table).read_bytes()))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe(scan, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=path.write_text, args=["a,b\n1,2\n3,4\n"], daemon=True)
    writer.start()
    assert scan(path).rows.tolist() == [[1, 2], [3, 4]]


def refilled(rows):
    buffer = np.empty((50, 3))
    for start in range(0, len(rows), 50):
        buffer[:] = rows[start : start + 50]
        yield buffer


ARRAYS = {
    "plain": X,
    "fortran": np.asfortranarray(X),
    "fortran32": np.asfortranarray(X, np.float32),
    "strided": np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2],
    "integers": X.astype(np.int16),
    "big-endian": X.astype(">f8"),
    "halves": X.astype(np.float16),
    "lists": X.tolist(),
    "sparse": sparse.coo_array(X),
    "batches": [X[:0], X[:7].astype(np.float32), X[7:7], X[7:]],
}


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays(scan, name):
    found = scan(ARRAYS[name])
    assert_array_equal(found.rows, X)
    assert found.names == ["x0", "x1", "x2"]
    assert found.source.rescannable
    assert not found.layout.is_table
    assert all(batch.rows.flags.c_contiguous for batch in found.batches)


def test_a_generator_may_refill_its_array(scan):
    assert_array_equal(scan(refilled(X)).rows, X)


def test_masked_values_are_missing(scan):
    assert_array_equal(scan(np.ma.masked_equal(X, 7)).usable, (X != 7).all(axis=1))


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">i4"), X[:, 0]])
def test_npy_read_and_mapped(scan, tmp_path, array):
    np.save(path := tmp_path / "x.npy", array)
    assert_array_equal(scan(path).rows, array.reshape(500, -1))
    if array.ndim == 2:
        found = scan(np.load(path, mmap_mode="r"))
        assert_array_equal(found.rows, X)
        assert found.source.paths == [path]


def test_npy_compressed_and_piped(scan, save, tmp_path, pipe_in):
    np.save(path := tmp_path / "x.npy", X)
    assert_array_equal(scan(save("x.npy.gz", gzip.compress(path.read_bytes()))).rows, X)
    assert_array_equal(scan(save("x.npy.xz", lzma.compress(path.read_bytes()))).rows, X)
    assert_array_equal(scan(pipe_in(path.read_bytes())).rows, X)


TABLES = {
    "arrow": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "reader": lambda table: table.to_reader(17),
    "pandas": lambda table: table.to_pandas(),
    "nullable": lambda table: table.to_pandas().convert_dtypes(),
    "indexed": lambda table: table.to_pandas().rename(columns={"id": "n"}).set_index("n"),
    "polars": pl.from_arrow,
    "dict": lambda table: table.to_pydict(),
    "duckdb": lambda table: pytest.importorskip("duckdb").from_arrow(table),
    "mixed": lambda t: iter([t[:9].to_pandas(), pl.from_arrow(t[9:99]), t[:0], t[99:]]),
    "reordered": lambda t: iter([t[:100], t[100:].select(t.column_names[::-1])]),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_in_python(scan, people, name):
    found = scan(TABLES[name](people.table))
    assert_array_equal(found.rows, people.rows)
    assert found.source.rescannable == (name not in ("reader", "mixed", "reordered"))
    if found.source.rescannable:
        assert_array_equal(scan(found.source).rows, people.rows)


def test_opening_a_stream_does_not_start_it():
    batches = iter([X])
    assert not open_source(batches).rescannable
    assert next(batches) is X


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X[0], "shape"),
        (X.astype(complex), "complex"),
        (X[:0], "no rows"),
        ([], "no rows"),
        (iter(["a"]), "yields a str"),
        ([X, X[:, :2]], "row 500: found 2 columns; expected 3"),
        ([[1, 2], [3]], "Cannot read"),
        (np.zeros((1, 70_000)), "transposed"),
        (7, "from a int"),
        ("", "empty"),
        ("no/such.csv", "no such file"),
        ("no/*.csv", "no data files"),
    ],
)
def test_bad_sources(scan, data, message):
    with pytest.raises(InputError, match=message):
        scan(data)


def test_folder_skips_markers_and_empty_files_and_counts_naturally(scan, save, tmp_path):
    for part in (10, 9, 100):
        save(f"d/part-{part}.parquet", {"a": [part]})
    save("d/part-1.parquet", {"other": pa.array([], pa.string())})
    save("d/_temporary/part-0.parquet", {"a": [-1]})
    save("d/.hidden.parquet", {"a": [-1]})
    save("d/000", save("e.parquet", {"a": [0]}).read_bytes())
    for name, text in {"_SUCCESS": "", "part-2.parquet": "", "README.md": "hi"}.items():
        save(f"d/{name}", text)
    found = scan(tmp_path / "d")
    assert found.rows.ravel().tolist() == [0, 9, 10, 100]
    assert "README.md" in found.said
    assert scan(f"{tmp_path}/*/part-1*.parquet").rows.ravel().tolist() == [10, 100]
    last = pickle.loads(pickle.dumps(found.source.inputs[-1]))
    assert scan(Source([last])).rows.tolist() == [[100]]


def test_folder_of_two_formats_needs_a_choice(scan, save):
    save("d/t.csv", {"a": [1]})
    folder = save("d/t.parquet", {"a": [2]}).parent
    with pytest.raises(InputError, match="Choose with `format`"):
        scan(folder)
    assert scan(folder, format="csv").rows.tolist() == [[1]]


def test_hive_partitions_are_columns(scan, tmp_path, monkeypatch):
    table = pa.table({"a": [1.5, 2.5, 3.5], "year": [9, 10, None], "city": ["a b/c", "d", "d"]})
    parquet.write_to_dataset(table, root := tmp_path / "run=1", ["year", "city"])
    monkeypatch.chdir(root)
    for source in [root, ".", "*/*/*.parquet", sorted(root.rglob("*.parquet"))]:
        assert "'year' (a partition key)" in scan(source).said
        found = scan(source, columns="a,year", keep=["city"])
        order = found.rows[:, 0].argsort()
        assert_array_equal(found.rows[order], [[1.5, 9], [2.5, 10], [3.5, np.nan]])
        assert [found.kept["city"][row] for row in order] == ["a b/c", "d", "d"]
    assert_array_equal(scan(root, columns="year").rows.ravel(), [9, 10, np.nan])


def test_files_match_by_name_and_keep_their_precision(scan, save):
    first = save("1.parquet", {"a": pa.array([1], pa.float32()), "b": pa.array([2], pa.int8())})
    second = save("2.parquet", {"b": [0.1], "extra": ["x"], "a": [2**40 + 1]})
    assert scan([first, second]).rows.tolist() == [[1, 2], [2**40 + 1, 0.1]]
    third = save("3.parquet", {"A": [1], "b": [2]})
    with pytest.raises(InputError, match=r"3\.parquet has no column 'a'\. Did you mean 'A'"):
        scan([first, third])


def test_names_with_dots_and_repeated_names(scan, save):
    columns = [pa.array([{"b": 1, "c": 2}]), pa.array([3]), pa.array([4]), pa.array([5])]
    for extension in ("parquet", "arrow"):
        path = save(f"t.{extension}", pa.Table.from_arrays(columns, ["a", "a.b", "d", "d"]))
        found = scan(path)
        assert (found.names, found.rows.tolist()) == (["a.b", "d", "d_2"], [[3, 4, 5]])


def test_a_saved_pandas_index_is_skipped(scan, tmp_path):
    frame = pd.DataFrame({"a": [1.0, 2.0]}, index=pd.Index([5, 3], name="when"))
    frame.to_parquet(tmp_path / "named.parquet")
    frame.rename_axis(None).to_parquet(tmp_path / "plain.parquet")
    frame.rename_axis(None).to_csv(tmp_path / "plain.csv")
    assert [scan(path).names for path in tmp_path.iterdir()] == [["a"]] * 3


@pytest.mark.parametrize("extension", ["parquet", "arrow", "arrows", "csv.gz", "jsonl"])
def test_a_truncated_file_is_one_line(scan, save, people, extension):
    whole = save(f"t.{extension}", people.table).read_bytes()
    with pytest.raises(InputError, match=rf"cut\.{extension}") as raised:
        scan(save(f"cut.{extension}", whole[: len(whole) // 2 - 3]))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("extension", ["parquet", "arrow", "csv", "jsonl", "npy"])
def test_damaged_bytes_never_give_another_kind_of_error(scan, save, people, tmp_path, extension):
    np.save(tmp_path / "t.npy", X[:20])
    path = tmp_path / "t.npy" if extension == "npy" else save(f"t.{extension}", people.table[:30])
    whole, random, outcomes = np.fromfile(path, np.uint8), np.random.default_rng(0), set()
    for _ in range(60):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=3)] = random.integers(256, size=3)
        try:
            scan(save(f"damaged.{extension}", damaged.tobytes()))
        except InputError as error:
            outcomes.add(str(error).isprintable())
    assert outcomes == {True}


def test_a_source_that_changes_between_scans_is_an_error(scan, save):
    found = scan(save("t.csv", "a\n1\n2\n"))
    save("t.csv", "a\n1\n2\n3\n")
    with pytest.raises(InputError, match="from 2 rows to 3"):
        list(read_batches(found.source, found.layout, batch_rows=10))


def damage_column(path, group, column):
    chunk = parquet.read_metadata(path).row_group(group).column(column)
    with path.open("r+b") as file:
        file.seek(chunk.data_page_offset)
        file.write(b"\xff" * 20)


def test_only_what_is_needed_is_decoded(scan, save):
    table = {"a": np.arange(40.0), "name": list(map(str, range(40)))}
    path = save("t.parquet", table, row_group_size=10)
    for group in (0, 1, 3):
        damage_column(path, group, 1)
    assert_array_equal(scan(path).rows.ravel(), table["a"])
    source = open_source(path)
    with pytest.raises(InputError, match="damaged"):
        list(read_batches(source, choose_columns(source), batch_rows=10, keep=["name"]))


def test_a_stream_of_tiny_and_large_batches_in_one_buffer_keeps_every_row(scan):
    rows = np.random.default_rng(0).normal(size=(9000, 2)).astype(np.float32).astype(float)
    buffers = {dtype: np.empty(rows.shape, dtype) for dtype in "fd"}

    def batches():
        cuts = [*range(1, 700), 5000, 5001, 5001, 5003]
        for place, batch in enumerate(np.split(rows, cuts)):
            buffer = buffers["f" if 300 < place < 400 else "d"][: len(batch)]
            buffer[:] = batch
            yield buffer

    assert (scan(batches()).rows == rows).all()


def test_a_row_number_within_a_shard_is_explained(save):
    shard = Shard(open_source(save("t.csv", "a\n1\n")).inputs, positions=[0])
    with pytest.raises(InputError, match=r"counted from row 0 of .*t\.csv"), shard.opened():
        raise InputError(Message("Row {row} is bad.", row=0))
    with pytest.raises(InputError, match=r"^No row is meant\.$"), shard.opened():
        raise InputError("No row is meant.")


def test_parts_and_pickles_of_a_file_keep_its_serial(save):
    path = save("t.csv", "a\n" + "1\n" * 500)
    first, second = split_files(open_source([path, path]).inputs, 300)
    serials = [{pickle.loads(pickle.dumps(p)).file.serial for p in own} for own in (first, second)]
    assert len(first) > 1
    assert [len(own) for own in serials] == [1, 1]
    assert serials[0] != serials[1]
