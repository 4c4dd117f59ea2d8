"""How the options of a later call meet those that a model was built with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streamclust.errors import OptionError
from streamclust.model.state import State
from streamclust.options import STORED_OPTIONS, Options, option_names
from streamclust.options.declare import flag
from streamclust.options.engine import MethodOptions


def agreeing_options(state: State, keywords: Mapping[str, Any]) -> Options:
    """The model's options with this call's others, unless `keywords` contradict the model."""
    given = Options(**keywords)
    stored = state.options.values_of(STORED_OPTIONS)
    columns = tuple(state.layout.columns)
    # What was left open and what came of it both agree with the model.
    also_right = {
        "scale": "auto",
        "columns": columns,
        "max_entries": state.learned.tree.settings.max_entries,
    }
    if set(given.columns or ()) == set(columns):  # they match by name
        given = replace(given, columns=columns)
    for name in STORED_OPTIONS:
        value = getattr(given, name)
        if keywords.get(name) is not None and value not in (stored[name], also_right.get(name)):
            held = also_right.get(name) if stored[name] is None else stored[name]
            can_change = name in option_names(MethodOptions)
            way = "change it with `recluster`" if can_change else "start a new model"
            raise OptionError(
                f"{flag(name)} is {spelled(value)}, but the model was built with {spelled(held)}. "
                f"Leave it out, or {way}."
            )
    return replace(given, **stored)


def spelled(value: Any) -> str:
    """An option's value as it is typed."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={factor}" for name, factor in value.items())
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    return "none" if value is None else str(value)
