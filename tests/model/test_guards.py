"""Outputs replace nothing of value, and are as private as their inputs."""

import os
import stat
import traceback
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from pyarrow import fs

import streamclust
from streamclust import OutputError
from streamclust.cli import main
from tests.support import as_table, blobs, write

TABLE = as_table(blobs(300)[0])
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs file modes")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(TABLE, "data.parquet")
    pyarrow.csv.write_csv(TABLE, "data.csv")
    before = os.umask(0o022)
    yield
    os.umask(before)


def status_of(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False).exit_code


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def duck():
    return pytest.importorskip("duckdb").connect()


def dask_frames():
    return pytest.importorskip("dask.dataframe")


LAZY = {
    "dataset": lambda: pyarrow.dataset.dataset("data.parquet"),
    "union": lambda: pyarrow.dataset.dataset([pyarrow.dataset.dataset("data.parquet")]),
    "filtered": lambda: LAZY["dataset"]().filter(pyarrow.dataset.field("a") > -9),
    "relation": lambda: duck().read_parquet("data.parquet").filter("a > -9"),
    "query": lambda: duck().sql("select * from 'd*.parquet'"),
    "pattern": lambda: duck().read_parquet("./*t"),
    "subtree": lambda: pyarrow.dataset.dataset(
        "data.parquet", filesystem=fs.SubTreeFileSystem(str(Path.cwd()), fs.LocalFileSystem())
    ),
    "dask": lambda: dask_frames().read_parquet("data.parquet").query("a > -9"),
    "dask array": lambda: dask_frames().read_parquet("data.parquet").to_dask_array(),
    "dask csv": lambda: dask_frames().read_csv("*.csv"),
    "polars": lambda: pl.scan_parquet("data.parquet").filter(pl.col("a") > -9),
    "polars csv": lambda: pl.scan_csv(["data.csv", "data.csv"]),
    "polars join": lambda: pl.scan_parquet("d*.parquet").join(pl.from_arrow(TABLE).lazy(), "a"),
    "url": lambda: f"local://{Path('data.parquet').resolve()}",
}


@pytest.mark.parametrize("kind", LAZY)
def test_nothing_replaces_a_file_that_a_lazy_source_is_seen_to_read(kind):
    path = Path("data.csv" if "csv" in kind else "data.parquet")
    before, model = path.read_bytes(), streamclust.fit(TABLE, 2)
    for call in (
        lambda source: streamclust.fit(source, 2, labels=path, overwrite=True),
        lambda source: streamclust.fit(source, 2, model=path, overwrite=True),
        lambda source: streamclust.ingest("model", source, 2, labels=path, overwrite=True),
        lambda source: model.assign(source, path, overwrite=True),
    ):
        with pytest.raises(OutputError, match="is an input"):
            call(LAZY[kind]())
    assert path.read_bytes() == before


@pytest.mark.parametrize("labels", ["labels.parquet", "labels.csv", "labels.tsv", "labels.arrow"])
@pytest.mark.parametrize("method", ["kmeans", "gmm"])
def test_a_source_that_may_read_anything_replaces_only_labels(labels, method):
    model = streamclust.fit(TABLE, 2, method=method, labels=labels, keep="a")
    model.assign(pq.ParquetFile("data.parquet").iter_batches(), labels)
    with pytest.raises(OutputError, match="did not write"):
        model.assign(pq.ParquetFile("data.parquet").iter_batches(), "data.parquet")
    assert pq.read_table("data.parquet") == TABLE
    model.assign(iter(TABLE.to_batches()), "data.parquet", overwrite=True)
    assert "cluster" in pq.read_schema("data.parquet").names


@pytest.mark.parametrize(
    "command", ["fit data.csv -k 2", "recluster old.model -k 3", "merge old.model"]
)
@pytest.mark.parametrize("victim", ["notes.txt", "data.parquet", "nightly.model"])
def test_a_model_replaces_no_other_file_and_no_ingests(command, victim):
    Path("notes.txt").write_text("a year of notes")
    streamclust.fit(TABLE, 2, model="old.model")
    streamclust.ingest("nightly.model", "data.parquet", 2)
    before = Path(victim).read_bytes()
    assert status_of(f"{command} -m {victim}") == 2
    assert Path(victim).read_bytes() == before
    assert status_of(f"{command} -m {victim} --overwrite") == 0
    assert status_of(f"{command} -m {victim}") == 0


def test_a_model_replaces_one_whose_ingests_it_has_too():
    Path("nightly.model").touch()
    streamclust.fit("data.csv", 2, model="nightly.model")
    streamclust.ingest("nightly.model", "data.parquet")
    assert status_of("recluster nightly.model -k 3 -m nightly.model") == 0
    held = streamclust.load("nightly.model").ingest(TABLE)
    held.save("nightly.model")
    streamclust.ingest("nightly.model", write("later.parquet", blobs(300, seed=1)[0]))
    with pytest.raises(OutputError, match="1 input"):
        held.save("nightly.model")
    with pytest.raises(OutputError, match="is an input"):
        held.save("data.csv", overwrite=True)


def test_an_ingest_of_the_first_release_is_protected_and_its_fit_is_not():
    fixtures = Path(__file__).parents[1] / "fixtures"
    for name, status in (("format-1-checkpoint.model", 2), ("format-1.model", 0)):
        Path(name).write_bytes((fixtures / name).read_bytes())
        assert status_of(f"fit data.csv -k 2 -m {name}") == status


def test_labels_replace_no_model():
    streamclust.fit(TABLE, 2, model="model.arrow")
    assert status_of("fit data.csv -k 2 -o model.arrow") == 2
    assert status_of("assign model.arrow data.csv -o model.arrow --overwrite") == 2
    assert len(streamclust.load("model.arrow").ids) == 2


@on_posix
@pytest.mark.parametrize("given", [0o600, 0o640, 0o644, 0o604])
def test_every_output_is_as_private_as_the_most_private_input(given):
    write("open.parquet", blobs(300, seed=1)[0])
    Path("data.parquet").chmod(given)
    Path("fit.csv").touch(0o644)
    for line in (
        "fit open.parquet -k 2 -m open.model",
        "fit open.parquet -k 2 -m ingest.model",
        "fit open.parquet data.parquet -k 2 -o fit.csv",
        "fit data.parquet -k 2 -m fit.model -o parts --scheduler synchronous",
        "ingest ingest.model data.parquet",
        "recluster fit.model -k 3 -m recluster.model",
        "merge open.model fit.model -m merge.model",
        "assign fit.model open.parquet -o assign.csv",
        "report fit.model -o model.html",
        "report open.model data.parquet -o data.html",
    ):
        assert status_of(line) == 0
    streamclust.fit(pyarrow.dataset.dataset("data.parquet"), 2).save("lazy.model")
    outputs = [*Path().glob("*.model"), *Path().glob("*.html"), "fit.csv", "assign.csv"]
    modes = {str(path): mode(path) for path in [*outputs, *Path("parts").iterdir()]}
    assert modes.pop("open.model") == 0o644
    assert set(modes.values()) == {0o600 if given == 0o604 else given}


@on_posix
def test_a_private_folder_counts_unless_the_output_is_in_it():
    Path("vault").mkdir(0o700)
    Path("data.csv").rename("vault/data.csv")
    Path("link.csv").symlink_to("vault/data.csv")
    for source in ("vault", "link.csv"):
        model = streamclust.fit(source, 2, model="outside.model")
        model.save("vault/inside.model")
        assert (mode("outside.model"), mode("vault/inside.model")) == (0o600, 0o644)
        Path("outside.model").unlink()


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="gives files to other groups")
def test_only_the_inputs_own_group_may_read():
    for name, group in (("data.parquet", 4321), (write("b.parquet", blobs(300)[0]), 4322)):
        os.chown(name, -1, group)
        Path(name).chmod(0o640)
    streamclust.fit("data.parquet", 2, model="one.model")
    assert (mode("one.model"), Path("one.model").stat().st_gid) == (0o640, 4321)
    streamclust.fit(["data.parquet", "b.parquet"], 2, model="two.model")
    assert mode("two.model") == 0o600


def test_a_list_that_is_given_twice_adds_up():
    pq.write_table(pa.table(dict.fromkeys("abcde", TABLE["a"])), "wide.parquet")
    lists = "--exclude a --exclude b,c --column-weights d=2 --column-weights e=3 --keep a --keep b"
    assert status_of(f"fit wide.parquet -k 2 {lists} -m model -o labels.parquet") == 0
    model = streamclust.load("model")
    assert (model.columns, model.options.column_weights) == (["d", "e"], {"d": 2, "e": 3})
    assert pq.read_schema("labels.parquet").names[1:3] == ["a", "b"]


def with_view(query):
    database = duck()
    database.sql("create view v as select * from 'data.csv'")
    return database.sql(query)


UNSEEN = {
    "view": lambda: with_view("from v"),
    "view and file": lambda: with_view("select v.* from 'data.parquet' f, v where f.a = v.a"),
    "polars": lambda: pl.scan_pyarrow_dataset(LAZY["dataset"]()),
    "reader": lambda: LAZY["dataset"]().scanner().to_reader(),
    "dask": lambda: dask_frames().from_pandas(TABLE.to_pandas()),
}
OPEN = {
    "table": lambda: TABLE,
    "frame": TABLE.to_pandas,
    "iterator": lambda: iter(TABLE.to_batches()),
    **{kind: LAZY[kind] for kind in ("dataset", "subtree", "relation", "query", "dask", "polars")},
}


@on_posix
@pytest.mark.parametrize(
    ("source", "expected"),
    [*((s, 0o600) for s in UNSEEN.values()), *((s, 0o644) for s in OPEN.values())],
    ids=[*UNSEEN, *OPEN],
)
def test_outputs_of_a_source_that_may_read_unseen_files_are_for_the_owner(source, expected):
    streamclust.fit(source(), 2, model="model")
    streamclust.fit(TABLE, 2).assign(source(), "labels.csv")
    assert mode("model") == mode("labels.csv") == expected


def test_nothing_replaces_a_mapped_array():
    np.save("rows.npy", blobs(300)[0])
    mapped = np.load("rows.npy", mmap_mode="r")
    for source in (mapped, [mapped[:100], mapped[100:]], np.asarray(mapped)):
        with pytest.raises(OutputError, match="is an input"):
            streamclust.fit(source, 2, model="rows.npy", overwrite=True)


@pytest.mark.parametrize("name", ["host/a.csv?sig=hush&b=hush", "me:hush@host/a.csv"])
def test_a_url_without_its_scheme_shows_no_secret(name):
    with pytest.raises(streamclust.InputError, match=r"host/a\.csv") as raised:
        streamclust.fit(name, 2)
    assert "hush" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("line", ["{}", "describe a b {}", "fit data.csv -k 2 --seed {}"])
def test_a_slip_on_the_command_line_shows_no_secret(line):
    url = "http://me:hush@127.0.0.1:1/a.csv?sig=hush"
    result = CliRunner().invoke(main, line.format(url).split(), catch_exceptions=False)
    assert (result.exit_code, "hush" in result.output) == (2, False)
