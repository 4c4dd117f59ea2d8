"""The scores of a model's clusters, or of any labels."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from streamclust.arrays import LARGEST_VALUE, Floats, Ints, as_rows
from streamclust.core.space import Space, space_for, to_points
from streamclust.core.summary import Summary
from streamclust.errors import InputError, OptionError
from streamclust.messages.message import Message
from streamclust.model.state import State
from streamclust.options import Options
from streamclust.options.declare import one_of, parsed
from streamclust.options.engine import METRICS
from streamclust.selection.choice import Scores
from streamclust.selection.scores import score


def scores(
    X: ArrayLike,
    labels: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    metric: str = "euclidean",
    p: float | None = None,
) -> Scores:
    """The scores of labelled rows. Rows with the label -1 are noise, and take no part.

    The silhouette is in `metric`. The other scores are Euclidean by definition.
    """
    options = Options(metric=parsed("metric", metric, one_of(*METRICS), "euclidean"), p=p)
    if (metric == "minkowski") != (p is not None):
        raise OptionError(
            Message("{--metric:minkowski} and {--p} go together: give both or neither.")
        )
    rows = _numbers(X, "X")
    given = np.asarray(labels)
    if rows.ndim != 2 or rows.size == 0 or given.shape != rows.shape[:1]:
        raise InputError(
            f"X has the shape {rows.shape} and labels {given.shape}; expected (n, d) and (n,)."
        )
    if metric == "haversine" and rows.shape[1] != 2:
        raise InputError("The haversine metric takes two columns: latitude and longitude.")
    own = np.ones(len(rows)) if weights is None else _numbers(weights, "weights")
    if own.shape != given.shape or (own < 0).any():
        raise InputError(f"Expected {len(rows):,} weights, none of them negative.")
    points = _numbers(to_points(metric, as_rows(rows)), "X, at unit length,")
    names, clusters = np.unique(given, return_inverse=True)
    clusters[(names == -1)[clusters] | (own == 0)] = -1
    space = space_for(options, np.ones(points.shape[1]))
    return _without_noise(Summary.of_rows(points, own), space, clusters)


def model_scores(state: State) -> Scores:
    found = _without_noise(state.summary, state.space, state.clustering.entry_labels)
    return replace(found, bic=state.clustering.bic)


def _without_noise(summary: Summary, space: Space, labels: Ints) -> Scores:
    if not (clustered := labels >= 0).any():
        raise InputError("No row is in a cluster, so there is nothing to score.")
    summary = summary if clustered.all() else summary.take(clustered)
    return score(summary, space, [np.unique(labels[clustered], return_inverse=True)[1]])[0]


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold only numbers.") from None
    is_usable = np.abs(np.atleast_1d(array)) <= LARGEST_VALUE
    if len(bad := np.argwhere(~is_usable)):
        raise InputError(f"{name} has a NaN, an infinity or a huge value in row {bad[0, 0]:,}.")
    return array
