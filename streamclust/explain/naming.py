"""Names for clusters: those that users give, and those made from what sets a cluster apart."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from streamclust.errors import OptionError
from streamclust.explain.describe import describe_summary
from streamclust.messages.notation import shortened
from streamclust.messages.wording import printable, quote
from streamclust.model.state import State

_LONGEST_NAME = 200
_FEWEST_TRAITS = 2  # in a name. A further one is added where two clusters would share it.


def renamed(state: State, given: Mapping[Any, Any], auto: bool) -> State:
    """An empty name, or None, takes one away. `auto` names the clusters that are left without."""
    names = dict(state.identified.names)
    for id_, name in given.items():
        if not isinstance(id_, Integral) or id_ not in state.identified.ids:
            raise OptionError(f"The model has no cluster {id_!r}. `describe` lists the ids.")
        if not isinstance(name, str | None):
            raise OptionError(f"The name of cluster {id_} is {name!r}; expected text.")
        if len(name := (name or "").strip()) > _LONGEST_NAME or name != printable(name):
            shown = quote(shortened(name))
            raise OptionError(f"The name {shown} is not one line of up to {_LONGEST_NAME} letters.")
        names[int(id_)] = name
    names = {id_: name for id_, name in names.items() if name}
    if auto:
        names = _made_names(state, set(names.values())) | names
    return replace(state, clusters=replace(state.identified, names=dict(sorted(names.items()))))


def _made_names(state: State, taken: set[str]) -> dict[int, str]:
    """They differ from each other, and from those that are `taken`."""
    described = describe_summary(state)
    traits = [[re.sub(r" \([0-9]+%\)$", "", trait) for trait in own] for own in described.traits]

    def joined(own: list[str]) -> str:
        return shortened(printable(", ".join(own)), _LONGEST_NAME - 20) or "near the average"

    short = Counter(joined(own[:_FEWEST_TRAITS]) for own in traits)
    names = [
        joined(own[: _FEWEST_TRAITS if short[joined(own[:_FEWEST_TRAITS])] == 1 else None])
        for own in traits
    ]
    uses = Counter([*names, *taken])
    pairs = zip(described.ids.tolist(), names, strict=True)
    return {id_: name if uses[name] == 1 else f"{name} ({id_})" for id_, name in pairs}
