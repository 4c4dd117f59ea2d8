"""Each refinement gives on several shards what it gives on one."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from streamclust.arrays import Block, as_rows
from streamclust.core.space import Space, to_points
from streamclust.methods.medoids.nearby import Nearby
from streamclust.methods.phase_two import cluster_summary
from streamclust.methods.refinement import refined
from streamclust.options import Options
from tests.methods.scans import scan_of
from tests.support import blobs, grow

CUTS = [0, 0, 7, 1500, 1500, 4100, 6000]  # two shards are empty, and one lacks a cluster or so
CASES = [
    {"method": "kmeans"},
    {"method": "kmeans", "metric": "cosine"},
    {"method": "kmedians", "metric": "manhattan"},
    {"method": "pam"},
    {"method": "pam", "metric": "cosine"},
    {"method": "pam", "metric": "haversine"},
    {"method": "clara", "metric": "manhattan"},
    {"method": "clarans", "metric": "minkowski", "p": 3},
    {"method": "gmm"},
    {"method": "gmm", "covariance": "diagonal"},
]


class Problem:
    def __init__(self, **keywords):
        self.options = options = Options(n_clusters=4, **keywords)
        rows = blobs(CUTS[-1])[0] - 4
        if options.remove_outliers:
            rows[::200] = np.random.default_rng(1).uniform(25, 89, (30, 2))
        self.points = to_points(options.metric, as_rows(rows))
        self.weights = np.random.default_rng(2).uniform(1, 3, len(rows))
        self.summary = grow(self.points, self.weights, max_entries=100).flushed().entries
        power = 1.0 if options.metric == "manhattan" else options.p or 2.0
        self.space = Space(np.ones(self.summary.width), options.metric, power)
        self.start = cluster_summary(self.summary, self.space, options, 10**9)
        self.stages = []

    def refined(self, cuts, steps):
        shards = [
            [Block(self.points[a:b], self.weights[a:b], np.arange(b - a))] if b > a else []
            for a, b in pairwise(cuts)
        ]

        def scan(stage, job):
            self.stages.append(stage)
            return scan_of(*shards, lengths=np.diff(cuts))(job)

        options = replace(self.options, refine=steps)
        return refined(self.start, self.summary, self.space, options, scan)


@pytest.mark.parametrize("remove_outliers", [False, True])
@pytest.mark.parametrize("keywords", CASES, ids=lambda case: "-".join(map(str, case.values())))
def test_shards_merge_to_the_result_of_one(keywords, remove_outliers):
    problem = Problem(**keywords, remove_outliers=remove_outliers)
    for steps in (1, 3):
        whole, merged = (problem.refined(cuts, steps) for cuts in ([0, CUTS[-1]], CUTS))
        assert not np.array_equal(whole.centers, problem.start.centers)
        np.testing.assert_allclose(merged.centers, whole.centers, rtol=1e-10, atol=1e-12)
        np.testing.assert_allclose(merged.weights, whole.weights, rtol=1e-10)
        assert merged.cost == pytest.approx(whole.cost, rel=1e-9)
        assert np.array_equal(merged.entry_labels, whole.entry_labels)
        assert np.array_equal(merged.medoid_rows, whole.medoid_rows)
    if whole.medoid_rows is not None:
        assert np.array_equal(problem.points[merged.medoid_rows], merged.centers)


def test_noise_takes_no_part_and_scans_stop_at_convergence():
    problem = Problem(remove_outliers=True)
    found = problem.refined(CUTS, 50)
    assert problem.stages == [f"Refining {step + 1}/50" for step in range(len(problem.stages))]
    assert len(problem.stages) < 10
    labels = found.label(problem.points, problem.space)
    assert (labels[::200] == -1).all()
    for cluster, center in enumerate(found.centers):
        own = labels == cluster
        assert center == pytest.approx(np.average(problem.points[own], 0, problem.weights[own]))


def test_merged_candidates_are_the_nearest_distinct_rows_with_their_first_numbers():
    rng = np.random.default_rng(0)
    values = rng.permutation(np.repeat(np.arange(50.0), 6))
    parts = []
    for own in np.split(values, 3):
        parts.append(Nearby.empty(5, np.full((1, 1), -1.0), np.array([-1])))
        parts[-1].add(as_rows(own[:, None]), np.arange(100), np.zeros(100, np.int64), own)
    parts[0].merge(parts[1], 100)
    parts[0].merge(parts[2], 200)
    firsts = [np.argmax(values == value) for value in range(5)]
    assert sorted(parts[0].numbers.ravel()) == sorted(firsts)
