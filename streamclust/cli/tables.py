"""A model as text for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from streamclust.api import Model
from streamclust.jobs.ingest import IngestReport
from streamclust.wording import counted, printable

_MOST_CLUSTERS = 60
_LONGEST_CELL = 28


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = ()
) -> Table:
    """Columns are aligned right, but for those at the places `left`."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, heading in enumerate(headings):
        made.add_column(
            line(heading), justify="left" if place in left else "right", overflow="fold"
        )
    for row in rows:
        made.add_row(*map(line, row))
    return made


def line(text: str) -> Text:
    return Text(printable(text))


def number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e13 else f"{value:.{digits}g}"


def render_model(model: Model, width: int) -> Iterator[RenderableType]:
    counts = model.state.learned.counts
    skipped = f" ({counts.rows_skipped:,} skipped)" if counts.rows_skipped else ""
    yield line(
        f"{counted(len(model.ids), 'cluster')} by {model.options.method} from "
        f"{counted(counts.rows_used, 'row')}{skipped}, {counted(len(model.columns), 'column')} and "
        f"{model.summary.size:,} {'entry' if model.summary.size == 1 else 'entries'}. "
        f"Cost: {number(model.cost, 7)}{' (an estimate)' if model.cost_is_estimate else ''}."
    )
    yield line("")
    shown = np.sort(np.argsort(-model.weights, kind="stable")[:_MOST_CLUSTERS])
    columns = _leading_columns(model, shown)
    n_leading, room = len(columns), width - sum(map(_width, columns))
    chosen: dict[int, list[str]] = {}
    centers, names = model.centers, model.columns
    for place in _most_telling(model):
        column = [_shortened(names[place]), *_distinguishable(centers[shown, place])]
        if (room := room - _width(column)) < 0 and chosen:
            break
        chosen[place] = column
    columns += [chosen[place] for place in sorted(chosen)]
    headings, *rows = zip(*columns, strict=True)
    yield table(headings, rows, left=range(4, n_leading))

    hidden = []
    if len(shown) < len(model.ids):
        hidden.append(f"the {len(shown)} largest of {len(model.ids):,} clusters")
    if len(chosen) < len(names):
        hidden.append(f"the {len(chosen)} of {len(names):,} columns that separate them most")
    if hidden:
        yield line(f"\u2026 showing {' and '.join(hidden)}; --json has all.")
    if model.last_ingest is not None:
        yield from render_ingest(model.last_ingest)


def _leading_columns(model: Model, shown: np.ndarray) -> list[list[str]]:
    counts_rows = model.options.weight is None and model.options.half_life is None
    weights, total = model.weights[shown], model.weights.sum()
    columns = [
        ["cluster", *map(str, model.ids[shown])],
        ["rows" if counts_rows else "weight", *map(number, weights)],
        ["share", *(f"{weight / total:.1%}" for weight in weights)],
    ]
    if model.medoid_rows is not None:
        rows = model.medoid_rows[shown].tolist()
        kept = [model.state.medoid_values.get(row, {}) for row in rows]
        columns.append(["row", *map(str, rows)])
        for name in dict.fromkeys(name for values in kept for name in values):
            columns.append([name, *(_shortened(str(values.get(name, ""))) for values in kept)])
    return columns


def _most_telling(model: Model) -> list[int]:
    space, centers, shares = model.state.space, model.centers, model.weights / model.weights.sum()
    gaps = (centers - (shares[:, None] * centers).sum(axis=0)) * (
        1.0 if space.is_spherical else space.scale
    )
    return [
        int(place) for place in np.argsort(-(shares[:, None] * gaps**2).sum(axis=0), kind="stable")
    ]


def _distinguishable(values: np.ndarray) -> list[str]:
    """With enough digits to tell the values apart, also far from zero."""
    spread, size = float(np.ptp(values)), float(np.abs(values).max())
    extra = int(np.clip(np.log10(size / spread), 0, 11)) if spread else 0
    return [number(value, 4 + extra) for value in values]


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "\u2026"


def _width(column: Sequence[str]) -> int:
    return 2 + max(line(cell).cell_len for cell in column)


def render_ingest(report: IngestReport) -> Iterator[RenderableType]:
    yield line("")
    yield line(
        f"Added {counted(len(report.added), 'input')}; {len(report.skipped):,} counted before."
    )
    changes = {kind: ids for kind, ids in report.ids._asdict().items() if ids}
    yield line("Ids " + "; ".join(f"{kind}: {_some(ids)}" for kind, ids in changes.items()) + ".")
    if (novelty := report.novelty) is None:
        return
    yield line(
        f"{novelty.share:.1%} of the new rows ({novelty.rows_far:,}) "
        "are far from anything seen before."
    )
    rows = [
        (
            number(event.weight),
            str(event.example_row),
            str(event.nearest_cluster),
            ", ".join(
                f"{c.column} {number(c.value)} (typical {number(c.typical)})" for c in event.columns
            ),
        )
        for event in novelty.events
    ]
    if rows:
        yield line("")
        yield table(["weight", "example row", "nearest cluster", "set apart by"], rows, left=[3])


def render_ledger(model: Model) -> Iterator[RenderableType]:
    records = model.ledger
    yield line("")
    yield table(
        ["input", "rows"], [(r.name, f"{r.rows:,}") for r in records[-_MOST_CLUSTERS:]], left=[0]
    )
    if len(records) > _MOST_CLUSTERS:
        yield line(
            f"\u2026 showing the last {_MOST_CLUSTERS} of {len(records):,} inputs; --json has all."
        )


def _some(ids: Sequence[int]) -> str:
    return ", ".join(map(str, ids[:20])) + (f" and {len(ids) - 20:,} more" if len(ids) > 20 else "")
