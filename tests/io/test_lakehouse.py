"""Delta Lake and Iceberg tables, against what their own libraries read."""

import json
import pickle
import shutil
import struct
import sys
import uuid
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_array_equal
from pyarrow import fs, parquet

import streamclust
from streamclust.errors import InputError, NoRowsError, OutputError
from streamclust.io.inputs import Request
from streamclust.io.opening.sources import open_source

deltalake = pytest.importorskip("deltalake")
pytest.importorskip("pyiceberg")

N = 600
RANDOM = np.random.default_rng(0)
ROWS = pa.table(
    {
        "n": np.arange(N),
        "a": RANDOM.normal(size=N),
        "b": RANDOM.normal(size=N),
        "shop": [1, 2] * 300,
    }
)
LIVE = ROWS.filter(pc.field("n") >= 100)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(data, names=None):
    source = open_source(data)
    request = Request(verbatim=tuple(names or source.schema.names), rows=37)
    table = pa.Table.from_batches([piece.data for piece in source.read(request)])
    assert source.n_rows == len(table)
    return table.sort_by("n") if "n" in table.schema.names else table


def same(found, expected):
    return found.to_pylist() == sorted(expected.to_pylist(), key=lambda row: row["n"])


def delta_table(path="sales", **options):
    deltalake.write_deltalake(path, ROWS, partition_by="shop", **options)
    table = deltalake.DeltaTable(path, storage_options=options.get("storage_options"))
    table.delete("n < 100")
    return table


def iceberg_table(rows=ROWS, **properties):
    from pyiceberg.catalog.sql import SqlCatalog

    properties = {"warehouse": Path("lake").absolute().as_uri(), **properties}
    catalog = SqlCatalog("test", uri="sqlite:///catalog.db", **properties)
    catalog.create_namespace("db")
    table = catalog.create_table("db.sales", rows.schema)
    table.update_spec().add_identity("shop").commit()
    table.append(rows)
    return table


@pytest.fixture(params=["delta", "iceberg"])
def sales(request):
    """A table whose first 100 rows are deleted, its folder, and that of its partitions."""
    if request.param == "delta":
        return delta_table("lake/db/sales"), "lake/db/sales", "lake/db/sales"
    (table := iceberg_table()).delete("n < 100")
    return table, "lake/db/sales", "lake/db/sales/data"


def commit(folder, *actions):
    log = Path(folder, "_delta_log")
    lines = "\n".join(map(json.dumps, actions))
    (log / f"{len(list(log.glob('*.json'))):020}.json").write_text(lines)


def last_action(folder, kind):
    logs = sorted(Path(folder, "_delta_log").glob("*.json"))
    actions = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    return [action[kind] for action in actions if kind in action][-1]


def delete_by_vector(folder, positions):
    """As the Delta protocol lays a deletion vector out."""
    from pyroaring import BitMap

    data = struct.pack("<iqi", 1681511377, 1, 0) + BitMap(positions).serialize()
    path = Path(folder, f"deletion_vector_{uuid.uuid4()}.bin").absolute()
    path.write_bytes(
        b"\1" + struct.pack(">i", len(data)) + data + struct.pack(">I", zlib.crc32(data))
    )
    vector = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(data), "cardinality": len(positions)}
    add = last_action(folder, "add")
    remove = {key: add[key] for key in ("path", "dataChange", "deletionVector") if key in add}
    commit(folder, {"remove": remove}, {"add": add | {"deletionVector": vector}})


def add_delete_file(table, data, path, content, file_format):
    """pyiceberg reads delete files, but writes none."""
    from pyiceberg import manifest

    class Writer(manifest.ManifestWriterV2):
        def content(self):
            return manifest.ManifestContent.DELETES

        @property
        def _meta(self):
            return super()._meta | {"content": "deletes"}

    now, name = table.current_snapshot(), str(Path(f"{uuid.uuid4()}.avro").absolute())
    deletes = manifest.DataFile.from_args(
        content=manifest.DataFileContent[content],
        file_path=str(path),
        file_format=manifest.FileFormat[file_format],
        partition=data.partition,
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    output = table.io.new_output(name)
    with Writer(table.spec(), table.schema(), output, now.snapshot_id, "deflate") as writer:
        added = manifest.ManifestEntryStatus.ADDED
        writer.add(manifest.ManifestEntry.from_args(status=added, data_file=deletes))
    manifests = [*now.manifests(table.io), writer.to_manifest_file()]
    path = Path(now.manifest_list.removeprefix("file://"))
    path.unlink()
    with manifest.write_manifest_list(
        2, table.io.new_output(str(path)), now.snapshot_id, None, now.sequence_number, "deflate"
    ) as listed:
        listed.add_manifests(manifests)


def test_a_table_gives_the_result_of_its_live_rows(sales):
    table, folder, _ = sales
    parquet.write_table(LIVE.sort_by("shop"), "live.parquet")
    expected = streamclust.fit("live.parquet", 3, exclude="shop")
    for source in (folder, table):
        found = streamclust.fit(source, 3)
        assert "'shop' (a partition key)" in str(found.notes)
        assert_array_equal(found.centers, expected.centers)
        assert_array_equal(found.weights, expected.weights)
    assert streamclust.fit(folder, 3, scheduler="threads").weights.sum() == len(LIVE)


def test_every_way_into_a_table_gives_live_rows(sales):
    _, folder, data = sales
    Path("link").symlink_to(f"{data}/shop=1")
    for name in ("lake", "lake/*/*", f"{folder}/**/*.parquet", Path(folder).absolute().as_uri()):
        assert same(rows_of(name), LIVE)
    for name in (f"{data}/shop=1", "link", "link/*.parquet"):
        assert same(rows_of(name), LIVE.filter(pc.field("shop") == 1))
    dead, live = sorted(Path("link").glob("*.parquet"), key=lambda path: -path.stat().st_size)
    assert len(rows_of(live)) == 250
    Path("alias.parquet").symlink_to(dead)
    for name in (dead, "alias.parquet"):
        with pytest.raises(InputError, match="none of its live files"):
            open_source(name)
    parquet.write_table(LIVE, "lake/export.parquet")
    with pytest.raises(InputError, match=r"also other data, such as lake/export\.parquet"):
        open_source("lake")


def test_a_copy_of_a_table_is_read_where_it_lies(sales):
    shutil.move(sales[1], "a copy")
    assert same(rows_of("a copy"), LIVE)


def test_files_tell_the_ledger_of_their_table(sales):
    table, folder, data = sales
    for source in map(open_source, (folder, table, f"{data}/shop=1")):
        file = source.inputs[0].file
        assert (file.table.name, file.deletes) == (str(Path(folder).resolve()), None)
        assert len(file.table.live_files) == 2
    with pytest.raises(OutputError):
        streamclust.fit(table, 2, labels=file.path)


def test_a_table_with_all_rows_deleted(sales):
    sales[0].delete("n >= 0")
    with pytest.raises(NoRowsError):
        open_source(sales[1])


def test_without_the_extra_a_table_is_refused(sales, monkeypatch):
    for module in ("delta", "iceberg"):
        monkeypatch.setitem(sys.modules, f"streamclust.io.lakehouse.{module}", None)
    for name in (sales[1], f"{sales[2]}/shop=1", "lake/**/*.parquet"):
        with pytest.raises(InputError, match=r"deleted rows.*pip install 'streamclust\["):
            open_source(name)


def test_hudi_is_refused(save):
    save("t/.hoodie/hoodie.properties", "")
    path = save("t/k=1/a.parquet", ROWS)
    for name in (".", "t", "t/k=1", "t/*/*.parquet", path, f"local://{path.parent}"):
        with pytest.raises(InputError, match=r"Hudi table .* deleted rows"):
            open_source(name)


def test_a_folder_named_metadata_is_no_table(save):
    save("t/metadata/sample.metadata.json", "{}")
    assert same(rows_of(save("t/a.parquet", ROWS).parent), ROWS)


def test_deletion_vectors():
    deltalake.write_deltalake(
        "a b",
        ROWS,
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=deltalake.WriterProperties(max_row_group_size=50),
    )
    hashes = set()
    for gone in ([3], [0, 3, 77, *range(100, 260), 411]):
        delete_by_vector("a b", gone)
        live = ROWS.filter(~pc.field("n").isin(gone))
        assert same(pa.table(deltalake.DeltaTable("a b").scan()).sort_by("n"), live)
        assert same(rows_of("a b"), live)
        hashes.add((item := open_source("a b").inputs[0]).file.deletes)
    assert len(hashes - {None}) == 2
    parts = pickle.loads(pickle.dumps(item.split(5)))
    assert len(parts) == 5
    for part in parts:
        assert not part.n_rows or same(rows_of([part]), live.slice(part.first_row, part.n_rows))
    assert sum(len(piece.data) for piece in open_source("a b").read(Request())) == len(live)
    request = Request(("n",), skippable=300)
    pieces = open_source("a b").read(request)
    assert all(piece.data["n"][0] == live["n"][piece.row] for piece in pieces)


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_renamed_and_added_columns_of_a_delta_table(mapping):
    nested = [[{"x": n}] if n % 3 else None for n in range(N)]
    rows = ROWS.append_column("items", pa.array(nested))
    rows = rows.append_column("city", pa.array(["a b%/c", None, "d"] * 200))
    configuration = {"delta.columnMapping.mode": mapping}
    deltalake.write_deltalake("t", rows, partition_by="city", configuration=configuration)
    deltalake.DeltaTable("t").alter.add_columns(deltalake.Field("late", "double"))
    metadata = last_action("t", "metaData")
    for old, new in [("a", "_"), ("b", "a"), ("_", "b"), ("x", "y"), ("city", "town")]:
        schema = metadata["schemaString"]
        metadata["schemaString"] = schema.replace(f'"name":"{old}"', f'"name":"{new}"')
    commit("t", {"metaData": metadata | {"partitionColumns": ["town"]}})
    found = rows_of("t")
    assert same(found, pa.table(deltalake.DeltaTable("t").scan()))
    assert found["b"] == ROWS["a"]
    assert found["items"][1].as_py() == [{"y": 1}]
    assert rows_of("t", ["late", "town"])["late"].null_count == N


def test_an_unknown_feature_of_a_delta_table_is_refused():
    delta_table()
    features = {"readerFeatures": ["novel"], "writerFeatures": ["novel"]}
    commit("sales", {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(InputError, match="novel"):
        open_source("sales")


def test_position_deletes_and_vectors_of_an_iceberg_table():
    from pyroaring import BitMap

    table = iceberg_table()
    data = next(iter(table.scan().plan_files())).file
    path = Path("positions.parquet").absolute()
    positions = {"file_path": [data.file_path] * 3 + ["another"], "pos": [0, 40, 299, 5]}
    parquet.write_table(pa.table(positions), path, row_group_size=2)
    add_delete_file(table, data, path, "POSITION_DELETES", "PARQUET")

    vector = b"\xd1\xd3\x39\x64" + struct.pack("<qi", 1, 0) + BitMap([40, 41]).serialize()
    blob = struct.pack(">i", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    entry = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
    entry |= {"offset": 4, "length": len(blob)}
    entry["properties"] = {"referenced-data-file": data.file_path, "cardinality": "2"}
    footer = json.dumps({"blobs": [entry]}).encode()
    path = Path("vector.puffin").absolute()
    path.write_bytes(
        b"PFA1" + blob + b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1"
    )
    add_delete_file(table, data, path, "POSITION_DELETES", "PUFFIN")

    found = rows_of("lake/db/sales")
    assert len(found) == N - 4
    assert same(found, table.scan().to_arrow())
    add_delete_file(table, data, path, "EQUALITY_DELETES", "PARQUET")
    with pytest.raises(InputError, match="equality deletes"):
        open_source("lake/db/sales")


def test_changed_columns_of_an_iceberg_table():
    from pyiceberg.types import DoubleType, LongType

    rows = ROWS.append_column("small", pa.array(range(N), pa.int32()))
    rows = rows.append_column("point", pa.array([{"x": 1.0, "y": 2.0}, None] * 300))
    kind = pa.map_(pa.string(), pa.struct({"z": pa.int64()}))
    table = iceberg_table(rows.append_column("tags", pa.array([{"k": {"z": 1}}, None] * 300, kind)))
    parquet.write_table(pa.table({"n": [N], "a": [0.5], "shop": [3]}), "no_ids.parquet")
    table.add_files([str(Path("no_ids.parquet").absolute())])
    with table.update_schema() as change:
        change.rename_column("a", "alpha").delete_column("b").rename_column("shop", "store")
        change.update_column("small", LongType()).rename_column("point.x", "east")
    with table.update_schema() as change:
        change.add_column("b", DoubleType()).add_column(("point", "x"), DoubleType())
    found = rows_of("lake/db/sales")
    assert same(found, table.scan().to_arrow())
    assert (found["b"].null_count, found["alpha"].null_count) == (N + 1, 0)
    with pytest.raises(InputError, match="outside its folder"):
        open_source("lake/db/sales/data/*/*.parquet")


def test_the_current_version_of_an_iceberg_table():
    table = iceberg_table()
    before = Path(table.metadata_location.removeprefix("file://"))
    table.delete("n < 100")
    now = Path(table.metadata_location.removeprefix("file://"))
    assert same(rows_of(before), ROWS)
    assert now.name in str(open_source("lake").notes[0])

    def is_unclear():
        with pytest.raises(InputError, match="unclear which version") as caught:
            open_source("lake")
        return now.name in str(caught.value)

    (hint := now.with_name("version-hint.text")).write_text(before.name)
    assert is_unclear()
    failed = shutil.copy(before, now.with_name(f"{now.name[:5]}-{uuid.uuid4()}.metadata.json"))
    hint.write_text(now.name)
    assert same(rows_of("lake"), LIVE)
    hint.unlink()
    assert is_unclear()
    table.append(ROWS[:1])  # which puts the failed commit in the past
    assert len(rows_of("lake")) == len(LIVE) + 1
    failed.unlink()
    now = Path(table.metadata_location)
    table.catalog.drop_table("db.sales")
    table.catalog.create_table("db.sales", ROWS.schema).append(ROWS)
    assert is_unclear()


def test_tables_by_url(sales, s3):
    table, folder, data = sales
    bucket = f"b{uuid.uuid4().hex}"
    filesystem, _ = fs.FileSystem.from_uri(s3(bucket))
    filesystem.create_dir(bucket)
    fs.copy_files("lake", f"{bucket}/lake", destination_filesystem=filesystem)
    for name in (folder, "lake", f"{folder}/**/*.parquet"):
        assert same(rows_of(s3(f"{bucket}/{name}")), LIVE)
    source = open_source(s3(f"{bucket}/{data}/shop=1"))
    file = source.inputs[0].file
    assert source.n_rows == len(rows_of(s3(file.path))) == 250
    assert file.table.name == f"s3://{bucket}/{folder}"
    assert file.table.key(file.table.member(file.name), None) in file.table.live_files
    assert file.version
    endpoint = "http://" + s3("").partition("endpoint_override=")[2].partition("&")[0]
    if isinstance(table, deltalake.DeltaTable):
        options = {"endpoint": endpoint, "allow_http": "true"}
        table = deltalake.DeltaTable(file.table.name, storage_options=options)
    else:
        Path("catalog.db").unlink()
        table = iceberg_table(
            LIVE,
            warehouse=f"s3://{bucket}/other",
            **{"s3.endpoint": endpoint, "s3.region": "us-east-1"},
        )
    assert same(rows_of(pickle.loads(pickle.dumps(open_source(table).inputs))), LIVE)


def test_ingest_takes_appends_and_refuses_deletes(sales):
    table, folder, _ = sales
    streamclust.ingest("a.model", folder, 2, columns=["a", "b"])
    if isinstance(table, deltalake.DeltaTable):
        deltalake.write_deltalake(table, ROWS[:10], mode="append")
    else:
        table.append(ROWS[:10])
    streamclust.ingest("a.model", folder)
    assert streamclust.load("a.model").weights.sum() == len(LIVE) + 10
    table.delete("n >= 590")
    with pytest.raises(InputError, match="new model"):
        streamclust.ingest("a.model", folder)


def append(table, rows):
    if isinstance(table, deltalake.DeltaTable):
        deltalake.write_deltalake(table, rows, mode="append")
    else:
        table.append(rows)


def test_files_of_a_table_with_equal_bytes_all_count(sales):
    table, folder, _ = sales
    for n_appends, total in [(2, 20), (1, 30), (0, 30)]:
        for _ in range(n_appends):
            append(table, ROWS[:10])
        model = streamclust.ingest("a.model", folder, 2, columns="a,b")
        assert model.weights.sum() == len(LIVE) + total


def test_a_table_that_has_moved_is_known(sales):
    table, folder, _ = sales
    model = streamclust.fit(folder, 2, columns="a,b", hash_inputs=False)
    assert model.ingest(shutil.copytree(folder, "copy")).weights.sum() == len(LIVE)
    table.delete("n >= 590")
    with pytest.raises(InputError, match="rows deleted"):
        model.ingest(shutil.move(folder, "moved"))


def test_merged_models_hold_one_version_of_a_table(sales):
    table, folder, data = sales
    streamclust.fit(f"{data}/shop=1", 2, columns="a,b", model="first.model")
    append(table, ROWS[1:2])
    second = streamclust.fit(f"{data}/shop=2", 2, columns="a,b")
    merged = streamclust.merge(["first.model", second])
    assert merged.weights.sum() == len(LIVE) + 1
    table.delete("n >= 590 or n = 1")
    for earlier in ("first.model", merged):
        with pytest.raises(InputError, match="rows deleted"):
            streamclust.merge([streamclust.fit(folder, 2, columns="a,b"), earlier])


def test_files_that_were_counted_before_their_table_was_known():
    deltalake.write_deltalake("t", ROWS)
    shutil.move("t/_delta_log", "log")
    plain = streamclust.fit("t", 2, columns="a,b", model="a.model")
    shutil.move("log", "t/_delta_log")
    deltalake.write_deltalake("t", ROWS, mode="append")
    assert streamclust.ingest("a.model", "t").weights.sum() == 2 * N
    deltalake.DeltaTable("t").delete("n < 100")
    with pytest.raises(InputError, match="rows deleted"):
        streamclust.merge([plain, streamclust.fit("t", 2, columns="a,b")])
    with pytest.raises(InputError, match="rows deleted"):
        plain.ingest("t")


def test_a_table_that_was_made_again_in_its_folder_is_refused():
    model = streamclust.fit(delta_table(), 2, columns="a,b")
    shutil.rmtree("sales")
    deltalake.write_deltalake("sales", ROWS)
    with pytest.raises(InputError, match="rows deleted"):
        model.ingest("sales")
