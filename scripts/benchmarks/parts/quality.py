"""k-means on the public data sets: its speed, its squared error, and whether it finds the truth."""

import csv
from functools import cache, partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from scripts.benchmarks.costs import partition_error, squared_error
from scripts.benchmarks.inputs import public_labels, public_rows
from scripts.benchmarks.measuring import Run, best_call, compare, time_peers
from scripts.benchmarks.peers.files import Found
from scripts.benchmarks.peers.kmeans import BETULA, kmeans_peers
from scripts.benchmarks.records import BIRCH, Check, Row
from scripts.benchmarks.tables import ratio
from scripts.benchmarks.workspace import public
from streamclust import Birch

NAMES = [
    "sipu_birch1",
    "sipu_birch2",
    "geonames_cities",
    "skin",
    "photo_pixels",
    "shuttle",
    "flights",
    "uci_letter",
    "kdd99_10pct",
    "covertype_93k",
    "minilm_tokens",
    "mnist",
]
LABELLED = ["birch1", "birch2", "s1", "s2", "s3", "s4", "a3", "unbalance"]


class Fit(NamedTuple):
    name: str
    k: int
    ours: Run
    peers: dict[str, Run]
    error_ratio: float  # our squared error over the reference's

    def speed_up(self, peer):
        return self.peers[peer].seconds / self.ours.seconds


@cache
def fits_of(name):
    with public("kmeans-reference.csv").open() as file:
        cases = [case for case in csv.DictReader(file) if case["dataset"] == name]
    rows = public_rows(name, cases[0]["scale"])
    cost, fits = partition_error(rows), []
    for case in cases:
        birch = Birch(k := int(case["k"]))
        ours = best_call(partial(birch.fit_predict, rows), lambda labels: cost(Found(labels)))
        calls = {peer: partial(call, rows) for peer, call in kmeans_peers(k).items()}
        error_ratio = squared_error(rows, birch.cluster_centers_) / float(case["kmeans_sse"])
        fits.append(Fit(name, k, ours, time_peers(calls, cost), error_ratio))
    return fits


def all_fits():
    return [fit for name in NAMES for fit in fits_of(name)]


def speed(name):
    return (compare(BIRCH, fit.ours, fit.peers, f"k={fit.k}") for fit in fits_of(name))


def mean_speed():
    fits = all_fits()
    over_betula = geometric_mean(fit.speed_up(BETULA) for fit in fits)
    over_lloyd = geometric_mean(fit.speed_up("KMeans") for fit in fits if fit.k == 100)
    yield Check(f"{ratio(over_betula)} {BETULA}", over_betula >= 2)
    yield Check(f"at k=100, {ratio(over_lloyd)} KMeans", over_lloyd >= 10)


def errors():
    fits = all_fits()
    mean = geometric_mean(fit.error_ratio for fit in fits)
    worst = max(fits, key=lambda fit: fit.error_ratio)
    yield Check(f"geometric mean {mean:.3f}", mean <= 1)
    yield Check(
        f"worst {worst.error_ratio:.3f} ({worst.name}, k={worst.k})", worst.error_ratio <= 1.01
    )


def true_centres():
    is_complete, error_ratios = [], []
    for name in LABELLED:
        rows, labels = public_rows(f"sipu_{name}"), public_labels(f"sipu_{name}")
        means = np.array([rows[labels == label].mean(axis=0) for label in np.unique(labels)])
        true_error = KMeans(len(means), init=means, n_init=1).fit(rows).inertia_
        for seed in range(5):
            centers = Birch(len(means), random_state=seed).fit(rows).cluster_centers_
            is_complete.append(len(set(cdist(centers, means).argmin(axis=1))) == len(means))
            error_ratios.append(squared_error(rows, centers) / true_error)
    yield Check(f"all found in {sum(is_complete)} of {len(is_complete)} fits", all(is_complete))
    yield Check(f"error at most {max(error_ratios):.4f} of the truth's")


ALL_SETS = f"{len(NAMES)} public sets, k=10 and 100"
ROWS = [
    *(Row("`kmeans`", f"{name}, k=10 and 100", speed, name) for name in NAMES),
    Row("a whole `Birch.fit`, as a geometric mean", ALL_SETS, mean_speed),
    Row("one scan's squared error over in-memory KMeans's", ALL_SETS, errors),
    Row("the true centres", f"{', '.join(LABELLED)}; 5 seeds each", true_centres),
]
