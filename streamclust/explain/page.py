"""The parts of a page, and the frames that hold them: a whole file, or a notebook's cell."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from streamclust.explain.markup import as_html, element
from streamclust.explain.pictures.chart import Chart
from streamclust.explain.pictures.svg import draw
from streamclust.messages.notation import Grid

# Every rule is under one class, so that a notebook's own page is left as it is.
_STYLE = """
.streamclust { max-width: 960px; padding: 8px 16px; background: white; color: #22262b;
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
body.streamclust { margin: 16px auto 64px; }
.streamclust h1 { font-size: 26px; margin: 0; }
.streamclust h2 { font-size: 18px; margin: 36px 0 10px; }
.streamclust figure { margin: 0; }
.streamclust svg { max-width: 100%; height: auto; }
.streamclust summary { color: #2f6fb5; cursor: pointer; }
.streamclust details[open] + div { display: none; }
.streamclust .scroll { overflow-x: auto; }
.streamclust table { border-collapse: collapse; font-size: 14px;
  font-variant-numeric: tabular-nums; }
.streamclust th, .streamclust td { padding: 3px 20px 3px 0; border-bottom: 1px solid #e3e5e8;
  text-align: right; vertical-align: top; white-space: nowrap; }
.streamclust th { border-color: #22262b; }
.streamclust .left { text-align: left; white-space: normal; overflow-wrap: break-word; }
.streamclust .key { display: inline-block; width: 11px; height: 11px; margin-left: 8px;
  border-radius: 50%; }
.streamclust .remark { margin: 6px 0; color: #5c636b; font-size: 13px; }
.streamclust .warning { padding: 8px 12px; border-left: 4px solid #ee8422; background: #fdf4e9; }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"  # the page loads and runs nothing


def document(title: str, *parts: Element) -> str:
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("title", title),
        _style(),
    )
    body = element("body", element("h1", title), *parts, class_="streamclust")
    return "<!doctype html>\n" + as_html(element("html", head, body, lang="en"))


def fragment(*parts: Element) -> str:
    return as_html(element("div", _style(), *parts, class_="streamclust"))


def section(title: str, *parts: Element) -> Element:
    return element("section", element("h2", title), *parts)


def table(grid: Grid, colours: Mapping[str, str] | None = None) -> Element:
    """A row whose first cell is among `colours` gets that colour's key."""

    def row(tag: str, texts: Sequence[str]) -> Element:
        cells = [element(tag, text) for text in texts]
        for column in grid.left:
            cells[column].set("class", "left")
        if colours and texts[0] in colours:
            cells[0].append(element("span", class_="key", style=f"background:{colours[texts[0]]}"))
        return element("tr", *cells)

    rows = element("tbody", *(row("td", texts) for texts in grid.rows))
    made = element("table", element("thead", row("th", grid.headings)), rows)
    return element("div", made, *map(remark, grid.remarks), class_="scroll")


def pictures(charts: Sequence[Chart]) -> Element:
    remarks = [element("figcaption", c.remark, class_="remark") for c in charts if c.remark]
    return element("figure", *map(draw, charts), *remarks)


def remark(text: str) -> Element:
    return element("p", text, class_="remark")


def _style() -> Element:
    return element("style", " ".join(_STYLE.split()))
