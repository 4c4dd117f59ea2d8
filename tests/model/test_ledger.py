"""Each row counts once, however its file is named, packed or reached."""

import bz2
import gzip
import io
import lzma
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import xxhash

import streamclust
from streamclust import InputError
from streamclust.io import shards
from streamclust.io.files import File
from streamclust.io.opening.sources import open_source
from streamclust.model.formats.format_1_hashes import hashes_of
from streamclust.model.records import Record
from tests.support import as_table, blobs, write

SCHEDULERS = pytest.mark.parametrize("scheduler", [None, "synchronous"])
PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}


def rows_read(model):
    return model.to_dict()["rows_read"]


def save(path, rows):
    if path.suffix == ".npy":
        np.save(path, rows)
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(as_table(rows), path)
    elif path.suffix == ".arrow":
        with pa.ipc.new_file(path, as_table(rows).schema) as writer:
            writer.write_table(as_table(rows), 50_000)
    else:
        write(path, rows, 50_000)
    return path


def plain_hash(data):
    """As docs/model-format.md defines it."""
    blocks = [data[start : start + 2**18] for start in range(0, len(data), 2**18)]
    total = sum(xxhash.xxh3_128_intdigest(block, seed) for seed, block in enumerate(blocks))
    return f"{total % 2**128:032x}"


@pytest.fixture
def whole_reads(monkeypatch):
    """The names of the files that were read only to be hashed."""
    from streamclust.io import files

    names, original = [], files.FileInput.hashed

    def hashed(item, whole=True):
        if whole and item.digest is None:
            names.append(Path(item.name).name)
        return original(item, whole)

    monkeypatch.setattr(files.FileInput, "hashed", hashed)
    return names


@SCHEDULERS
@pytest.mark.parametrize("suffix", ["parquet", "csv", "npy", "arrow", "csv.gz"])
def test_a_scan_hashes_every_byte(tmp_path, suffix, scheduler, whole_reads, monkeypatch):
    monkeypatch.setattr(shards, "_ONE_SHARD_BYTES", 10**5)
    path = save(tmp_path / f"day.{suffix.removesuffix('.gz')}", blobs(250_000)[0])
    data = path.read_bytes()
    if suffix.endswith(".gz"):
        (path := tmp_path / "day.csv.gz").write_bytes(gzip.compress(data, 1))
    fitted = streamclust.fit(path, 4, scheduler=scheduler, max_entries=64)
    ingested = streamclust.ingest(tmp_path / "model", path, 4, scheduler=scheduler, max_entries=64)
    assert fitted.ledger[0].content == ingested.ledger[0].content == plain_hash(data)
    assert whole_reads == []


@SCHEDULERS
@pytest.mark.parametrize("codec", PACKERS)
def test_a_packed_copy_counts_once_in_either_order(tmp_path, codec, scheduler):
    plain = save(tmp_path / "day.csv", blobs(500)[0])
    (packed := tmp_path / f"day.csv.{codec}").write_bytes(PACKERS[codec](plain.read_bytes()))
    for first, second in [(plain, packed), (packed, plain)]:
        assert rows_read(streamclust.fit(first, 4).ingest(second, scheduler=scheduler)) == 500
    both = streamclust.ingest(tmp_path / "model", [plain, packed, plain], 4, scheduler=scheduler)
    assert rows_read(both) == 500
    with pytest.raises(InputError, match="so has an earlier model"):
        streamclust.merge([streamclust.fit(plain, 4), streamclust.fit(packed, 4)])


@SCHEDULERS
def test_files_that_differ_in_one_late_value_are_told_apart(tmp_path, scheduler):
    rows = blobs(200_000)[0]
    model = streamclust.fit(save(tmp_path / "first.npy", rows), 4, max_entries=64)
    rows[123_456, 1] += 1e-9
    model.ingest(save(tmp_path / "second.npy", rows), scheduler=scheduler)
    assert rows_read(model) == 400_000
    with pytest.raises(InputError, match="has changed"):
        model.ingest(save(tmp_path / "first.npy", rows), scheduler=scheduler)


def test_a_file_that_was_not_hashed_whole_is_never_guessed_at(tmp_path):
    path = save(tmp_path / "day.npy", blobs(200_000)[0])
    model = streamclust.fit(path, 4, max_entries=64, hash_inputs=False)
    assert model.ingest(path).last_ingest.skipped == [str(path)]
    with pytest.raises(InputError, match="may hold the rows of"):
        model.ingest(shutil.copy(path, tmp_path / "copy.npy"))
    assert rows_read(model.ingest(save(tmp_path / "other.npy", blobs(seed=1)[0]))) == 205_000


@pytest.mark.parametrize("columns", ["a,b,day", "a,b", None])
@pytest.mark.parametrize("place", [shutil.copy, os.symlink, os.link])
def test_equal_files_differ_by_their_partitions(tmp_path, columns, place):
    stored = write(tmp_path / "stored.parquet", blobs(500)[0])
    for day in (1, 2):
        (tmp_path / "table" / f"day={day}").mkdir(parents=True)
        place(stored, tmp_path / "table" / f"day={day}" / "part.parquet")
    model = streamclust.ingest(tmp_path / "model", tmp_path / "table", 4, columns=columns)
    moved = shutil.copytree(tmp_path / "table", tmp_path / "run=2")
    (moved / "day=1").rename(moved / "day=01")
    assert rows_read(model.ingest(tmp_path / "table").ingest(moved)) == 1000


def test_remote_parquet_is_hashed_in_long_requests(tmp_path):
    path = save(tmp_path / "day.parquet", blobs(300_000)[0])
    model = streamclust.fit(f"local://{path}", 4, max_entries=64)
    assert model.ledger[0].content == plain_hash(path.read_bytes())


def test_a_download_is_hashed_as_it_is_scanned(tmp_path, web, whole_reads):
    path = save(tmp_path / "day.csv", blobs(100_000)[0])
    model = streamclust.ingest(tmp_path / "model", f"{web}/day.csv", 4, max_entries=64)
    assert (model.ledger[0].content, whole_reads) == (plain_hash(path.read_bytes()), [])


def test_a_remote_object_is_not_opened_while_its_version_stands(tmp_path, monkeypatch):
    def source(*versions):
        opened = open_source([f"local://{tmp_path}/{name}" for name in ("day.csv", "copy.csv")])
        for item, version in zip(opened.inputs, versions, strict=True):
            item.file.version = version
        return opened

    shutil.copy(save(tmp_path / "day.csv", blobs(500)[0]), tmp_path / "copy.csv")
    for versions in (["1", "1"], ["2", "1"]):  # the second time, one was uploaded again
        streamclust.ingest(tmp_path / "model", source(*versions), 4)
        with monkeypatch.context() as patch:
            patch.setattr(File, "open_stored", None)
            assert rows_read(streamclust.ingest(tmp_path / "model", source(*versions))) == 500
    save(tmp_path / "day.csv", blobs(500, seed=1)[0])
    with pytest.raises(InputError, match="has changed"):
        streamclust.ingest(tmp_path / "model", source("3", "1"))


@SCHEDULERS
@pytest.mark.parametrize("n_rows", [500, 20_000])  # less than a block, and several
def test_a_copy_that_has_grown_is_refused(tmp_path, n_rows, scheduler):
    path, stored = save(tmp_path / "day.csv", blobs(n_rows)[0]), tmp_path / "model"
    streamclust.ingest(stored, path, 4, max_entries=64)
    before, latest = stored.read_bytes(), path.rename(tmp_path / "latest.csv")
    streamclust.ingest(stored, latest)
    latest.write_bytes(grown := latest.read_bytes() + b"1,2\n")
    (packed := tmp_path / "other.csv.gz").write_bytes(gzip.compress(grown, 1))
    for copy in (latest, packed):
        with pytest.raises(InputError, match=r"has changed since it was counted as .*day\.csv"):
            streamclust.ingest(stored, copy, scheduler=scheduler)
    assert stored.read_bytes() == before
    save(latest, blobs(n_rows + 1, seed=1)[0])
    assert rows_read(streamclust.ingest(stored, latest, scheduler=scheduler)) == 2 * n_rows + 1


def as_format_1(model, path, hashed_whole):
    data = path.read_bytes()
    sample, digest = hashes_of(io.BytesIO(data), len(data))
    [new] = model.ledger
    old = Record(new.name, new.rows, new.size, new.stamp, sample=sample)
    old = replace(old, digest=digest) if hashed_whole else old
    learned = replace(model.stored.learned, ledger=(old,))
    return streamclust.Model(replace(model.stored, learned=learned))


@SCHEDULERS
def test_a_ledger_of_format_1_knows_its_files(tmp_path, scheduler):
    path = save(tmp_path / "day.csv", blobs(500)[0])
    whole, sampled = (as_format_1(streamclust.fit(path, 4), path, way) for way in (True, False))
    assert rows_read(sampled.ingest(path, scheduler=scheduler)) == 500
    (packed := tmp_path / "copy.csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    os.utime(path, (0, 0))
    assert rows_read(whole.ingest([path, packed], scheduler=scheduler)) == 500
    with pytest.raises(InputError, match="no hash of all"):
        sampled.ingest(path, scheduler=scheduler)


def test_a_packed_file_of_format_1_gains_hashes_when_another_is_compared(tmp_path):
    plain, stored = save(tmp_path / "day.csv", blobs(500)[0]), tmp_path / "model"
    (packed := tmp_path / "day.csv.gz").write_bytes(gzip.compress(plain.read_bytes()))
    as_format_1(streamclust.fit(packed, 4), packed, hashed_whole=True).save(stored)
    before = stored.read_bytes()
    streamclust.ingest(stored, packed)
    assert stored.read_bytes() == before
    assert rows_read(streamclust.ingest(stored, plain)) == 500
    packed.unlink()
    (repacked := tmp_path / "day.csv.xz").write_bytes(lzma.compress(plain.read_bytes()))
    assert rows_read(streamclust.ingest(stored, [plain, repacked])) == 500


def test_a_file_of_format_1_that_has_changed_gains_no_hashes(tmp_path):
    path = save(tmp_path / "day.csv", blobs(500)[0])
    model = as_format_1(streamclust.fit(path, 4), path, hashed_whole=True)
    new = shutil.copy(save(path, blobs(400, seed=1)[0]), tmp_path / "new.csv")
    assert rows_read(model.ingest(new)) == 900


@pytest.mark.parametrize("suffix", ["gzip", "gz", "snappy", "zstd", "br"])
def test_parquet_that_is_named_for_the_codec_of_its_pages(tmp_path, suffix):
    write(tmp_path / "1.parquet", blobs(500)[0])
    codec = {"gz": "gzip", "br": "brotli"}.get(suffix, suffix)
    table = as_table(blobs(500, seed=1)[0])
    pq.write_table(table, tmp_path / f"2.parquet.{suffix}", compression=codec)
    assert rows_read(streamclust.fit(tmp_path, 4)) == 1000
