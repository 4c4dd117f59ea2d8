"""Everything that a model is. Verbs make new states, and never change one that they were given."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from streamclust.arrays import Floats
from streamclust.core.clustering import Clustering
from streamclust.core.fences import Codes
from streamclust.core.space import Space, space_for
from streamclust.core.summary import Summary, entries_bytes
from streamclust.encoding.batches import Counts
from streamclust.encoding.encoder import Encoder
from streamclust.io.conventions import Convention
from streamclust.io.files import Snapshot
from streamclust.io.layout import Layout
from streamclust.io.privacy import PUBLIC, Privacy
from streamclust.messages.message import Message
from streamclust.model.ids import Identified
from streamclust.model.records import Record
from streamclust.options import Options
from streamclust.passes.keep import Values
from streamclust.passes.label import Labeller
from streamclust.selection.choice import Choice
from streamclust.tree.screening.tree import ScreenedTree

METHOD_NOTE = "cluster-size"  # the kind of note that holds until the summary is clustered again


@dataclass(frozen=True)
class Learned:
    """What scans have produced. These always change together."""

    tree: ScreenedTree
    counts: Counts = field(default_factory=Counts)
    ledger: tuple[Record, ...] = ()
    conventions: frozenset[Convention] = frozenset()  # how the text of those inputs was written
    kept: Values = field(default_factory=dict)  # of the entries' real rows, for a medoid's name


@dataclass(frozen=True)
class State:
    options: Options
    layout: Layout
    fill: Floats | None  # the means that stand in for missing values
    learned: Learned
    codes: Codes = ()  # the values that were known to mean missing before it learnt
    clusters: Identified | None = None
    choice: Choice | None = None  # how k was picked, if it was
    medoid_values: Values = field(default_factory=dict)
    notes: tuple[Message, ...] = ()
    warnings: tuple[Message, ...] = ()
    # While an ingest is under way, `clusters` are those from before it, and `partial` is `learned`
    # with the start of one more file. Keeping both lets that file turn out to be bad.
    ingesting: bool = False
    partial: Learned | None = None
    copies: dict[str, str] = field(default_factory=dict)  # as in `Ledger`
    tables: tuple[Snapshot, ...] = ()  # of each table, a version that has all its counted files
    privacy: Privacy = PUBLIC  # of the files that its rows came from; a saved model has its mode

    @cached_property
    def encoder(self) -> Encoder:
        metric, missing, tree = self.options.metric, self.options.missing, self.learned.tree
        return Encoder(
            self.layout, metric, missing, self.fill, tree.categories, self.codes, tree.fences
        )

    @property
    def counts(self) -> Counts:
        """Rows that hold a code count as lacking a value, though the tree keeps them."""
        counts, screen = self.learned.counts, self.learned.tree.screen
        if screen is None or not screen.code_counts:
            return counts
        for (dimension, _), n_rows in screen.code_counts.items():
            counts += Counts(missing={self.encoder.owners[dimension]: n_rows})
        return counts + Counts(0, screen.n_coded_rows if self.fill is None else 0)

    @cached_property
    def labeller(self) -> Labeller:
        assert self.clusters is not None
        return Labeller(self.encoder, self.space, self.clusters.clustering, self.clusters.ids)

    @property
    def summary(self) -> Summary:
        return self.learned.tree.entries

    @property
    def space(self) -> Space:
        tree = self.learned.tree
        features = self.layout.numeric.features if self.layout.transforms else ()
        return space_for(self.options, tree.scale, tree.categories, features)

    @property
    def identified(self) -> Identified:
        assert self.clusters is not None
        assert not self.ingesting
        return self.clusters

    @property
    def clustering(self) -> Clustering:
        return self.identified.clustering

    @property
    def weight(self) -> float:
        """Of the rows in clusters and in the noise."""
        return float(self.summary.weights.sum() + self.learned.tree.strays.weights.sum())

    @property
    def noise_weight(self) -> float:
        """The weight of the rows that are in no cluster."""
        total = self.weight
        rest = total - float(self.clustering.weights.sum())
        return rest if rest > 1e-10 * total else 0.0  # the two sums are rounded apart

    @property
    def held_bytes(self) -> int:
        """Its entries, as much again while they are loaded, and a hierarchy's anchors."""
        return 7 * entries_bytes(self.summary.size, self.summary.width) // 3

    def with_learned(self, **changes: Any) -> "State":
        return replace(self, learned=replace(self.learned, **changes))

    def with_clustering(self, **changes: Any) -> "State":
        """With some fields of its clustering changed."""
        clustering = replace(self.clustering, **changes)
        return replace(self, clusters=replace(self.identified, clustering=clustering))

    def with_notes(self, notes: Iterable[Message], outdated: str) -> "State":
        """With these notes too, and without earlier ones of the kind `outdated`."""
        lasting = (note for note in self.notes if note.kind != outdated)
        return replace(self, notes=tuple(dict.fromkeys([*lasting, *notes])))

    def with_messages(self, notes: Iterable[Message], warnings: Iterable[Message]) -> "State":
        """Those of the call that has clustered it. Warnings of earlier calls no longer hold."""
        return replace(self.with_notes(notes, outdated=METHOD_NOTE), warnings=tuple(warnings))
