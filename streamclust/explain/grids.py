"""A description's profiles and examples as tables of text, for the terminal and the report."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.explain.description import Description, Example, Profile
from streamclust.explain.rules import Rules
from streamclust.explain.tally import Common
from streamclust.explain.variables import Variable
from streamclust.messages.notation import (
    Grid,
    as_many_as_fit,
    common_form,
    share,
    shortened,
    showing,
    value_text,
)
from streamclust.messages.wording import counted

_MOST_COLUMNS = 12
_LONGEST_MODE = 20  # characters
_MEANS, _MODES = "mean \u00b1 standard deviation", "commonest value and its share"
_UNITS = {"days": " d", "hour": " h", "weekday": " d", "month": " mo"}  # of a time's spread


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


def quartile_grid(described: Description, shown: Ints, room: int) -> Grid | None:
    """Like `profile_grid`, for the numbers that have quartiles."""
    if (quartiles := described.quartiles) is None:
        return None
    order = described.most_separating(len(described.variables))
    known = [at for at in order if at < described.n_numeric and np.isfinite(quartiles[:, at]).any()]
    columns = (_quartile_column(described.variables[at], quartiles[shown, at]) for at in known)
    if not (fitting := as_many_as_fit(columns, room - len("cluster"))):
        return None
    remarks = []
    if len(fitting) < described.n_numeric:
        held = (
            "all" if len(known) == described.n_numeric else f"the {len(known)} that were measured"
        )
        what = f"the {len(fitting)} most separating of {described.n_numeric:,} numeric columns"
        remarks.append(showing(what, f"the JSON has {held}" if len(fitting) < len(known) else ""))
    ids = ["cluster", *map(str, described.ids[shown])]
    title = "Median (first to third quartile)"
    return Grid.of_columns([ids, *fitting], title=title, remarks=remarks)


def rule_grid(described: Description, rules: Rules, shown: Ints) -> Grid:
    ids = {-1, *described.ids[shown].tolist()}
    rows = [
        (str(rule.cluster), _rough(rule.coverage), _rough(rule.precision), rule.text)
        for rule in rules.rules
        if rule.cluster in ids
    ]
    how = "counted on all rows" if rules.is_exact else "estimated on held-out rows"
    remarks = [
        f"Fidelity, {how}: {share(rules.fidelity)} get the model's label from "
        f"{counted(len(rules.rules), 'rule')}.",
        "A rule covers a share of its cluster, and is right for a share of the rows that meet it.",
    ]
    if rules.n_left_out:
        remarks.append(f"Only the {len(rules.ids) - rules.n_left_out} largest clusters get rules.")
    if rules.n_columns < len(described.variables):
        remarks.append(f"Rules draw on the {rules.n_columns} most telling columns.")
    return Grid(["cluster", "covers", "right", "rule"], rows, [3], "Rules", remarks)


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
        rows = counted(described.rows_described, "row")
        but = "" if described.quartiles is None else " Quartiles are within 1% in rank."
        return f"These figures are exact for the {rows} given.{but}"
    if described.is_exact:
        return "These figures are exact: the summary holds every distinct row."
    return "These figures come from the summary. Give the data too, for exact ones and rules."


def _profile_column(profile: Profile, shown: Ints) -> list[str]:
    means = profile.means[shown]
    if profile.modes:
        modes = (shortened(profile.modes[cluster], _LONGEST_MODE) for cluster in shown)
        cells = [f"{mode} {part:4.0%}" for mode, part in zip(modes, means, strict=True)]
    else:
        transform, spreads = profile.variable.transform, profile.spreads[shown]
        texts = [profile.variable.text(mean) for mean in means]
        unit = _UNITS[transform.kind] if transform and any(texts) else ""
        form = ",.1f" if unit else common_form(means[np.isfinite(means)], 3)
        widest = max((len(format(spread, form)) for spread in spreads), default=0)
        cells = [
            f"{text or format(mean, form)} \u00b1 {format(spread, form):>{widest}}{unit}"
            for text, mean, spread in zip(texts, means, spreads, strict=True)
        ]
    cells = ["-" if np.isnan(mean) else cell for mean, cell in zip(means, cells, strict=True)]
    return [shortened(profile.name), *cells, f"{profile.separation:.0%}"]


def _quartile_column(variable: Variable, quartiles: Floats) -> list[str]:
    form = common_form(quartiles[np.isfinite(quartiles)], 3)
    texts = [[variable.text(value) or format(value, form) for value in own] for own in quartiles]
    ranges = [f"({low} to {high})" for low, _, high in texts]
    widest = max(map(len, ranges))
    cells = (
        "-" if np.isnan(own[0]) else f"{text[1]} {range_:>{widest}}"
        for own, text, range_ in zip(quartiles, texts, ranges, strict=True)
    )
    return [shortened(variable.name), *cells]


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
