"""A card for each cluster: its name, size, rule, typical rows and distributions."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from streamclust.core.categories import spelled
from streamclust.explain.comparison import Comparison
from streamclust.explain.description import Description
from streamclust.explain.markup import element, key
from streamclust.explain.page import bar, remark, table
from streamclust.explain.pictures.chart import Legend
from streamclust.explain.pictures.histograms import histogram
from streamclust.explain.rule_words import in_words
from streamclust.messages.notation import Grid, number, share, shortened, value_text
from streamclust.messages.wording import counted

_MOST_VALUES = 3  # of a categorical column
_COMMON = 0.01  # the least share of a kept value that is worth naming
_MOST_KEPT = 4  # columns, so that a card fits across a sheet of paper
# A further rule is shown if it finds this share of the cluster, and keeps the whole so short.
_WORTH_READING, _MOST_CONDITIONS = 0.05, 10


def card(comparison: Comparison, legend: Legend, cluster: int, n_columns: int) -> Element:
    described = comparison.described
    colour, weight = legend.colours[cluster], described.weights[cluster]
    size = (
        counted(round(weight), "row")
        if described.weight_name == "rows"
        else f"a weight of {number(weight)}"
    )
    heading = element(
        "header",
        element("h3", key(legend.ids[cluster], colour), " ", legend.title(cluster)),
        element("p", element("b", share(described.shares[cluster])), f" of all, {size}"),
    )
    made = element(
        "article",
        heading,
        class_="card",
        id=anchor(legend, cluster),
        style=f"border-top-color:{colour}",
    )
    if not weight:
        made.append(remark("None of the rows described is in this segment."))
        return made
    indices = comparison.most_telling(cluster, n_columns)
    plots = (
        (_values if described.variables[index].values else _numbers)(
            comparison, cluster, index, colour
        )
        for index in indices
    )
    made.extend(_in_brief(described.traits[cluster], legend.names[cluster]))
    made.extend(_rule(described, cluster))
    made.append(element("div", *plots, class_="plots"))
    made.extend([*_typical_rows(comparison, cluster, indices), *_kept_values(described, cluster)])
    return made


def anchor(legend: Legend, cluster: int) -> str:
    return f"segment-{legend.ids[cluster]}"


def _in_brief(traits: list[str], name: str) -> Iterator[Element]:
    if not traits:
        yield element("p", "No single column sets it far apart from the other segments.")
    elif not name.startswith(
        tuple(own.split()[0] for own in traits)
    ):  # or else the name was made from them
        yield element("p", f"Set apart by {', '.join(shortened(own, 80) for own in traits)}.")


def _numbers(comparison: Comparison, cluster: int, index: int, colour: str) -> Element:
    found = comparison.histograms[index]
    units = found.units
    low, middle, high = map(units.text, found.quartiles[cluster])
    spread = f"half of its rows: {low} to {high}" if low != high else f"half or more are {middle}"
    position = units.positions(found.quartiles[cluster, 1])[0]
    if not found.edges[0] <= position <= found.edges[-1]:
        spread += ", beyond the axis"
    return element(
        "figure",
        _heading(comparison.described.variables[index].name, units.note),
        element(
            "p",
            "typically ",
            element("b", middle),
            element("span", f" (everyone: {units.text(found.overall_median)})"),
        ),
        *histogram(units, found.edges, found.shares[cluster], found.shares[-1], colour),
        element("p", spread, class_="spread"),
    )


def _values(comparison: Comparison, cluster: int, index: int, colour: str) -> Element:
    variable, shares = comparison.described.variables[index], comparison.value_shares(index)
    own, everyone = shares[cluster], shares[-1]
    # Its commonest values, or one that it strikingly lacks.
    telling = np.argsort(-np.maximum(own, everyone - own), kind="stable")[:_MOST_VALUES]
    lines = [
        _share_line(spelled(variable.values[at]), own[at], everyone[at], colour)
        for at in sorted(telling, key=lambda at: -own[at])
        if max(own[at], everyone[at]) > 1e-9
    ]
    return element("figure", _heading(variable.name, ""), *lines)


def _kept_values(described: Description, cluster: int) -> Iterator[Element]:
    lines = []
    for name, by_cluster in list((described.commonest or {}).items())[:_MOST_KEPT]:
        if commonest := [own for own in by_cluster[cluster] if own.share >= _COMMON]:
            least = "at least " * (name in described.undercounted)
            texts = (f"{value_text(own.value)} ({least}{rough(own.share)})" for own in commonest)
            lines.append(
                element("p", "Commonest ", element("b", shortened(name)), f": {', '.join(texts)}")
            )
    if lines:
        yield element("div", *lines, class_="kept")


def _heading(name: str, note: str) -> Element:
    return element("h4", shortened(name, 60), *([element("span", f" {note}")] if note else []))


def _share_line(value: str, own: float, everyone: float, colour: str) -> Element:
    beside = element("span", f" (everyone: {rough(everyone)})")
    text = element("p", f"{shortened(value, 40)} ", element("b", rough(own)), beside)
    return element("div", text, bar(own, colour, everyone))


def rough(part: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 1e-9 < part < 0.005:
        return "<1%"
    return ">99%" if 0.995 < part < 1 - 1e-9 else f"{part:z.0%}"


def _rule(described: Description, cluster: int) -> Iterator[Element]:
    if described.rules is None:
        return
    own = [rule for rule in described.rules.rules if rule.cluster == described.ids[cluster]]
    if not own:
        yield remark("No short rule picks out this segment.")
        return
    lengths = np.cumsum([len(rule.conditions) for rule in own])
    shown = own[:1] + [
        rule
        for rule, length in zip(own[1:], lengths[1:], strict=True)
        if rule.coverage >= _WORTH_READING and length <= _MOST_CONDITIONS
    ]
    parts: list[Element] = []
    for rule in shown:
        words: list[Element | str] = []
        for turn, (column, test) in enumerate(map(in_words, rule.conditions), 1):
            link = ", and " if turn == len(rule.conditions) else ", "
            words += [link * bool(words), element("b", column), f" {test}"]
        parts.append(
            element("p", "Or: " if parts else "Rule of thumb: ", *words or ["any row"], ".")
        )
    # No row meets two rules, so their shares add up.
    coverage = sum(rule.coverage for rule in shown)
    matching = sum(rule.coverage / rule.precision for rule in shown if rule.precision)
    quality = (
        f"This finds {rough(coverage)} of the segment, and {rough(coverage / (matching or 1))} of "
        "the rows that it finds belong here."
    )
    yield element("div", *parts, remark(quality), class_="rule")


def _typical_rows(comparison: Comparison, cluster: int, indices: list[int]) -> Iterator[Element]:
    if not (rows := comparison.typical_rows(cluster, indices)):
        return
    names = [comparison.described.variables[index].name for index in indices]
    kept = [name for name in rows[0].keep if name not in names][:_MOST_KEPT]
    headings = ["Typical rows", *map(shortened, [*kept, *names])]
    lines = [
        [
            f"example {turn}" if row is None else f"row {row}",
            *(value_text(keep[name]) for name in kept),
            *texts,
        ]
        for turn, (row, texts, keep) in enumerate(rows, 1)
    ]
    made = table(Grid(headings, lines, left=[0]))
    # On a phone it is a grid, in which each of these rows stands as a column.
    next(made.iter("table")).set("style", f"grid-template-rows:repeat({len(headings)},auto)")
    yield element("div", made, class_="typical")
