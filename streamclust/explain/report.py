"""A model as one HTML file that needs nothing else, and as a notebook's output.

The file is for a reader who did not fit the model. So it says "segment" for a cluster, begins with
what was found, and ends with how.
"""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from streamclust.arrays import Ints
from streamclust.core.passes import Together
from streamclust.explain import background, tables
from streamclust.explain.cards import card
from streamclust.explain.comparison import N_EXAMPLES, Comparison
from streamclust.explain.describe import ProfilePass
from streamclust.explain.markup import element, key
from streamclust.explain.outliers import OutlierPass, Outliers
from streamclust.explain.page import bullets, document, fragment, pictures, remark, section, table
from streamclust.explain.pictures.gallery import Gallery
from streamclust.explain.pictures.svg import small_map
from streamclust.explain.score_table import score_grid, verdict
from streamclust.explain.scoring import model_scores
from streamclust.io.labels import check_labels
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.messages.notation import shortened, showing
from streamclust.messages.wording import counted
from streamclust.methods.registry import method_named
from streamclust.model.assign import run_labelled
from streamclust.model.overview import headline
from streamclust.model.state import State
from streamclust.options import Options

_OUTLIERS = 10
_MOST_CARDS, _MOST_LISTED = 60, 2000  # clusters
_FEW = 12  # clusters. With more, each card and each small map is smaller.
_CARD_COLUMNS, _SHORT_CARD_COLUMNS = 6, 3


def report(
    state: State,
    source: Source | None,
    keep: Sequence[str],
    axes: Sequence[str],
    options: Options,
    title: str | None,
) -> str:
    """With a `source`, one scan makes the figures exact, and adds rules and outliers."""
    gallery = Gallery(state, axes)
    outliers, counts, condition = None, state.counts, state.options.where
    if source is not None:
        check_labels(None, source, keep)
        job = Together(
            ProfilePass(state, source.schema, keep, N_EXAMPLES), OutlierPass(state, _OUTLIERS, keep)
        )
        (gallery.described, rows), counts = run_labelled(state, source, options, "Describing", job)
        outliers, condition = Outliers(rows, counts), options.where
    changes = list(background.data_changes(state, counts, condition))
    return document(
        str(title or "") or background.default_title(state),
        element("p", background.lead(state, gallery.described), class_="lead"),
        *_notice(changes, len(state.warnings)),
        *_findings(state, gallery, outliers),
        section("How the segments were found", *_method(state, gallery)),
        *_warnings(state, changes),
    )


def notebook_display(state: State) -> str:
    gallery = Gallery(state)
    keys = dict(zip(gallery.legend.ids, gallery.legend.colours, strict=True))
    return fragment(
        element("p", headline(state)),
        *(element("p", str(warning), class_="warning") for warning in state.warnings),
        pictures(gallery.charts("map")),
        table(gallery.described.grid(), keys),
    )


def _notice(changes: list[str], n_warnings: int) -> Iterator[Element]:
    """The warnings come last, but nobody should quote a figure without knowing of them."""
    warnings = counted(n_warnings, "further warning" if changes else "warning")
    link = element("a", f"This report ends with {warnings}.", href="#warnings")
    if changes or n_warnings:
        yield element("p", " ".join([*changes, ""]), *[link][:n_warnings], class_="warning")


def _findings(state: State, gallery: Gallery, outliers: Outliers | None) -> Iterator[Element]:
    described, legend = gallery.described, gallery.legend
    comparison = Comparison(state, described)
    by_size = np.argsort(-described.weights, kind="stable")
    shown, others = by_size[:_MOST_CARDS], by_size[_MOST_CARDS:_MOST_LISTED]
    yield tables.overview(described, legend, shown, has_cards=True)
    if len(others):
        yield remark(f"These are the {len(shown)} largest. The others are listed after the cards.")
    if len(shown):
        n_columns = _CARD_COLUMNS if len(shown) <= _FEW else _SHORT_CARD_COLUMNS
        cards = (card(comparison, legend, cluster, n_columns) for cluster in shown)
        yield section("The segments, largest first", _how_to_read(comparison), *cards)
    if len(others):
        text = element("p", f"These {len(others):,} have no card. The largest come first.")
        listed = section(
            "The smaller segments", text, tables.overview(described, legend, others, False)
        )
        if len(by_size) > _MOST_LISTED:
            listed.append(remark(showing(f"{_MOST_LISTED:,} of {len(by_size):,} segments")))
        yield listed
    yield section("Map", pictures(gallery.charts("map")), *_small_maps(gallery, shown))
    if len(filled := shown[described.weights[shown] > 0]):
        text = element("p", "The typical value of each column in each segment.")
        yield section("Side by side", text, tables.side_by_side(comparison, legend, filled))
    if outliers is not None and outliers.rows:
        text = element(
            "p",
            f"These are the strangest of {counted(outliers.counts.rows_used, 'row')}, measured "
            "against their own segments. They may be errors in the data, or cases worth a look.",
        )
        yield section("Unusual rows", text, tables.unusual_rows(outliers, comparison, legend))


def _how_to_read(comparison: Comparison) -> Element:
    described = comparison.described
    made = element(
        "p",
        element("span", class_="sample"),
        " Filled bars show the segment, and ",
        element("span", class_="sample all"),
        " the black line shows everyone, which is all segments together. A typical number is the "
        "median: half of the rows lie below it.",
        class_="remark",
    )
    if described.rows_described is None:
        made.append(
            element("span", " This report was made from the model alone, so it has no rules.")
        )
    return made


def _small_maps(gallery: Gallery, shown: Ints) -> Iterator[Element]:
    if len(shown) < 2:
        return
    legend = gallery.legend
    tiles = [
        element(
            "figure",
            small_map(gallery.map.alone(own), None if turn else gallery.map.everyone()),
            key(legend.ids[own], legend.colours[own]),
            " " + shortened(legend.names[own], 60),
        )
        for turn, own in enumerate(shown)
    ]
    yield element("h3", "Each segment by itself")
    yield element("div", *tiles, class_="tiles few" if len(shown) <= _FEW else "tiles")
    yield remark("The same map, with everyone in grey. The line surrounds the densest half.")


def _method(state: State, gallery: Gallery) -> Iterator[Element]:
    yield bullets(background.method_in_words(state, gallery.described))
    yield element("h3", "For the analyst")
    yield element("p", f"The commands call a segment a cluster. {headline(state)}")
    yield bullets(map(str, state.notes))
    yield table(background.option_grid(state))
    yield from _scores(state, gallery)
    for kind in ("dendrogram", "reachability"):
        if gallery.has(kind):
            yield element("h3", kind.capitalize())
            yield pictures(gallery.charts(kind))


def _scores(state: State, gallery: Gallery) -> Iterator[Element]:
    if (choice := state.choice) is not None:
        yield element("h3", "Choosing k, the number of segments")
        yield element("p", verdict(choice, state.summary.weights.sum()))
        yield element("div", *(pictures([own]) for own in gallery.charts("scores")), class_="pairs")
        yield table(score_grid(choice.scores, choice.picked, most=len(choice.scores)))
        return
    if method_named(state.options.method).finds_k:
        hint = "These scores favour round clusters, so other shapes can be good and score low."
    else:
        hint = str(Message("To compare with other numbers of clusters, recluster with {-k:auto}."))
    yield element("h3", "Scores")
    yield table(score_grid([model_scores(state)]))
    yield remark(hint)


def _warnings(state: State, changes: list[str]) -> Iterator[Element]:
    if texts := [*changes, *map(str, state.warnings)]:
        made = section("Warnings", *(element("p", text, class_="warning") for text in texts))
        made.set("id", "warnings")
        yield made
