"""Describe the clusters: from the summary at no cost, or exactly in one scan of the data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.engine.scan import Portion
from streamclust.explain.description import Description, Example
from streamclust.explain.leaders import Leaders, kept_values
from streamclust.explain.moments import Moments
from streamclust.explain.passes import labelled
from streamclust.explain.tally import Tally, is_countable
from streamclust.io.labels import check_labels
from streamclust.io.source import Source
from streamclust.model.overview import weight_name
from streamclust.model.state import State
from streamclust.options import Options

_COMMONEST = 3


def describe_summary(state: State) -> Description:
    moments = Moments(state.clustering.centers, state.space)
    moments.add_entries(state.summary, state.clustering.entry_labels)
    described = _described(state, moments, state.noise_weight, state.summary.is_exact)
    # After a labelling pass the model knows its clusters' sizes better than the entries do.
    sizes = np.where(moments.weights > 0, state.clustering.weights, 0)
    return replace(described, weights=sizes)


def describe_rows(
    state: State,
    source: Source,
    keep: Sequence[str],
    n_examples: int,
    options: Options,
    onlooker: Callable[[Portion, Ints], None] | None = None,
) -> Description:
    """`onlooker` is shown each portion with its labels, so that it needs no scan of its own."""
    check_labels(None, source, keep)
    clustering = state.clustering
    moments = Moments(clustering.centers, state.space)
    nearest = Leaders[Example](clustering.n_clusters, n_examples)
    tallies = {
        name: Tally(clustering.n_clusters)
        for name in keep
        if is_countable(source.schema.field(name).type)
    }
    noise_weight, n_rows = 0.0, 0
    for portion, labels, distances in labelled(state, source, keep, options, "Describing"):
        points, weights, numbers = portion.usable
        noise_weight += float(weights[labels < 0].sum())
        n_rows += len(points)
        if onlooker is not None:
            onlooker(portion, labels)
        if not (clustered := labels >= 0).any():
            continue
        moments.add_rows(points, weights, labels)
        nearest.offer(labels, distances, partial(_example, portion, distances))
        for name, tally in tallies.items():
            assert portion.batch.kept is not None
            places = numbers[clustered] - portion.batch.first_row
            tally.add(portion.batch.kept.column(name), places, labels[clustered])
    return replace(
        _described(state, moments, noise_weight, is_exact=True),
        rows_described=n_rows,
        examples=nearest.by_group(),
        commonest={name: tally.commonest(_COMMONEST) for name, tally in tallies.items()},
        undercounted=tuple(name for name, tally in tallies.items() if not tally.is_exact),
    )


def _described(state: State, moments: Moments, noise_weight: float, is_exact: bool) -> Description:
    means, variances = moments.result()
    return Description(
        ids=state.identified.ids.copy(),
        columns=state.dimensions,
        weights=moments.weights,
        means=means,
        spreads=np.sqrt(variances),
        noise_weight=noise_weight,
        weight_name=weight_name(state),
        is_exact=is_exact,
        n_numeric=state.layout.numeric.width,
    )


def _example(portion: Portion, distances: Floats, place: int) -> Example:
    row = int(portion.usable.numbers[place])
    return Example(row, float(distances[place]), kept_values(portion.batch, row))
