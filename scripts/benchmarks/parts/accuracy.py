"""Whether each method finds the true groups as well as its in-memory peer, in any order of rows.

Every size meets one flaw, and the next seed moves each size on to the next flaw. So one run has
every method with every size, flaw and order, and five seeds in a row have all their combinations.
"""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import sklearn
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import streamclust
from scripts.benchmarks import labelled as data
from scripts.benchmarks.measuring import log
from scripts.benchmarks.peers import blocked_dbscan, references
from scripts.benchmarks.records import Accuracy, Row
from scripts.benchmarks.workspace import scaled, seed
from streamclust.methods.registry import method_named
from streamclust.options.engine import LINKAGES
from streamclust.options.method_table import METHOD_MODULES

SIZES = [  # rows, columns and groups
    (2_000, 2, 5),
    (2_000, 32, 8),
    (10_000, 4, 6),
    (50_000, 2, 12),
    (2_000_000, 3, 8),
    (200_000, 8, 10),
    (60_000, 16, 20),
    (30_000, 64, 12),
    (20_000, 256, 20),
    (12_000, 768, 10),
]
SCORED_ROWS = 3000  # an ARI above 0.9 then has a standard error below 0.01
MATRIX_ROWS = 4000  # for a peer that holds all distances
BLOCKED_ROWS = 60_000  # for a peer that goes through all distances, a block at a time
FULL_COVARIANCE_COLUMNS = 16
DENSE_SHARE, CLUSTER_SHARE = 0.005, 0.01  # of the rows: `min_samples` and `min_cluster_size`
# `eps` makes cores of such a share of the groups' rows. No one share will do: in many columns, a
# large one lets chance links join the groups, and in few, a small one loses the sparse groups.
CORE_SHARES = 0.9, 0.5, 0.25
# joblib notices other rows or options, but not a change in the functions that a peer calls.
PEERS_VERSION = joblib.hash([inspect.getsource(references), sklearn.__version__])
PEERS_CACHE = joblib.Memory(Path.home() / ".cache/streamclust-benchmark" / PEERS_VERSION, verbose=0)


def given_k(input, rows, n_rows):
    return {"n_clusters": input.k}


def given_linkage(linkage):
    return lambda input, rows, n_rows: {"n_clusters": input.k, "linkage": linkage}


def given_covariance(input, rows, n_rows):
    covariance = "full" if input.n_columns <= FULL_COVARIANCE_COLUMNS else "diagonal"
    return {"n_clusters": input.k, "covariance": covariance}


def given_sizes(input, rows, n_rows):
    return {
        "min_samples": round(DENSE_SHARE * n_rows),
        "min_cluster_size": round(CLUSTER_SHARE * n_rows),
    }


def given_valleys(input, rows, n_rows):
    """With smaller sizes, OPTICS finds the dents in a group's floor."""
    return {
        "min_samples": round(0.2 * n_rows / input.k),
        "min_cluster_size": round(0.35 * n_rows / input.k),
    }


def given_radius(input, rows, n_rows, core_share=CORE_SHARES[0]):
    sample = rows.sound_rows[:2000]
    search = NearestNeighbors(n_neighbors=round(DENSE_SHARE * len(sample)), algorithm="brute")
    members = sample[rows.groups[sample] != data.NO_GROUP]
    reaches = search.fit(rows.values[sample]).kneighbors(rows.values[members])[0][:, -1]
    eps = 1.001 * np.quantile(reaches, core_share)  # off the distances between rounded rows
    return {"eps": round(float(eps), 5), "min_samples": round(DENSE_SHARE * n_rows)}


class Trial(NamedTuple):
    """How a method is tried."""

    shape: data.Shape
    peer: Callable
    peer_rows: int = MATRIX_ROWS  # the most that the peer can cluster in a few seconds
    options: Callable = given_k  # for both sides, each with the number of rows that it clusters
    is_told: bool = True  # whether we get those options too, or keep our defaults
    other_options: tuple[Callable, ...] = ()  # both sides get those with which the peer does best
    blocked_peer: Callable | None = None  # takes all rows, where a sample poses another problem


TRIALS = {
    "kmeans": Trial(data.TOUCHING, references.kmeans, 2_000_000),
    "kmedians": Trial(data.TOUCHING, references.kmedians, 100_000),
    "pam": Trial(data.NEAR, references.fasterpam),
    "clara": Trial(data.NEAR, references.fasterpam),
    "clarans": Trial(data.NEAR, references.fasterpam),
    "agglomerative": Trial(data.NEAR, references.agglomerative, options=given_linkage("ward")),
    "diana": Trial(data.APART, references.diana),
    "gmm": Trial(data.STRETCHED, references.gaussian_mixture, 10_000, given_covariance),
    "dbscan": Trial(
        data.APART,
        references.dbscan,
        MATRIX_ROWS,
        given_radius,
        other_options=tuple(partial(given_radius, core_share=share) for share in CORE_SHARES[1:]),
        blocked_peer=blocked_dbscan.dbscan,
    ),
    "optics": Trial(data.APART, references.optics, 1000, given_valleys),
    "hdbscan": Trial(data.APART, references.hdbscan, MATRIX_ROWS, given_sizes),
    "kmodes": Trial(data.CATEGORIES, references.kprototypes),
    "kprototypes": Trial(data.MIXED, references.kprototypes),
}
VARIANTS = {
    "kmeans": {"faint groups": TRIALS["kmeans"]._replace(shape=data.FAINT)},
    "agglomerative": {
        linkage: Trial(
            data.APART if linkage in ("average", "centroid") else data.BOUNDED,
            references.agglomerative,
            options=given_linkage(linkage),
        )
        for linkage in LINKAGES
        if linkage != "ward"
    },
    "hdbscan": {"no options": TRIALS["hdbscan"]._replace(is_told=False)},
}


def accuracy(input, method, trial):
    rows = data.labelled(input, trial.shape, seed())
    scored = rows.sound_rows[-SCORED_ROWS:]
    if not method_named(method).finds_k:  # then it has no label for the background
        scored = scored[rows.groups[scored] != data.NO_GROUP]

    peer, sample = trial.peer, rows.sound_rows[: trial.peer_rows]
    if trial.blocked_peer and input.n_rows <= BLOCKED_ROWS:
        peer, sample = trial.blocked_peer, rows.sound_rows

    def peer_score(given):
        options = given(input, rows, len(sample))
        if trial.shape.categorical_share:
            options["n_numbers"] = rows.n_numbers
        labels = PEERS_CACHE.cache(peer)(rows.values[sample], rows.values[scored], **options)
        return score(rows.groups[scored], labels)

    scores = {given: peer_score(given) for given in (trial.options, *trial.other_options)}
    best = max(scores, key=scores.get)
    options = best(input, rows, len(rows.sound_rows)) if trial.is_told else {}
    options["method"] = method
    yield Accuracy(
        ours={name: our_score(rows, order, scored, options) for name, order in rows.orders.items()},
        peer=scores[best],
        is_sampled=len(sample) < len(rows.sound_rows),
    )


def our_score(rows, order, scored, options):
    weight = "weight" if "weight" in rows.table.column_names else None
    try:
        model = streamclust.fit(rows.table.take(order), weight=weight, **options)
    except streamclust.StreamclustError as error:
        log(f"    {error}")
        return None
    labels = model.assign(rows.table.take(scored)).table["cluster"]
    return score(rows.groups[scored], labels.fill_null(data.NO_GROUP).to_numpy())


def score(groups, labels):
    """The ARI, where each row of noise is alone. Else a group that is all noise would be found."""
    alone = -1 - np.arange(len(groups))
    return adjusted_rand_score(*(np.where(own < 0, alone, own) for own in (groups, labels)))


def rows_for(input):
    for method in METHOD_MODULES:
        yield Row(f"`{method}`", str(input), accuracy, input, method, TRIALS[method])
        for name, trial in VARIANTS.get(method, {}).items():
            yield Row(f"`{method}`, {name}", str(input), accuracy, input, method, trial)


INPUTS = [
    data.Input(scaled(n_rows), n_columns, k, data.FLAWS[(place + seed()) % len(data.FLAWS)])
    for place, (n_rows, n_columns, k) in enumerate(SIZES)
]
ROWS = [row for input in INPUTS for row in rows_for(input)]
