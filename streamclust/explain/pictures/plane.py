"""Where the entries lie on a flat map: by two columns, or by their principal components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats
from streamclust.errors import OptionError
from streamclust.io.faults import no_such_column
from streamclust.kernels.threads import limiting_blas
from streamclust.messages.notation import shortened
from streamclust.model.state import State

_SPARE_DIRECTIONS, _ITERATIONS = 10, 6  # of the subspace iteration
_MOST_NAMED_COLUMNS = 40


class Plane(NamedTuple):
    entries: Floats  # (m, 2)
    centers: Floats  # (k, 2)
    labels: tuple[str, str]


def plane_of(state: State, axes: Sequence[str] = ()) -> Plane:
    space, clustering = state.space, state.clustering
    names = state.layout.feature_names
    entries = space.in_own_units(state.summary.means)
    centers = space.in_own_units(clustering.centers)
    if not axes and len(names) == 1:
        ids = np.append(state.identified.ids, -1)
        return Plane(
            np.column_stack([entries, ids[clustering.entry_labels]]),
            np.column_stack([centers, ids[:-1]]),
            (names[0], "cluster"),
        )
    if not axes and len(names) > 2:
        return _principal_plane(state)
    if not axes:
        axes = names[::-1] if space.metric == "haversine" else names
    if len(axes) != 2:
        raise OptionError(f"A map has two axes, not {len(axes):,}. Name two columns: --axes A,B.")
    for name in axes:
        if name not in names:
            raise no_such_column(name, names, "The model")
    pair = [names.index(name) for name in axes]
    labels = (shortened(axes[0], 60), shortened(axes[1], 60))
    return Plane(entries[:, pair], centers[:, pair], labels)


@limiting_blas()
def _principal_plane(state: State) -> Plane:
    summary, scale = state.summary, state.space.scale
    shares = summary.weights / summary.weights.sum()
    middle = summary.means[0] + shares @ (summary.means - summary.means[0])
    gaps = (summary.means - middle) * scale
    weighted = gaps * np.sqrt(shares)[:, None]
    basis = np.random.default_rng(0).normal(size=(summary.width, 2 + _SPARE_DIRECTIONS))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(weighted.T @ (weighted @ basis))[0]
    projected = weighted @ basis
    variances, rotation = np.linalg.eigh(projected.T @ projected)
    directions = (basis @ rotation)[:, [-1, -2]]  # the variances rise
    # A direction's sign is arbitrary, so its largest load is made positive.
    directions *= np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
    total = (weighted**2).sum() + summary.squared_errors(scale).sum() / summary.weights.sum()

    def label(place: int) -> str:
        text = f"component {place + 1}, {variances[-1 - place] / (total or 1):z.0%} of the variance"
        if summary.width > _MOST_NAMED_COLUMNS:
            return text
        return f"{text} ({_main_columns(directions[:, place], state.layout.feature_names)})"

    centers = (state.clustering.centers - middle) * scale @ directions
    return Plane(gaps @ directions, centers, (label(0), label(1)))


def _main_columns(loads: Floats, names: Sequence[str]) -> str:
    """Such as: +distance -air_time."""
    sizes = np.abs(loads)
    main = [column for column in np.argsort(-sizes)[:3] if sizes[column] > sizes.max() / 2]
    return " ".join(("+" if loads[c] > 0 else "-") + shortened(names[c], 16) for c in main)
