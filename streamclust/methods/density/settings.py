"""The metrics, checks, sizes and budget that the density methods share."""

import math

from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.messages.message import Message, Option
from streamclust.methods.method import DEFAULT_ENTRIES, METRICS_WITH_MEANS
from streamclust.options import Options

DENSITY_METRICS = (*METRICS_WITH_MEANS, "manhattan")
LEAST_ROWS = 5  # scikit-learn's default for all these sizes
_DEFAULT_SHARE = 1 / 800  # of the rows: five of the default budget's entries
_BEYOND_CHANCE = 25  # rows; smaller clumps form by chance in any group


def check_sizes(options: Options) -> None:
    for name in ("eps", "min_samples", "min_cluster_size"):
        if getattr(options, name) == 0:
            raise OptionError(Message("{option} must be more than 0.", option=Option(name)))


def given_size(summary: Summary, options: Options) -> float | None:
    """`--min-cluster-size` in rows."""
    size = options.min_cluster_size
    return size if size is None or size >= 1 else size * float(summary.weights.sum())


def size_beyond_chance(summary: Summary) -> float:
    """A share of the rows, and never just an entry or two."""
    total = float(summary.weights.sum())
    share = max(_DEFAULT_SHARE, 0 if summary.is_exact else min(4 / summary.size, 0.05))
    return max(total * share, min(_BEYOND_CHANCE, total / 20))


def default_size(summary: Summary, least: float, is_exact: bool) -> float:
    """On a few thousand plain rows it is scikit-learn's, `least`."""
    total = float(summary.weights.sum())
    size = total * _DEFAULT_SHARE if is_exact else size_beyond_chance(summary)
    size = max(least, math.floor(size * (1 + 1e-9)))
    if size > least:
        listener().note(
            Message(
                "Taking a dense group for a cluster if it has 1 in {parts:.0f} of the rows{other}; "
                "{--min-cluster-size} sets a fixed size.",
                kind="cluster-size",
                parts=total / size,
                other="" if is_exact else ", or is far denser than its surroundings",
            )
        )
    return size


def entries_for_radius(options: Options) -> int:
    """Entries must be narrower than `eps`, or it is refused, so it gets a larger budget."""
    return DEFAULT_ENTRIES if options.eps is None else 4 * DEFAULT_ENTRIES
