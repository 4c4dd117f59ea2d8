"""From options to the settings of a tree and a space, refusing contradictions before any scan."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamclust.arrays import Floats
from streamclust.core.categories import Categories
from streamclust.core.space import SPHERICAL_METRICS, Space, point_width
from streamclust.engine.categories import matching_stretch
from streamclust.errors import OptionError
from streamclust.messages.wording import printable
from streamclust.methods.checks import check_starts
from streamclust.options import Options
from streamclust.tree.categorical import CategoryTree
from streamclust.tree.cftree import CFTree
from streamclust.tree.settings import TreeSettings


def with_scale(options: Options, is_table: bool) -> Options:
    """The options with `scale="auto"` decided."""
    if options.scale != "auto":
        return options
    mixed_units = is_table and options.metric not in SPHERICAL_METRICS
    return replace(options, scale="zscore" if mixed_units else "none")


def scale_notes(options: Options, is_table: bool) -> list[str]:
    if options.scale != "auto" or options.metric in SPHERICAL_METRICS:
        return []
    if is_table:
        return ["Scaling each column to a z-score; --scale none keeps their own units."]
    return ["Leaving the dimensions in their own unit; --scale zscore evens them out."]


def new_tree(
    options: Options, names: Sequence[str], max_entries: int, categories: Categories | None = None
) -> CFTree:
    """An empty tree for columns with these names."""
    if options.metric == "haversine" and len(names) != 2:
        raise OptionError(
            f"The haversine metric takes two columns, not {len(names):,}. Name latitude and "
            "longitude, in that order, with --columns."
        )
    if (
        options.metric == "haversine"
        and re.search("lon|lng", names[0].lower())
        and "lat" in names[1].lower()
    ):
        raise OptionError(
            "The haversine metric takes latitude first. "
            f"Give --columns {printable(names[1])},{printable(names[0])}."
        )
    check_starts(options, len(names))
    settings = TreeSettings(
        width=point_width(options.metric, len(names)),
        max_entries=max_entries,
        min_entries=options.most_clusters,
        branching_factor=options.branching_factor,
        threshold=options.threshold,
        criterion=options.criterion,
        scaling=options.scale,
        column_weights=_stretch(options.column_weights, names),
        half_life=options.half_life,
    )
    if categories is None:
        return CFTree(settings)
    stretch = matching_stretch(settings.column_weights, categories, options.category_weight)
    settings = replace(settings, width=categories.room, column_weights=stretch)
    return CategoryTree(settings, categories)


def space_of(options: Options, tree: CFTree) -> Space:
    return replace(space_for(options, tree.scale), categories=tree.categories)


def space_for(options: Options, scale: Floats) -> Space:
    power = 1.0 if options.metric == "manhattan" else options.p or 2.0
    return Space(scale, options.metric, power)


def _stretch(
    factors: Mapping[str, float] | tuple[float, ...] | None, names: Sequence[str]
) -> tuple[float, ...] | None:
    if isinstance(factors, Mapping):
        columns = [name.rpartition("[")[0] or name for name in names]  # a vector's is its column's
        if unknown := sorted(factors.keys() - {*names, *columns}):
            raise OptionError(f"--column-weights names {unknown[0]!r}, which is not clustered.")
        pairs = zip(names, columns, strict=True)
        factors = tuple(factors.get(name, factors.get(column, 1.0)) for name, column in pairs)
    if factors is not None and (len(factors) != len(names) or not any(factors)):
        raise OptionError(
            f"--column-weights needs a factor for each of the {len(names):,} columns, not all zero."
        )
    return factors
