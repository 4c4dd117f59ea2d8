import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from streamclust import ModelFileError
from streamclust.core.categories import Categories
from streamclust.core.filtered import FilteredClustering
from streamclust.io.layout import Layout
from streamclust.messages.message import naming_flags
from streamclust.model import container
from streamclust.model.formats import format_2
from streamclust.model.records import Record
from streamclust.options import STORED_OPTIONS, TEXT_OPTIONS
from streamclust.selection.choice import Scores
from streamclust.tree.settings import TreeSettings
from tests.support import as_table, blobs, identical


@pytest.fixture
def saved(tmp_path):
    streamclust.fit(blobs(200)[0], 4, max_entries=20, model=tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "pam", "metric": "minkowski", "p": 3, "column_weights": {"a": 2}},
        {"method": "agglomerative", "linkage": "average", "threshold": 0.1},
        {"metric": "haversine", "half_life": 50_000},
        {"init": [[0, 0], [0, 9], [9, 0], [9, 9]], "scale": "minmax", "branching_factor": 9},
    ],
)
def test_a_model_opens_whole_and_goes_on_as_if_it_had_not_been_saved(tmp_path, days, options):
    model = streamclust.fit(days[0], 4, max_entries=500, **options)
    model.save(tmp_path / "model")
    twins = [model, streamclust.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    for twin in twins[1:]:
        assert twin.to_dict() | {"scans": model.scans} == model.to_dict()
        assert twin.assign(days[1]).table == model.assign(days[1]).table
    for twin in twins:
        twin.ingest(days)
    for twin in twins[1:]:
        assert identical(twin.summary, model.summary)
        assert twin.to_dict() == model.to_dict()


def test_pyarrow_alone_reads_it(saved):
    table, model = pa.ipc.open_file(saved).read_all(), streamclust.load(saved)
    (arrays,) = table.to_pylist()
    assert arrays["clusters.centers"] == model.centers.tolist()
    assert sum(arrays["entries.weights"]) == 200
    assert table.schema.metadata[b"streamclust.format"] == b"2"
    assert json.loads(table.schema.metadata[b"streamclust.header"])["layout"]["columns"] == [
        "x0",
        "x1",
    ]


def test_damage_anywhere_is_an_error_or_harmless(saved):
    whole, expected, rng = saved.read_bytes(), streamclust.load(saved), np.random.default_rng(0)
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match="damaged"):
            streamclust.load(saved)
    refused = 0
    for place in rng.integers(len(whole), size=600):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        saved.write_bytes(damaged)
        try:
            model = streamclust.load(saved)
        except ModelFileError:
            refused += 1
        else:
            assert model.to_dict() == expected.to_dict()
            assert identical(model.summary, expected.summary)
    assert refused > 100


def test_a_newer_file_a_foreign_one_and_none(saved, days, monkeypatch):
    model = streamclust.load(saved)
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", 99)
        model.save(saved)
    for path, cause in [
        (saved, "version 99.*Upgrade"),
        (days[0], "not a streamclust model"),
        ("none", "no such file"),
    ]:
        with pytest.raises(ModelFileError, match=cause):
            streamclust.load(path)


@pytest.mark.parametrize("options", [{"balance": True}, {"method": "leiden"}])
@pytest.mark.parametrize("version", [1, 2])
def test_an_option_that_is_unknown_gets_a_clear_message(saved, options, version, monkeypatch):
    fixture = Path(__file__).parents[1] / "fixtures" / "format-1.model"
    _, header, arrays = container.read_container(fixture if version == 1 else saved)
    header["options"] |= options
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", version)
        container.write_container(saved, header, arrays, frozenset())
    with pytest.raises(ModelFileError, match=r"does not know.*(balance|leiden).*Upgrade"):
        streamclust.load(saved)


def test_the_newest_format_names_every_field():
    """Or a new one would be lost in saving."""
    stored = {
        Layout: format_2.LAYOUT,
        TreeSettings: format_2.SETTINGS,
        Categories: format_2.CATEGORIES,
        Record: format_2.RECORD,
        Scores: format_2.SCORES,
        FilteredClustering: format_2.CLUSTERING + format_2.OUTLIER_REMOVAL,
    }
    for kind, names in stored.items():
        attributes = {format_2._ATTRIBUTES.get(name, name) for name in names}
        assert attributes == {field.name for field in dataclasses.fields(kind)}
    assert set(format_2.OPTIONS) == {*STORED_OPTIONS, *TEXT_OPTIONS}


def test_stored_messages_name_options_as_their_reader_does(tmp_path):
    streamclust.fit(as_table(blobs(200)[0]), 4, model=tmp_path / "model")
    assert 'scale="none"' in streamclust.load(tmp_path / "model").notes[0]
    with naming_flags():
        assert "--scale none" in streamclust.load(tmp_path / "model").notes[0]
