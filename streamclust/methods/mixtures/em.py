"""EM on entries, whose rows share their responsibilities (Verbeek, Nunnink and Vlassis, 2006).

An entry's score under a component is the mean score of its rows: that of its mean, less a term for
its spread. The sum is a lower bound on the rows' log-likelihood, and equals it on an exact summary.
"""

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.summary import Summary
from streamclust.kernels.gaussians import to_probabilities
from streamclust.kernels.nearest import nearest_and_squared
from streamclust.methods.method import STRAY_SHARE
from streamclust.methods.mixtures.components import NEGLIGIBLE, Components, Family
from streamclust.methods.mixtures.within import within_covariances

_MOST_STEPS = 500  # EM can go on gaining very little for very long
_BLEND_GAIN = 1.5  # of log-likelihood, from an entry's mean to its exemplar
_THINNING = 1.5  # the factor by which some variance must fall, if blends are to blame for it
_BORDER = 4  # radii, within which another entry's mean is a neighbour's


class Entries:
    """A summary, with what every step needs of it."""

    def __init__(self, summary: Summary, family: Family) -> None:
        self.family, self.is_exact = family, summary.is_exact
        self.means = read_only(summary.means)
        self.shares = summary.weights / summary.weights.sum()
        self.variances = read_only(summary.squared_deviations / summary.weights[:, None])
        self.squared_radii = summary.squared_errors(family.scale) / summary.weights
        self.n_distinct = np.where(self.squared_radii > 0, np.maximum(summary.weights, 2), 1)
        self.offsets = read_only((summary.exemplars - summary.means) * family.scale)

    def start(self, labels: Ints, centers: Floats) -> "Mixture":
        return self.maximise((labels == np.arange(len(centers))[:, None]).astype(float), centers)

    def maximise(self, ownership: Floats, origins: Floats) -> "Mixture":
        """The best parameters for these responsibilities (k, m), which may be changed."""
        # A component that has lost all its entries lives on in the one that it fits best.
        for lost in np.flatnonzero(ownership.max(axis=1) < 1e-3):
            ownership[lost, ownership[lost].argmax()] = 1e-3
        is_full = self.family.covariance == "full"
        between = Components.of_rows(self.means, self.shares, ownership, origins, is_full)
        if self.is_exact:
            return Mixture(self, between, None)
        within = self._within(ownership, between)
        return Mixture(self, between._replace(covariances=between.covariances + within), within)

    def _within(self, ownership: Floats, between: Components) -> Floats:
        """The covariance of each component's rows about their own entries' means."""
        zeros = np.zeros_like(between.means)
        known = Components.of_rows(self.variances, self.shares, ownership, zeros, False).means
        if not between.is_full or zeros.shape[1] == 1:
            return known.reshape(between.covariances.shape)
        _, drifts, offsets = Components.of_rows(self.offsets, self.shares, ownership, zeros, True)
        offsets += drifts[:, None] * drifts[:, :, None]
        scale = self.family.scale
        unscale = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        scaled = between.covariances * scale * scale[:, None]
        within = within_covariances(scaled, offsets, known * scale * scale, self._counts(ownership))
        return within * unscale * unscale[:, None]

    def _counts(self, ownership: Floats) -> Floats:
        """How many entries in effect make up each component's inner error."""
        errors = ownership * (self.shares * self.squared_radii)
        errors *= ownership > NEGLIGIBLE
        errors /= np.maximum(errors.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        concentrations = np.einsum("km,km->k", errors, errors)
        return 1 / np.where(concentrations > 0, concentrations, 1)


class Mixture:
    """Parameters, with the responsibilities (k, m) and the log-likelihood per row under them."""

    def __init__(self, entries: Entries, components: Components, within: Floats | None) -> None:
        self.entries, self.components = entries, components
        self.gaussians = entries.family.densities(components)
        self.ownership = self.gaussians.scores(entries.means)
        if within is not None:
            self.ownership -= self._spread_penalties(within) @ entries.variances.T
        self.log_likelihood = float((to_probabilities(self.ownership) * entries.shares).sum())
        self.gain = np.inf  # of log-likelihood, in the step that led here

    @property
    def n_strays(self) -> int:
        """Components that only gather scatter, or so few rows that they fit them at will."""
        entries, weights = self.entries, self.components.weights
        width = np.count_nonzero(entries.family.scale) if self.components.is_full else 1
        is_spike = self.ownership @ entries.n_distinct < 2 * (width + 1)
        return int((is_spike | (weights < STRAY_SHARE * weights.mean())).sum())

    def run(self, least_gain: float, most_steps: int = _MOST_STEPS) -> "Mixture":
        """Step until the log-likelihood gains less than `least_gain`."""
        last = self
        for _ in range(most_steps):
            if not last.gain >= least_gain:
                break
            before, last = last, self.entries.maximise(last.ownership, last.components.means)
            last.gain = last.log_likelihood - before.log_likelihood
        return last

    def _spread_penalties(self, within: Floats) -> Floats:
        """(k, d) what an entry's score loses for each unit of its variance in a column.

        With full covariance, this is right for the component's typical entry.
        """
        whiteners = self.gaussians.whiteners
        if not self.components.is_full:
            return whiteners**2 / 2
        alone = (whiteners**2).sum(axis=1)
        terms = (whiteners @ within * whiteners).sum(axis=1)
        variances = np.einsum("kii->ki", within)
        penalties: Floats = np.divide(terms, variances, out=alone, where=variances > 0)
        return np.maximum(penalties, 0) / 2


def without_blends(mixture: Mixture, summary: Summary) -> Mixture:
    """Fit again, with each entry that blends two flat components moved to its exemplar.

    A few foreign rows pull an entry's mean off the plane of its component, which then seems many
    times too thick. Such a mean is less likely than the exemplar, and borders on another component.
    """
    entries, scale = mixture.entries, mixture.entries.family.scale
    if entries.is_exact or not mixture.components.is_full or len(mixture.ownership) == 1:
        return mixture
    blurred = mixture
    for _ in range(3):  # each round makes the components thinner, and so shows more blends
        gains = to_probabilities(mixture.gaussians.scores(read_only(summary.exemplars)))
        gains -= to_probabilities(mixture.gaussians.scores(entries.means))
        is_blend, labels = gains > _BLEND_GAIN, mixture.ownership.argmax(axis=0)
        for label in np.unique(labels[is_blend]):
            own, others = is_blend & (labels == label), summary.means[labels != label]
            if len(others):
                means = read_only(summary.means[own])
                _, squared = nearest_and_squared(means, others, scale)
                is_blend[own] = squared <= _BORDER**2 * entries.squared_radii[own]
        if not is_blend.any():
            break
        moved = np.where(is_blend[:, None], summary.exemplars, summary.means)
        tidied = Entries(summary._replace(means=moved), entries.family)
        mixture = tidied.maximise(mixture.ownership, mixture.components.means).run(1e-3, 3)
    # In many columns some exemplars are likelier by chance, and to move those would fake a gain.
    return mixture if _is_thinner(mixture, blurred) else blurred


def _is_thinner(mixture: Mixture, before: Mixture) -> bool:
    """Whether a component that is no stray has become much thinner in some direction."""
    whiteners, weights = mixture.gaussians.whiteners, mixture.components.weights
    ratios = np.linalg.eigvalsh(whiteners @ before.components.covariances @ whiteners.mT)
    return bool((ratios[weights >= STRAY_SHARE * weights.mean()] > _THINNING).any())
