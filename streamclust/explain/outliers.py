"""The strangest rows of a source, in one scan, each judged by its own cluster's shape.

A row's squared score is the squared Mahalanobis distance of its numbers (`shapes`), plus the
`rarity` of its categorical values. A cluster of a few far rows would make them look
ordinary. So they, like noise, are judged by the nearest cluster of some size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.arrays import Floats, read_only
from streamclust.core.passes import Pass, ShardContext
from streamclust.core.transforms import in_own_units
from streamclust.encoding.batches import Counts, EncodedBatch
from streamclust.explain.moments import wrapped
from streamclust.explain.rarity import RareValue, Rarity
from streamclust.explain.shapes import shapes_of
from streamclust.explain.top_rows import TopRows, kept_values
from streamclust.explain.variables import Variable, categorical_values, variables_of
from streamclust.io.labels import check_labels
from streamclust.io.source import Source
from streamclust.kernels.threads import limiting_blas
from streamclust.messages.notation import Grid, common_form, value_text
from streamclust.messages.wording import counted
from streamclust.model.assign import run_labelled
from streamclust.model.state import State
from streamclust.options import Options
from streamclust.passes.label import LabelledBatch
from streamclust.selection.silhouette import row_weight

_TINY_SHARE, _TINY_ROWS = 0.01, 3  # a cluster under this share of the mean one, or of so few rows
_MOST_REASONS, _WORTH_NAMING = 3, 0.25  # of the first reason's part in the squared score
# A reason gives the value that the other columns suggest, if the row's is within so many standard
# deviations of the mean, and so many times farther from the suggested value than from the mean.
_PLAINLY_FAR, _MUCH_FARTHER = 3.0, 1.3
_TABLE_TYPES = {
    "row": pa.int64(),
    "cluster": pa.int64(),
    "judged_by": pa.int64(),
    "score": pa.float64(),
    "reason": pa.string(),
}


@dataclass(frozen=True)
class Reason:
    """A number that is far from what its cluster leads one to expect."""

    column: str
    value: float
    typical: float  # the cluster's mean
    expected: float | None  # from the row's other columns, if only they make the value odd

    def __str__(self) -> str:
        value, other = self._texts()
        lead = "typical" if self.expected is None else "its other columns suggest"
        return f"{self.column} {value}, {lead} {other}"

    def _texts(self) -> tuple[str, str]:
        other = self.typical if self.expected is None else self.expected
        form = common_form([self.value, other], 3)
        return format(self.value, form), format(other, form)


@dataclass(frozen=True)
class TimeReason(Reason):
    """One for a date, an hour, a weekday or a month."""

    value_text: str
    typical_text: str
    expected_text: str | None

    def _texts(self) -> tuple[str, str]:
        return self.value_text, self.expected_text or self.typical_text


@dataclass(frozen=True)
class Outlier:
    row: int
    cluster: int  # as in the labels: -1 for noise
    judged_by: int | None  # the cluster whose shape it was held against; None if there is none
    score: float  # its distance from what is typical of that cluster, in standard deviations
    columns: list[Reason | RareValue]  # the most telling first
    keep: dict[str, Any]

    @property
    def reason(self) -> str:
        return "; ".join(map(str, self.columns))


@dataclass(frozen=True)
class Outliers:
    rows: list[Outlier]  # the strangest first
    counts: Counts

    @property
    def table(self) -> pa.Table:
        columns = {
            name: pa.array([getattr(outlier, name) for outlier in self.rows], kind)
            for name, kind in _TABLE_TYPES.items()
        }
        kept = [outlier.keep for outlier in self.rows]
        return pa.table(columns | ({"keep": kept} if any(kept) else {}))

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows_read": self.counts.rows_read,
            "rows_used": self.counts.rows_used,
            "rows_skipped": self.counts.rows_skipped,
            "rows_filtered": self.counts.rows_filtered,
            "outliers": [asdict(outlier) | {"reason": outlier.reason} for outlier in self.rows],
        }

    def grid(self) -> Grid:
        kept = list(dict.fromkeys(name for outlier in self.rows for name in outlier.keep))
        rows = [
            (
                str(outlier.row),
                *(value_text(outlier.keep.get(name)) for name in kept),
                str(outlier.cluster)
                + (f" ({outlier.judged_by})" if _is_judged_elsewhere(outlier) else ""),
                f"{outlier.score:.1f}" if outlier.score < 1e6 else f"{outlier.score:.2g}",
                outlier.reason,
            )
            for outlier in self.rows
        ]
        remarks = ["The score is the distance from the cluster's mean, in its standard deviations."]
        if any(
            isinstance(reason, RareValue) for outlier in self.rows for reason in outlier.columns
        ):
            remarks.append("A value 100 times rarer than the commonest counts as about 4 of them.")
        if any(map(_is_judged_elsewhere, self.rows)):
            remarks.append("Noise and rows of tiny clusters are judged by the cluster in brackets.")
        headings = ["row", *kept, "cluster", "score", "reason"]
        left = [*range(1, 1 + len(kept)), len(headings) - 1]
        title = f"The {len(rows):,} strangest of {counted(self.counts.rows_used, 'row')}"
        return Grid(headings, rows, left, title, remarks)

    def __repr__(self) -> str:
        return self.grid().as_text()

    def _repr_html_(self) -> str:
        from streamclust.explain.page import fragment, table

        return fragment(table(self.grid()))


def _is_judged_elsewhere(outlier: Outlier) -> bool:
    """Whether it was judged by another cluster than its own."""
    return outlier.judged_by not in (outlier.cluster, None)


def find_outliers(
    state: State, source: Source, count: int, keep: Sequence[str], options: Options
) -> Outliers:
    check_labels(None, source, keep)
    return Outliers(
        *run_labelled(state, source, options, "Scoring", OutlierPass(state, count, keep))
    )


class OutlierPass(Pass[LabelledBatch, TopRows[Outlier], list[Outlier]]):
    """The `count` rows with the highest scores, the highest first. Stray rows come before all."""

    def __init__(self, state: State, count: int, keep: Sequence[str] = ()) -> None:
        self.keep, self._count = keep, count
        self._space = state.space
        variables = variables_of(state, in_own_units=False)
        self._numbers = [variable for variable in variables if not variable.values]
        self._ids = [*state.identified.ids.tolist(), -1]  # so that the label -1 finds its id

        summary, labels = state.summary, state.clustering.entry_labels
        rows = summary.weights / row_weight(summary)
        sizes = np.bincount(labels + 1, rows, len(self._ids))[1:]
        judges = np.flatnonzero(sizes > max(_TINY_ROWS, _TINY_SHARE * sizes.mean()))
        # Where no cluster is large enough to judge, all rows together have the one shape.
        self._judge_ids = [self._ids[index] for index in judges] or [None]
        self._judge_of = np.full(len(self._ids), -1 if len(judges) else 0)
        self._judge_of[judges] = np.arange(len(judges))

        judged = self._judge_of[labels]
        used = slice(None) if judged.min() >= 0 else judged >= 0  # a slice copies nothing
        judged, rows = judged[used], rows[used]
        n_numbers = summary.width - sum(len(variable.values) for variable in variables)
        self._shapes = shapes_of(summary.take(used), judged, rows, _scale_of(state), n_numbers)
        judge_rows = np.bincount(judged, rows).astype(np.float64)
        self._rarity = Rarity(variables, self._shapes.means, judge_rows, self._space.scale)

    def start(self, shard: ShardContext) -> TopRows[Outlier]:
        return TopRows(2, self._count)  # rows with a wild value, and the others

    def update(self, state: TopRows[Outlier], labelled: LabelledBatch, /) -> TopRows[Outlier]:
        batch, labels, _ = labelled
        points, _, numbers = batch.usable
        judges = self._judge_of[labels]
        if (lacking := judges < 0).any():
            nearest = self._space.nearest(read_only(points[lacking]), self._shapes.means)
            judges[lacking] = nearest.clip(0)
        groups = np.ones_like(labels) if batch.strays is None else 1 - batch.strays
        to_beat = -float(state.cutoffs[groups.min(initial=1) :].max())  # the lowest keys are kept
        squared = self._rarity.totals(points, judges)
        squared += self._shapes.squared_distances(points, judges, to_beat - squared.max(initial=0))

        def outlier(index: int) -> Outlier:
            row, judge = int(numbers[index]), int(judges[index])
            return Outlier(
                row=row,
                cluster=self._ids[labels[index]],
                judged_by=self._judge_ids[judge],
                score=float(np.sqrt(squared[index])),
                columns=self._reasons(batch, index, judge),
                keep=kept_values(batch, row),
            )

        with limiting_blas():  # for the reasons
            state.offer(groups, -squared, outlier)
        return state

    def merge(
        self, first: TopRows[Outlier], later: TopRows[Outlier], n_rows: int
    ) -> TopRows[Outlier]:
        first.merge(later, lambda found: replace(found, row=found.row + n_rows))
        return first

    def finish(self, state: TopRows[Outlier]) -> list[Outlier]:
        strays, others = state.by_group()
        return (strays + others)[: self._count]

    def _reasons(self, batch: EncodedBatch, index: int, judge: int) -> list[Reason | RareValue]:
        point = np.asarray(batch.usable.rows[index], np.float64)
        rare = self._rarity.reasons(point, categorical_values(batch, index, self._space), judge)
        found: list[tuple[float, Reason | RareValue]] = [*self._odd_numbers(point, judge), *rare]
        found.sort(key=lambda pair: -pair[0])
        most_telling = found[:_MOST_REASONS]
        return [reason for part, reason in most_telling if part >= _WORTH_NAMING * found[0][0]]

    def _odd_numbers(self, point: Floats, judge: int) -> Iterator[tuple[float, Reason]]:
        """The numbers that add most to the squared score, each with its part in it."""
        mean = self._shapes.means[judge]
        values, typical = self._space.in_own_units(np.stack([point, mean]))
        if self._space.metric == "haversine":
            parts, expected = wrapped(values - typical) ** 2, np.full(2, np.nan)
        else:
            with np.errstate(over="ignore", invalid="ignore"):  # an infinite part still leads
                parts, expected = self._parts_and_expected(point, judge)
        for column in np.argsort(-parts, kind="stable")[:_MOST_REASONS]:
            if not np.isnan(parts[column]):
                figures = (float(each[column]) for each in (values, typical, expected))
                yield float(parts[column]), _reason(self._numbers[column], *figures)

    def _parts_and_expected(self, point: Floats, judge: int) -> tuple[Floats, Floats]:
        """For each number. The expected value is NaN where the typical one shows what is odd."""
        parts, expected, deviations = self._shapes.contributions(point, judge)
        point, mean = point[: len(parts)], self._shapes.means[judge, : len(parts)]
        lengths = np.abs([point - expected, point - mean, deviations])
        if features := self._space.features:
            firsts = [feature.dimension for feature in features]
            parts, lengths = (
                np.add.reduceat(parts, firsts),
                np.hypot.reduceat(lengths, firsts, axis=1),
            )
            expected = in_own_units(expected[None], features)[0]
        is_telling = (lengths[0] > _MUCH_FARTHER * lengths[1]) & (lengths[2] < _PLAINLY_FAR)
        return parts, np.where(is_telling, expected, np.nan)


def _reason(variable: Variable, value: float, typical: float, expected: float) -> Reason:
    figures = variable.name, value, typical, expected if np.isfinite(expected) else None
    if (text := variable.text(value)) and (typical_text := variable.text(typical)):
        return TimeReason(*figures, text, typical_text, variable.text(expected))
    return Reason(*figures)


def _scale_of(state: State) -> Floats:
    """A column that has never varied has no scale, but a row that differs in it is strange."""
    scale = state.space.scale
    return np.where(state.summary.is_constant & (scale == 0), 1.0, scale)
