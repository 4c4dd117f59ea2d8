"""What the benchmarks share: data, timing in turns, and processes whose peak memory is measured."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import numpy as np

from datasets.generate import make_centers, make_groups


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def blobs(n_rows, n_columns, dtype=np.float64, n_clusters=50, seed=0):
    centers = make_centers("random", n_clusters, n_columns, seed)
    return np.concatenate([rows for rows, _ in make_groups(centers, n_rows, seed, dtype=dtype)])


def best_seconds(*contenders, rounds=3):
    """Each one's best time. They take turns, so that a slow spell of the machine hits all."""
    best = [np.inf] * len(contenders)
    for _ in range(rounds):
        for place, contender in enumerate(contenders):
            started = time.perf_counter()
            contender()
            best[place] = min(best[place], time.perf_counter() - started)
    return best


# A child starts with its parent's peak memory, so a small launcher stands between.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[2:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
peak *= (1 if sys.platform == "darwin" else 1024)
open(sys.argv[1], "w").write(f"{time.perf_counter() - started} {peak / 1e6}")
"""


def run_python(*arguments, **environment):
    with tempfile.NamedTemporaryFile("r") as figures:
        command = [
            sys.executable,
            "-S",
            "-c",
            LAUNCHER,
            figures.name,
            sys.executable,
            *map(str, arguments),
        ]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return Run(*map(float, figures.read().split()), done.stdout)


def best_runs(*commands, rounds=3):
    """Each command's fastest run, with its highest peak. A first round only warms the caches."""
    runs = [[run_python(*command) for command in commands] for _ in range(rounds + 1)][1:]
    return [
        min(own)._replace(peak_mb=max(run.peak_mb for run in own))
        for own in zip(*runs, strict=True)
    ]


def cli(*arguments):
    return ["-m", "streamclust", *arguments, "--json", "--quiet"]


def betula(n_clusters):
    from betula_cluster import Betula

    return Betula(n_clusters=n_clusters, method="kmeans", feature="spherical")


def squared_error(rows, centers):
    """By scikit-learn, so that streamclust does not mark its own work."""
    from sklearn.metrics import pairwise_distances_argmin

    rows, centers = np.asarray(rows, np.float64), np.asarray(centers, np.float64)
    return float(((rows - centers[pairwise_distances_argmin(rows, centers)]) ** 2).sum())
