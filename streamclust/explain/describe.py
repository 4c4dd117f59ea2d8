"""Describe the clusters: from the summary at no cost, or exactly in one scan of the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from streamclust.core.passes import Pass, ShardContext
from streamclust.explain.description import Description, Example
from streamclust.explain.moments import Moments
from streamclust.explain.tally import Tally, is_countable
from streamclust.explain.top_rows import TopRows, kept_values
from streamclust.explain.variables import variables_of
from streamclust.io.labels import check_labels
from streamclust.io.source import Source
from streamclust.model.assign import run_labelled
from streamclust.model.overview import weight_name
from streamclust.model.state import State
from streamclust.options import Options
from streamclust.passes.label import LabelledBatch

_COMMONEST = 3  # values that are listed for each cluster and kept column


def describe_summary(state: State) -> Description:
    moments = Moments(state.clustering.centers, state.space)
    moments.add_entries(state.summary, state.clustering.entry_labels)
    means, variances = moments.result()
    return _description_of(state)(
        # After a labelling pass the model knows its clusters' sizes better than the entries do.
        weights=np.where(moments.weights > 0, state.clustering.weights, 0),
        means=means,
        spreads=np.sqrt(variances),
        noise_weight=state.noise_weight,
        is_exact=state.summary.is_exact,
    )


def describe_rows(
    state: State, source: Source, keep: Sequence[str], n_examples: int, options: Options
) -> Description:
    check_labels(None, source, keep)
    job = ProfilePass(state, source.schema, keep, n_examples)
    return run_labelled(state, source, options, "Describing", job)[0]


@dataclass
class _Profiles:
    moments: Moments
    examples: TopRows[Example]
    tallies: dict[str, Tally]  # by kept column
    noise_weight: float = 0.0
    n_rows: int = 0


class ProfilePass(Pass[LabelledBatch, _Profiles, Description]):
    """Each cluster's exact moments, its rows nearest the centre and its commonest kept values."""

    def __init__(
        self, state: State, schema: pa.Schema, keep: Sequence[str], n_examples: int
    ) -> None:
        self.keep = keep
        self._centers, self._space = state.clustering.centers, state.space
        self._counted = [name for name in keep if is_countable(schema.field(name).type)]
        self._n_examples = n_examples
        self._description = _description_of(state)

    def start(self, shard: ShardContext) -> _Profiles:
        n_clusters = len(self._centers)
        return _Profiles(
            Moments(self._centers, self._space),
            TopRows(n_clusters, self._n_examples),
            {name: Tally(n_clusters) for name in self._counted},
        )

    def update(self, state: _Profiles, labelled: LabelledBatch, /) -> _Profiles:
        batch, labels, measures = labelled
        points, weights, numbers = batch.usable
        state.noise_weight += float(weights[labels < 0].sum())
        state.n_rows += len(points)
        if not (clustered := labels >= 0).any():
            return state

        def example(index: int) -> Example:
            row = int(numbers[index])
            return Example(row, float(measures.distances[index]), kept_values(batch, row))

        state.moments.add_rows(points, weights, labels)
        state.examples.offer(labels, measures.distances, example)
        for name, tally in state.tallies.items():
            assert batch.raw.kept is not None
            indices = numbers[clustered] - batch.first_number
            tally.add(batch.raw.kept.column(name), indices, labels[clustered])
        return state

    def merge(self, first: _Profiles, later: _Profiles, n_rows: int) -> _Profiles:
        first.moments.merge(later.moments)
        first.examples.merge(later.examples, lambda found: found._replace(row=found.row + n_rows))
        for name, tally in first.tallies.items():
            tally.merge(later.tallies[name])
        first.noise_weight += later.noise_weight
        first.n_rows += later.n_rows
        return first

    def finish(self, state: _Profiles) -> Description:
        means, variances = state.moments.result()
        tallies = state.tallies.items()
        return self._description(
            weights=state.moments.weights,
            means=means,
            spreads=np.sqrt(variances),
            noise_weight=state.noise_weight,
            is_exact=True,
            rows_described=state.n_rows,
            examples=state.examples.by_group(),
            commonest={name: tally.commonest(_COMMONEST) for name, tally in tallies},
            undercounted=tuple(name for name, tally in tallies if not tally.is_exact),
        )


def _description_of(state: State) -> partial[Description]:
    """A description of this model that still lacks its figures."""
    return partial(
        Description,
        ids=state.identified.ids.copy(),
        names=list(map(state.identified.names.get, state.identified.ids.tolist())),
        columns=state.encoder.own_dimensions,
        weight_name=weight_name(state),
        variables=variables_of(state),
    )
