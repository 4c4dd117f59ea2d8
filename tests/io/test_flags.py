"""True and false equal 1 and 0, however they are spelled and stored."""

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from streamclust.core.categories import FLAGS, Categories
from streamclust.io.choosing.categorical import choose_categories
from streamclust.io.opening.sources import open_source
from streamclust.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
RANDOM = np.random.default_rng(0)
BITS = (RANDOM.random((60, 3)) < [0.3, 0.5, 0.6]).astype(int)
HEIGHT = RANDOM.normal(size=60)
NUMBERS = [
    ("parquet", False, True),
    ("parquet", 0, 1),
    ("csv", "0.0", "1.0"),
    ("csv", "FALSE", "TRUE"),
    ("csv", " false", " true"),
    ("jsonl", False, True),
]
WORDS = [
    ("parquet", "False", "True"),
    ("parquet", "0", "1"),
    ("csv", "no", "yes"),
    ("csv", "f", "t"),
]


def table_of(*pair):
    return {f"q{i}": [pair[bit] for bit in own] for i, own in enumerate(BITS.T)} | {"h": HEIGHT}


@pytest.mark.parametrize("method", ["kmodes", "kprototypes", "kmeans"])
def test_every_spelling_gives_the_same_model_and_meets_every_other(save, method):
    forms = NUMBERS if method == "kmeans" else NUMBERS + WORDS
    paths = [save(f"{i}.{kind}", table_of(*pair)) for i, (kind, *pair) in enumerate(forms)]
    models = [streamclust.fit(path, 2, method=method) for path in paths]
    expected = models[0].assign(paths[0]).table["distance"].to_numpy()
    for index, model in enumerate(models):
        for path in paths:
            assert np.allclose(model.assign(path).table["distance"], expected)
        merged = streamclust.merge([model, models[index - 1]])
        for grown in (merged, model.ingest(paths[index - 1])):
            assert grown.summary.width == models[0].summary.width
            assert grown.summary.size == models[0].summary.size


def categories_of(table, **options):
    return choose_categories(open_source(table), Options(**options), with_numbers=True)[1]


def matches(column, values):
    """For each value, the known one that it equals, or None."""
    codes = np.arange(len(set(column)), dtype=float)[:, None]
    known = categories_of({"a": column}).having_seen(codes, [sorted(set(column))])
    rows = known.indexed(np.arange(len(values), dtype=float)[:, None], [values])
    return [[None, *(value for _, value in known.known)][int(row[0])] for row in rows]


def test_other_words_and_letters_stay_apart():
    assert matches(["True", "False", "?"], [1, "0", "?"]) == ["True", "False", "?"]
    assert matches(["True"], [1, 0]) == ["True", None]
    assert matches(["t", "f"], ["n", "y", True]) == [None, None, "t"]
    assert matches(["N", "NO", "O"], ["N", "NO", 0]) == ["N", "NO", None]
    assert matches(["1", "1.0", "2"], ["1", "1.0", "true"]) == ["1", "1.0", None]


def test_a_model_that_knows_two_spellings_keeps_them_apart():
    known = Categories((), ("a",), (FLAGS,), 9, 9, ((0, True), (0, "1")))
    assert known.indexed(np.array([[0.0], [1.0]]), [["true", "1"]]).tolist() == [[1], [2]]


def test_counts_that_begin_like_flags_stay_numbers():
    bits = np.arange(9000) % 2
    late = np.arange(9000) > 8500
    table = pa.table(
        {"flag": bits, "late": 1 * late, "kids": bits + late, "n_cars": bits, "zero": 0 * bits}
    ).append_column("member", pa.array(late))
    assert categories_of(table).columns == ("flag", "late", "member")
    assert categories_of(table[:20]).columns == ("member",)
    assert categories_of(table, columns="flag,member").columns == ("member",)
