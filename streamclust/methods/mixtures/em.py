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
from streamclust.methods.mixtures.components import NEGLIGIBLE, Components, Family, in_turns
from streamclust.methods.mixtures.within import within_covariances

_MOST_STEPS = 500  # EM can go on gaining very little for very long
_MOST_WORK, _FEWEST_STEPS = 1e11, 10  # multiply-adds of a run, which in many columns has few steps
# Normal curves fit rounded values imperfectly, so a mixture gains a little just by following the
# steps. That shows as a rise in the rounding losses, of which a real gain exceeds this share.
_ROUNDING_GAIN = 0.4
_ROUNDED_STEP = 2e-3  # the least gain per row and step, where values are coarsely rounded
_BLEND_GAIN = 1.5  # of log-likelihood, from an entry's mean to its exemplar
_THINNING = 1.5  # the factor by which some variance must fall, if blends are to blame for it
_BORDER = 4  # radii, within which another entry's mean is a neighbour's


def distinct_rows(summary: Summary, scale: Floats) -> Floats:
    """About how many each entry holds."""
    return np.where(summary.squared_errors(scale) > 0, np.maximum(summary.weights, 2), 1)


class Entries:
    """A summary, with what every step needs of it. `spikes` is as in `Floors`."""

    def __init__(self, summary: Summary, family: Family, spikes: Floats) -> None:
        self.summary, self.family, self.spikes = summary, family, spikes
        self.is_exact = summary.is_exact
        self.means = read_only(summary.means)
        self.shares = summary.weights / summary.weights.sum()
        self.n_rows = float(summary.weights.sum() / min(1, summary.weights.min()))
        self.variances = read_only(summary.squared_deviations / summary.weights[:, None])
        self.squared_radii = summary.squared_errors(family.scale) / summary.weights
        self.n_distinct = distinct_rows(summary, family.scale)
        self.offsets = read_only((summary.exemplars - summary.means) * family.scale)

    def replaced(self, summary: Summary) -> "Entries":
        return Entries(summary, self.family, self.spikes)

    def start(self, labels: Ints) -> "Mixture":
        """From a label for each entry, with none unused."""
        kinds, firsts = np.unique(labels, return_index=True)
        return self.maximise((labels == kinds[:, None]).astype(float), self.means[firsts])

    def maximise(self, ownership: Floats, origins: Floats) -> "Mixture":
        """The best parameters for these responsibilities (k, m), which may be changed."""
        # A component that has lost all its entries lives on in the one that it fits best.
        for lost in np.flatnonzero(ownership.max(axis=1) < 1e-3):
            ownership[lost, ownership[lost].argmax()] = 1e-3
        is_full = self.family.covariance == "full"
        components = Components.of_rows(self.means, self.shares, ownership, origins, is_full)
        within = None if self.is_exact else self._within(ownership, components)
        if within is not None:
            components.covariances[:] += within
        return Mixture(self, components, within, ownership @ self.n_distinct)

    def _within(self, ownership: Floats, between: Components) -> Floats:
        """The covariance of each component's rows about their own entries' means."""
        zeros = np.zeros_like(between.means)
        known = Components.of_rows(self.variances, self.shares, ownership, zeros, False).means
        if not between.is_full or zeros.shape[1] == 1:
            return known.reshape(between.covariances.shape)
        _, drifts, within = Components.of_rows(self.offsets, self.shares, ownership, zeros, True)
        scale, counts = self.family.scale, self._counts(ownership)
        unscale = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        for part in in_turns(within):
            offsets = within[part] + drifts[part, None] * drifts[part, :, None]
            scaled = between.covariances[part] * scale * scale[:, None]
            own = within_covariances(scaled, offsets, known[part] * scale * scale, counts[part])
            within[part] = own * unscale * unscale[:, None]
        return within

    def _counts(self, ownership: Floats) -> Floats:
        """How many entries in effect make up each component's inner error."""
        errors = ownership * (self.shares * self.squared_radii)
        errors *= ownership > NEGLIGIBLE
        errors /= np.maximum(errors.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        concentrations = np.einsum("km,km->k", errors, errors)
        return 1 / np.where(concentrations > 0, concentrations, 1)


class Mixture:
    """Parameters, with the responsibilities (k, m) and the log-likelihood per row under them."""

    def __init__(
        self, entries: Entries, components: Components, within: Floats | None, n_rows: Floats
    ) -> None:
        self.entries, self.components, self.n_rows = entries, components, n_rows
        self.gaussians = entries.family.densities(components, n_rows)
        losses = entries.family.rounding_losses(self.gaussians.whiteners)
        self.rounding_loss = float(components.weights @ losses)
        self.ownership = self.gaussians.scores(entries.means)
        if within is not None:
            self.ownership -= self._spread_penalties(within) @ entries.variances.T
        self.entry_scores = to_probabilities(self.ownership)
        self.log_likelihood = float((self.entry_scores * entries.shares).sum())
        self.gain = np.inf  # of log-likelihood, in the step that led here

    @property
    def n_strays(self) -> int:
        """Components that only gather scatter, a few rows that they fit at will, or one value."""
        entries, weights = self.entries, self.components.weights
        width = entries.family.width if self.components.is_full else 1
        is_flat = self.components.variances < entries.spikes
        is_spike = is_flat.any(axis=1) | (self.n_rows < 2 * (width + 1))
        return int((is_spike | (weights < STRAY_SHARE * weights.mean())).sum())

    @property
    def coarseness(self) -> float:
        """From 0 without rounding, to 1 where the steps are as wide as the components."""
        return min(self.rounding_loss, 1.0)

    def gain_over(self, other: "Mixture") -> float:
        """In log-likelihood per row, less what rounding can explain."""
        by_rounding = _ROUNDING_GAIN * max(0.0, self.rounding_loss - other.rounding_loss)
        return self.log_likelihood - other.log_likelihood - by_rounding

    def run(self, least_gain: float, most_steps: int = _MOST_STEPS) -> "Mixture":
        """Step until the log-likelihood gains less than `least_gain`."""
        last, work = self, len(self.entries.means) * self.components.covariances.size
        for _ in range(min(most_steps, max(_FEWEST_STEPS, int(_MOST_WORK / work)))):
            if not last.gain >= max(least_gain, _ROUNDED_STEP * last.coarseness):
                break
            following = self.entries.maximise(last.ownership, last.components.means)
            following.gain, last = following.gain_over(last), following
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


def widened(mixture: Mixture, entries: Entries) -> Mixture:
    """A fit to the exemplars, with the spread that they lack for being near their entries' means.

    Each moves away from its mean, except in the directions in which its component is the thinner.
    """
    summary, components, labels = entries.summary, mixture.components, mixture.ownership.argmax(0)
    found = entries.shares @ (entries.offsets**2).sum(axis=1)
    stretch = np.sqrt(max(1, entries.shares @ entries.squared_radii / (found or np.inf)))
    rows = summary.exemplars.copy()
    for label in np.unique(labels):
        own, covariance = labels == label, components.covariances[label]
        offsets, whitener = rows[own] - summary.means[own], mixture.gaussians.whiteners[label]
        if not components.is_full:
            shrinkage = np.maximum((offsets**2).mean(axis=0) * whitener**2, 1)
            rows[own] += (stretch - 1) * offsets / shrinkage
            continue
        offsets = offsets @ whitener.T
        variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
        kept = axes / np.maximum(variances, 1) @ axes.T
        rows[own] += (stretch - 1) * offsets @ kept @ whitener @ covariance
    sample = entries.replaced(Summary.of_rows(rows, summary.weights))
    return sample.maximise(mixture.ownership, components.means)


def without_blends(mixture: Mixture) -> Mixture:
    """Fit again, with each entry that blends two flat components moved to its exemplar.

    A few foreign rows pull an entry's mean off the plane of its component, which then seems many
    times too thick. Such a mean is less likely than the exemplar, and borders on another component.
    """
    entries, summary, scale = mixture.entries, mixture.entries.summary, mixture.entries.family.scale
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
        tidied = entries.replaced(summary._replace(means=moved))
        mixture = tidied.maximise(mixture.ownership, mixture.components.means).run(1e-3, 3)
    # In many columns some exemplars are likelier by chance, and to move those would fake a gain.
    return mixture if mixture is blurred or _is_thinner(mixture, blurred) else blurred


def _is_thinner(mixture: Mixture, before: Mixture) -> bool:
    """Whether a component that is no stray has become much thinner in some direction."""
    whiteners, weights = mixture.gaussians.whiteners, mixture.components.weights
    ratios = np.linalg.eigvalsh(whiteners @ before.components.covariances @ whiteners.mT)
    return bool((ratios[weights >= STRAY_SHARE * weights.mean()] > _THINNING).any())
