"""The report's tables of all clusters. Each cluster is shown by its key and its name."""

from xml.etree.ElementTree import Element

import numpy as np

from streamclust.arrays import Ints
from streamclust.core.categories import spelled
from streamclust.explain.cards import anchor, rough
from streamclust.explain.comparison import Comparison
from streamclust.explain.description import Description
from streamclust.explain.markup import element, key
from streamclust.explain.outliers import Outliers, Reason
from streamclust.explain.page import bar, remark, table_of
from streamclust.explain.pictures.chart import Legend
from streamclust.explain.pictures.units import Units
from streamclust.explain.rarity import RareValue
from streamclust.messages.notation import number, share, shortened, value_text

_MOST_COMPARED, _MOST_KEPT = 6, 4  # columns, so that a table fits across a sheet of paper
_NOTABLE = 0.5  # how far a marked mean is from that of all rows, in standard deviations


def overview(described: Description, legend: Legend, shown: Ints, has_cards: bool) -> Element:
    """With cards, each name leads to its card, and the noise has a line too."""
    shares = np.append(described.shares, 1 - described.shares.sum())
    weights = np.append(described.weights, described.noise_weight)
    rows = []
    for cluster in [*shown, *[-1] * (has_cards and described.noise_weight > 0)]:
        colour, name = legend.colours[cluster], legend.names[cluster]
        if not name:
            name = shortened(", ".join(described.traits[cluster]), 120) or "near the average"
        title = element("td", name, class_="left")
        cells = [element("td", key(legend.ids[cluster], colour)), title]
        cells += [element("td", number(weights[cluster])), element("td", share(shares[cluster]))]
        if has_cards:
            if cluster >= 0:
                link = element("a", name, href=f"#{anchor(legend, cluster)}")
                cells[1] = element("td", link, class_="left")
            length = bar(shares[cluster] / shares.max(), colour)
            cells.append(element("td", length, class_="wide"))
        rows.append(cells)
    headings = [element("th", "segment", class_="left", colspan=2)]
    headings += [element("th", described.weight_name), element("th", "share")]
    headings += [element("th", class_="wide")] * has_cards
    return element("div", table_of(headings, rows), class_="full")


def side_by_side(comparison: Comparison, legend: Legend, shown: Ints) -> Element:
    variables = comparison.described.variables
    indices = comparison.columns[:_MOST_COMPARED]
    rows = [
        [
            _named(legend, cluster) if cluster >= 0 else element("td", "Everyone", class_="named"),
            *(_typical(comparison, cluster, index) for index in indices),
        ]
        for cluster in [*shown, -1]
    ]
    headings = [element("th", shortened(variables[index].name)) for index in indices]
    text = "\u25b2 marks a segment that is well above everyone, and \u25bc well below."
    if any(variables[index].values for index in indices):
        text += " For a category, that is the share of the segment's commonest value."
    if len(indices) < len(variables):
        text += f" These {len(indices)} of the {len(variables):,} columns differ most."
    made = table_of([element("th", "segment", class_="left"), *headings], rows)
    return element("div", element("div", made, class_="full"), remark(text), class_="compared")


def unusual_rows(outliers: Outliers, comparison: Comparison, legend: Legend) -> Element:
    kept = list(outliers.rows[0].keep)[:_MOST_KEPT]
    variables = comparison.described.variables
    indices = {variable.name: index for index, variable in enumerate(variables)}

    def in_words(reason: Reason | RareValue, judge: int | None) -> str:
        column = shortened(reason.column, 60)
        if isinstance(reason, RareValue):
            value, typical = (shortened(spelled(own), 60) for own in (reason.value, reason.typical))
            return f"{column} {value}, typical {typical}"
        index, other = indices[reason.column], reason.expected
        if other is None and judge is not None and index in comparison.histograms:  # as on its card
            other = comparison.histograms[index].quartiles[legend.ids.index(str(judge)), 1]
        if other is None or np.isnan(other):
            other = reason.typical
        text = Units(variables[index].transform, abs(reason.value - other)).text
        link = "typical" if reason.expected is None else "its other columns suggest"
        return f"{column} {text(reason.value)}, {link} {text(other, 2)}"

    rows = [
        [
            element("td", str(outlier.row)),
            _named(legend, legend.ids.index(str(outlier.cluster))),
            element(
                "td",
                "; ".join(in_words(own, outlier.judged_by) for own in outlier.columns),
                class_="left prose",
            ),
            *(element("td", value_text(outlier.keep.get(name)), class_="left") for name in kept),
        ]
        for outlier in outliers.rows
    ]
    headings = (shortened(text) for text in ["segment", "what is unusual", *kept])
    cells = [element("th", "row"), *(element("th", text, class_="left") for text in headings)]
    return element("div", table_of(cells, rows), class_="full")


def _named(legend: Legend, cluster: int) -> Element:
    name = element("span", " " + shortened(legend.names[cluster], 44), class_="wide")
    return element("td", key(legend.ids[cluster], legend.colours[cluster]), name, class_="named")


def _typical(comparison: Comparison, cluster: int, index: int) -> Element:
    """The median, or the commonest value and its share. The cluster -1 stands for all."""
    variable, at = comparison.described.variables[index], 0
    if variable.values:
        shares = comparison.value_shares(index)[cluster]
        at = int(shares.argmax())
        text, gap = f"{shortened(spelled(variable.values[at]), 20)} {rough(shares[at])}", 0.0
    else:
        found = comparison.histograms[index]
        median = found.quartiles[cluster, 1] if cluster >= 0 else found.overall_median
        text, gap = found.units.text(median), median - found.overall_median
    contrast = comparison.described.contrasts[cluster, variable.dimensions[at]]
    # The mark comes from the mean, and must not contradict the median beside it.
    agrees = variable.values or (gap * contrast > 0 and not Units(variable.transform).period)
    if cluster < 0 or abs(contrast) < _NOTABLE or not agrees:
        return element("td", text)
    sign, kind = ("\u25b2", "higher") if contrast > 0 else ("\u25bc", "lower")
    return element("td", f"{sign} {text}", class_=kind)
