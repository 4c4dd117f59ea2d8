"""A model as lines and tables of text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from streamclust.api import Model
from streamclust.arrays import Ints
from streamclust.cli.screens import Parts
from streamclust.core.categories import spelled
from streamclust.io.layout import Layout
from streamclust.messages.notation import (
    Grid,
    as_many_as_fit,
    column_of,
    number,
    room_for,
    share,
    shortened,
    showing,
)
from streamclust.messages.wording import counted
from streamclust.model.overview import headline, weight_name

if TYPE_CHECKING:
    from streamclust.model.ingest import IngestReport

_MOST_ROWS = 60  # of a table
_MOST_IDS = 20  # in a sentence
_JSON_HAS_ALL = "--json has all"


def model_parts(model: Model, width: int) -> Parts:
    yield headline(model.state)
    has_grown = model.last_ingest is not None and model.last_ingest.novelty is not None
    if not has_grown:  # or else the choice of k is old news
        yield from choice_parts(model)
    yield center_grid(model, width)
    if model.id_changes is not None:
        changes = model.id_changes._asdict().items()
        yield ""
        yield "Ids " + "; ".join(f"{kind}: {_some(ids)}" for kind, ids in changes if ids) + "."
    if model.last_ingest is not None:
        yield from _ingest_parts(model.last_ingest, model.state.layout)


def choice_parts(model: Model) -> Parts:
    if (choice := model.k_choice) is not None:
        from streamclust.explain.score_table import score_grid, verdict

        yield score_grid(choice.scores, choice.picked)
        yield verdict(choice, model.summary.weights.sum())


def center_grid(model: Model, width: int) -> Grid:
    """The largest clusters' centres, in the columns that fit `width`."""
    shown = np.sort(np.argsort(-model.weights, kind="stable")[:_MOST_ROWS])
    centers = model.centers[shown]
    names, numbers = model.columns, model.state.layout.numeric.features

    def center_column(column: int) -> list[str]:
        if column < len(numbers):
            texts = [numbers[column].text(value) or "" for value in centers[:, column]]
            return [
                shortened(names[column]),
                *(texts if all(texts) else column_of(centers[:, column])),
            ]
        return [shortened(names[column]), *map(shortened, map(spelled, centers[:, column]))]

    sizes = _size_columns(model, shown)
    kept = _name_columns(model, shown) + _kept_columns(model, shown)
    order = _most_telling(model)
    fitting = as_many_as_fit(map(center_column, order), width - sum(map(room_for, sizes + kept)))
    in_own_order = [column for _, column in sorted(zip(order, fitting, strict=False))]
    grid = Grid.of_columns(sizes + kept + in_own_order)

    rows = list(grid.rows)
    if noise := model.noise_weight:
        cells = ["-1", number(noise), share(noise / model.state.weight), "noise"]
        rows.append(cells + [""] * (len(grid.headings) - len(cells)))
    cuts = []
    if len(shown) < len(model.ids):
        cuts.append(f"the {_MOST_ROWS} largest of {len(model.ids):,} clusters")
    if len(fitting) < len(names):
        cuts.append(f"the {len(fitting)} of {len(names):,} columns that separate them most")
    remarks = [showing(" and ".join(cuts), _JSON_HAS_ALL)] if cuts else []
    return Grid(grid.headings, rows, range(len(sizes), len(sizes + kept)), remarks=remarks)


def ledger_grid(model: Model) -> Grid:
    records = model.ledger
    rows = [(record.name, f"{record.rows:,}") for record in records[-_MOST_ROWS:]]
    remarks = []
    if len(rows) < len(records):
        remarks.append(showing(f"the last {len(rows)} of {len(records):,} inputs", _JSON_HAS_ALL))
    return Grid(["input", "rows"], rows, left=[0], remarks=remarks)


def _size_columns(model: Model, shown: Ints) -> list[list[str]]:
    """Each cluster's id and size, and its medoid's row."""
    weights = model.weights[shown]
    columns = [
        ["cluster", *map(str, model.ids[shown])],
        [weight_name(model.state), *map(number, weights)],
        ["share", *map(share, weights / model.state.weight)],
    ]
    if model.medoid_rows is not None:
        columns.append(["row", *map(str, model.medoid_rows[shown])])
    return columns


def _name_columns(model: Model, shown: Ints) -> list[list[str]]:
    names = model.names
    return [["name", *(shortened(names[at] or "", 40) for at in shown)]] if any(names) else []


def _kept_columns(model: Model, shown: Ints) -> list[list[str]]:
    """The medoids' values in the `--keep` columns."""
    if model.medoid_rows is None:
        return []
    kept = [model.state.medoid_values.get(row, {}) for row in model.medoid_rows[shown].tolist()]
    names = dict.fromkeys(name for values in kept for name in values)
    return [[name, *(shortened(str(values.get(name, ""))) for values in kept)] for name in names]


def _most_telling(model: Model) -> list[int]:
    """The columns' indices, by falling variance between the centres."""
    space = model.state.space
    shares = model.weights[:, None] / model.weights.sum()
    centers = model.state.clustering.centers
    centers = space.in_own_units(centers) if space.is_spherical else centers * space.scale
    between = (shares * (centers - (shares * centers).sum(axis=0)) ** 2).sum(axis=0)
    if space.categories is not None:
        between = np.bincount(space.categories.owners, between)
    between = np.bincount(space.own_columns[: len(between)], between)
    return [int(column) for column in np.argsort(-between, kind="stable")]


def _ingest_parts(report: "IngestReport", layout: Layout) -> Parts:
    features = {feature.name: feature for feature in layout.features if feature.transform}

    def shown(column: str, value: float) -> str:
        return (column in features and features[column].text(value)) or number(value)

    yield f"Added {counted(len(report.added), 'input')}; {len(report.skipped):,} counted before."
    if (novelty := report.novelty) is None:
        return
    yield (
        f"{novelty.share:.1%} of the new rows ({novelty.rows_far:,}) "
        "are far from anything seen before."
    )
    rows = [
        (
            number(event.weight),
            str(event.example_row),
            str(event.nearest_cluster),
            ", ".join(
                f"{c.column} {shown(c.column, c.value)} (typical {shown(c.column, c.typical)})"
                for c in event.columns
            ),
        )
        for event in novelty.events
    ]
    if rows:
        yield Grid(["weight", "example row", "nearest cluster", "set apart by"], rows, left=[3])


def _some(ids: Sequence[int]) -> str:
    listed = ", ".join(map(str, ids[:_MOST_IDS]))
    return listed if len(ids) <= _MOST_IDS else f"{listed} and {len(ids) - _MOST_IDS:,} more"
