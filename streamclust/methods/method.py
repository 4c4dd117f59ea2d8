"""What a clustering method is: a record of its functions, and of the facts that others need.

Each method's module ends in `METHOD = Method(...)`, and has a line in `options/method_table.py`.
All other code asks the record, and never tests a method's name.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from streamclust.arrays import Block, Floats
from streamclust.core.clustering import Clustering
from streamclust.core.passes import Pass
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.options import Options

Result = TypeVar("Result")

METRICS_WITH_MEANS = ("euclidean", "cosine", "haversine")  # under which a mean is a centre
DEFAULT_ENTRIES = 4096
MOST_STEPS = 1000  # of an iteration that should come to rest, in case rounding makes it cycle
STRAY_SHARE = 0.05  # of the mean cluster's weight: a lighter cluster holds only stray rows


class Scan(Protocol):
    """Runs one pass over the real rows."""

    def __call__(self, job: Pass[Block, Any, Result], /) -> Result: ...


Refine = Callable[[Clustering, Summary, Space, Scan], Iterator[Clustering]]


def entries_for_k(options: Options, least: int = DEFAULT_ENTRIES, most: int = 1 << 16) -> int:
    """Some 32 entries for each cluster cost about 1% of squared error; a huge k gets fewer."""
    return max(least, min(32 * options.most_clusters, most), 4 * options.most_clusters)


@dataclass(frozen=True, kw_only=True)
class Method:
    """The first four fields are enough for a method to work with every command."""

    name: str
    # If euclidean is not among them, the first is the default.
    metrics: tuple[str, ...]
    # The entries' means are distinct, and `options.n_clusters` is a number no greater than theirs.
    cluster: Callable[[Summary, Space, Options], Clustering]
    # An upper bound on what `cluster` allocates, given the number of entries and their width. The
    # summary is condensed until that fits.
    bytes_needed: Callable[[int, int, Options], int]

    # Those that it takes of the options which not every method does, such as "n_init".
    own_options: tuple[str, ...] = ()
    # Raises an OptionError for options that it cannot honour, before any data is read.
    check: Callable[[Options], None] | None = None
    # Values for the options that it cannot run without, for trial runs on z-scores.
    example_options: Mapping[str, Any] = field(default_factory=dict)
    default_entries: Callable[[Options], int] = entries_for_k

    # For --refine: yields a better result after each scan, and ends when that no longer changes.
    refine: Refine | None = None
    default_refine: int = 0  # the scans that `fit` makes unasked, if it can read the rows again
    # A warm start: the local optimum nearest an earlier result, on a summary that has grown.
    resume: Callable[[Clustering, Summary, Space, Options], Clustering] | None = None
    # After `resume`: makes only those changes that each save the given share of the cost.
    improve: Callable[[Clustering, Summary, Space, Options, float], Clustering] | None = None

    # Which values of a geometric grid `-k auto` tries: all; all but those that a low silhouette
    # rules out; the smallest and those that k-means favours; or those where the BIC still falls.
    k_search: Literal["full", "pruned", "guided", "bic"] = "full"
    # A linkage matrix over the entries. It is computed once, and cut at each k that is tried.
    hierarchy: Callable[[Summary, Space, Options], Floats] | None = None
    # For the search by BIC: a stricter criterion, past whose minimum no larger k is tried.
    strict_bic: Callable[[Clustering, Summary], float] | None = None

    columns: Literal["numbers", "mixed", "categories"] = "numbers"
    finds_k: bool = False  # and noise
    has_medoids: bool = False  # its centres are real rows
    is_mixture: bool = False  # it gives each row a probability for each cluster
    has_mean_centers: bool = False  # between full runs, centres may follow rows as running means

    @property
    def default_metric(self) -> str:
        return "euclidean" if "euclidean" in self.metrics else self.metrics[0]

    def takes(self, option: str) -> bool:
        """Of an option that not every method takes."""
        return self.refine is not None if option == "refine" else option in self.own_options


def until_converged(step: Callable[[Clustering, Summary, Space, Scan], Clustering]) -> Refine:
    """The refinement that repeats `step` until it leaves the centres where they are."""

    def refine(
        clustering: Clustering, summary: Summary, space: Space, scan: Scan
    ) -> Iterator[Clustering]:
        while True:
            before, clustering = clustering, step(clustering, summary, space, scan)
            yield clustering
            if np.array_equal(before.centers, clustering.centers):
                return

    return refine
