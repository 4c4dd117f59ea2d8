"""The models in tests/fixtures were written by the first release. Never write them again.

All but the checkpoint are a `fit` of `blobs(5000)` as the columns a and b, with the options that
their headers list.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from streamclust.feedback import logged
from streamclust.io.opening.sources import open_source
from streamclust.model.formats.format_1 import upgraded
from streamclust.model.formats.format_1_hashes import hashes_of
from tests.support import as_table, blobs, same_partition

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = ["", "-pam", "-agglomerative", "-gmm", "-optics", "-outliers", "-kprototypes"]
ROWS, GROUPS = blobs(5000)


def fixture(kind):
    return FIXTURES / f"format-1{kind}.model"


def with_sides(rows):
    return as_table(rows, side=np.where(rows[:, 0] > 5, "right", "left"))


def stored(path):
    table = pa.ipc.open_file(path).read_all()
    return json.loads(table.schema.metadata[b"streamclust.header"]), table


def holds(new, old):
    """Whether `new` has every field of `old`. A later release may add some."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def counting_csv(path, size):
    lines = b"".join(b"%d,1\n" % number for number in range(1009))
    path.write_bytes((b"a,b\n" + lines * (size // 5000 + 1))[:size])
    return path


@pytest.mark.parametrize("kind", [*KINDS, "-checkpoint"])
def test_every_stored_field_is_loaded(tmp_path, kind):
    streamclust.load(fixture(kind)).save(tmp_path / "again")
    old_header, old_arrays = stored(fixture(kind))
    new_header, new_arrays = stored(tmp_path / "again")
    assert holds(new_header, old_header)
    assert new_arrays.select(old_arrays.column_names) == old_arrays


@pytest.mark.parametrize("cell", ["hush", "it's hush", "'hush' \\ \"hush\"", "http://h/?a='hush"])
@pytest.mark.parametrize(
    "warning",
    [
        "Column 'pin' was skipped, since values like {!r} are not numbers. Correct them.",
        "Values that are not numbers, such as {!r} in column 'pin', count as missing.",
        "t.csv, row 3, column 'pin': {!r} is not a number. Words in this column count as missing.",
        "Ignored the last row of pin.csv, which holds totals: {!r}. --filler-rows keep reads it.",
    ],
)
def test_a_cell_in_its_warnings_is_not_passed_on(warning, cell):
    header = stored(fixture(""))[0]
    header["warnings"] = header["layout"]["warnings"] = [warning.format(cell)]
    header = upgraded(header)
    current = json.dumps([header["messages"]["warnings"], header["layout"]["warnings"]])
    assert ("hush" in current, current.count("pin")) == (False, 2)


def test_the_fields_mean_what_they_did():
    model = streamclust.load(fixture(""))
    assert (model.columns, model.summary.size, model.weights.sum()) == (["a", "b"], 32, 5000)
    assert np.array_equal(model.summary.exemplars, ROWS[model.summary.row_numbers])
    np.testing.assert_allclose(model.state.space.scale, 1 / ROWS.std(axis=0))
    found = model.assign(as_table(ROWS))
    labels = found.table["cluster"].to_numpy()
    np.testing.assert_allclose(model.centers, [ROWS[labels == i].mean(axis=0) for i in model.ids])
    assert model.cost == pytest.approx(found.cost)


@pytest.mark.parametrize("kind", KINDS)
def test_it_labels_rows_and_goes_on_learning(tmp_path, kind):
    def labels_of(model):
        return model.assign(with_sides(ROWS)).table["cluster"].to_numpy()

    path = shutil.copy(fixture(kind), tmp_path)
    before = labels_of(streamclust.load(path))
    assert np.mean(before >= 0) > 0.99
    assert same_partition(before[before >= 0], GROUPS[before >= 0])

    streamclust.ingest(path, with_sides(blobs(5000, seed=1)[0]))
    extended = streamclust.load(path)
    assert extended.to_dict()["rows_read"] == 10_000
    assert np.mean(labels_of(extended) == before) > 0.98


def test_its_unfinished_ingest_resumes(tmp_path):
    """The checkpoint is that of a first ingest of these bytes, broken off after one batch."""
    data = counting_csv(tmp_path / "data.csv", 4 + 100 * 5953)  # each number 100 times
    with logged() as log:
        path = shutil.copy(fixture("-checkpoint"), tmp_path)
        summary = streamclust.ingest(path, data).summary
    assert any("Resuming" in note and "65,536" in note for note in map(str, log.notes))
    assert summary.weights.sum() == 100_900
    assert np.average(summary.means[:, 0], weights=summary.weights) == pytest.approx(504)


@pytest.mark.parametrize(
    ("size", "sample", "digest"),
    [
        (1000, "9a9d4cd5d95d494ba19c025262c68a6a", "9a9d4cd5d95d494ba19c025262c68a6a"),
        (3_000_000, "9443d91108a6bdb5ba90e85dd4ddc7c8", "9443d91108a6bdb5ba90e85dd4ddc7c8"),
        (20_000_000, "f2129aae27faf2d27cd87da7f7317ffc", "460b69bc9bcb1f79336e335e0244b4ee"),
    ],
)
def test_files_hash_as_in_its_ledgers(tmp_path, web, size, sample, digest):
    """Otherwise an old model would count its files a second time."""
    path = counting_csv(tmp_path / "data.csv", size)
    for name in (path, f"local://{path}", f"{web}/data.csv"):
        [item] = open_source(name).inputs
        with item.file.open_stream() as (stream, _):
            assert hashes_of(stream, size) == (sample, digest)
