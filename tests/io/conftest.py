import io
import json
import sys
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

from streamclust.io.batches import read_batches
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.opening.sources import open_source
from streamclust.options.table import ColumnOptions, FormatOptions


@pytest.fixture(scope="session")
def scan():
    """Read a source with the given options, and return all that came of it."""

    def scan(data, *, batch_rows=64, keep=(), fill=None, layout=None, **options):
        chosen = {key: options.pop(key) for key in vars(ColumnOptions()) if key in options}
        source, columns = open_source(data, FormatOptions(**options)), ColumnOptions(**chosen)
        layout = layout or choose_columns(source, columns)
        settings = {"batch_rows": batch_rows, "missing": columns.missing, "fill": fill}
        batches = list(read_batches(source, layout, keep=keep, **settings))
        usable = [np.ones(len(b.rows), bool) if b.usable is None else b.usable for b in batches]
        return SimpleNamespace(
            source=source,
            layout=layout,
            batches=batches,
            names=layout.feature_names,
            rows=np.concatenate([batch.rows for batch in batches]),
            usable=np.concatenate(usable),
            missing=sum(batch.missing_counts for batch in batches).tolist(),
            kept=pa.concat_tables(batch.kept for batch in batches).to_pydict() if keep else None,
            said="\n".join(map(str, layout.notes + layout.warnings + source.warnings)),
        )

    return scan


@pytest.fixture
def save(tmp_path):
    """Write text, bytes or a table to a new file, in the format that its name gives."""

    def save(name, content, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            return path
        table = pa.table(content)
        if path.suffix == ".parquet":
            parquet.write_table(table, path, **options)
        elif path.suffix in (".arrow", ".arrows"):
            start = pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream
            with start(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
                writer.write_table(table, 70)
        elif path.suffix == ".jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
        else:
            with pa.output_stream(path) as stream:
                csv.write_csv(
                    table, stream, csv.WriteOptions(delimiter="\t" if ".tsv" in name else ",")
                )
        return path

    return save


@pytest.fixture
def pipe_in(monkeypatch):
    def pipe_in(data):
        stream = io.TextIOWrapper(io.BufferedReader(io.BytesIO(data)))
        monkeypatch.setattr(sys, "stdin", stream)
        return "-"

    return pipe_in


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut text into many blocks, so that small files cross their borders."""
    monkeypatch.setattr("streamclust.io.formats.text.BLOCK_BYTES", 256)


@pytest.fixture(scope="session")
def people():
    """An ordinary table, and the rows that should come of it."""
    random, n = np.random.default_rng(0), 300
    height, visits = random.normal(1.7, 0.2, n), random.integers(-5, 3000, n)
    member, gap = random.random(n) < 0.5, random.random(n) < 0.05
    table = pa.table(
        {
            "id": np.arange(n),
            "name": [["Ann", 'a "b", c', "José\nLee", "NA"][i % 4] for i in range(n)],
            "height": pa.array(height, mask=gap),
            "visits": visits,
            "member": member,
            "rare": pa.array(height, mask=np.arange(n) > 40),
            "label": visits % 3,
        }
    )
    rows = np.column_stack([np.where(gap, np.nan, height), visits, member])
    return SimpleNamespace(table=table, rows=rows, names=["height", "visits", "member"])


@pytest.fixture
def s3(monkeypatch):
    """A function from a path to its URL on an empty S3 server."""
    moto = pytest.importorskip("moto.server")
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.setenv(f"AWS_{name}", "dummy")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    query = (
        f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"
        "&allow_bucket_creation=true"
    )
    yield lambda path: f"s3://dummy:secret@{path}?{query}"
    server.stop()
