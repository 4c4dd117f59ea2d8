"""The table of methods. Each is a module that is imported when it is first used, and defines:

cluster(summary, space, options) -> Clustering
    `options.n_clusters` is at most the number of entries, whose means are distinct.
bytes_needed(n_entries, width, options) -> int
    An upper bound on what `cluster` allocates. The summary is condensed until it fits.
refine(clustering, summary, space, blocks) -> Clustering
    Where the table says so: improve the result in one pass over the real rows.
    The medoid methods have `Refiner()` instead: the same call, with a memory of the last pass.
resume(clustering, summary, space, options) -> Clustering
    Optional: the nearest local optimum to an earlier result, for a summary that has grown.
"""

import importlib
from types import ModuleType
from typing import NamedTuple

from streamclust.errors import OptionError
from streamclust.options import Options
from streamclust.options.declare import flag
from streamclust.options.engine import MATCHING, METRICS

_WITH_MEANS = ("euclidean", "cosine", "haversine")  # the metrics under which a mean is a centre
_WITH_DENSITY = (*_WITH_MEANS, "manhattan")
LINKAGES_OF_MEANS = ("ward", "centroid", "median")
_STARTED = ("init", "n_init", "local_search", "refine")
_DEFAULTS = Options()


class Method(NamedTuple):
    metrics: tuple[str, ...]
    own_options: tuple[str, ...]  # those that not every method takes
    has_medoids: bool = False
    finds_k: bool = False


METHODS = {
    "kmeans": Method(_WITH_MEANS, (*_STARTED, "linkage")),
    "kmedians": Method(("manhattan",), _STARTED),
    "pam": Method(METRICS, ("n_init", "refine"), has_medoids=True),
    "clara": Method(METRICS, ("n_init", "sample_size", "refine"), has_medoids=True),
    "clarans": Method(METRICS, ("n_init", "max_neighbors", "refine"), has_medoids=True),
    "agglomerative": Method(METRICS, ("linkage", "distance_threshold")),
    "diana": Method(METRICS, ("distance_threshold",)),
    "gmm": Method(("euclidean",), ("covariance", "n_init", "refine")),
    "dbscan": Method(_WITH_DENSITY, ("eps", "min_samples"), finds_k=True),
    "optics": Method(_WITH_DENSITY, ("eps", "min_samples", "min_cluster_size"), finds_k=True),
    "hdbscan": Method(_WITH_DENSITY, ("min_samples", "min_cluster_size"), finds_k=True),
    "kmodes": Method((MATCHING,), ("n_init",)),
    "kprototypes": Method((MATCHING,), ("n_init",)),
}
OWN_OPTIONS = sorted({name for method in METHODS.values() for name in method.own_options})
# How a method's note begins. It holds only until the summary is clustered again.
SIZE_NOTE = "Taking a dense group for a cluster"


def load_method(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def lacks_k(options: Options) -> bool:
    """Whether nothing says how many clusters there are to be."""
    unsaid = options.n_clusters is None and options.distance_threshold is None
    return unsaid and not METHODS[options.method].finds_k


def check_method_options(options: Options) -> None:
    """Refuse a combination that makes no sense, before any data is read."""
    _check_metric(options)
    _check_own_options(options)
    _check_linkage(options)
    if options.n_clusters is not None and options.distance_threshold is not None:
        raise OptionError("Give either -k or --distance-threshold, not both.")
    if METHODS[options.method].finds_k:
        _check_density_options(options)
    if lacks_k(options):
        raise OptionError("Say how many clusters to find, with -k (n_clusters in Python).")
    if not isinstance(options.init, str) and len(options.init) != options.n_clusters:
        raise OptionError(
            f"--init gives {len(options.init)} centres, but -k asks for {options.n_clusters}."
        )


def _check_metric(options: Options) -> None:
    metrics = METHODS[options.method].metrics
    if options.metric not in metrics:
        able = [name for name, method in METHODS.items() if options.metric in method.metrics]
        raise OptionError(
            f"The method {options.method} cannot honour the {options.metric} metric. Use --metric "
            f"{' or '.join(metrics)}, or one of the methods {', '.join(able)}."
        )


def _check_own_options(options: Options) -> None:
    for own in OWN_OPTIONS:
        is_given = getattr(options, own) != getattr(_DEFAULTS, own)
        if is_given and own not in METHODS[options.method].own_options:
            takers = [name for name, method in METHODS.items() if own in method.own_options]
            raise OptionError(
                f"The method {options.method} has no use for {flag(own)}. Leave it out, or choose "
                f"--method {' or '.join(takers)}."
            )


def _check_linkage(options: Options) -> None:
    if options.method != "agglomerative" and options.init != "hierarchy":
        if options.linkage != _DEFAULTS.linkage:
            raise OptionError("--linkage needs --method agglomerative, or --init hierarchy.")
    elif options.linkage in LINKAGES_OF_MEANS and options.metric not in _WITH_MEANS:
        raise OptionError(
            f"The {options.linkage} linkage works with means, which the {options.metric} metric "
            "does not have. Choose --linkage average, complete, single or weighted."
        )


def _check_density_options(options: Options) -> None:
    if options.n_clusters is not None:
        raise OptionError(
            f"The method {options.method} finds the number of clusters itself. Leave out -k "
            "(n_clusters in Python)."
        )
    if options.method == "dbscan" and options.eps is None:
        raise OptionError(
            "dbscan needs --eps, the radius of a neighbourhood. --method hdbscan needs none."
        )
    for name in ("eps", "min_samples", "min_cluster_size"):
        if getattr(options, name) == 0:
            raise OptionError(f"{flag(name)} must be more than 0.")
