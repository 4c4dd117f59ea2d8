"""A rule's conditions in words, for readers who do not read `<=` or `not in`."""

from typing import Any

from streamclust.core.categories import spelled
from streamclust.explain.conditions import Condition
from streamclust.messages.notation import number, shortened

_BOUNDS = {">": "over {}", "<=": "at most {}", ">=": "{} or later", "<": "before {}"}
_MOST_VALUES = 12


def in_words(condition: Condition) -> tuple[str, str]:
    """Its column, and what it asks of that, such as "is over 10 but at most 20"."""
    tests = condition.to_dict()
    column = shortened(tests.pop("column"), 60)
    if period := tests.pop("mod", None):
        column += f" modulo {period}"
    return column, "is " + " but ".join(_test(sign, value) for sign, value in tests.items())


def _test(sign: str, value: Any) -> str:
    if sign in _BOUNDS:
        return _BOUNDS[sign].format(value if isinstance(value, str) else number(value, 15))
    if sign == "between":
        return " or ".join(f"from {start} to {end}" for start, end in value)
    texts = [shortened(spelled(own), 40) for own in value[:_MOST_VALUES]]
    if len(value) > _MOST_VALUES:
        texts.append(f"one of {len(value) - _MOST_VALUES:,} more")
    listed = " or ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))
    return f"not {listed}" if sign == "not in" else listed
