"""The metrics, checks and budget that the density methods share."""

from streamclust.errors import OptionError
from streamclust.messages.message import Message, Option
from streamclust.methods.method import DEFAULT_ENTRIES, METRICS_WITH_MEANS
from streamclust.options import Options

DENSITY_METRICS = (*METRICS_WITH_MEANS, "manhattan")


def check_sizes(options: Options) -> None:
    for name in ("eps", "min_samples", "min_cluster_size"):
        if getattr(options, name) == 0:
            raise OptionError(Message("{option} must be more than 0.", option=Option(name)))


def entries_for_radius(options: Options) -> int:
    """Entries must be narrower than `eps`, or it is refused, so it gets a larger budget."""
    return DEFAULT_ENTRIES if options.eps is None else 4 * DEFAULT_ENTRIES
