"""How the options of a later call meet those that a model was built with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.io.where import condition_of
from streamclust.messages.message import Message, Option
from streamclust.messages.wording import printable
from streamclust.model.state import State
from streamclust.options import SCAN_OPTIONS, STORED_OPTIONS, TEXT_OPTIONS, Options, option_names
from streamclust.options.candidates import Candidates
from streamclust.options.engine import MethodOptions


def agreeing_options(state: State, keywords: Mapping[str, Any]) -> Options:
    """The model's options with this call's others, unless `keywords` contradict the model."""
    given = Options(**keywords)
    stored = state.options.values_of(STORED_OPTIONS)
    columns = tuple(state.layout.columns)
    # What was left open and what came of it both agree with the model.
    also_right: dict[str, Any] = {
        "scale": "auto",
        "columns": columns,
        "max_entries": state.learned.tree.settings.max_entries,
    }
    if set(given.columns or ()) == set(columns):  # they match by name
        given = replace(given, columns=columns)
    if condition_of(given.where) == condition_of(state.options.where):
        given = replace(given, where=state.options.where)
    asked, picked = given.n_clusters, state.options.n_clusters
    if isinstance(asked, Candidates) and isinstance(picked, int) and asked.allows(picked):
        text = "Keeping k = {picked:,}; `recluster` with {-k:{asked}} picks it anew."
        listener().note(Message(text, kind="k-kept", picked=picked, asked=str(asked)))
        given = replace(given, n_clusters=picked)
    for name in STORED_OPTIONS:
        value = getattr(given, name)
        if keywords.get(name) is not None and value not in (stored[name], also_right.get(name)):
            can_change = name in option_names(MethodOptions)
            raise OptionError(
                Message(
                    "{option} is {value}, but the model was built with {held}. Leave it out, or "
                    "{remedy}.",
                    option=Option(name),
                    value=as_typed(value),
                    held=as_typed(also_right.get(name) if stored[name] is None else stored[name]),
                    remedy="change it with `recluster`" if can_change else "start a new model",
                )
            )
    return replace(given, **stored)


def labelling_options(
    state: State, keywords: Mapping[str, Any], allowed: Sequence[str] = SCAN_OPTIONS
) -> Options:
    """For a scan that learns nothing: the model's options, but for those that were given."""
    kept = [name for name in STORED_OPTIONS if keywords.get(name) is None]
    given = Options.of(with_text_options(keywords, state), allowed)
    options = replace(given, **state.options.values_of(kept))
    if options.missing == "mean" and state.fill is None:
        raise OptionError(Message("{--missing:mean} needs a model that was fitted with it."))
    return options


def with_text_options(keywords: Mapping[str, Any], state: State) -> dict[str, Any]:
    """The keywords, with what was said of how the model's first files are written as defaults.

    Its condition is one too, since that decides which folders' names are read as columns.
    """
    defaults = Options()
    stored = state.options.values_of([name for name in TEXT_OPTIONS if keywords.get(name) is None])
    stored = {name: value for name, value in stored.items() if value != getattr(defaults, name)}
    if stored:
        listed = (Option(name, printable(str(value))) for name, value in stored.items())
        text = "Reading text as the model's first files were read: {options}."
        listener().note(Message(text, kind="text-options", options=Message.join(" ", listed)))
    if keywords.get("where") is None and state.options.where is not None:
        stored["where"] = state.options.where
    return {**keywords, **stored}


def as_typed(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={factor}" for name, factor in value.items())
    if isinstance(value, tuple):
        return ",".join(map(_as_item, value)) or "none"
    return "none" if value is None else printable(str(value))


def _as_item(item: Any) -> str:
    """A pair is of a column, or None for any, and a value."""
    if isinstance(item, tuple) and not isinstance(item[0], float):
        return f"{item[0]}={item[1]}" if item[0] else str(item[1])
    return str(item)
