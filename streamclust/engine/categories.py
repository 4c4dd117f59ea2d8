"""What kmodes and kprototypes ask of the engine: their options, their tree and their limits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamclust.core.categories import Categories
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.io.source import Source
from streamclust.messages.wording import quote
from streamclust.model.ids import Identified
from streamclust.options import Options
from streamclust.options.declare import flag
from streamclust.options.engine import CATEGORY_METHODS, CATEGORY_WEIGHT, MATCHING

_MANY_UNKNOWN = 0.001  # of the rows


def with_matching(options: Options) -> Options:
    """The options with the metric of categories, if their method takes those."""
    name, defaults = options.method, Options()
    if name not in CATEGORY_METHODS:
        for own in ("categorical", "category_weight", "max_categories"):
            if getattr(options, own) != getattr(defaults, own):
                raise OptionError(f"{flag(own)} needs --method kmodes or kprototypes.")
        return options
    if options.scheduler is not None:
        raise no_dask(options)
    refused = ["remove_outliers", "threshold"]
    if name == "kmodes":
        refused.append("category_weight")
    for own in refused:
        if getattr(options, own) != getattr(defaults, own):
            raise OptionError(f"The method {name} does not take {flag(own)}. Leave it out.")
    return replace(options, metric=MATCHING) if options.metric == "euclidean" else options


def check_served(method: str, categories: Categories | None) -> None:
    """Refuse a method that a summary with these categories cannot serve."""
    if categories is None:
        if method in CATEGORY_METHODS:
            raise OptionError(
                f"The model has counted no categories, which {method} needs. "
                f"Fit the data again with --method {method}."
            )
    elif method not in CATEGORY_METHODS or (method == "kmodes" and categories.numbers):
        held = "categories and numbers" if categories.numbers else "categories"
        able = "kprototypes" if categories.numbers else "kmodes"
        raise OptionError(
            f"The model holds {held}, which "
            f"{method} cannot cluster. Use --method {able}, or fit the data again."
        )


def keep_off_dask(source: Source, options: Options) -> None:
    """Categories are read on this machine, even beside an active client."""
    if options.metric == MATCHING:
        if options.scheduler is not None:
            raise no_dask(options)
        source.is_sharded = False


def no_dask(options: Options) -> OptionError:
    return OptionError(
        f"The method {options.method} does not run on dask. Read the data on one machine, or "
        "`merge` models of its parts."
    )


def refuse_categories(space: Space, what: str) -> None:
    if space.categories is not None:
        raise OptionError(
            f"{what} needs a model of numbers alone, and this one has categories. "
            "`describe` tells what its clusters are, and `assign` each row's distance."
        )


def matching_stretch(
    stretch: Sequence[float] | None, categories: Categories, category_weight: float | None
) -> tuple[float, ...]:
    """Factors under which half the squared distance is the distance of k-prototypes."""
    n_numbers = len(categories.numbers)
    mismatch = category_weight or (CATEGORY_WEIGHT if n_numbers else 1.0)
    own = [math.sqrt(2)] * n_numbers + [math.sqrt(mismatch)] * len(categories.columns)
    return tuple(np.multiply(own, stretch or 1.0).tolist())


def widened(clusters: Identified, space: Space) -> Identified:
    """Earlier clusters, in a space that may have gained categories since."""
    centers = clusters.clustering.centers
    if (added := len(space.scale) - centers.shape[1]) == 0:
        return clusters
    clustering = replace(clusters.clustering, centers=np.pad(centers, ((0, 0), (0, added))))
    scale = np.concatenate([clusters.scale, space.scale[-added:]])
    return replace(clusters, clustering=clustering, scale=scale)


def doubts_about_categories(summary: Summary, categories: Categories) -> Iterator[str]:
    if summary.size == 0:
        return
    others = summary.means[:, len(categories.numbers) : categories.n_columns]
    shares = np.average(others, axis=0, weights=summary.weights)
    for name, share in zip(categories.columns, shares.tolist(), strict=True):
        if share > _MANY_UNKNOWN:
            yield (
                f"Column {quote(name)} has more values than there is room to count, so in "
                f"{share:.1%} of the rows it matches no centre. Raise --max-categories, or leave "
                "it out with --exclude."
            )
