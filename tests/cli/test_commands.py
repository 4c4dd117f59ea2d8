import json
import re
import shutil
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from streamclust.cli import main
from tests.support import blobs, write

FLIGHTS = str(Path(__file__).parents[2] / "datasets" / "flights.parquet")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.parquet", blobs()[0])
    write("b.parquet", blobs(seed=1)[0])


def run(command, *more, status=0, **keywords):
    result = CliRunner().invoke(main, [*command.split(), *more], catch_exceptions=False, **keywords)
    assert result.exit_code == status, result.output
    return result


def test_flights_with_nothing_but_k():
    result = run("fit -k 5 -m model -o labels.parquet", FLIGHTS)
    assert "5 clusters by kmeans from 20,449 rows (600 skipped)" in result.stdout
    for choice in ("'carrier'", "--columns", "--scale none", "--missing mean", "look like codes"):
        assert choice in result.stderr
    labels = pq.read_table("labels.parquet")
    assert (len(labels), labels["cluster"].null_count) == (21_049, 600)
    assert any(
        "--scale none" in note for note in json.loads(run("describe model --json").stdout)["notes"]
    )


def test_every_verb_prints_one_json_object_with_the_model_s_totals():
    commands = {
        "fit a.parquet -k 4 -m a.model": 5000,
        "ingest b.model b.parquet -k 4 -o labels.csv": 5000,
        "merge a.model b.model -m both.model": 10_000,
        "recluster both.model --method pam -m both.model": 10_000,
        "describe both.model": 10_000,
        "ingest a.model a.parquet b.parquet": 10_000,
    }
    for command, n_rows in commands.items():
        result = run(command, "--json", "--quiet")
        found = json.loads(result.stdout)
        assert result.stderr == ""
        assert (found["rows_read"], found["rows_used"], found["rows_skipped"]) == (
            n_rows,
            n_rows,
            0,
        )
        assert {"scans", "n_entries", "method", "cost", "warnings"} < found.keys()
        assert found["columns"] == ["a", "b"]
        assert sum(cluster["weight"] for cluster in found["clusters"]) == n_rows
        assert all(
            ("row" in cluster) == (found["method"] == "pam") for cluster in found["clusters"]
        )
    assert found["ingest"]["ids"] == {"kept": [0, 1, 2, 3], "born": [], "retired": []}
    assert found["ingest"]["novelty"]["rows_scored"] == 5000
    assert "b.parquet" in run("describe a.model").stdout


@pytest.mark.parametrize("name", main.commands)
def test_help_lists_each_flag_once(name):
    listed = re.findall(r"^  (-\S+)", run(f"{name} --help").stdout, re.MULTILINE)
    flags = [part for part in main.commands[name].params if isinstance(part, click.Option)]
    assert len(set(listed)) == len(listed) == len(flags) + 1  # and --help itself


def test_standard_input_and_output():
    run("fit - -k 2 -m model --scale none", input="x,y\n0,0\n0,2\n9,0\n9,2\n9,1\n")
    result = run("assign model - -o - --keep tag", input="y,x,tag\n1,0,007\n,9,NA\n")
    lines = result.stdout.replace('"', "").splitlines()
    assert lines == ["row,tag,cluster,distance", "0,007,1,0", "1,NA,,"]
    assert "Labelled 1 row" in result.stderr


def test_inspect_shows_the_choices_without_fitting():
    assert "no: text" in run("inspect", FLIGHTS).stdout
    found = json.loads(run("inspect --json --exclude flight", FLIGHTS).stdout)
    columns = {column["name"]: column for column in found["columns"]}
    assert (found["rows"], columns["air_time"]["nulls"], columns["flight"]["used"]) == (
        21_049,
        600,
        False,
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit a.parquet", "-k"),
        ("fit a.parquet -k many", "-k is"),
        ("fit none.parquet -k 2", "none.parquet"),
        ("fit a.parquet -k 2 -c a,bb", "Did you mean 'b'"),
        ("fit a.parquet -k 2 -o a.parquet", "is an input"),
        ("fit a.parquet -k 2 -m x.csv -o x.csv", "x.csv"),
        ("fit a.parquet -k 2 -m missing/model", "folder does not exist"),
        ("fit cut.parquet -k 2 -m model -o labels.csv", "truncated"),
        ("fit a.parquet -k 2 --memory 100MB", "at least --memory"),
        ("assign a.parquet b.parquet -o labels.csv", "not a streamclust model"),
        ("ingest a.parquet b.parquet -k 2", "not a streamclust model"),
    ],
)
def test_bad_input_gives_one_line_and_leaves_nothing(command, cause):
    Path("cut.parquet").write_bytes(Path("a.parquet").read_bytes()[:-99])
    result = run(command, "--quiet", status=2)
    assert cause in result.stderr
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert sorted(path.name for path in Path().iterdir()) == [
        "a.parquet",
        "b.parquet",
        "cut.parquet",
    ]


def test_users_text_is_never_markup_or_a_control_code():
    rows, name = blobs(200)[0], "[red]x[/blue]\x1b[2J"
    pq.write_table(
        pa.table({name: rows[:, 0], "b": rows[:, 1], "\x07": ["[/]\x1b"] * 200}), "odd.parquet"
    )
    shutil.copy("odd.parquet", "[bold]odd\x1b.parquet")
    for result in (
        run("fit odd.parquet -k 4 --method pam -m model --keep \x07"),
        run("inspect [bold]odd\x1b.parquet"),
        run("describe model"),
        run("assign model a.parquet -o labels.csv", status=2),
    ):
        assert "[red]x[/blue]" in result.output
        assert not {"\x1b", "\x07"} & set(result.output)


def test_a_wide_model_with_many_clusters_stays_readable():
    np.save("wide.npy", np.random.default_rng(0).normal(size=(900, 300)))
    lines = run("fit wide.npy -k 200 --quiet").stdout.splitlines()
    assert len(lines) < 70
    assert max(map(len, lines)) <= 160
    assert "of 200 clusters" in lines[-1]


def test_a_usage_error_shows_no_password():
    result = run("recluster model http://me:hunter2@127.0.0.1/a.csv", status=2)
    assert "127.0.0.1" in result.stderr
    assert "hunter2" not in result.stderr
