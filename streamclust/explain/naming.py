"""Names for clusters: those that users give, and those made from what sets a cluster apart."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.errors import OptionError
from streamclust.explain.describe import describe_summary
from streamclust.explain.description import Description
from streamclust.messages.notation import shortened
from streamclust.messages.wording import printable, quote
from streamclust.model.state import State

_LONGEST_NAME = 200
_FEWEST_TRAITS, _MOST_TRAITS = 2, 3  # in a name
_CANDIDATES = 6  # the strongest traits, from which those are chosen
_MOST_ROWS = 0.5  # a category names a cluster only if this share of its rows have it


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
    clusters = range(len(described.ids))
    centers = state.space.in_own_units(state.clustering.centers)
    traits = [_traits(described, cluster) for cluster in clusters]
    # A name that several clusters would share gives way to the next way of naming them.
    ways: list[Callable[[int], list[str]]] = [
        lambda cluster: traits[cluster][:_FEWEST_TRAITS],
        lambda cluster: traits[cluster],
        lambda cluster: _figures(described, cluster, centers[cluster]) or traits[cluster],
    ]
    if state.space.metric == "haversine":  # "longitude high" is no place
        del ways[:-1]
    names = [_joined(ways[0](cluster)) for cluster in clusters]
    for way in ways[1:]:
        uses = Counter(names)
        names = [name if uses[name] == 1 else _joined(way(at)) for at, name in enumerate(names)]
    uses = Counter([*names, *taken])
    pairs = zip(described.ids.tolist(), names, strict=True)
    return {id_: name if uses[name] == 1 else f"{name} ({id_})" for id_, name in pairs}


def _joined(parts: list[str]) -> str:
    return shortened(printable(", ".join(parts)), _LONGEST_NAME - 20) or "near the average"


def _traits(described: Description, cluster: int) -> list[str]:
    notable = described.notable(cluster)
    is_true = (notable < described.n_numeric) | (described.means[cluster, notable] >= _MOST_ROWS)
    return [
        described.trait(cluster, own) if own < described.n_numeric else described.columns[own]
        for own in _telling(described, cluster, notable[is_true])[:_MOST_TRAITS]
    ]


def _figures(described: Description, cluster: int, center: Floats) -> list[str]:
    """Such as "distance around 700", rounded by the cluster's spread."""
    separations = described.separations[: described.n_numeric]
    order = np.argsort(-separations, kind="stable")
    is_useful = (separations[order] > 0) & ~described.analysis.is_spread[cluster, order]
    figures = []
    for column in sorted(_telling(described, cluster, order[is_useful])[:_FEWEST_TRAITS]):
        value, spread = float(center[column]), described.spreads[cluster, column]
        if spread > 0:
            value = round(value, -math.floor(math.log10(min(spread, max(abs(value), spread / 10)))))
        text = described.variables[column].text(center[column]) or f"{value:z,.12g}"
        figures.append(f"{described.columns[column]} around {text}")
    return figures


def _telling(described: Description, cluster: int, columns: Ints) -> list[int]:
    """The first of `columns`, then each time the one that best parts it from the nearest cluster.

    So a name does not spend its few words on two columns that say the same.
    """
    if not len(columns := columns[:_CANDIDATES]):
        return []
    others = np.delete(described.contrasts[:, columns], cluster, axis=0)
    squared = (others - described.contrasts[cluster, columns]) ** 2
    chosen = [0]
    while len(chosen) < min(_MOST_TRAITS, len(columns)):
        nearest = (squared[:, chosen].sum(axis=1, keepdims=True) + squared).min(axis=0)
        nearest[chosen] = -1
        chosen.append(int(nearest.argmax()))
    return [int(columns[at]) for at in chosen]
