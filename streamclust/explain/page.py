"""The parts of a page, and the frames that hold them: a whole file, or a notebook's cell."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from xml.etree.ElementTree import Element

from streamclust.explain.markup import as_html, element, key
from streamclust.explain.pictures.chart import Chart
from streamclust.explain.pictures.svg import draw
from streamclust.explain.style import style_sheet
from streamclust.messages.notation import Grid

_MOST_OPEN = 64  # lines of a table. A longer one scrolls, so that it does not bury what follows.
_LONGEST_UNBROKEN = 19  # letters in a cell. A number or a date is shorter, and stays on one line.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"  # the page loads and runs nothing


def document(title: str, *parts: Element) -> str:
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("title", title),
        element("style", style_sheet(is_report=True)),
    )
    body = element("body", element("h1", title), *parts, class_="streamclust")
    return "<!doctype html>\n" + as_html(element("html", head, body, lang="en"))


def fragment(*parts: Element) -> str:
    return as_html(
        element("div", element("style", style_sheet(is_report=False)), *parts, class_="streamclust")
    )


def section(title: str, *parts: Element) -> Element:
    return element("section", element("h2", title), *parts)


def table(grid: Grid, colours: Mapping[str, str] | None = None) -> Element:
    """A row whose first cell is among `colours` gets that colour's key."""

    def row(tag: str, texts: Sequence[str]) -> list[Element]:
        cells = [element(tag, text) for text in texts]
        for column in grid.left:
            cells[column].set("class", "left")
        if colours and texts[0] in colours:
            cells[0] = element(tag, key(texts[0], colours[texts[0]]))
        return cells

    made = table_of(row("th", grid.headings), [row("td", texts) for texts in grid.rows])
    return element("div", made, *map(remark, grid.remarks))


def table_of(headings: Sequence[Element], rows: Sequence[Sequence[Element]]) -> Element:
    for cell in chain(headings, *rows):
        if len("".join(cell.itertext())) > _LONGEST_UNBROKEN:
            cell.set("class", f"{cell.get('class', '')} text".lstrip())
    head = element("thead", element("tr", *headings))
    body = element("tbody", *(element("tr", *cells) for cells in rows))
    kind = "scroll long" if len(rows) > _MOST_OPEN else "scroll"
    return element("div", element("table", head, body), class_=kind)


def bar(part: float, colour: str, mark: float | None = None) -> Element:
    """Filled to this `part` of its length, and with a stroke across it at `mark`."""
    marks = [] if mark is None else [element("u", style=f"left:{mark:z.1%}")]
    return element(
        "span", element("i", style=f"width:{part:z.1%};background:{colour}"), *marks, class_="bar"
    )


def bullets(texts: Iterable[str]) -> Element:
    return element("ul", *(element("li", text) for text in texts))


def pictures(charts: Sequence[Chart]) -> Element:
    remarks = [element("figcaption", c.remark, class_="remark") for c in charts if c.remark]
    return element("figure", *map(draw, charts), *remarks)


def remark(text: str) -> Element:
    return element("p", text, class_="remark")
