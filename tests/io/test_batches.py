import subprocess
import sys
import threading
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyarrow import parquet

from streamclust.errors import InputError
from streamclust.io.batches import read_batches, reading_bytes
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.opening.sources import open_source
from streamclust.kernels.threads import using_threads

GAPS = {"a": [1, None, 3, 4], "b": [5, np.nan, -np.inf, 8], "w": [1, 1, 0, None]}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    cuts=st.lists(st.integers(0, 700), max_size=6),
    batch_rows=st.integers(1, 800),
    width=st.integers(1, 70),
    threads=st.integers(1, 3),
)
def test_any_cut_gives_the_same_rows(scan, cuts, batch_rows, width, threads):
    random = np.random.default_rng(width)
    values, gaps = random.integers(200, size=(width, 700)), random.random((width, 700)) < 0.01
    kinds = random.choice(["f8", "f4", "i8", "i4", "u1", "i2"], width)
    table = pa.table(
        {f"c{i}": pa.array(values[i].astype(kinds[i]), mask=gaps[i]) for i in range(width)}
    )
    bounds = [0, *sorted(cuts), 700]
    with using_threads(threads):
        parts = list(map(table.slice, bounds[:-1], np.diff(bounds)))
        found = scan(pa.concat_tables(parts), batch_rows=batch_rows)
    assert_array_equal(found.rows, np.where(gaps, np.nan, values).T)
    assert_array_equal(found.usable, ~gaps.any(axis=0))
    assert found.missing == gaps.sum(axis=1).tolist()
    assert [batch.first_row for batch in found.batches] == list(range(0, 700, batch_rows))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_parquet_rows_do_not_depend_on_threads(scan, save, people, threads):
    with using_threads(threads):
        found = scan(save("t.parquet", people.table, row_group_size=70), keep=["name", "visits"])
    assert_array_equal(found.rows, people.rows)
    assert found.kept == people.table.select(["name", "visits"]).to_pydict()


def test_a_view_keeps_its_batch_from_being_overwritten(people):
    source = open_source(people.table)
    batches = read_batches(source, choose_columns(source), batch_rows=10)
    assert_array_equal(np.concatenate([batch.rows[:, 1] for batch in batches]), people.rows[:, 1])


def test_a_plain_array_is_not_copied_or_changed(scan):
    array = np.ones((128, 2))
    assert all(np.shares_memory(batch.rows, array) for batch in scan(array).batches)
    array[3, 1] = np.nan
    assert scan(array, fill=np.array([7.0, 8.0])).rows[3].tolist() == [1, 8]
    assert np.isnan(array[3, 1])


def test_skip_counts_each_column(scan):
    (batch,) = scan(GAPS, weight="w").batches
    assert batch.usable.tolist() == [True, False, False, False]
    assert (batch.missing_counts.tolist(), batch.missing_weights) == ([1, 2], 1)
    assert batch.weights.tolist() == [1, 1, 0, 0]


def test_fill_is_exact_and_does_not_invent_weights(scan):
    table = pa.table(GAPS).cast(pa.schema(dict.fromkeys("abw", pa.float32())))
    found = scan(table, weight="w", missing="mean", fill=np.array([0.1, 0.2]))
    assert found.rows.tolist() == [[1, 5], [0.1, 0.2], [3, 0.2], [4, 8]]
    assert found.usable.tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("bad", "options", "message"),
    [
        ({"a": np.inf}, {"missing": "error"}, "column 'a': the value is missing"),
        ({"w": np.nan}, {"missing": "error"}, "column 'w': the value is missing"),
        ({"a": -1e200}, {}, r"column 'a': -1e\+200 is too large"),
        ({"w": 1e200}, {}, r"column 'w': 1e\+200 is too large"),
        ({"w": -1.0}, {}, "column 'w': the weight -1 is negative"),
    ],
)
def test_errors_name_file_row_and_column(scan, save, bad, options, message):
    table = {name: np.ones(100) for name in "baw"}
    first = save("1.parquet", table)
    for name, value in bad.items():
        table[name][77] = value
    with pytest.raises(InputError, match=rf"2\.parquet, row 77, {message}"):
        scan([first, save("2.parquet", table)], weight="w", **options)


def reading_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("streamclust-io")]


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_threads_end_with_the_scan(save, people, small_blocks, extension):
    source = open_source([save(f"{part}.{extension}", people.table) for part in range(3)])
    layout = choose_columns(source)
    for threads in (1, 3):
        with using_threads(threads):
            batches = read_batches(source, layout, batch_rows=10)
            next(batches)
            assert bool(reading_threads()) == (threads > 1)
            batches.close()
            assert not reading_threads()
            with pytest.raises(InputError, match="missing"):
                list(read_batches(source, layout, batch_rows=10, missing="error"))
            assert not reading_threads()


def test_a_generator_runs_on_the_callers_thread(scan):
    def batches():
        for _ in range(5):
            assert threading.current_thread() is threading.main_thread()
            yield np.ones((100, 2))

    assert len(scan(batches()).rows) == 500


def test_one_huge_row_group_takes_no_more_memory(save):
    table = pa.table(dict(zip("ab", np.random.default_rng(0).random((2, 3_000_000)), strict=True)))
    peaks = []
    for rows in (200_000, len(table)):
        source = open_source(save(f"{rows}.parquet", table, row_group_size=rows))
        layout, before = choose_columns(source), pa.total_allocated_bytes()
        with using_threads(1):
            batches = read_batches(source, layout, batch_rows=65_536)
            peaks.append(max(pa.total_allocated_bytes() - before for _ in batches))
        assert peaks[-1] < reading_bytes(source, layout, 65_536)
    assert peaks[1] < min(1.25 * peaks[0], table.nbytes / 3)


def test_reading_and_writing_files_never_loads_pandas(save, people, tmp_path):
    paths = [save(f"k=1/t.{kind}", people.table) for kind in ("parquet", "arrow", "csv", "jsonl")]
    paths.append(save("k=2/t.parquet", people.table))
    script = """if True:
        import sys
        from streamclust.io.opening.sources import open_source
        from streamclust.io.choosing.numeric import choose_columns
        from streamclust.io.choosing.inspection import inspect_source
        from streamclust.io.batches import read_batches, reading_bytes
        from streamclust.io.kept import kept_fields
        from streamclust.io.labels import LabelWriter
        source, keep = open_source(sys.argv[2:]), ["name", "k"]
        layout = choose_columns(source)
        inspect_source(source), reading_bytes(source, layout, 99)
        for name in ("/out.csv", "/out.parquet"):
            with LabelWriter(sys.argv[1] + name, kept_fields(source, keep)) as labels:
                for batch in read_batches(source, layout, batch_rows=99, keep=keep):
                    labels.write(batch, {"distance": batch.rows[:, 0]})
        assert "pandas" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script, tmp_path, *paths], check=True)


def test_a_huge_arrow_batch_is_not_copied(tmp_path):
    table = pa.table({"a": np.arange(1e6), "b": np.arange(1e6)})
    with pa.ipc.new_file(path := tmp_path / "t.arrow", table.schema) as writer:
        writer.write_table(table)
    source, before = open_source(path), pa.total_allocated_bytes()
    batches = read_batches(source, choose_columns(source), batch_rows=50_000)
    assert max(pa.total_allocated_bytes() - before for _ in batches) < 1e6
    assert source.rows_by_input == [1_000_000]


@pytest.mark.parametrize("name", ["t.arrow", "t.arrows"])
def test_compressed_arrow(scan, save, people, name):
    assert_array_equal(scan(save(name, people.table, compression="zstd")).rows, people.rows)


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.csv"])
def test_long_kept_text_ends_a_batch_early(scan, save, name):
    texts = [f"{row}" + "x" * 10_000 for row in range(1500)]
    found = scan(save(name, {"a": range(1500), "doc": texts}), keep=["doc"], batch_rows=65_536)
    assert max(batch.kept.nbytes for batch in found.batches) < 5 << 20
    assert (found.kept["doc"], found.rows.ravel().tolist()) == (texts, list(range(1500)))


def test_vectors_in_parquet_load_no_more_of_pyarrow_than_they_need(save):
    path = save("t.parquet", {"v": [[1.0, 2.0]] * 50})
    script = """if True:
        import sys
        from streamclust.io.opening.sources import open_source
        from streamclust.io.choosing.numeric import choose_columns
        from streamclust.io.batches import read_batches
        source = open_source(sys.argv[1])
        list(read_batches(source, choose_columns(source), batch_rows=16))
        assert not {"pyarrow.compute", "pyarrow.csv"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, path], check=True)


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.int16()), pa.large_list(pa.float32()), pa.list_(pa.float64(), 2)]
)
def test_vectors_in_a_slice_of_a_table(scan, kind):
    table = pa.table({"v": pa.array([[row, -row] for row in range(200)], kind)})
    assert scan(table[33:170]).rows.tolist() == [[row, -row] for row in range(33, 170)]


@pytest.mark.parametrize("start", [0, 9, 10, 25, 29, 30, 99])
def test_a_scan_from_any_row_passes_over_empty_row_groups(tmp_path, start):
    table = pa.table({"a": np.arange(30.0), "b": np.ones(30)})
    with parquet.ParquetWriter(tmp_path / "t.parquet", table.schema) as writer:
        for first, stop in pairwise([0, 0, 10, 10, 20, 30, 30]):
            writer.write_table(table[first:stop])
    source = open_source(tmp_path / "t.parquet")
    batches = list(read_batches(source, choose_columns(source), batch_rows=8, start=start))
    assert [row for batch in batches for row in batch.rows[:, 0]] == list(range(start, 30))
    assert all(batch.first_row == batch.rows[0, 0] for batch in batches)


def test_a_scan_does_not_trust_the_footer_of_an_earlier_look(save):
    source = open_source(save("t.parquet", {"a": [1.0, 2.0], "b": [3.0, 5.0]}))
    layout = choose_columns(source)
    save("t.parquet", {"a": [7.0, 8.0, 9.0], "b": [0.0, 0.0, 1.0]})
    with pytest.raises(InputError, match="changed between scans, from 2 rows to 3"):
        list(read_batches(source, layout, batch_rows=8))


@pytest.mark.parametrize("dtype", ["<i8", ">i8", "u8"])
def test_a_kept_column_of_an_array_is_not_rounded(scan, dtype):
    array = np.array([[2**53 + 1, 1], [2**53 + 3, 2]], dtype)
    assert scan(array, keep=["x0"], exclude=["x0"]).kept == {"x0": [2**53 + 1, 2**53 + 3]}
