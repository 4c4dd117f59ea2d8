"""A model as text for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from streamclust.api import Model
from streamclust.categories import spelled
from streamclust.jobs.ingest import IngestReport
from streamclust.model.overview import headline, weight_name
from streamclust.notation import Grid, column_of, number, share, shortened
from streamclust.wording import counted, printable

_MOST_CLUSTERS = 60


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


def render_grid(grid: Grid) -> Iterator[RenderableType]:
    yield line("")
    yield Text(printable(grid.title), "bold")
    yield table(grid.headings, grid.rows, grid.left)
    yield from map(line, grid.remarks)


def render_model(model: Model, width: int) -> Iterator[RenderableType]:
    yield line(headline(model.state))
    if model.last_ingest is None or model.last_ingest.novelty is None:  # or else it is old news
        yield from render_choice(model)
    yield from render_centers(model, width)
    if model.id_changes is not None:
        changes = {kind: ids for kind, ids in model.id_changes._asdict().items() if ids}
        yield line("")
        yield line(
            "Ids " + "; ".join(f"{kind}: {_some(ids)}" for kind, ids in changes.items()) + "."
        )
    if model.last_ingest is not None:
        yield from render_ingest(model.last_ingest)


def render_choice(model: Model) -> Iterator[RenderableType]:
    if (choice := model.k_choice) is not None:
        from streamclust.explain.grids import score_grid, verdict

        yield from render_grid(score_grid(choice.scores, choice.picked))
        yield line(verdict(choice, model.summary.weights.sum()))


def render_centers(
    model: Model, width: int, shown: np.ndarray | None = None
) -> Iterator[RenderableType]:
    yield line("")
    which = f"the {_MOST_CLUSTERS} largest" if shown is None else len(shown)
    if shown is None:
        shown = np.sort(np.argsort(-model.weights, kind="stable")[:_MOST_CLUSTERS])
    columns = _leading_columns(model, shown)
    n_leading, room = len(columns), width - sum(map(_width, columns))
    chosen: dict[int, list[str]] = {}
    centers, names = model.centers, model.columns
    n_numeric = model.state.layout.numeric.width
    for place in _most_telling(model):
        values = centers[shown, place]
        texts = column_of(values) if place < n_numeric else map(shortened, map(spelled, values))
        column = [shortened(names[place]), *texts]
        if (room := room - _width(column)) < 0 and chosen:
            break
        chosen[place] = column
    columns += [chosen[place] for place in sorted(chosen)]
    headings, *rows = zip(*columns, strict=True)
    if noise := model.noise_weight:
        cells = ("-1", number(noise), share(noise / model.summary.weights.sum()), "noise")
        rows.append(cells + ("",) * (len(headings) - len(cells)))
    yield table(headings, rows, left=range(4, n_leading))

    hidden = []
    if len(shown) < len(model.ids):
        hidden.append(f"{which} of {len(model.ids):,} clusters")
    if len(chosen) < len(names):
        hidden.append(f"the {len(chosen)} of {len(names):,} columns that separate them most")
    if hidden:
        yield line(f"\u2026 showing {' and '.join(hidden)}; --json has all.")


def _leading_columns(model: Model, shown: np.ndarray) -> list[list[str]]:
    weights, total = model.weights[shown], model.summary.weights.sum()
    columns = [
        ["cluster", *map(str, model.ids[shown])],
        [weight_name(model.state), *map(number, weights)],
        ["share", *(share(weight / total) for weight in weights)],
    ]
    if model.medoid_rows is not None:
        rows = model.medoid_rows[shown].tolist()
        kept = [model.state.medoid_values.get(row, {}) for row in rows]
        columns.append(["row", *map(str, rows)])
        for name in dict.fromkeys(name for values in kept for name in values):
            columns.append([name, *(shortened(str(values.get(name, ""))) for values in kept)])
    return columns


def _most_telling(model: Model) -> list[int]:
    space, shares = model.state.space, model.weights / model.weights.sum()
    centers = space.in_own_units(model.state.clustering.centers)
    gaps = (centers - (shares[:, None] * centers).sum(axis=0)) * (
        1.0 if space.is_spherical else space.scale
    )
    between = (shares[:, None] * gaps**2).sum(axis=0)
    if space.categories is not None:
        between = np.bincount(space.categories.owners, between)
    return [int(place) for place in np.argsort(-between, kind="stable")]


def _width(column: Sequence[str]) -> int:
    return 2 + max(line(cell).cell_len for cell in column)


def render_ingest(report: IngestReport) -> Iterator[RenderableType]:
    yield line(
        f"Added {counted(len(report.added), 'input')}; {len(report.skipped):,} counted before."
    )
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
