"""The words in a column's name."""

import re

# Values alone cannot tell every amount from a key or a time, so these words settle it.
_QUANTITY = re.compile(
    r"""(
    amount|amt|total|sum|value|score|rank|point|vote|view|click|visit
    |price|cost|fee|fare|paid|payment|spend|spent|spending|sale|revenue|turnover|income|salary|wage
    |earning|profit|loss|balance|budget|asset|debt|loan|tax|cash|fund|funding|capital|cap|worth
    |valuation|gross|gdp|money|expense|usd|eur|gbp|jpy|cny|inr|dollar|euro|cent
    |population|pop|inhabitant|age|size|byte|length|width|height|depth|area|volume|weight|mass
    |distance|mile|mileage|km|duration|latency|elapsed|frequency|freq|hz|energy|level|rate|per
    |temperature|temp|humidity|pressure|speed|power|wavelength|altitude|elevation|easting|northing
    )s?""",
    re.VERBOSE,
)
_COUNT = re.compile(r"(n|num|number|no of) .*|(.* )?(count|cnt|qty|quantity)")


def name_words(name: str) -> list[str]:
    """The words of user_id, userID or "User Id", in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_a_quantity(words: list[str]) -> bool:
    is_coordinate = words in (["x"], ["y"], ["z"])
    return is_coordinate or names_a_count(words) or any(map(_QUANTITY.fullmatch, words))


def names_a_count(words: list[str]) -> bool:
    """As in n_orders, number_of_rooms or click_count."""
    return _COUNT.fullmatch(" ".join(words)) is not None
