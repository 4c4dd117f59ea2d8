"""The density methods count rows, so the unit of a weight column must play no part.

They are given weights of which the mean row has 1, and the options in that same unit.
"""

from dataclasses import replace

import numpy as np

from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.method import Method
from streamclust.options import Options


def cluster_in_rows(
    method: Method, summary: Summary, space: Space, options: Options, unit: float
) -> Clustering:
    """`unit` is the mean row's weight. The result's weights and cost are the summary's own."""
    if unit == 1:
        return method.cluster(summary, space, options)
    total = float(summary.weights.sum())
    rows = summary.weights / unit
    in_rows = summary._replace(
        weights=np.where(np.abs(rows - rows.round()) < 1e-9 * rows, rows.round(), rows),
        squared_deviations=summary.squared_deviations / unit,
    )
    if (size := options.min_cluster_size) is not None and size >= 1:
        # Less than the mean row would be read as a share, so it is given as one.
        options = replace(options, min_cluster_size=size / (unit if size >= unit else total))
    if options.min_samples is not None:
        options = replace(options, min_samples=options.min_samples / unit)
    found = method.cluster(in_rows, space, options)
    weights = np.bincount(found.entry_labels + 1, summary.weights)[1:].astype(np.float64)
    return replace(found, weights=weights, cost=found.cost * unit)
