"""Mixtures on 2M rows of 8 stretched 8-D groups, against scikit-learn and betula-cluster."""

import functools
import time

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from scripts.benchmarks.common import best_seconds
from streamclust import Birch

N_ROWS, WIDTH, N_GROUPS = 2_000_000, 8, 8
SAMPLE = slice(200_000)  # the rows that are scored


def stretched(kind, seed=11):
    """Groups whose axes run from 0.3 to 3, or that a random matrix has stretched and flattened."""
    rng = np.random.default_rng(seed)
    groups, rows = rng.integers(N_GROUPS, size=N_ROWS), rng.standard_normal((N_ROWS, WIDTH))
    for group in range(N_GROUPS):
        matrix = rng.normal(size=(WIDTH, WIDTH))
        if kind == "axes":
            matrix = np.geomspace(3, 0.3, WIDTH)[:, None] * np.linalg.qr(matrix)[0]
        rows[groups == group] = rows[groups == group] @ matrix + rng.uniform(-10, 10, WIDTH)
    return rows, groups


def likelihood_of_truth(rows, groups):
    parts = [rows[groups == group] for group in range(N_GROUPS)]
    scores = [
        multivariate_normal(own.mean(axis=0), np.cov(own.T)).logpdf(rows[SAMPLE])
        + np.log(len(own) / len(rows))
        for own in parts
    ]
    return logsumexp(scores, axis=0).mean()


def betula(rows):
    from betula_cluster import Betula

    return Betula(n_clusters=N_GROUPS, method="gmm-full", feature="full").fit_predict(rows)


def compare(kind):
    rows, groups = stretched(kind)
    started = time.perf_counter()
    other = GaussianMixture(N_GROUPS, random_state=0).fit(rows)
    theirs = time.perf_counter() - started
    print(
        f"{kind}: the true groups' log-likelihood {likelihood_of_truth(rows, groups):.4f}; "
        f"scikit-learn {(reference := other.score(rows[SAMPLE])):.4f} in {theirs:.1f} s"
    )
    ours = [Birch(N_GROUPS, method="gmm", refine=refine) for refine in (0, 1)]
    contenders = [functools.partial(birch.fit, rows) for birch in ours]
    *own_seconds, betula_seconds = best_seconds(*contenders, lambda: betula(rows))
    agreement = adjusted_rand_score(groups[SAMPLE], betula(rows)[SAMPLE])
    print(f"  betula-cluster: {betula_seconds:.2f} s, ARI {agreement:.3f}")
    for birch, seconds in zip(ours, own_seconds, strict=True):
        own = birch.score(rows[SAMPLE]) / SAMPLE.stop
        print(
            f"  refine={birch.refine}: {own:.4f} ({(own - reference) / abs(reference):+.2%}), ARI "
            f"{adjusted_rand_score(groups[SAMPLE], birch.labels_[SAMPLE]):.3f}, {seconds:.2f} s: "
            f"{theirs / seconds:.0f}x scikit-learn, {betula_seconds / seconds:.1f}x betula-cluster"
        )


def main(data_folder):
    for kind in ("axes", "matrix"):
        compare(kind)
