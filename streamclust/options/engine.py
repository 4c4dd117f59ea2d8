"""Options of the scan, of the clustering method, and of the machine that runs them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from streamclust.options.candidates import Candidates, cluster_count
from streamclust.options.declare import (
    OptionGroup,
    names,
    one_of,
    option,
    real_number,
    text,
    whole_number,
    yes_or_no,
)
from streamclust.options.method_table import METHOD_MODULES

MOST_ENTRIES = 10_000_000
OUTLIER_FACTOR = 1.6
CATEGORY_WEIGHT = 0.5

MATCHING = "matching"  # the metric of the methods that take categories
COVARIANCES = ("full", "diagonal", "spherical")
LINKAGES = ("ward", "single", "complete", "average", "weighted", "centroid", "median")
METRICS = ("euclidean", "cosine", "manhattan", "minkowski", "haversine")
SCALES = ("auto", "zscore", "minmax", "none")
STARTS = ("k-means++", "farthest", "random", "hierarchy")

Points = tuple[tuple[float, ...], ...]


def _method_name(value: Any) -> str:
    name: str = one_of(*METHOD_MODULES)(value)  # the table may have grown since it was imported
    return name


def _start_or_centers(value: Any) -> str | Points:
    if isinstance(value, str) and value in STARTS:
        return value
    rows = [row.split(",") for row in value.split(";")] if isinstance(value, str) else value
    try:
        points = tuple(tuple(map(real_number(-1e145), row)) for row in rows)
    except (TypeError, ValueError):
        points = ()
    if len({len(point) for point in points}) != 1:
        raise ValueError(", ".join(STARTS) + ", or one row of numbers for each centre: 1,1;2,1")
    return points


def _column_weights(value: Any) -> dict[str, float] | tuple[float, ...]:
    weight = real_number(0, 1e30)
    if isinstance(value, str) and "=" in value:
        parts = [part.rpartition("=") for part in value.split(",")]
        value = {name: factor for name, _, factor in parts}
    elif isinstance(value, str):
        value = value.split(",")
    if isinstance(value, Mapping):
        return {text(name): weight(factor) for name, factor in value.items()}
    return tuple(map(weight, value))


def _byte_count(value: Any) -> int:
    found = re.fullmatch(r"(\d+\.?\d*) *(?:([KMGT])(I?))?B?", str(value).strip().upper())
    if found is None:
        raise ValueError("a size such as 512MB or 2GiB")
    number, prefix, binary = found.groups()
    power = 1 + "KMGT".index(prefix) if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def _job_count(value: Any) -> int:
    count: int = whole_number(-1024, 1024)(value)
    if count == 0:
        raise ValueError("a number of threads, or -1 for all cores")
    return count


@dataclass(frozen=True, kw_only=True)
class SummaryOptions(OptionGroup):
    """How rows are compared and summarised. They are fixed once a model has seen data."""

    scale: str = option(
        "auto",
        one_of(*SCALES),
        "|".join(SCALES),
        "How columns are made comparable. auto is zscore for table columns, and none for a "
        "vector column, a bare array, cosine and haversine. Only auto sets typos and codes aside.",
    )
    column_weights: dict[str, float] | tuple[float, ...] | None = option(
        None, _column_weights, "A=2,B=0.5", "Factors that multiply columns after scaling."
    )
    metric: str = option(
        "euclidean",
        one_of(*METRICS, MATCHING),
        "NAME",
        f"The distance: {', '.join(METRICS)} (latitude and longitude in degrees; km). "
        f"kmedians always takes manhattan, and kmodes and kprototypes {MATCHING}.",
    )
    p: float | None = option(None, real_number(1, 100), "P", "The power of the minkowski metric.")
    categorical: tuple[str, ...] = option(
        (), names, "A,B", "Columns of numbers that kmodes and kprototypes take as categories."
    )
    category_weight: float | None = option(
        None,
        real_number(1e-30, 1e30),
        "W",
        "What a mismatch adds to the squared distance in kprototypes, after scaling. "
        f"[default: {CATEGORY_WEIGHT}]",
    )
    max_categories: int = option(
        100,
        whole_number(1, 10_000),
        "N",
        "The most values that are counted in a categorical column. Others match no centre.",
    )
    max_entries: int | None = option(
        None,
        whole_number(1, MOST_ENTRIES),
        "N",
        "The budget of leaf entries. [default: 4096; more for a large k or with --eps, fewer if "
        "--memory demands it]",
    )
    threshold: float | None = option(
        None,
        real_number(0),
        "T",
        "Classic BIRCH: the largest radius or diameter of an entry, after scaling. "
        "[default: automatic]",
    )
    criterion: str = option(
        "radius", one_of("radius", "diameter"), "radius|diameter", "What --threshold bounds."
    )
    branching_factor: int = option(
        128, whole_number(2, 100_000), "B", "The most children that a node of the tree has."
    )
    half_life: float | None = option(
        None, real_number(1), "ROWS", "Forget: a row's weight halves over this many later rows."
    )


@dataclass(frozen=True, kw_only=True)
class MethodOptions(OptionGroup):
    """How the summary is clustered. `recluster` can change any of them."""

    n_clusters: int | Candidates | None = option(
        None,
        cluster_count,
        "K",
        "The number of clusters; or a range such as 2..12, or auto, to pick the best.",
        "-k",
    )
    method: str = option("kmeans", _method_name, "NAME", f"One of {', '.join(METHOD_MODULES)}.")
    init: str | Points = option(
        "k-means++",
        _start_or_centers,
        "START",
        f"How k-means starts: {', '.join(STARTS)}, or given centres such as '1,1;2,1'.",
    )
    local_search: bool | None = option(
        None,
        yes_or_no,
        "yes|no",
        "Move centres from where they are least useful to where the error is greatest. "
        "[default: yes, unless centres are given]",
    )
    n_init: int | None = option(
        None,
        whole_number(1, 10_000),
        "N",
        "Restarts, of which the best is kept; for clara, the number of samples. "
        "[default: set by the method]",
    )
    sample_size: int | None = option(
        None, whole_number(1), "N", "Entries in each of clara's samples. [default: set from k]"
    )
    max_neighbors: int | None = option(
        None,
        whole_number(1),
        "N",
        "Failed swaps in a row after which clarans stops. [default: set from the summary's size]",
    )
    linkage: str = option(
        "ward",
        one_of(*LINKAGES),
        "NAME",
        f"How agglomerative measures between clusters: {', '.join(LINKAGES)}.",
    )
    distance_threshold: float | None = option(
        None, real_number(0), "D", "Cut a hierarchy at this height, in place of -k."
    )
    covariance: str = option(
        "full", one_of(*COVARIANCES), "|".join(COVARIANCES), "The shape of gmm's components."
    )
    eps: float | None = option(
        None,
        real_number(0),
        "D",
        "The radius of a neighbourhood in dbscan and optics, after scaling.",
    )
    min_samples: float | None = option(
        None,
        real_number(0),
        "ROWS",
        "The rows in a dense neighbourhood, or their weight. [default: set by the method]",
    )
    min_cluster_size: float | None = option(
        None,
        real_number(0),
        "ROWS",
        "The fewest rows in a cluster of hdbscan or optics, or their weight; below 1, a share of "
        "all rows. [default: set by the method]",
    )
    remove_outliers: bool = option(
        False, yes_or_no, "", "Leave sparse entries out of the clustering, and label their rows -1."
    )
    outlier_factor: float | None = option(
        None,
        real_number(1, 1e6),
        "F",
        "An entry is sparse if its nearest rows are this many times as far away as is typical. "
        f"[default: {OUTLIER_FACTOR}]",
    )
    random_state: int = option(0, whole_number(0), "N", "The seed of all random choices.", "--seed")

    @property
    def most_clusters(self) -> int:
        """The k that a scan is planned for, at least 1. Once k is chosen, it is that k."""
        if isinstance(self.n_clusters, Candidates):
            return max(self.n_clusters.listed, default=2)
        return self.n_clusters or 1


@dataclass(frozen=True, kw_only=True)
class RunOptions(OptionGroup):
    """What a call may use of the machine. A model does not keep them."""

    memory: int = option(
        10**9,
        _byte_count,
        "SIZE",
        "A cap on the command's resident memory; in Python, on what streamclust allocates. "
        "[default: 1GB]",
    )
    n_jobs: int | None = option(
        None, _job_count, "N", "The most threads. [default: all usable cores]"
    )
    scheduler: Any = option(
        None,
        lambda scheduler: scheduler,
        "NAME|ADDRESS",
        "Read the data, and run clara, on this dask scheduler: an address such as "
        "tcp://host:8786, threads or processes. [default: the active client, or none]",
    )


@dataclass(frozen=True, kw_only=True)
class RefineOptions(OptionGroup):
    refine: int = option(
        0,
        whole_number(0, 10_000),
        "N",
        "Extra scans that improve the centres or medoids on the real rows. "
        "[default: 1 for medoids and k-medians, if the source can be read again; else 0]",
    )


@dataclass(frozen=True, kw_only=True)
class IngestOptions(OptionGroup):
    checkpoint_every: float = option(
        5.0, real_number(0), "SECONDS", "The time between two saves of an unfinished ingest."
    )
