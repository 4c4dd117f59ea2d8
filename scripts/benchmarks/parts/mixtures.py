"""Mixtures of stretched groups, against scikit-learn and betula-cluster."""

from functools import partial

import numpy as np

from scripts.benchmarks.contest import Contest
from scripts.benchmarks.costs import MIXTURE_ROWS, evenly, mixture_loss
from scripts.benchmarks.peers.files import Found
from scripts.benchmarks.peers.kmeans import BETULA, by_betula
from scripts.benchmarks.peers.methods import by_gaussian_mixture
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import scaled
from streamclust import Birch

WIDTH, N_GROUPS = 8, 8
PEERS = {
    "GaussianMixture": partial(by_gaussian_mixture, k=N_GROUPS),
    BETULA: partial(by_betula, k=N_GROUPS, method="gmm-full", feature="full"),
}


def stretched(kind):
    """Groups whose axes run from 0.3 to 3, or that a random matrix has stretched and flattened."""
    rng, n_rows = np.random.default_rng(11), scaled(2_000_000)
    groups, rows = rng.integers(N_GROUPS, size=n_rows), rng.standard_normal((n_rows, WIDTH))
    for group in range(N_GROUPS):
        matrix = rng.normal(size=(WIDTH, WIDTH))
        if kind == "stretched":
            matrix = np.geomspace(3, 0.3, WIDTH)[:, None] * np.linalg.qr(matrix)[0]
        rows[groups == group] = rows[groups == group] @ matrix + rng.uniform(-10, 10, WIDTH)
    return rows, groups


def mixture(kind):
    rows, groups = stretched(kind)
    cost = mixture_loss(rows)
    contest = Contest(rows, PEERS, cost)
    yield from contest.timings(n_clusters=N_GROUPS, method="gmm")
    yield from contest.standings()
    yield Check(f"the true groups cost {cost(Found(groups)):.6g}")
    # The cost judges labels. The mixture itself can be less likely than one fitted to them.
    scored = rows[evenly(rows, MIXTURE_ROWS)]
    for refine in (0, 1):
        birch = Birch(N_GROUPS, method="gmm", refine=refine).fit(rows)
        loss = -birch.score(scored) / len(scored)
        yield Check(f"our own mixture {loss:.6g} with `--refine {refine}`")


ROWS = [
    Row("`gmm`", f"2,000,000 x 8, {kind} groups, k=8", mixture, kind)
    for kind in ("stretched", "flattened")
]
