"""Rules of the design that no single behaviour would show. import-linter holds the layers."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import streamclust
from streamclust.options.method_table import METHOD_MODULES

ROOT = Path(streamclust.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    ): ast.parse(path.read_text(encoding="utf-8"))
    for path in ROOT.rglob("*.py")
}


def nodes(kind):
    return [
        (name, n) for name, tree in MODULES.items() for n in ast.walk(tree) if isinstance(n, kind)
    ]


def test_there_is_no_import_circle():
    """Imports inside functions count. The package's own lazy names do not."""
    graph = {name: set() for name in MODULES}
    for name, node in nodes(ast.ImportFrom):
        for alias in node.names:
            whole = f"{node.module}.{alias.name}"
            graph[name].add(whole if whole in MODULES else node.module)
    del graph["streamclust"]
    graphlib.TopologicalSorter(graph).prepare()


def test_no_code_outside_a_method_s_folder_tests_its_name():
    folders = {name: module.rpartition(".")[0] for name, module in METHOD_MODULES.items()}
    found = [
        (name, part.value)
        for name, node in nodes(ast.Compare | ast.MatchValue | ast.Dict)
        for part in ast.walk(node)
        if isinstance(part, ast.Constant) and part.value in folders
        if not name.startswith(folders[part.value])
        and name not in ("streamclust", "streamclust.options.method_table")
    ]
    assert found == []


def test_only_the_executors_scan_a_source():
    """They alone call a `Reader`, and only encoding reads batches, to scan or gather a table."""

    def callers(function):
        return {
            name for name, node in nodes(ast.Name | ast.Attribute) if function == ast.unparse(node)
        }

    assert callers("reader.batches") == {"streamclust.passes.executors.base"}
    packages = {
        name.split(".")[1] for name in callers("read_batches") | callers("read_coded_batches")
    }
    assert packages == {"encoding", "io"}


def test_only_a_template_names_a_flag():
    """Any other text would show it to callers from Python too. --memory-limit is dask's own."""
    docstrings = {id(node.value) for _, node in nodes(ast.Expr)}
    found = [
        (name, node.value)
        for name, node in nodes(ast.Constant)
        if isinstance(node.value, str) and id(node) not in docstrings
        if not name.startswith(("streamclust.cli", "streamclust.options", "streamclust.messages"))
        and re.search(r"(?:^|[ `(])(--(?!memory-limit)[a-z]{2}|-[kmo]\b)", node.value)
    ]
    assert found == []


@pytest.mark.parametrize("private", [r"pyarrow\._", "mallopt"])
def test_the_package_keeps_off(private):
    assert [name for name, tree in MODULES.items() if re.search(private, ast.unparse(tree))] == []
