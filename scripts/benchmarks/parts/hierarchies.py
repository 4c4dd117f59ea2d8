"""Hierarchies against their peers, against R's published answers, and on shapes of 2M rows."""

from functools import partial

import fastcluster
import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

from scripts.benchmarks.contest import Contest
from scripts.benchmarks.costs import partition_error
from scripts.benchmarks.inputs import public_labels, public_rows, shaped
from scripts.benchmarks.measuring import race
from scripts.benchmarks.peers.kmeans import BETULA, by_betula
from scripts.benchmarks.peers.methods import by_fastcluster
from scripts.benchmarks.records import BIRCH, FUNCTION, INTERFACES, Check, Row
from scripts.benchmarks.workspace import scaled
from streamclust import Birch, agnes, diana

LINKAGES = ("ward", "single", "complete", "average", "weighted", "centroid", "median")
ON_FILES = ("ward", "single", "average")  # one for each way of building a hierarchy
# The heights that R's cluster package gives for its agriculture data.
R_AGNES = "1.64924 2.22036 2.24836 2.76918 3.14006 4.02677 4.78835 5.16236 5.29409 8.55075 14.77963"
R_DIANA = (
    "1.64924 2.22036 2.43516 2.77308 3.14006 4.85077 5.16236 6.72309 8.05295 12.56742 24.03539"
)
FEW_ROWS = np.random.default_rng(0).normal(size=(4000, 16))


def exact(k=8):
    for linkage in LINKAGES:
        peer = partial(by_fastcluster, k=k, linkage=linkage)
        peers = {"fastcluster": peer}
        if linkage in ("single", "ward", "centroid", "median"):
            peers["fastcluster's `linkage_vector`"] = partial(peer, routine="linkage_vector")
        contest = Contest(FEW_ROWS, peers, partition_error(FEW_ROWS))
        interfaces = INTERFACES if linkage in ON_FILES else [BIRCH]
        yield from contest.timings(
            linkage, interfaces, n_clusters=k, method="agglomerative", linkage=linkage
        )


def summarised(linkage, k=20):
    rows = shaped(1_000_000, 7, k)
    peers = {BETULA: partial(by_betula, k=k, method=linkage)}
    contest = Contest(rows, peers, partition_error(rows))
    return contest.timings(n_clusters=k, method="agglomerative", linkage=linkage)


def divisive(k=20):
    """R alone has a well-kept DIANA, and it needs a matrix of all rows."""
    rows = shaped(1_000_000, 7, k)
    return Contest(rows, {}, partition_error(rows)).timings(n_clusters=k, method="diana")


def on_matrix():
    condensed = pdist(FEW_ROWS)
    square = squareform(condensed)
    for linkage in LINKAGES:
        peers = {"fastcluster": partial(fastcluster.linkage, condensed, linkage)}
        yield race(FUNCTION, partial(agnes, square, linkage), peers, variant=linkage)


def answers_of_r():
    matrix = squareform(pdist(public_rows("agriculture")))
    for method, published in [(agnes, R_AGNES), (diana, R_DIANA)]:
        error = abs(method(matrix)[:, 2] - np.array(published.split(), float)).max()
        yield Check(f"`{method.__name__}` within {error:.0e}", error < 1e-5)


def shapes(name):
    rows, truth, rng = public_rows(name), public_labels(name), np.random.default_rng(0)
    n_rows = scaled(2_000_000)
    origins = np.arange(n_rows) * len(rows) // n_rows
    many = rows[origins] + rng.normal(0, 0.005 * rows.std(), (n_rows, rows.shape[1]))
    order = rng.permutation(n_rows)
    birch = Birch(len(set(truth)), method="agglomerative", linkage="single")
    for form, points, labels in [
        ("as it is", rows, truth),
        ("at 2M rows in order", many, truth[origins]),
        ("shuffled", many[order], truth[origins[order]]),
    ]:
        agreement = adjusted_rand_score(labels, birch.fit_predict(points))
        yield Check(f"ARI {agreement:.4f} {form}", agreement > 0.99)


MANY_ROWS = "1,000,000 x 7, groups, k=20"
ROWS = [
    Row("`agglomerative`, seven linkages", "4,000 x 16, structureless, k=8", exact),
    Row("`agglomerative`, ward", MANY_ROWS, summarised, "ward"),
    Row("`agglomerative`, average", MANY_ROWS, summarised, "average"),
    Row("`diana`", MANY_ROWS, divisive),
    Row("`agnes` on a matrix, seven linkages", "4,000 normal rows", on_matrix),
    Row("R's heights", "agriculture", answers_of_r),
    *(Row("single linkage", name, shapes, name) for name in ("fcps_chainlink", "sipu_spiral")),
]
