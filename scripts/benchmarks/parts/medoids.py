"""Medoids and medians, against their peers and against published answers."""

import csv
from functools import partial

import kmedoids
import numpy as np
from scipy.spatial.distance import cdist

from scripts.benchmarks.contest import Contest
from scripts.benchmarks.costs import mean_distance
from scripts.benchmarks.inputs import public_rows, public_table, shaped
from scripts.benchmarks.measuring import Run, compare, run_call
from scripts.benchmarks.peers.kmeans import BETULA, kmeans_peers
from scripts.benchmarks.peers.methods import by_betula_medoids, by_one_batch, by_sampled_fasterpam
from scripts.benchmarks.records import FUNCTION, Check, Row
from scripts.benchmarks.workspace import public
from streamclust import fit, pam

METHODS = ("pam", "clara", "clarans")
PEERS = {
    "OneBatchPAM": by_one_batch,
    "FasterPAM on 10,000 rows": by_sampled_fasterpam,
    BETULA: by_betula_medoids,
}
# R's cluster package, with rows counted from 1.
R_MEDOIDS = [
    ("ruspini", [17, 32, 52]),
    ("ruspini", [10, 32, 52, 70]),
    ("ruspini", [10, 32, 47, 52, 70]),
    ("xclara", [78, 1411, 2535]),
]


def on_rows(make_rows, k):
    rows = make_rows()
    peers, cost = {name: partial(peer, k=k) for name, peer in PEERS.items()}, mean_distance(rows)
    contest = Contest(rows, peers, cost)
    lowest = min(peer.cost for peer in contest.on_array.values())
    for method in METHODS:
        yield from contest.timings(method, n_clusters=k, method=method)
        if method == "pam":
            yield from contest.standings()
        default, one_scan = contest.birch.cost, cost(fit(rows, k, method=method, refine=0))
        yield Check(
            f"`{method}` {default / lowest:.3f} of the lowest peer's cost, "
            f"{one_scan / lowest:.3f} with `--refine 0`",
            default <= 1.01 * lowest,
        )


def medians(k=20):
    """No well-kept library has k-medians, so k-means's centres are scored by the same cost."""
    rows = shaped(500_000, 7, k, "heavy tails")
    contest = Contest(rows, kmeans_peers(k), mean_distance(rows, "manhattan"))
    return contest.timings(n_clusters=k, method="kmedians", metric="manhattan")


def on_matrix(make_rows, n_seeds=5):
    rows = np.random.default_rng(0).permutation(make_rows())[:4000]
    matrix = cdist(rows, rows)

    def over_seeds(solve, k, cost_name):
        runs = [run_call(partial(solve, matrix, k, random_state=seed)) for seed in range(n_seeds)]
        cost = np.mean([getattr(run.value, cost_name) for run in runs])
        return Run(np.median([run.seconds for run in runs]), cost=cost)

    for k in (10, 100):
        ours = over_seeds(partial(pam, n_init=1), k, "cost")
        peers = {"FasterPAM": over_seeds(kmedoids.fasterpam, k, "loss")}
        yield compare(FUNCTION, ours, peers, f"k={k}")


def answers_of_r():
    is_same = []
    for name, expected in R_MEDOIDS:
        rows, k = public_rows(name), len(expected)
        found = [fit(rows, k, method=method).medoid_rows for method in METHODS]
        found.append(pam(cdist(rows, rows), k).medoids)
        is_same += [sorted(medoids + 1) == expected for medoids in found]
    yield Check(f"the same in {sum(is_same)} of {len(is_same)} fits", all(is_same))


def optima(n_seeds=10):
    excesses = []
    for case in csv.DictReader(public("pmed/optima.csv").read_text().splitlines()):
        matrix, optimum = public_rows(f"pmed/{case['instance']}"), float(case["optimal_cost"])
        costs = [pam(matrix, int(case["k"]), random_state=seed).cost for seed in range(n_seeds)]
        excesses += [cost / optimum - 1 for cost in costs]
    yield Check(f"optimal in {excesses.count(0)} of {len(excesses)} fits")
    yield Check(f"at worst {max(excesses):.2%} above")


def cities():
    table = public_table("geonames_cities")
    options = {"columns": "latitude,longitude", "metric": "haversine", "weight": "population"}
    distances = fit(table, 50, method="clara", refine=2, **options).assign(table).table["distance"]
    mean = np.average(distances.to_numpy(), weights=table["population"].to_numpy())
    yield Check(f"{mean:.0f} km a person")


FLIGHTS = partial(public_rows, "flights", "zscore")
NORMAL = partial(np.random.default_rng(0).normal, size=(4000, 16))
JOB = "`pam`, `clara` and `clarans`"
ROWS = [
    Row(JOB, "100,000 x 7, groups, k=30", on_rows, partial(shaped, 100_000, 7, 30), 30),
    Row(JOB, "flights, k=20", on_rows, FLIGHTS, 20),
    Row(JOB, "sipu_birch1, k=100", on_rows, partial(public_rows, "sipu_birch1"), 100),
    Row("`kmedians`", "500,000 x 7, heavy tails, k=20", medians),
    Row("`pam` on a matrix", "4,000 normal rows, k=10 and 100", on_matrix, NORMAL),
    Row("`pam` on a matrix", "4,000 flights, k=10 and 100", on_matrix, FLIGHTS),
    Row("R's medoids, by three methods and on a matrix", "ruspini, xclara", answers_of_r),
    Row("`pam` against known optima", "pmed1 to pmed10; 10 seeds each", optima),
    Row("`clara` by haversine and population", "geonames_cities, k=50", cities),
]
