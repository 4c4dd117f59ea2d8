"""Write an export in the format that its file's name asks for."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from streamclust.errors import OptionError, OutputError
from streamclust.export.dialects import DIALECTS
from streamclust.export.recipe import Recipe, is_json_export
from streamclust.feedback import listener
from streamclust.io.outputs import PathLike, atomic_output, check_output, real_path
from streamclust.messages.message import Message, Option
from streamclust.messages.wording import printable, quote
from streamclust.model.guards import guard_other_output
from streamclust.model.state import State

_OPTIONS = {".sql": ("dialect", "table", "column", "add"), ".onnx": ("column", "add"), ".json": ()}


def write_export(
    state: State,
    path: PathLike,
    dialect: str | None,
    table: str | None,
    column: str | None,
    add: Sequence[str],
    overwrite: bool,
) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in _OPTIONS:
        name = printable(str(path))
        raise OutputError(f"End an export's name in .sql, .onnx or .json, unlike {name}.")
    _check_options(suffix, dialect=dialect, table=table, column=column, add=",".join(add) or None)
    recipe = Recipe.of(state)
    _check_path(state, path, overwrite)
    if suffix == ".onnx" and importlib.util.find_spec("onnx") is None:
        raise OutputError("A .onnx file needs onnx: pip install 'streamclust[onnx]'")
    if column in recipe.columns:
        text = "{--column} is {name}, which the model reads. Give the ids another name."
        raise OptionError(Message(text, name=quote(column or "")))
    column = column or "cluster"
    name_column = f"{column}_name" if add else None
    if suffix == ".sql":
        from streamclust.export.sql import query

        content = query(recipe, dialect or "duckdb", table or "input", column, name_column).encode()
    elif suffix == ".onnx":
        from streamclust.export.onnx_graph import graph

        content = graph(recipe, column, name_column)
    else:
        content = recipe.to_json().encode() + b"\n"
    if recipe.where and suffix != ".sql":
        text = "The model is for rows where {where}. Only SQL checks that, so filter them first."
        listener().warn(Message(text, kind="unchecked-condition", where=quote(recipe.where)))
    with atomic_output(path, state.privacy) as temporary:
        temporary.write_bytes(content)


def _check_options(suffix: str, **given: str | None) -> None:
    choices = {"dialect": list(DIALECTS), "add": ["name"]}
    for name, value in given.items():
        if value is None:
            continue
        if name not in _OPTIONS[suffix]:
            text = "{option} does not apply to a {suffix} file. Leave it out."
            raise OptionError(Message(text, option=Option(name), suffix=suffix))
        if not (isinstance(value, str) and value and value in choices.get(name, [value])):
            expected = ", ".join(choices.get(name, ["a name"]))
            text = "{option} is {value}; expected {expected}."
            shown = quote(str(value))
            raise OptionError(Message(text, option=Option(name), value=shown, expected=expected))


def _check_path(state: State, path: PathLike, overwrite: bool) -> None:
    """Data can be JSON too, and a model may have any name."""
    is_input = str(real_path(path)) in (record.name for record in state.learned.ledger)
    check_output(path, [path] if is_input else [])
    guard_other_output(path, None, overwrite)
    target = real_path(path)
    if not overwrite and Path(path).suffix.lower() == ".json" and target.is_file():
        with target.open("rb") as file:
            if (start := file.read(100)) and not is_json_export(start):
                text = "{name} may hold data. Choose another name, or give {--overwrite:True}."
                raise OutputError(Message(text, name=printable(str(path))))
