import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from streamclust import ModelFileError
from streamclust.model import container
from tests.support import blobs, identical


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
        assert twin.to_dict() | {"scans": 1} == model.to_dict()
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
