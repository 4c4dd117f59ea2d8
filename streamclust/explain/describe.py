"""Describe the clusters: from the summary at no cost, or exactly in one scan of the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.arrays import Floats, Ints, Rows
from streamclust.core.categories import Value
from streamclust.core.passes import Pass, ShardContext
from streamclust.encoding.batches import EncodedBatch
from streamclust.explain.description import Description, Example
from streamclust.explain.distributions import Distributions, distributions_bytes
from streamclust.explain.moments import Moments
from streamclust.explain.row_sample import MOST_CLUSTERS, RowSample, draws_for, sample_bytes
from streamclust.explain.rules import find_rules
from streamclust.explain.tally import Tally, is_countable
from streamclust.explain.top_rows import TopRows, kept_values
from streamclust.explain.variables import categorical_values, own_numbers, variables_of
from streamclust.io.labels import check_labels
from streamclust.io.source import Source
from streamclust.model.assign import run_labelled
from streamclust.model.overview import weight_name
from streamclust.model.state import State
from streamclust.options import Options
from streamclust.passes.label import LabelledBatch

_COMMONEST = 3  # values that are listed for each cluster and kept column
# Quartiles, rules and examples' values cover only the most telling columns, to bound their cost.
_MOST_COLUMNS = 32
_MOST_SKETCHES = 4096  # one for each cluster and column with quartiles


def describe_summary(state: State) -> Description:
    moments = Moments(state.clustering.centers, state.space)
    moments.add_entries(state.summary, state.clustering.entry_labels)
    means, variances = moments.result()
    # After a labelling pass the model knows its clusters' sizes better than the entries do.
    weights = np.where(moments.weights > 0, state.clustering.weights, 0)
    return _description_of(state)(
        weights=weights,
        analysis=moments.contrasts(weights),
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


class _Nearest(NamedTuple):
    """What becomes an `Example` if no later row is nearer."""

    row: int
    distance: float
    keep: dict[str, Any]
    raw: Rows
    categories: list[Value]


@dataclass
class _Profiles:
    moments: Moments
    distributions: Distributions
    sample: RowSample
    examples: TopRows[_Nearest]
    tallies: dict[str, Tally]  # by kept column
    noise_weight: float = 0.0
    n_rows: int = 0


class ProfilePass(Pass[LabelledBatch, _Profiles, Description]):
    """Each cluster's moments, quartiles, rules, most central rows and commonest kept values."""

    def __init__(
        self, state: State, schema: pa.Schema, keep: Sequence[str], n_examples: int
    ) -> None:
        self.keep = keep
        self._centers, self._space = state.clustering.centers, state.space
        self._counted = [name for name in keep if is_countable(schema.field(name).type)]
        self._n_examples = n_examples
        self._description = _description_of(state)

        expected = describe_summary(state)
        self._ids = expected.ids
        self._weights = np.append(expected.weights, expected.noise_weight)
        best = _telling_variables(expected)
        self._variables = {index: expected.variables[index] for index in sorted(best)}
        self._numbers = [index for index, own in self._variables.items() if not own.values]
        self._n_numbers = expected.n_numeric
        numbers = [index for index in best if index in self._numbers]
        self._sketched = numbers[: _MOST_SKETCHES // len(self._centers)]
        in_points = variables_of(state, in_own_units=False)
        self._indicators = [in_points[at].dimensions for at in self._variables if at not in numbers]
        self.held_bytes = distributions_bytes(len(self._centers), len(self._sketched))
        self.held_bytes += sample_bytes(len(self._variables))

    def start(self, shard: ShardContext) -> _Profiles:
        n_clusters = len(self._centers)
        return _Profiles(
            Moments(self._centers, self._space),
            Distributions(self._centers, self._space, self._sketched),
            RowSample(self._weights, len(self._variables)),
            TopRows(n_clusters, self._n_examples),
            {name: Tally(n_clusters) for name in self._counted},
        )

    def update(self, state: _Profiles, labelled: LabelledBatch, /) -> _Profiles:
        batch, labels, measures = labelled
        points, weights, numbers = batch.usable
        state.noise_weight += float(weights[labels < 0].sum())
        state.n_rows += len(points)
        draws = draws_for(numbers, measures.distances)
        state.sample.add(labels, weights, draws, partial(self._table, batch))
        if not (clustered := labels >= 0).any():
            return state

        def nearest(index: int) -> _Nearest:
            row, distance = int(numbers[index]), float(measures.distances[index])
            raw = batch.raw.rows[row - batch.first_number].copy()
            categories = categorical_values(batch, index, self._space)
            return _Nearest(row, distance, kept_values(batch, row), raw, categories)

        rows = state.moments.add_rows(points, weights, labels)
        state.distributions.add_own_rows(rows, weights, labels, state.distributions.totals, draws)
        state.examples.offer(labels, measures.distances, nearest)
        for name, tally in state.tallies.items():
            assert batch.raw.kept is not None
            indices = numbers[clustered] - batch.first_number
            tally.add(batch.raw.kept.column(name), indices, labels[clustered])
        return state

    def close(self, state: _Profiles) -> _Profiles:
        state.distributions.flush()
        state.sample.trim()
        return state

    def merge(self, first: _Profiles, later: _Profiles, n_rows: int) -> _Profiles:
        first.moments.merge(later.moments)
        first.distributions.merge(later.distributions)
        first.sample.merge(later.sample)
        first.examples.merge(later.examples, lambda found: found._replace(row=found.row + n_rows))
        for name, tally in first.tallies.items():
            tally.merge(later.tallies[name])
        first.noise_weight += later.noise_weight
        first.n_rows += later.n_rows
        return first

    def finish(self, state: _Profiles) -> Description:
        means, variances = state.moments.result()
        tallies = state.tallies.items()
        weights = np.append(state.moments.weights, state.noise_weight)
        return self._description(
            weights=state.moments.weights,
            analysis=state.moments.contrasts(state.moments.weights),
            means=means,
            spreads=np.sqrt(variances),
            noise_weight=state.noise_weight,
            is_exact=True,
            rows_described=state.n_rows,
            examples=[self._examples(own) for own in state.examples.by_group()],
            commonest={name: tally.commonest(_COMMONEST) for name, tally in tallies},
            undercounted=tuple(name for name, tally in tallies if not tally.is_exact),
            distributions=state.distributions,
            rules=find_rules(state.sample, weights, list(self._variables.values()), self._ids),
        )

    def _table(self, batch: EncodedBatch, which: Ints) -> Floats:
        """(variables, which) of the usable rows. A category is its index among the values.

        Numbers are taken as they were read, and not from points on the sphere.
        """
        points, _, numbers = batch.usable
        read = numbers[which] - batch.first_number
        codes = (points[which[:, None], own].argmax(axis=1) for own in self._indicators)
        return np.vstack(
            [own_numbers(batch.raw.rows, read, self._space.features, self._numbers), *codes]
        )

    def _examples(self, nearest: list[_Nearest]) -> list[Example]:
        if not nearest:
            return []
        raw = np.stack([each.raw for each in nearest])
        numbers = own_numbers(raw, np.arange(len(raw)), self._space.features, self._numbers)
        if raw.dtype == np.float32 and not self._space.features:  # 0.1, and not 0.10000000149
            numbers = numbers.astype(np.float32).astype(str).astype(np.float64)
        examples = []
        for (row, distance, keep, _, categories), own in zip(
            nearest, numbers.T.tolist(), strict=True
        ):
            values = {
                variable.name: categories[index - self._n_numbers]
                if variable.values
                else variable.text(own[at]) or own[at]
                for at, (index, variable) in enumerate(self._variables.items())
            }
            examples.append(Example(row, distance, keep, values))
        return examples


def _telling_variables(described: Description) -> list[int]:
    """Half are the most separating. Then come the clusters' first traits, which small ones need."""
    separating = list(described.most_separating(_MOST_COLUMNS))
    owners = {own: at for at, each in enumerate(described.variables) for own in each.dimensions}
    largest = np.argsort(-described.weights, kind="stable")[:MOST_CLUSTERS]
    traits = [owners[own] for cluster in largest for own in described.notable(cluster)[:1]]
    return list(dict.fromkeys(separating[: _MOST_COLUMNS // 2] + traits + separating))[
        :_MOST_COLUMNS
    ]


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
