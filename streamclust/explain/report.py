"""A model as one HTML file that needs nothing else, and as a notebook's output."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from xml.etree.ElementTree import Element

import numpy as np

from streamclust.core.passes import Together
from streamclust.explain import grids
from streamclust.explain.describe import ProfilePass
from streamclust.explain.markup import element
from streamclust.explain.outliers import OutlierPass, Outliers
from streamclust.explain.page import document, fragment, pictures, remark, section, table
from streamclust.explain.pictures.gallery import Gallery
from streamclust.explain.score_table import score_grid, verdict
from streamclust.explain.scoring import model_scores
from streamclust.io.labels import check_labels
from streamclust.io.source import Source
from streamclust.messages.message import Message, Option
from streamclust.messages.notation import Grid, shortened, showing
from streamclust.messages.wording import counted, listing
from streamclust.methods.registry import method_named
from streamclust.model.assign import run_labelled
from streamclust.model.overview import headline
from streamclust.model.state import State
from streamclust.model.stored_options import as_typed
from streamclust.options import STORED_OPTIONS, Options

_EXAMPLES, _OUTLIERS = 3, 10
_ALWAYS_SHOWN = ("method", "metric", "scale", "missing")  # of the options
_MOST_OPEN, _PREVIEW = 26, 9  # lines of a table
_MOST_CLUSTERS, _MOST_INPUTS = 2000, 20


def report(
    state: State, source: Source | None, keep: Sequence[str], axes: Sequence[str], options: Options
) -> str:
    """With a `source`, one scan makes the figures exact, and adds examples and outliers."""
    gallery = Gallery(state, axes)
    outliers = None
    if source is not None:
        check_labels(None, source, keep)
        job = Together(
            ProfilePass(state, source.schema, keep, _EXAMPLES), OutlierPass(state, _OUTLIERS, keep)
        )
        (gallery.described, rows), counts = run_labelled(state, source, options, "Describing", job)
        outliers = Outliers(rows, counts)
    return document(_title(state), *_opening(state), *_sections(state, gallery, outliers))


def notebook_display(state: State) -> str:
    gallery = Gallery(state)
    clusters = table(gallery.described.grid(), _legend(state, gallery))
    return fragment(*_opening(state), pictures(gallery.charts("map")), clusters)


def _title(state: State) -> str:
    if not (records := state.learned.ledger):
        return "Clusters"
    more = f" and {counted(len(records) - 1, 'other input')}" if len(records) > 1 else ""
    return f"Clusters of {shortened(PurePath(records[0].name).name, 60)}{more}"


def _opening(state: State) -> Iterator[Element]:
    yield element("p", headline(state))
    for warning in state.warnings:
        yield element("p", str(warning), class_="warning")


def _sections(state: State, gallery: Gallery, outliers: Outliers | None) -> Iterator[Element]:
    described = gallery.described
    keys = _legend(state, gallery)
    shown = described.largest(_MOST_CLUSTERS)
    yield section("Map", pictures(gallery.charts("map")))
    listed = described.grid(shown)
    yield section(listed.title, _folded(listed, keys), remark(grids.basis(described)))
    if described.weights.any():
        yield section("Profiles", pictures(gallery.charts("profiles")))
    for grid in grids.data_grids(described, shown):
        yield section(grid.title, _folded(grid, keys))
    if outliers is not None and outliers.rows:
        grid = outliers.grid()
        yield section(grid.title, table(grid))
    yield _score_section(state, gallery)
    for kind in ("dendrogram", "reachability"):
        if gallery.has(kind):
            yield section(kind.capitalize(), pictures(gallery.charts(kind)))
    notes = element("ul", *(element("li", str(note)) for note in state.notes))
    yield section("Choices of the fit", notes, table(_option_grid(state)))


def _score_section(state: State, gallery: Gallery) -> Element:
    if (choice := state.choice) is not None:
        n_below = sum(scores.k < choice.picked for scores in choice.scores)
        grid = score_grid(choice.scores, choice.picked, most=len(choice.scores))
        return section(
            "Choosing k",
            element("p", verdict(choice, state.summary.weights.sum())),
            pictures(gallery.charts("scores")),
            _folded(grid, first=n_below - _PREVIEW // 2),
        )
    if method_named(state.options.method).finds_k:
        hint = "These scores favour round clusters, so other shapes can be good and score low."
    else:
        hint = str(Message("To compare with other numbers of clusters, recluster with {-k:auto}."))
    return section("Scores", table(score_grid([model_scores(state)])), remark(hint))


def _folded(grid: Grid, keys: dict[str, str] | None = None, first: int = 0) -> Element:
    """Of a long table only a few lines show at first, so that it does not bury what follows."""
    if len(grid.rows) <= _MOST_OPEN:
        return table(grid, keys)
    first = max(0, min(first, len(grid.rows) - _PREVIEW))
    preview = table(grid._replace(rows=grid.rows[first : first + _PREVIEW], remarks=()), keys)
    caption = element("summary", f"Show all {len(grid.rows):,} lines")
    return element("div", element("details", caption, table(grid, keys)), preview)


def _legend(state: State, gallery: Gallery) -> dict[str, str]:
    """Each cluster's colour, by its id as a table shows it."""
    return dict(zip(map(str, np.append(state.identified.ids, -1)), gallery.colours, strict=True))


def _option_grid(state: State) -> Grid:
    defaults = Options()
    rows = [("columns", listing(state.layout.columns, 30))]
    for name, value in state.options.values_of(STORED_OPTIONS).items():
        if name != "columns" and (name in _ALWAYS_SHOWN or value != getattr(defaults, name)):
            text = as_typed(value).replace(",", ", ") if isinstance(value, tuple) else str(value)
            rows.append((str(Message.of([Option(name)])), shortened(text, 300)))
    records = state.learned.ledger
    for record in records[-_MOST_INPUTS:]:
        rows.append(("input", f"{PurePath(record.name).name} ({counted(record.rows, 'row')})"))
    remarks = []
    if len(records) > _MOST_INPUTS:
        remarks.append(showing(f"the last {_MOST_INPUTS} of {len(records):,} inputs"))
    return Grid(["setting", "value"], rows, left=[0, 1], remarks=remarks)
