"""The absorption criterion: one cost decides what is absorbed, what is split and what merges."""

from streamclust.kernels.jit import inline

AUTOMATIC, RADIUS, DIAMETER = range(3)


@inline
def merge_cost(rule: int, weight: float, squared_error: float, added_squared_error: float) -> float:
    """The cost of forming an entry of this weight and error. The tree's limit bounds it.

    The automatic rule counts only the error added, which makes merging Ward's method. The classic
    rules give the squared radius or diameter, as `Summary` defines them.
    """
    if rule == AUTOMATIC:
        return added_squared_error
    if rule == RADIUS:
        return squared_error / weight
    return 2 * squared_error / max(weight - 1, weight / 2)
