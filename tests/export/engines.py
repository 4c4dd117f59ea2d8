"""Run an export on an Arrow table. Each function returns a list of ids, with None for null."""

import json
import re
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

PAGE = Path(__file__).parents[2] / "docs" / "export.md"


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def exported(model, folder, suffix, **options):
    path = Path(folder) / f"export.{suffix}"
    model.export(path, **options)
    return path


@cache
def _duckdb():
    import duckdb

    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'Asia/Tokyo'")  # which must play no part
    return connection


def in_duckdb(model, table, folder):
    connection = _duckdb()
    connection.register("rows", table)
    connection.execute("CREATE OR REPLACE TABLE input AS FROM rows")
    result = connection.sql(exported(model, folder, "sql").read_text()).to_arrow_table()
    assert result.column_names == [*table.column_names, "cluster"]
    return result["cluster"].to_pylist()


def sqlite_with(table, name="input"):
    """Times are ISO text, and vectors JSON."""

    def stored(value):
        if isinstance(value, list):
            return json.dumps([x if x is not None and np.isfinite(x) else None for x in value])
        return value.isoformat() if hasattr(value, "isoformat") else value

    def typed(field):
        return quoted(field.name) + (" INTEGER" if pa.types.is_integer(field.type) else "")

    for at, column in enumerate(table.columns):
        if column.type == pa.float32():  # it has no such type, so 0.1 is stored as 0.1
            table = table.set_column(at, table.field(at).name, column.cast("string").cast("double"))
    connection = sqlite3.connect(":memory:")
    connection.execute(f"CREATE TABLE {quoted(name)} ({', '.join(map(typed, table.schema))})")
    rows = zip(*(map(stored, column.to_pylist()) for column in table.columns), strict=True)
    marks = ", ".join("?" * table.num_columns)
    connection.executemany(f"INSERT INTO {quoted(name)} VALUES ({marks})", rows)
    return closing(connection)


def in_sqlite(model, table, folder):
    with sqlite_with(table) as connection:
        cursor = connection.execute(exported(model, folder, "sql", dialect="sqlite").read_text())
        assert [column[0] for column in cursor.description] == [*table.column_names, "cluster"]
        return [row[-1] for row in cursor]


def in_onnx(model, table, folder):
    import onnx
    import onnxruntime

    path = exported(model, folder, "onnx")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    inputs = {each.name: _as_input(table[each.name], each) for each in session.get_inputs()}
    return session.run(["cluster"], inputs)[0].tolist()


def _as_input(column, declared):
    if declared.type == "tensor(string)":
        return np.array(column.cast(pa.string()).fill_null("").to_pylist(), object)
    if len(declared.shape) == 2:
        return np.array([row or [None] * declared.shape[1] for row in column.to_pylist()], float)
    if pa.types.is_temporal(column.type):
        return (column.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return column.cast(pa.float64(), safe=False).to_numpy()


def in_numpy(model, table, folder):
    """By the function in the manual."""
    blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    names = {}
    exec(next(block for block in blocks if "def label(" in block), names)
    recipe = json.loads(exported(model, folder, "json").read_text())
    return names["label"](table.to_pandas(date_as_object=False), recipe).tolist()


ENGINES = {"duckdb": in_duckdb, "sqlite": in_sqlite, "onnx": in_onnx, "json": in_numpy}
WITHOUT_NULL = ("onnx", "json")


def assigned(model, table, engine):
    labels = model.assign(table).table["cluster"]
    return (labels.fill_null(-1) if engine in WITHOUT_NULL else labels).to_pylist()
