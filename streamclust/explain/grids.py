"""A description's profiles and examples as tables of text, for the terminal and the report."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamclust.arrays import Ints
from streamclust.explain.description import Description, Example, Profile
from streamclust.explain.tally import Common
from streamclust.messages.notation import (
    Grid,
    as_many_as_fit,
    common_form,
    shortened,
    showing,
    value_text,
)
from streamclust.messages.wording import counted

_MOST_COLUMNS = 12
_LONGEST_MODE = 20  # characters
_MEANS, _MODES = "mean \u00b1 standard deviation", "commonest value and its share"


def profile_grid(described: Description, shown: Ints, room: int) -> Grid:
    """The profiles of as many of the most separating columns as fit in `room` characters."""
    ids = ["cluster", *map(str, described.ids[shown]), "separation"]
    profiles = described.profiles(_MOST_COLUMNS)
    columns = (_profile_column(profile, shown) for profile in profiles)
    fitting = as_many_as_fit(columns, room - len("separation"))
    remarks = ["Separation is the share of a column's variance that lies between the clusters."]
    if len(fitting) < (width := len(described.variables)):
        remarks.append(showing(f"the {len(fitting)} most separating of {width:,} columns"))
    kinds = {_MODES if profile.modes else _MEANS for profile in profiles[: len(fitting)]}
    title = ", or ".join(sorted(kinds, reverse=True)).capitalize()
    return Grid.of_columns([ids, *fitting], title=title, remarks=remarks)


def data_grids(described: Description, shown: Ints) -> Iterator[Grid]:
    """What only the data can tell: example rows, and the commonest values of kept columns."""
    if described.examples is not None and any(described.examples):
        yield _example_grid(described.ids, described.examples, shown)
    commonest = {name: lists for name, lists in (described.commonest or {}).items() if any(lists)}
    if commonest:
        yield _commonest_grid(described, commonest, shown)


def basis(described: Description) -> str:
    """Where the figures come from."""
    if described.rows_described is not None:
        return f"These figures are exact for the {counted(described.rows_described, 'row')} given."
    if described.is_exact:
        return "These figures are exact: the summary holds every distinct row."
    return "These figures come from the summary. Give the data too, for exact ones and examples."


def _profile_column(profile: Profile, shown: Ints) -> list[str]:
    means = profile.means[shown]
    if profile.modes:
        modes = (shortened(profile.modes[cluster], _LONGEST_MODE) for cluster in shown)
        cells = [f"{mode} {part:4.0%}" for mode, part in zip(modes, means, strict=True)]
    else:
        form = common_form(means[np.isfinite(means)], 3)
        spreads = [format(spread, form) for spread in profile.spreads[shown]]
        widest = max(map(len, spreads), default=0)
        pairs = zip(means, spreads, strict=True)
        cells = [f"{mean:{form}} \u00b1 {spread:>{widest}}" for mean, spread in pairs]
    cells = ["-" if np.isnan(mean) else cell for mean, cell in zip(means, cells, strict=True)]
    return [shortened(profile.name), *cells, f"{profile.separation:.0%}"]


def _example_grid(ids: Ints, examples: Sequence[Sequence[Example]], shown: Ints) -> Grid:
    kept = list(next(own for own in examples if own)[0].keep)
    rows = [
        (
            str(ids[cluster]),
            ", ".join(str(example.row) for example in own),
            *(", ".join(value_text(example.keep.get(name)) for example in own) for name in kept),
        )
        for cluster in shown
        if (own := examples[cluster])
    ]
    headings = ["cluster", "row", *kept]
    return Grid(headings, rows, range(1, len(headings)), "Rows nearest the centre")


def _commonest_grid(
    described: Description, commonest: Mapping[str, list[list[Common]]], shown: Ints
) -> Grid:
    def listed(own: list[Common]) -> str:
        return ", ".join(f"{value_text(common.value)} ({_rough(common.share)})" for common in own)

    columns = [["cluster", *map(str, described.ids[shown])]]
    for name, by_cluster in commonest.items():
        columns.append([name, *(listed(by_cluster[cluster]) for cluster in shown)])
    remarks = [
        f"{name} has too many values to count exactly; its shares may be a little low."
        for name in described.undercounted
        if name in commonest
    ]
    left = range(1, len(columns))
    return Grid.of_columns(columns, left=left, title="Commonest values", remarks=remarks)


def _rough(part: float) -> str:
    return "<1%" if part < 0.005 else f"{part:.0%}"
