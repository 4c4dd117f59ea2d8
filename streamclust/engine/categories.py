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
from streamclust.options.engine import CATEGORY_WEIGHT, MATCHING

_MANY_UNKNOWN = 0.001  # of the rows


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
    clustering = clusters.clustering.widened(len(space.scale))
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
