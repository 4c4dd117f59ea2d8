"""The table of methods, and what a method's record settles."""

import subprocess
import sys

import numpy as np
import pytest

import streamclust
from streamclust import OptionError
from streamclust.methods.registry import method_named
from streamclust.options import Options
from streamclust.options.method_table import METHOD_MODULES
from tests.support import blobs, same_partition


@pytest.mark.parametrize("name", METHOD_MODULES)
def test_each_record_has_its_name_and_real_options(name):
    method = method_named(name)
    assert method.name == name
    assert all(hasattr(Options, option) for option in method.own_options)
    assert all(map(method.takes, method.example_options))
    assert (method.k_search == "bic") == (method.strict_bic is not None)


def test_one_file_and_one_line_add_a_method(monkeypatch):
    rows, groups = blobs(2000, centers=np.array([[0.0, 0], [40, 0], [0, 40]]))
    with pytest.raises(OptionError, match="expected one of"):
        streamclust.fit(rows, 3, method="farthest")
    monkeypatch.setitem(METHOD_MODULES, "farthest", "tests.methods.example_method")
    model = streamclust.fit(rows, "auto", method="farthest")
    assert same_partition(model.assign(rows).table["cluster"].to_numpy(), groups)
    with pytest.raises(OptionError, match="farthest has no use for `refine`"):
        streamclust.fit(rows, 3, method="farthest", refine=1)


def test_options_are_parsed_without_importing_a_method():
    script = (
        "import sys; from streamclust.options import Options; Options(method='gmm')\n"
        "assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("typed", "most"), [("2..12", 12), ("4,8,16", 16), ("auto", 2), ("7", 7)])
def test_candidates_read_as_typed_and_plan_for_the_largest(typed, most):
    options = Options(n_clusters=typed)
    assert (str(options.n_clusters), options.most_clusters) == (typed, most)
    assert (options.n_clusters == most) == typed.isdecimal()


def test_kmedians_can_start_from_a_hierarchy():
    rows, groups = blobs(500)
    model = streamclust.fit(rows, 4, method="kmedians", init="hierarchy", linkage="average")
    assert same_partition(model.assign(rows).table["cluster"].to_numpy(), groups)
