"""From options to a model that has learnt nothing yet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamclust.arrays import Floats
from streamclust.core.categories import Categories
from streamclust.core.space import SPHERICAL_METRICS
from streamclust.core.transforms import circle_dimensions
from streamclust.encoding.encoder import Encoder
from streamclust.errors import OptionError
from streamclust.io.layout import Layout
from streamclust.messages.message import Message
from streamclust.messages.wording import printable
from streamclust.methods.checks import check_starts
from streamclust.model.state import Learned, State
from streamclust.options import Options
from streamclust.options.engine import CATEGORY_WEIGHT
from streamclust.passes.means import Scan, find_means
from streamclust.tree.categorical import CategoryTree
from streamclust.tree.screening.screen import Screen
from streamclust.tree.screening.tree import ScreenedTree
from streamclust.tree.settings import TreeSettings


def blank_state(
    options: Options, encoder: Encoder, is_table: bool, max_entries: int, scan: Scan
) -> State:
    """It scans only to find the means, if they are to stand in for missing values."""
    screen, n_numbers = None, encoder.layout.numeric.width
    if options.scale == "auto":
        is_flat = options.metric not in SPHERICAL_METRICS
        options = replace(options, scale="zscore" if is_table and is_flat else "none")
        screen = (
            Screen.empty(n_numbers, not is_table, _log_units(encoder.layout))
            if is_flat and n_numbers
            else None
        )
    tree = _new_tree(options, encoder, max_entries, screen)
    codes, fill = encoder.codes_for(options.missing_value), None
    if options.missing == "mean":
        fill, codes = find_means(Encoder(encoder.layout, codes=codes), tree, scan)
    return State(options, encoder.layout, fill, Learned(tree), codes)


def _log_units(layout: Layout) -> Floats:
    units = np.zeros(layout.numeric.width)
    for _, dimension, transform in layout.features if layout.transforms else ():
        if transform and transform.kind == "log":
            units[dimension] = transform.unit
    return units


def scale_notes(options: Options, is_table: bool) -> list[Message]:
    if options.scale != "auto" or options.metric in SPHERICAL_METRICS:
        return []
    if is_table:
        text = "Scaling each column to a z-score; {--scale:none} keeps their own units."
    else:
        text = "Leaving the dimensions in their own unit; {--scale:zscore} evens them out."
    return [Message(text, kind="scale")]


def _new_tree(
    options: Options, encoder: Encoder, max_entries: int, screen: Screen | None
) -> ScreenedTree:
    names, categories = encoder.layout.feature_names, encoder.categories
    if options.metric == "haversine":
        _check_coordinates(names)
    check_starts(options, len(names))
    if encoder.layout.transforms and not isinstance(options.init, str):
        raise OptionError(Message("{--init} takes no centres beside {--transform}. Leave it out."))
    weights = _column_weights(options.column_weights, names)
    circles = tuple(circle_dimensions(encoder.layout.features if encoder.layout.transforms else ()))
    settings = TreeSettings(
        width=encoder.most_width,
        max_entries=max_entries,
        min_entries=options.most_clusters,
        branching_factor=options.branching_factor,
        threshold=options.threshold,
        criterion=options.criterion,
        scaling=options.scale,
        column_weights=_for_matching(weights, categories, options) if categories else weights,
        circles=circles,
        half_life=options.half_life,
    )
    return (
        CategoryTree(settings, categories, screen) if categories else ScreenedTree(settings, screen)
    )


def _check_coordinates(names: Sequence[str]) -> None:
    if len(names) != 2:
        raise OptionError(
            Message(
                "The haversine metric takes two columns, not {count:,}. Name latitude and "
                "longitude, in that order, with {--columns}.",
                count=len(names),
            )
        )
    if re.search("lon|lng", names[0].lower()) and "lat" in names[1].lower():
        raise OptionError(
            Message(
                "The haversine metric takes latitude first. Give {--columns:{swapped}}.",
                swapped=printable(f"{names[1]},{names[0]}"),
            )
        )


def _column_weights(
    factors: Mapping[str, float] | tuple[float, ...] | None, names: Sequence[str]
) -> tuple[float, ...] | None:
    if isinstance(factors, Mapping):
        columns = [name.rpartition("[")[0] or name for name in names]  # a vector's is its column's
        if unknown := sorted(factors.keys() - {*names, *columns}):
            text = "{--column-weights} names {name!r}, which is not clustered."
            raise OptionError(Message(text, name=unknown[0]))
        pairs = zip(names, columns, strict=True)
        factors = tuple(factors.get(name, factors.get(column, 1.0)) for name, column in pairs)
    if factors is not None and (len(factors) != len(names) or not any(factors)):
        text = "{--column-weights} needs a factor for each of the {count:,} columns, not all zero."
        raise OptionError(Message(text, count=len(names)))
    return factors


def _for_matching(
    weights: Sequence[float] | None, categories: Categories, options: Options
) -> tuple[float, ...]:
    """Factors under which half the squared distance is the distance of k-prototypes."""
    n_numbers = len(categories.numbers)
    mismatch = options.category_weight or (CATEGORY_WEIGHT if n_numbers else 1.0)
    own = np.sqrt([2.0] * n_numbers + [mismatch] * len(categories.columns))
    return tuple(np.multiply(own, weights or 1.0).tolist())
