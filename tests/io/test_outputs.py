import datetime
import errno
import io
import os
import sys
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from streamclust.errors import InputError, OutputError
from streamclust.feedback import logged
from streamclust.io.batches import read_batches
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.kept import kept_fields
from streamclust.io.labels import LabelWriter, check_labels
from streamclust.io.opening.sources import open_source
from streamclust.io.outputs import atomic_output, check_output

READERS = {
    "parquet": parquet.read_table,
    "arrow": lambda path: pa.ipc.open_file(path).read_all(),
    "csv": arrow_csv.read_csv,
    "tsv": lambda path: arrow_csv.read_csv(
        path, parse_options=arrow_csv.ParseOptions(delimiter="\t")
    ),
}


def label(data, destination, keep=()):
    source = open_source(data)
    check_labels(destination, source, keep)
    with LabelWriter(destination, kept_fields(source, keep)) as writer:
        for batch in read_batches(source, choose_columns(source), batch_rows=64, keep=keep):
            cluster = np.arange(batch.first_row, batch.first_row + len(batch.rows), dtype=np.int32)
            writer.write(batch, {"cluster": cluster % 3, "distance": batch.rows[:, 0]})
    return writer


@pytest.mark.parametrize("extension", [*READERS, None])
def test_every_row_is_written_once_in_order(people, tmp_path, monkeypatch, extension):
    monkeypatch.setattr("streamclust.io.labels.LABEL_GROUP_BYTES", 3000)
    path = extension and tmp_path / f"labels.{extension}"
    writer = label(pl.from_arrow(people.table), path, ["name"])
    heights = people.table["height"].to_pylist()
    assert (READERS[extension](path) if path else writer.table).to_pydict() == {
        "row": list(range(300)),
        "name": people.table["name"].to_pylist(),
        "cluster": [None if height is None else row % 3 for row, height in enumerate(heights)],
        "distance": heights,
    }
    assert list(tmp_path.iterdir()) == ([path] if path else [])


def test_control_codes_do_not_reach_a_terminal(monkeypatch):
    terminal = type("Terminal", (io.BytesIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(terminal))
    label({"a": [1], "name": ["\x1b[31mred"]}, "-", ["name"])
    assert "\ufffd[31mred" in terminal.getvalue().decode()


def test_a_clashing_kept_column_loses_nothing():
    table = {"a": [1.5], "cluster": [7], "input_cluster": ["x"], "row": [9]}
    with logged() as log:
        writer = label(table, None, ["cluster", "input_cluster", "row"])
    assert writer.table.to_pylist() == [
        {"row": 0, "input_input_cluster": 7, "input_cluster": "x", "input_row": 9}
        | {"cluster": 0, "distance": 1.5}
    ]
    assert len(log.notes) == 2


@pytest.mark.parametrize("extension", READERS)
def test_kept_columns_of_other_types(save, tmp_path, extension):
    def part(city, number):
        kept = {"city": pa.array([city]).dictionary_encode(), "shop_id": number}
        return kept | {"a": [1], "day": [datetime.date(2024, 1, 2)], "pay_id": [Decimal("1.50")]}

    paths = [save("1.parquet", part("x", [1])), save("2.parquet", part("y", np.int8([2])))]
    label(paths, path := tmp_path / f"out.{extension}", ["city", "shop_id", "day", "pay_id"])
    last = READERS[extension](path).to_pylist()[1]
    assert list(last.values())[1:5] == ["y", 2, datetime.date(2024, 1, 2), 1.5]


@pytest.mark.parametrize(
    ("first", "later"), [([1], ["007"]), (np.float32([1]), [0.1]), ([1], [1.5])]
)
def test_a_kept_value_is_never_changed_to_fit(save, tmp_path, first, later):
    paths = [save(f"{i}.parquet", {"a": [1], "id": ids}) for i, ids in enumerate([first, later])]
    with pytest.raises(InputError, match="one type"):
        label(paths, tmp_path / "out.parquet", ["id"])
    assert sorted(tmp_path.iterdir()) == paths


@pytest.mark.parametrize(
    ("name", "keep", "message"),
    [
        ("out.xlsx", [], r"\.parquet, \.csv"),
        ("out.csv", ["nmae"], "Did you mean 'name'"),
        ("out.csv", ["v"], "CSV cannot"),
        ("none/out.csv", [], "folder does not exist"),
        ("", [], "is a folder"),
    ],
)
def test_labels_are_refused_before_the_scan(tmp_path, name, keep, message):
    with pytest.raises((InputError, OutputError), match=message):
        check_labels(tmp_path / name, open_source({"name": ["x"], "v": [[1]]}), keep)


def test_an_output_is_never_an_input(save, tmp_path):
    path = save("data/t.parquet", {"a": [1]})
    (tmp_path / "link.parquet").symlink_to(path)
    (tmp_path / "hard.parquet").hardlink_to(path)
    for source in (path, path.parent, f"{path.parent}/*.parquet", path.as_uri()):
        for name in ("data/../data/t.parquet", "link.parquet", "hard.parquet"):
            with pytest.raises(OutputError, match="input"):
                check_output(tmp_path / name, open_source(source).paths)
    for source in (path.parent, f"{path.parent}/*.parquet"):
        with pytest.raises(OutputError, match="would be read"):
            check_output(tmp_path / "data/labels.parquet", open_source(source).paths)
        for name in ("data/_labels.parquet", "data/t.model", "labels.parquet"):
            check_output(tmp_path / name, open_source(source).paths)


def test_atomic_output_has_ordinary_permissions_and_keeps_a_files_own(tmp_path):
    (plain := tmp_path / "plain").touch()
    with atomic_output(path := tmp_path / "out") as temporary:
        temporary.write_text("new")
        assert not path.exists()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    with atomic_output(path) as temporary:
        temporary.write_text("newer")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("newer", 0o600)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_a_failed_write_leaves_the_old_file(save, tmp_path, fault):
    path = save("out", "old")

    def write():
        with atomic_output(path) as temporary:
            temporary.write_text("partial")
            raise fault

    with pytest.raises(OutputError if isinstance(fault, OSError) else KeyboardInterrupt):
        write()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("extension", READERS)
def test_running_out_of_room_is_one_line_and_no_file(people, tmp_path, extension):
    resource = pytest.importorskip("resource")
    label(people.table, None)  # so that kernels are compiled and cached first
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(
            OutputError, match=rf"^Cannot write \S+\.{extension}: file too large\.$"
        ):
            label(people.table, tmp_path / f"out.{extension}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_a_closed_pipe_is_one_line(people, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with io.TextIOWrapper(io.FileIO(writing, "w")) as closed:
        monkeypatch.setattr(sys, "stdout", closed)
        with pytest.raises(OutputError, match="standard output: broken pipe"):
            label(people.table, "-")
