"""Hierarchies against fastcluster, against R's published answers, and on shapes of 2M rows."""

import timeit
from functools import partial
from pathlib import Path

import fastcluster
import numpy as np
import pyarrow.parquet as pq
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

from streamclust.arrays import Block, as_rows
from streamclust.methods import agglomerative, diana
from streamclust.options import Options
from streamclust.options.engine import LINKAGES
from streamclust.space import Space
from streamclust.summary import Summary
from streamclust.tree.cftree import CFTree, TreeSettings

# The heights that R's cluster package gives for its agriculture data.
R_AGNES = "1.64924 2.22036 2.24836 2.76918 3.14006 4.02677 4.78835 5.16236 5.29409 8.55075 14.77963"
R_DIANA = (
    "1.64924 2.22036 2.43516 2.77308 3.14006 4.85077 5.16236 6.72309 8.05295 12.56742 24.03539"
)


def main(data_folder: Path | None) -> None:
    compare_speed(np.random.default_rng(0).normal(size=(4000, 16)))
    if data_folder:
        compare_with_r(read(data_folder / "agriculture.parquet")[0])
        for name in ("fcps_chainlink", "sipu_spiral"):
            recover_shapes(name, *read(data_folder / f"{name}.parquet"))


def compare_speed(rows):
    """From rows, the peer is the faster of fastcluster's two routines."""
    summary, space = Summary.of_rows(rows), Space(np.ones(rows.shape[1]))
    condensed = pdist(rows)
    square = squareform(condensed)
    print(f"{len(rows)} x {rows.shape[1]}, best of 5, in ms: streamclust / fastcluster")
    for linkage in LINKAGES:
        ours = best_ms(
            agglomerative.cluster, summary, space, Options(linkage=linkage, n_clusters=8)
        )
        peer = best_ms(fastcluster.linkage, rows, linkage)
        if linkage in ("single", "ward", "centroid", "median"):
            peer = min(peer, best_ms(fastcluster.linkage_vector, rows, linkage))
        ours_given = best_ms(agglomerative.agnes, square, linkage)
        peer_given = best_ms(fastcluster.linkage, condensed, linkage)
        print(
            f"{linkage:9} from rows {ours:3.0f} / {peer:3.0f} ({peer / ours:.1f}x)   "
            f"from distances {ours_given:3.0f} / {peer_given:3.0f} ({peer_given / ours_given:.1f}x)"
        )
    print(
        f"diana     from rows {best_ms(diana.cluster, summary, space, Options(n_clusters=8)):3.0f}"
    )


def compare_with_r(rows):
    for method, published in [(agglomerative.agnes, R_AGNES), (diana.diana, R_DIANA)]:
        errors = method(squareform(pdist(rows)))[:, 2] - np.array(published.split(), float)
        print(f"agriculture, {method.__name__}: heights within {abs(errors).max():.0e} of R's")


def recover_shapes(name, rows, truth):
    rng = np.random.default_rng(0)
    origins = np.arange(2_000_000) * len(rows) // 2_000_000
    many = rows[origins] + rng.normal(0, 0.005 * rows.std(), (len(origins), rows.shape[1]))
    order = rng.permutation(len(many))
    for form, points, labels in [
        ("as it is", rows, truth),
        ("2M rows in order", many, truth[origins]),
        ("2M rows shuffled", many[order], truth[origins[order]]),
    ]:
        found = single_linkage_labels(as_rows(points), len(set(truth)))
        print(f"{name}, {form}: ARI {adjusted_rand_score(labels, found):.4f}")


def single_linkage_labels(rows, n_clusters):
    tree, space = CFTree(TreeSettings(rows.shape[1], 4096)), Space(np.ones(rows.shape[1]))
    tree.add(Block(rows, np.ones(len(rows)), np.arange(len(rows))))
    tree.flush()
    options = Options(linkage="single", n_clusters=n_clusters)
    return agglomerative.cluster(tree.entries, space, options).label(rows, space)


def read(path):
    frame = pq.read_table(path).to_pandas()
    features = frame.drop(columns="label", errors="ignore").select_dtypes("number")
    return features.to_numpy(float), np.asarray(frame.get("label"))


def best_ms(function, *arguments):
    return 1000 * min(timeit.repeat(partial(function, *arguments), number=1, repeat=5))
