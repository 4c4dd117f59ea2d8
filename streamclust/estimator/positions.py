"""Labels as scikit-learn has them: positions from 0 to k - 1, in place of a model's lasting ids."""

from typing import Any

import numpy as np

from streamclust.arrays import Ints
from streamclust.methods.checks import lacks_k
from streamclust.model.ids import identify
from streamclust.model.state import State
from streamclust.passes.label import Labeller


class Positions:
    """Those of the clusters of one full run. A cluster that goes on keeps its own, if under k."""

    def __init__(self, run: State, earlier: "Positions | None", are_ids_kept: bool) -> None:
        self.clusters = run.identified
        ids = self.clusters.ids
        positions = np.full(len(ids), -1)
        if earlier is not None and not lacks_k(run.options):  # else the clusters are the entries
            former_ids = ids if are_ids_kept else earlier._former_ids(run)
            positions = earlier._by_id[np.minimum(former_ids, earlier.clusters.next_id)]
        is_placed = (positions >= 0) & (positions < len(ids))
        positions[~is_placed] = np.setdiff1d(np.arange(len(ids)), positions[is_placed])

        self.order = np.argsort(positions)  # puts the model's arrays in the order of positions
        self._are_ids = np.array_equal(positions, ids)
        self._by_id: Ints = np.full(
            self.clusters.next_id + 1, -1
        )  # the last is for noise and new ids
        self._by_id[ids] = positions

    def of(self, ids: Ints) -> Ints:
        return ids if self._are_ids else self._by_id[ids]

    def predict(self, labeller: Labeller, data: Any) -> Ints:
        return self.of(labeller.predict(data))

    def _former_ids(self, run: State) -> Ints:
        """The ids that the run's clusters would have, had they not started from 0 again."""
        carried = identify(run.clustering, run.summary, run.space, self.clusters.widened(run.space))
        ids = np.full(run.clustering.n_clusters + 1, -1)  # the last is for noise
        ids[run.clustering.entry_labels] = carried.ids[carried.clustering.entry_labels]
        return ids[:-1]
