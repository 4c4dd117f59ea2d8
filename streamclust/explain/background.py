"""What the report says of how the clusters were found, for a reader who knows no clustering."""

from collections.abc import Iterator
from pathlib import PurePath

from streamclust.encoding.batches import Counts
from streamclust.explain.description import Description
from streamclust.messages.message import Message, Option
from streamclust.messages.notation import Grid, share, shortened, showing
from streamclust.messages.wording import counted, listing
from streamclust.methods.registry import method_named
from streamclust.model.state import State
from streamclust.model.stored_options import as_typed
from streamclust.model.wild_values import wild_values
from streamclust.options import STORED_OPTIONS, Options

_ALWAYS_SHOWN = ("method", "metric", "scale", "missing")  # of the options
_MOST_INPUTS, _MOST_NAMED = 20, 8
_TRANSFORMS = {
    "log": "on a log scale, so that a few huge values do not decide everything",
    "rank": "by rank, so that only the order of the values counts",
    "days": "by date",
    "hour": "by time of day",
    "weekday": "by day of the week",
    "month": "by month of the year",
}


def default_title(state: State) -> str:
    segments = counted(state.clustering.n_clusters, "segment")
    records = state.learned.ledger
    if not records or records[0].size is None:  # a stream, or an object in memory, has no name
        return segments
    more = f" and {counted(len(records) - 1, 'other input')}" if len(records) > 1 else ""
    return f"{segments} in {shortened(PurePath(records[0].name).name, 60)}{more}"


def lead(state: State, described: Description) -> str:
    names = state.layout.own_names
    columns = _in_words(names) if len(names) <= _MOST_NAMED else f"{len(names):,} columns"
    text = (
        f"{counted(state.counts.rows_used, 'row')} were sorted into groups, called segments, so "
        f"that the rows in each are alike in {columns}."
    )
    if described.noise_weight:
        text += " Some rows are like too few others, and are in no segment."
    if described.rows_described not in (None, state.counts.rows_used):
        text += (
            f" The figures below are for {described.rows_described:,} rows, sorted the same way."
        )
    return text


def data_changes(state: State, counts: Counts, condition: str | None) -> Iterator[str]:
    """Each way in which the figures are not those of the data as it was given."""
    if condition != (own := state.layout.where):
        found_in = f"rows that meet this condition: {shortened(own, 200)}" if own else "all rows"
        yield f"The segments were found in {found_in}."
    if condition:
        yield f"Only rows that meet this condition were used: {shortened(condition, 200)}."
    if counts.rows_skipped:
        yield (
            f"{counts.rows_skipped:,} of {counted(counts.rows_selected, 'row')} "
            f"({share(counts.rows_skipped / counts.rows_selected)}) were left out for missing "
            "values."
        )
    if counts.missing and state.fill is not None:
        yield f"Missing values in {_in_words(list(counts.missing))} were replaced by the average."
    wild = wild_values(state)
    if coded := [column["column"] for column in wild if column["codes"]]:
        yield f"Values that look like codes for unknown in {_in_words(coded)} count as missing."
    if far := [column["column"] for column in wild if column["strays"]]:
        yield f"Rows with an extreme value in {_in_words(far)} are in no segment."


def method_in_words(state: State, described: Description) -> Iterator[str]:
    options, count = state.options, state.clustering.n_clusters
    yield (
        f"Very similar rows were first gathered into {counted(state.summary.size, 'small group')}, "
        f"which are the dots on the map. The clustering method {options.method} then joined those "
        f"into {counted(count, 'segment')}. Nobody told it what the segments should be."
    )
    if method_named(options.method).finds_k:
        yield "The method found the number of segments by itself."
    elif state.choice is not None:
        yield "Several numbers of segments were tried, and a score picked this one."
    else:
        yield "The number of segments was set beforehand. Another number may serve as well."
    for kind, words in _TRANSFORMS.items():
        if names := [own.column for own in state.layout.transforms if own.kind == kind]:
            yield f"{_in_words(names)} {'was' if len(names) == 1 else 'were'} compared {words}."
    if options.scale == "zscore":
        yield "Columns of numbers were put on one scale, so that none counts more for its unit."
    if options.metric == "cosine":
        yield "Only proportions count, so the distributions are of rows scaled to a length of 1."
    if options.weight is not None:
        yield f"Each row counts as much as its {shortened(options.weight, 60)}."
    if options.half_life is not None:
        yield "Older rows count less than newer ones."
    if described.rows_described is not None:
        yield (
            f"Sizes and shares were counted on all {counted(described.rows_described, 'row')}. "
            "Typical values and ranges are close estimates. Rows are numbered from 0."
        )
        if rules := described.rules:
            yield (
                f"The rules of thumb are a simpler account of the segments. All of them together "
                f"put {rules.fidelity:.1%} of the rows in the right one."
            )
    elif not described.is_exact:
        yield (
            "This report was made without the data, so its figures are estimates. Distributions "
            "and typical rows come from one real row of each small group."
        )


def option_grid(state: State) -> Grid:
    defaults = Options()
    rows = [("columns", listing(state.layout.columns, 30))]
    for name, value in state.options.values_of(STORED_OPTIONS).items():
        if name != "columns" and (name in _ALWAYS_SHOWN or value != getattr(defaults, name)):
            text = as_typed(value).replace(",", ", ") if isinstance(value, tuple) else str(value)
            rows.append((str(Message.of([Option(name)])).strip("`"), shortened(text, 300)))
    records = state.learned.ledger
    for record in records[-_MOST_INPUTS:]:
        rows.append(("input", f"{PurePath(record.name).name} ({counted(record.rows, 'row')})"))
    remarks = []
    if len(records) > _MOST_INPUTS:
        remarks.append(showing(f"the last {_MOST_INPUTS} of {len(records):,} inputs"))
    return Grid(["setting", "value"], rows, left=[0, 1], remarks=remarks)


def _in_words(names: list[str]) -> str:
    shown = [shortened(name, 40) for name in names[:_MOST_NAMED]]
    if len(names) > _MOST_NAMED:
        shown.append(f"{len(names) - _MOST_NAMED:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
