"""Estimate the covariance inside a component's entries, of which only the diagonal is kept.

Taking it for diagonal would blur each thin, slanted direction. Three facts recover most of it:

1. Entries are about equally wide in every direction along which their means are spread out, as in
   reverse water-filling. Only the other, *thin* directions are uncertain.
2. An exemplar is a real row, so its offset from the mean shows those directions. Being chosen for
   its nearness adds a constant to the offsets' precision in all directions, which is taken off.
3. The result must have the known diagonal.

All arrays are stacks over k components, in scaled units. Cost: k d^3.
"""

import numpy as np

from streamclust.arrays import Floats

_THIN = 0.03  # a direction in which the means vary less than this share of the entries' width
_FLAT = 0.65  # or one in which the offsets vary less than this share of what they do in the others
_SHARPNESS = 0.15  # choosing the nearest row flattens the offsets a little more than fact 2 says
_TINY = 1e-12


def within_covariances(between: Floats, offsets: Floats, known: Floats, counts: Floats) -> Floats:
    """From the covariances (k, d, d) of the means and of the exemplars' offsets from them.

    `known` (k, d) is the diagonal, and `counts` (k,) are the entries that the offsets come from.
    """
    identity = np.eye(known.shape[1])
    # With under ten entries a column, the offsets are more and more mere noise.
    shrinkage = np.clip(3 * len(identity) / counts - 0.3, 0, 1)[:, None, None]
    within: Floats = shrinkage * known[:, None] * identity
    if shrinkage.min() < 1:
        within += (1 - shrinkage) * _estimated(between, offsets, known)
    return within


def _estimated(between: Floats, offsets: Floats, known: Floats) -> Floats:
    unit = np.maximum(known.mean(axis=1), 1e-300)[:, None, None]
    diagonal = known / unit[:, 0]
    spreads, axes = np.linalg.eigh(between)
    thinness = 1 / (1 + (np.clip(spreads, 0, 1e6 * unit[:, 0]) / unit[:, 0] / _THIN) ** 2)
    shapes, turns, thick = _offset_shapes(axes.mT @ (offsets / unit) @ axes, thinness)
    roots = axes @ turns * np.sqrt(_unshrunk(shapes, thick))[:, None]
    within = _with_diagonal(roots, diagonal)
    # Exemplars miss a column's rare values, such as the few ones among zeros.
    missed = np.maximum(diagonal - 1.25 * np.einsum("kii->ki", within), 0)
    np.einsum("kii->ki", within)[:] += missed
    covariances: Floats = unit * within
    return covariances


def _offset_shapes(offsets: Floats, thinness: Floats) -> tuple[Floats, Floats, Floats]:
    """The offsets' variances as shares of that in thick directions; their axes; and that one."""
    variances, identity = np.einsum("kii->ki", offsets), np.eye(offsets.shape[1])
    votes = (1.001 - thinness) * (variances > _TINY) + _TINY
    thick = np.maximum(np.average(variances, 1, votes, keepdims=True), _TINY)
    thinness = np.maximum(thinness, 1 / (1 + (np.minimum(variances / thick, 9) / _FLAT) ** 8))
    trust = np.sqrt(thinness[:, None] * thinness[:, :, None])
    shapes, turns = np.linalg.eigh(identity - trust * (identity - offsets / thick[:, None]))
    return (shapes * (1 + _SHARPNESS * shapes)).clip(_TINY, 1), turns, thick


def _unshrunk(shapes: Floats, thick: Floats) -> Floats:
    """Variances with a mean of 1, whose inverses are those of the offsets less one constant."""
    level = np.ones_like(thick)
    for _ in range(4):
        shrinkage = np.minimum(1, thick / level)
        shares = shapes * shrinkage / (1 - shapes + shapes * shrinkage)
        level = 1 / shares.mean(axis=1, keepdims=True)
    variances: Floats = shares * level
    return variances


def _with_diagonal(roots: Floats, diagonal: Floats) -> Floats:
    """A Newton step from `roots roots^T` towards that diagonal, which keeps thin directions."""
    guess = roots @ roots.mT
    errors = diagonal - np.einsum("kii->ki", guess)
    pulls = np.linalg.solve(guess**2 + 1e-6 * np.eye(guess.shape[1]), errors[:, :, None])
    changes, turns = np.linalg.eigh(roots.mT @ (pulls * roots))
    roots = roots @ turns * np.exp(changes.clip(-2, 1) / 2)[:, None]
    moved: Floats = roots @ roots.mT
    return moved
