"""`--where`: an SQL condition, parsed by sqlglot and evaluated by Arrow's compute functions."""

import functools

from streamclust.io.where.condition import Condition


@functools.lru_cache(maxsize=8)
def condition_of(text: str | None) -> Condition | None:
    """Nothing heavy is imported until there is a condition."""
    if text is None:
        return None
    from streamclust.io.where.parsing import parsed

    return parsed(text)
