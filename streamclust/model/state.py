"""Everything that a model is. Jobs make new states, and never change one that they were given."""

from dataclasses import dataclass, field
from typing import Any

from streamclust.arrays import Floats
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary, entries_bytes
from streamclust.engine.planning import space_of
from streamclust.engine.scan import Counts
from streamclust.io.layout import Layout
from streamclust.io.privacy import PUBLIC, Privacy
from streamclust.messages.message import Message
from streamclust.model.ids import Identified
from streamclust.model.records import Record
from streamclust.options import Options
from streamclust.selection.choice import Choice
from streamclust.tree.cftree import CFTree


@dataclass(frozen=True)
class Learned:
    """What scans have produced. The three always change together."""

    tree: CFTree
    counts: Counts = field(default_factory=Counts)
    ledger: tuple[Record, ...] = ()


@dataclass(frozen=True)
class State:
    options: Options
    layout: Layout
    fill: Floats | None  # the means that stand in for missing values
    learned: Learned
    clusters: Identified | None = None
    choice: Choice | None = None  # how k was picked, if it was
    medoid_values: dict[int, dict[str, Any]] = field(default_factory=dict)  # kept columns, by row
    notes: tuple[Message, ...] = ()
    warnings: tuple[Message, ...] = ()
    # While an ingest is under way, `clusters` are those from before it, and `partial` is `learned`
    # with the start of one more file. Keeping both lets that file turn out to be bad.
    ingesting: bool = False
    partial: Learned | None = None
    copies: dict[str, str] = field(default_factory=dict)  # as in `Ledger`
    privacy: Privacy = PUBLIC  # of the files that its rows came from; a saved model has its mode

    @property
    def summary(self) -> Summary:
        return self.learned.tree.entries

    @property
    def space(self) -> Space:
        return space_of(self.options, self.learned.tree)

    @property
    def dimensions(self) -> list[str]:
        """The columns' names; a categorical column has one for each of its values."""
        categories = self.learned.tree.categories
        return self.layout.feature_names if categories is None else categories.names

    @property
    def identified(self) -> Identified:
        assert self.clusters is not None
        assert not self.ingesting
        return self.clusters

    @property
    def clustering(self) -> Clustering:
        return self.identified.clustering

    @property
    def noise_weight(self) -> float:
        """The weight of the rows that are in no cluster."""
        total = float(self.summary.weights.sum())
        rest = total - float(self.clustering.weights.sum())
        return rest if rest > 1e-10 * total else 0.0  # the two sums are rounded apart

    @property
    def held_bytes(self) -> int:
        return loaded_bytes(self.summary)


def loaded_bytes(summary: Summary) -> int:
    """A model's entries, as much again while they are loaded, and a hierarchy's anchors."""
    return 7 * entries_bytes(summary.size, summary.width) // 3
