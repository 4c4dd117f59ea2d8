"""Tell keys from measurements.

Whole numbers that were measured fall where they may: where they lie close together, some are equal.
Keys are handed out, so they lie side by side and still never repeat, in any order of rows.
"""

import re

import numpy as np

from streamclust.arrays import Floats
from streamclust.io.choosing.names import names_a_quantity

_THINGS = (
    "customer|cust|client|user|member|account|acct|patient|student|employee|emp|person|order|invoice"
    "|ticket|transaction|txn|record|session|product|item|serial|case|policy|row"
)
# These match the words of a name, joined by spaces.
_NAMES_A_KEY = re.compile(rf".*(id|. (key|[pfs]k)|({_THINGS}) ?(key|no|nr|nbr|num|number))|id .*")
_MAY_NAME_A_KEY = re.compile(
    rf"(.* )?({_THINGS}|no|nr|nbr|num|number|pk|seq|ref|sku|hash|phone)|.*(key|code|identifier)"
)
_ORDINARY_WORD = re.compile(
    r".*(paid|laid|valid|humid|acid|grid|(?<!jo)bid|fluid|liquid|solid|lipid|rapid|turbid|hybrid"
    r"|covid|medicaid|[ilnrv]oid|heid|\b(aid|arid|kid|lid|mid|raid|skid)|id (cards?|checks?))"
)
_FEWEST_NAMED = 10  # values. Fewer are often distinct by chance.
_MOSTLY_DISTINCT = 0.9  # a few rows may have been written twice
# Measurements have a tie for every two pairs of neighbouring numbers. They pass this test by chance
# in about one column of a million.
_FEWEST_NEIGHBOURS, _NEIGHBOURS_PER_TIE = 30, 10
_STANDARD_ERRORS = 6  # by which the steps of a counter are more even than those of sorted amounts


def is_named_as_key(words: list[str], values: Floats) -> bool:
    """Such as customerid or order_no. `values` are its finite numbers; text has none."""
    name = " ".join(words)
    if _NAMES_A_KEY.fullmatch(name) and not _ORDINARY_WORD.fullmatch(name):
        is_flag = len(values) > 0 and np.isin(values, (0, 1)).all()
        return are_whole(values) and not is_flag and not names_a_quantity(words[-1:])
    may_be = _MAY_NAME_A_KEY.fullmatch(name) and not names_a_quantity(words)
    return bool(may_be) and len(values) >= _FEWEST_NAMED and seldom_repeat(values)


def are_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def seldom_repeat(values: Floats) -> bool:
    """Whether these are whole numbers, of which nearly all are distinct."""
    return are_whole(values) and len(np.unique(values)) >= _MOSTLY_DISTINCT * len(values)


def are_keys(values: Floats) -> bool | None:
    """None if the values lie too far apart to tell, so that more of them may."""
    if len(values) <= _FEWEST_NEIGHBOURS or np.abs(values).max() > 2**53:
        return False
    if not seldom_repeat(values):
        return False
    gaps = np.diff(np.sort(values)).astype(np.int64)
    n_ties, n_neighbours = (gaps == 0).sum(), (gaps == np.gcd.reduce(gaps)).sum()
    if n_neighbours >= _FEWEST_NEIGHBOURS + _NEIGHBOURS_PER_TIE * n_ties:
        return True
    # The gaps between random numbers have a standard deviation as large as their mean.
    if gaps.std() < gaps.mean() * (1 - _STANDARD_ERRORS / np.sqrt(len(gaps))):
        return True
    return False if n_ties else None
