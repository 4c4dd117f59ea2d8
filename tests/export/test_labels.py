"""Every export gives the labels that `assign` gives."""

import pytest
import sqlglot

from streamclust.export.dialects import DIALECTS
from tests.export.engines import ENGINES, assigned, exported
from tests.export.examples import EXAMPLES, example

pytestmark = pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")

# ONNX and the manual's function take each column in one form, and NumPy adds in its own order.
ONLY_SQL = {"written times", "written times in a zone", "no zone for a model with one", "respelled"}
ONLY_SQL |= {name for name in EXAMPLES if name.startswith("where")}
PAIRS = [
    (name, engine)
    for name in EXAMPLES
    for engine in ENGINES
    if engine in DIALECTS or not (name in ONLY_SQL or (engine == "json" and "ties" in name))
]


@pytest.mark.parametrize(("name", "engine"), PAIRS)
def test_an_export_labels_as_assign_does(name, engine, tmp_path):
    model, table = example(name)
    assert ENGINES[engine](model, table, tmp_path) == assigned(model, table, engine)


def test_the_examples_have_codes_and_strays():
    model, table = example("wild")
    assert {None, -1} < set(assigned(model, table, "sqlite"))
    assert model.state.encoder.fences.codes
    assert example("dates")[0].state.encoder.fences.codes


@pytest.mark.parametrize("dialect", ["postgres", "bigquery", "snowflake", "spark"])
def test_the_other_dialects_parse(dialect, tmp_path):
    for name in ("minkowski", "written times", "kprototypes", "cosine", "where 3", "where 5"):
        text = exported(example(name)[0], tmp_path, "sql", dialect=dialect).read_text()
        [query] = sqlglot.parse(text, dialect)
        assert query.named_selects == ["*", "cluster"]
