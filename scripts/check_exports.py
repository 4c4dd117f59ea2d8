"""Compare exports with `assign`, on a PostgreSQL server that listens only on a Unix socket.

python -m scripts.check_exports           the tests' examples, in PostgreSQL
python -m scripts.check_exports FOLDER    flights, adult and geonames_cities, in every engine
"""

import contextlib
import csv
import functools
import io
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import streamclust
from tests.export.engines import ENGINES, assigned, exported, quoted
from tests.export.examples import EXAMPLES, example

LEAST_SHARE = 0.9999
PUBLIC_DATA = {
    "flights": {
        "columns": "dep_delay,arr_delay,air_time,distance",
        "transform": "dep_delay=rank,arr_delay=log,distance=log,time_hour=hour,time_hour=weekday",
    },
    "adult": {"method": "kprototypes"},
    "geonames_cities": {"columns": "latitude,longitude", "metric": "haversine"},
}
TYPES = {"bool": "boolean", "int64": "bigint", "float": "real", "double": "float8"}


@contextlib.contextmanager
def server():
    """Yield a function that runs SQL, and returns the rows that it prints."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := debian[-1] if debian else shutil.which("initdb")):
        sys.exit("This check needs PostgreSQL's server programs, such as initdb.")
    programs = Path(initdb).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        # Variables such as PGHOSTADDR could lead to another server.
        environment = {"PATH": os.environ["PATH"], "PGTZ": "Asia/Tokyo", "PGCLIENTENCODING": "UTF8"}

        def run(program, *arguments, text=None):
            done = subprocess.run(
                [programs / program, *arguments],
                input=text,
                capture_output=True,
                encoding="utf-8",
                cwd=folder,
                env=environment,
                user=user,
            )
            if done.returncode:
                raise RuntimeError(done.stderr[:2000])
            return done.stdout

        def execute(text):
            login = ["-h", folder, "-U", "checker", "-d", "postgres"]
            printed = run("psql", *login, "-Xqt", "--csv", "-v", "ON_ERROR_STOP=1", text=text)
            return list(csv.reader(io.StringIO(printed)))

        run("initdb", "-D", "data", "-U", "checker", "-A", "trust", "-E", "UTF8", "--no-sync")
        settings = f"-c listen_addresses= -k {folder} -c fsync=off"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "start")
        try:
            yield execute
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


def type_of(kind):
    if pa.types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    if pa.types.is_list(kind):
        return "float8[]"
    return "date" if pa.types.is_date(kind) else TYPES.get(str(kind), "text")


def cell(value):
    if isinstance(value, list):
        value = "{" + ",".join("NULL" if x is None else repr(x) for x in value) + "}"
    return "" if value is None else quoted(str(value))


def load(execute, table):
    table = table.add_column(0, "position", pa.array(range(len(table))))
    columns = ", ".join(f"{quoted(field.name)} {type_of(field.type)}" for field in table.schema)
    rows = zip(*(map(cell, column.to_pylist()) for column in table.columns), strict=True)
    lines = "".join(",".join(row) + "\n" for row in rows)
    execute(
        f"DROP TABLE IF EXISTS input; CREATE TABLE input ({columns});\n"
        f"COPY input FROM STDIN (FORMAT csv);\n{lines}\\.\nANALYZE input;"
    )


def in_postgres(execute, model, table, folder):
    load(execute, table)
    query = exported(model, folder, "sql", dialect="postgres").read_text(encoding="utf-8")
    rows = execute(f"SELECT position, cluster FROM ({query}) AS labelled ORDER BY position")
    return [int(label) if label else None for _, label in rows]


def agrees(name, model, table, engine, labels_by):
    expected, start = assigned(model, table, engine), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        found = labels_by(model, table, folder)
    n_same = sum(a == b for a, b in zip(found, expected, strict=True))
    seconds = time.perf_counter() - start
    print(f"{name:30} {engine:9} {n_same:9,} of {len(table):9,} {seconds:6.1f} s", flush=True)
    return n_same >= LEAST_SHARE * len(table)


def main(folder=None):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    warnings.simplefilter("ignore", streamclust.StreamclustWarning)
    with server() as execute:
        postgres = {"postgres": functools.partial(in_postgres, execute)}
        if folder is None:
            cases, engines = {name: example(name) for name in EXAMPLES}, postgres
        else:
            paths = {name: Path(folder, f"{name}.parquet") for name in PUBLIC_DATA}
            cases = {
                name: (streamclust.fit(path, 8, **PUBLIC_DATA[name]), pq.read_table(path))
                for name, path in paths.items()
            }
            engines = ENGINES | postgres
        results = [
            agrees(name, *case, *engine)
            for name, case in cases.items()
            for engine in engines.items()
        ]
    sys.exit(0 if all(results) else "Some exports differ from `assign`.")


if __name__ == "__main__":
    main(*sys.argv[1:])
