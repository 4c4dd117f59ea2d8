"""What an entry may hold. Absorbing, splitting and merging all ask this one question."""

from streamclust.kernels.jit import inline

AUTOMATIC, RADIUS, DIAMETER = range(3)


@inline
def strain(rule: int, weight: float, squared_error: float, added_squared_error: float) -> float:
    """What the tree's limit bounds, for an entry of this weight and error that has just grown.

    The automatic rule counts only the error added, which makes merging Ward's method. The classic
    rules give the squared radius or diameter, as `Summary` defines them.
    """
    if rule == AUTOMATIC:
        return added_squared_error
    if rule == RADIUS:
        return squared_error / weight
    return 2 * squared_error / max(weight - 1, weight / 2)
