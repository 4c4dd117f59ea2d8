"""HTML as a tree of elements. Text is only ever a text node, so it cannot become markup."""

from xml.etree.ElementTree import Element, tostring

from streamclust.messages.wording import printable


def element(tag: str, *children: Element | str, **attributes: object) -> Element:
    """In a keyword, `_` is `-`; `class_` is `class`."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    made = Element(tag, named)
    for child in children:
        if not isinstance(child, str):
            made.append(child)
        elif len(made):
            made[-1].tail = (made[-1].tail or "") + printable(child)
        else:
            made.text = (made.text or "") + printable(child)
    return made


def key(text: str, colour: str) -> Element:
    """A cluster's id in a ring of its colour, so that the colour never stands alone."""
    return element("b", text, class_="key", style=f"border-color:{colour}")


def as_html(root: Element) -> str:
    return tostring(root, "unicode", method="html")
