import itertools

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import streamclust
from streamclust import Birch, OptionError, StreamclustWarning
from streamclust.arrays import Block, as_rows
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.threads import using_threads
from streamclust.methods.mixtures import gmm
from streamclust.options import Options
from tests.methods.scans import scan_of
from tests.support import blobs, grow, peak_bytes, same_partition, write

shapes = pytest.mark.parametrize("covariance", ["full", "diagonal", "spherical"])


def stretched(n_rows, width=3, count=4, apart=4.0, seed=0):
    rng = np.random.default_rng(seed)
    groups, rows = rng.integers(count, size=n_rows), rng.normal(size=(n_rows, width))
    for group in range(count):
        turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
        own = rows[groups == group] * np.geomspace(3, 0.3, width) @ turn
        rows[groups == group] = own + rng.uniform(-apart, apart, width)
    return as_rows(rows), groups


def fitted(summary, count, **options):
    space = Space(np.ones(summary.width))
    return gmm.cluster(summary, space, Options(n_clusters=count, method="gmm", **options)), space


def summarised(rows, max_entries):
    return grow(rows, max_entries=max_entries).flushed().entries


def measured(found, rows, space):
    return found.measure(rows, found.label(rows, space), space)


def reference(rows, count, covariance):
    kind = "diag" if covariance == "diagonal" else covariance
    return GaussianMixture(count, covariance_type=kind, random_state=0).fit(rows)


@shapes
@pytest.mark.parametrize("seed", range(3))
def test_likelihood_and_bic_are_as_good_as_scikit_learn_s(covariance, seed):
    rows = stretched(1500, seed=seed)[0]
    found, space = fitted(Summary.of_rows(rows), 4, covariance=covariance)
    other = reference(rows, 4, covariance)
    other_cost = -other.score(rows) * len(rows)
    assert found.cost == pytest.approx(measured(found, rows, space).costs.sum())
    assert found.cost <= 1.001 * other_cost
    assert found.bic - 2 * found.cost == pytest.approx(other.bic(rows) - 2 * other_cost)
    assert not found.cost_is_estimate


@pytest.mark.parametrize(("width", "n_rows"), list(itertools.product([1, 2, 9], [1, 37, 300])))
def test_labels_and_probabilities_follow_the_densities(width, n_rows):
    rows = stretched(900, width)[0]
    found, space = fitted(Summary.of_rows(rows), 3)
    found, rows = found.reordered(np.array([2, 0, 1])), as_rows(rows[:n_rows].astype(np.float32))
    scores = []
    for mean, whitener, peak in zip(*found.mixture, strict=True):
        density = multivariate_normal(mean, np.linalg.inv(whitener.T @ whitener))
        scores.append(np.atleast_1d(density.logpdf(rows)) - density.logpdf(mean) + peak)
    expected = np.exp(scores - logsumexp(scores, axis=0)).T
    np.testing.assert_allclose(found.probabilities(rows, space), expected, atol=1e-9)
    assert (found.label(rows, space) == expected.argmax(axis=1)).all()
    measures = measured(found, rows, space)
    np.testing.assert_allclose(measures.probabilities, expected.max(axis=1))
    np.testing.assert_allclose(measures.costs, -logsumexp(scores, axis=0))


def test_thin_slanted_groups_survive_the_summary_and_refinement_is_exact():
    rows, groups = stretched(100_000, width=8, apart=10)
    summary, best = summarised(rows, 2048), 0.0
    for group in range(4):
        own = rows[groups == group]
        entropy = multivariate_normal(cov=np.cov(own.T, bias=True)).entropy()
        best += len(own) * (entropy - np.log(len(own) / len(rows)))
    found, space = fitted(summary, 4)
    assert adjusted_rand_score(groups, found.label(rows, space)) > 0.999
    assert measured(found, rows, space).costs.sum() < 1.005 * best  # a diagonal costs 2%
    blocks = [Block(part, np.ones(len(part)), None) for part in np.array_split(rows, 3)]
    better = gmm.em_step(found, summary, space, scan_of(blocks))
    cost = measured(better, rows, space).costs.sum()
    assert cost <= better.cost * (1 + 1e-9)
    assert (cost, better.cost) == pytest.approx((best, best), rel=1e-4)


def test_long_groups_that_k_means_cuts_across_are_found():
    sides = np.arange(2000) % 2
    rows = np.random.default_rng(0).normal(size=(2000, 2)) * [10, 0.3] + sides[:, None] * [0, 3]
    assert same_partition(fitted(Summary.of_rows(rows), 2)[0].entry_labels, sides)


def test_a_few_foreign_rows_in_an_entry_thicken_a_flat_group_little():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2, 50_000, 4)) * [[[3, 3, 3, 0.01]], [[3, 3, 1, 1]]]
    rows[1, :, 3] += 4.5
    turn = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    found = fitted(summarised(as_rows(rng.permutation(np.vstack(rows)) @ turn), 1000), 2)[0]
    thinnest = 1 / np.linalg.svd(found.whiteners, compute_uv=False).max()
    assert 0.008 < thinnest < 0.035  # the entries' means alone make it 0.06


@pytest.mark.parametrize("seed", range(5))
def test_a_spike_on_a_few_rows_does_not_win(seed):
    rows, species = load_iris(return_X_y=True)
    labels = Birch(3, method="gmm", random_state=seed).fit_predict(rows)
    assert adjusted_rand_score(species, labels) > 0.9


@shapes
def test_entries_count_their_own_spread(covariance):
    rows, groups = blobs(40_000)
    found, space = fitted(summarised(as_rows(rows), 24), 4, covariance=covariance)
    assert same_partition(found.label(as_rows(rows), space), groups)
    assert found.cost / len(rows) == pytest.approx(np.log(4 * 2 * np.pi * np.e), rel=0.01)


@pytest.mark.parametrize("n_rows", [2000, 200_000])
def test_bic_finds_the_number_of_groups(n_rows):
    summary = summarised(stretched(n_rows, apart=8)[0], 2048)
    assert min(range(2, 8), key=lambda count: fitted(summary, count)[0].bic) == 4


def test_a_needless_component_gains_no_likelihood_in_many_columns():
    summary = summarised(as_rows(np.random.default_rng(0).normal(size=(200_000, 16))), 4096)
    assert fitted(summary, 2)[0].cost == pytest.approx(fitted(summary, 1)[0].cost, rel=1e-4)


@shapes
def test_a_weight_acts_as_copies(covariance):
    rows, weights = stretched(600, apart=8)[0], np.random.default_rng(0).integers(1, 5, 600)
    copies = np.repeat(rows, weights, axis=0)
    found, space = fitted(Summary.of_rows(rows, weights), 4, covariance=covariance)
    assert found.cost == pytest.approx(measured(found, as_rows(copies), space).costs.sum())
    assert found.cost <= -1.001 * reference(copies, 4, covariance).score(copies) * len(copies)


@shapes
@pytest.mark.parametrize("n_rows", [2000, 30_000])
@pytest.mark.parametrize("scale", ["none", "zscore"])
def test_hard_inputs(covariance, n_rows, scale):
    rows, groups = blobs(n_rows)
    birch = Birch(4, method="gmm", covariance=covariance, scale=scale, refine=n_rows // 30_000)
    plain = birch.fit(rows).score(rows) / n_rows
    for unit, origin in [(1e-100, 0), (1e100, 0), (1, 1e9)]:
        moved = np.column_stack([rows * unit + origin, np.full(n_rows, 7.0)])
        assert same_partition(birch.fit_predict(moved), groups)
        assert birch.score(moved) / n_rows == pytest.approx(plain - 2 * np.log(unit), abs=0.01)
    assert same_partition(birch.fit_predict(np.column_stack([rows, rows.sum(axis=1)])), groups)
    rows[0], groups[0] = 1e12, 4
    assert same_partition(birch.set_params(n_clusters=5).fit_predict(rows), groups)
    assert np.isfinite(birch.set_params(n_clusters=1).fit(rows).score(rows))


@shapes
@pytest.mark.parametrize("n_distinct", [1, 3])
@pytest.mark.filterwarnings("ignore:.*almost alone")
def test_fewer_distinct_rows_than_components(covariance, n_distinct):
    groups = np.arange(300) % n_distinct
    with pytest.warns(StreamclustWarning, match=f"only {n_distinct} distinct row"):
        birch = Birch(8, method="gmm", covariance=covariance).fit(groups[:, None] * [0.1, 0.7])
    assert same_partition(birch.labels_, groups)


def test_a_row_whose_scores_overflow_joins_the_nearest_centre():
    found, space = fitted(Summary.of_rows(blobs(500)[0] * 1e-100), 4)
    rows = as_rows([[1e100, 1e100], [np.nan, 0]])
    assert (found.label(rows, space) >= 0).tolist() == [True, False]
    assert found.probabilities(rows[:1], space).sum() == pytest.approx(1)


@shapes
@pytest.mark.parametrize(("width", "count"), [(2, 30), (20, 4), (60, 3)])
def test_memory_is_as_promised_and_threads_change_nothing(covariance, width, count):
    summary = summarised(stretched(6000, width, apart=10)[0], 1000)
    with using_threads(3):
        first = fitted(summary, count, covariance=covariance, n_init=2)[0]
    with using_threads(1):
        second = fitted(summary, count, covariance=covariance, n_init=2)[0]
        peak = peak_bytes(lambda: fitted(summary, count, covariance=covariance, n_init=2))
    options = Options(n_clusters=count, covariance=covariance)
    assert peak <= gmm.bytes_needed(summary.size, width, options)
    assert np.array_equal(first.whiteners, second.whiteners)
    assert (np.bincount(first.entry_labels, minlength=count) > 0).all()


@pytest.mark.parametrize(
    ("covariance", "max_entries"), [("full", 300), ("full", 800), ("diagonal", 800)]
)
def test_memory_is_as_promised_beside_many_flags(covariance, max_entries):
    rows = np.column_stack([blobs(8000)[0] / 20, np.random.default_rng(0).random((8000, 36)) < 0.3])
    summary, options = summarised(rows, max_entries), Options(n_clusters=4, covariance=covariance)
    fitted(summary, 4, covariance=covariance)
    peak = peak_bytes(lambda: fitted(summary, 4, covariance=covariance))
    assert peak <= gmm.bytes_needed(summary.size, summary.width, options)


def test_every_verb_keeps_the_mixture(tmp_path):
    rows, groups = blobs(20_000)
    files = [write(tmp_path / f"{i}.parquet", part) for i, part in enumerate(np.split(rows, 2))]
    for path in files:
        streamclust.ingest(tmp_path / "m", path, 4, method="gmm")
    model = streamclust.load(tmp_path / "m")
    labelled = model.assign(files)
    assert same_partition(labelled.table["cluster"].to_numpy(), groups)
    assert 0.5 < labelled.table["probability"].to_numpy().min() <= 1
    assert labelled.cost == pytest.approx(model.cost, rel=1e-3)
    assert model.recluster(covariance="diagonal").cost == pytest.approx(model.cost, rel=1e-3)
    with pytest.raises(OptionError, match="cannot honour the cosine"):
        streamclust.fit(files, 4, method="gmm", metric="cosine")


def test_groups_are_joined_by_likelihood_where_k_means_would_join_others():
    rng = np.random.default_rng(0)
    across, lines = rng.integers(2, size=(2, 3000))
    rows = rng.normal(size=(3000, 2)) * [1, 0.1] + np.c_[10 * across, 3 * lines]
    assert same_partition(Birch(2, method="gmm", scale="zscore").fit(rows).labels_, lines)
    assert same_partition(Birch(2, method="gmm").fit(rows).labels_, lines)


def labels_of(rows, count, **options):
    return Birch(count, method="gmm", **options).fit_predict(rows)


@pytest.mark.parametrize(
    ("step", "options"),
    [(1, {}), (0.37, {"max_entries": 300}), (250, {"refine": 3}), (1, {"covariance": "diagonal"})],
)
def test_no_component_collapses_on_a_rounded_value(step, options):
    rng = np.random.default_rng(3)
    groups = rng.integers(3, size=3000)
    rows = np.rint(rng.normal(rng.uniform(0, 4, (3, 6))[groups], 0.55)) * step + 0.1
    rows[:20] += rng.normal(0, step / 5, (20, 6))  # a few values off the steps
    birch = Birch(3, method="gmm", **options).fit(rows)
    assert adjusted_rand_score(groups, birch.labels_) > 0.9
    floors = birch.model_.state.clusters.clustering.variance_floors
    np.testing.assert_allclose(floors, step**2 / 12, rtol=0.3)


UNRELATED = {
    "flag": lambda rng, n: rng.random(n) < 0.4,
    "rare flag": lambda rng, n: rng.random(n) < 0.02,
    "one-hot": lambda rng, n: np.eye(4)[rng.integers(4, size=n)],
    "many flags": lambda rng, n: rng.random((n, 36)) < 0.2,
    "count": lambda rng, n: rng.poisson(0.7, n),
    "uneven steps": lambda rng, n: rng.choice([0, 1, 5], n),
    "mostly zero": lambda rng, n: rng.exponential(1, n) * (rng.random(n) < 0.4),
}


@pytest.mark.parametrize("kind", UNRELATED)
@pytest.mark.parametrize("n_rows", [500, 20_000])
def test_an_unrelated_column_of_few_values_leaves_the_groups_alone(kind, n_rows):
    rows, groups = blobs(n_rows, np.array([[0.0, 0], [9, 2], [2, 9]]))
    rows = np.column_stack([rows, UNRELATED[kind](np.random.default_rng(5), n_rows)])
    assert adjusted_rand_score(groups, labels_of(rows, 3, max_entries=800, scale="zscore")) > 0.97


def test_a_flag_that_the_exemplars_miss_has_its_step():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(0, 1000, 20_000), 3 * (rng.random(20_000) < 0.01)])
    summary = Summary.of_rows(rows).merged(rows[:, 0].argsort().argsort() // 100, np.ones(2))
    summary.exemplars[:, 1] = 0
    assert fitted(summary, 2)[0].variance_floors[1] == pytest.approx(9 / 12)


def test_one_common_value_makes_no_step():
    rng = np.random.default_rng(0)
    groups = rng.choice(3, 1500, p=[0.7, 0.15, 0.15])
    rows = rng.normal(100 + 10 * groups, 1)[:, None] * (groups[:, None] > 0)
    assert same_partition(labels_of(rows, 3), groups)


@pytest.mark.parametrize("seed", range(3))
def test_em_does_not_drift_onto_the_steps_of_flags(seed):
    rng = np.random.default_rng(seed)
    groups, kinds = rng.integers(3, size=4000), np.repeat(np.eye(3, dtype=bool), 3, axis=1)
    rows = (kinds[groups] ^ (rng.random((4000, 9)) < 0.15)).astype(float)
    nearest = np.abs(rows[:, None] - kinds).sum(axis=2).argmin(axis=1)
    best = adjusted_rand_score(groups, nearest)
    assert adjusted_rand_score(groups, labels_of(rows, 3)) > best - 0.05


def layers(n_rows, width, count, seed=0):
    """Thin parallel groups, far wider than the gaps between them, in a random direction."""
    rng = np.random.default_rng(seed)
    groups, rows = rng.integers(count, size=n_rows), rng.uniform(-20, 20, (n_rows, width))
    rows[:, 0] = rng.normal(2 * groups, 0.12)
    return rows @ np.linalg.qr(rng.normal(size=(width, width)))[0], groups


@pytest.mark.parametrize(
    ("n_rows", "width", "count"), [(1000, 2, 2), (50_000, 2, 6), (1500, 10, 3), (50_000, 6, 3)]
)
def test_thin_groups_side_by_side_are_found_even_where_entries_blend_them(n_rows, width, count):
    rows, groups = layers(n_rows, width, count)
    birch = Birch(count, method="gmm", max_entries=1500).fit(rows)
    assert adjusted_rand_score(groups, birch.labels_) > 0.99
    assert birch.model_.cost == pytest.approx(-birch.score(rows), abs=0.3 * n_rows)


def test_components_with_fewer_rows_than_columns_label_new_rows_and_say_so():
    rows, groups = blobs(600, np.random.default_rng(0).normal(0, 0.8, (3, 120)))
    for refine in (0, 1):
        with pytest.warns(StreamclustWarning, match='120 columns cannot.*covariance="diagonal"'):
            birch = Birch(3, method="gmm", refine=refine).fit(rows[:300])
        assert same_partition(birch.predict(rows[300:]), groups[300:])
    assert same_partition(labels_of(rows[:300], 3, covariance="diagonal"), groups[:300])


def test_a_start_that_is_likelier_by_a_hair_does_not_replace_that_of_k_means():
    rng = np.random.default_rng(0)
    groups, centers = rng.integers(9, size=1500), 3.2 * np.mgrid[:3, :3].reshape(2, -1).T
    rows = centers[groups] + 0.8 * rng.standard_t(6, (1500, 2))
    plain = adjusted_rand_score(groups, labels_of(rows, 9, n_init=1))
    assert adjusted_rand_score(groups, labels_of(rows, 9, n_init=8)) > plain - 0.02


def test_full_covariances_that_cannot_fit_are_refused_with_the_way_out():
    rows, groups = blobs(400, np.random.default_rng(0).normal(0, 3, (8, 400)))
    options = {"method": "gmm", "memory": "130MB"}
    advice = 'Full covariances of 400 columns.*covariance="diagonal".*at least memory='
    with pytest.raises(OptionError, match=advice):
        streamclust.fit(rows, 8, **options)
    model = streamclust.fit(rows, 8, covariance="diagonal", **options)
    assert same_partition(model.assign(rows).table["cluster"].to_numpy(), groups)
    with pytest.raises(OptionError, match=advice):
        model.recluster(covariance="full", memory="130MB")
    with pytest.raises(OptionError, match=r"^memory=.* is too little"):
        streamclust.fit(rows[:, :2], 8, method="gmm", memory="1MB")
