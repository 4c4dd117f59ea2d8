"""The fitted attributes of `Birch`, each worked out when it is asked for."""

import numbers
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state

from streamclust.api.model import Model
from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.summary import Summary
from streamclust.encoding.matrix import Matrix
from streamclust.estimator.foreign import ForeignMethod
from streamclust.estimator.inputs import Features
from streamclust.estimator.positions import Positions
from streamclust.estimator.training import LastBatch
from streamclust.io.opening.collections import is_collection
from streamclust.methods.checks import check_served, checked, lacks_k, with_default_refine
from streamclust.methods.registry import method_named
from streamclust.model.state import State
from streamclust.model.stream import Stream
from streamclust.options import STORED_OPTIONS, Options, option_names
from streamclust.options.engine import MethodOptions, RunOptions
from streamclust.passes.label import Labeller
from streamclust.selection.choice import Choice

DEFAULT_CLUSTERS = 3  # as in scikit-learn
# `transform` is a method in scikit-learn, whose pipelines prepare the columns and the rows.
_OPTIONS = [name for name in STORED_OPTIONS if name not in ("transform", "where")]
_OPTIONS += option_names(RunOptions)
_METHOD_OPTIONS = option_names(MethodOptions)
_method_parameters = attrgetter(*_METHOD_OPTIONS)


@dataclass
class _Cache:
    """What changes when a result is asked for. It is kept apart, since scikit-learn checks that
    asking leaves the estimator's own attributes as they were."""

    last_batch: LastBatch
    parameters: tuple[Any, ...] | None = None  # of the method, as the model was last told them
    positions: Positions | None = None
    are_ids_kept: bool = False  # since `positions`; with other parameters they may start from 0


class Fitted(BaseEstimator):  # type: ignore[misc]
    @property
    def model_(self) -> Model:
        return Model(self._state)

    @property
    def labels_(self) -> Ints:
        stream, last = self._fitted, self._cache.last_batch
        if not self.compute_labels:
            raise AttributeError("labels_ needs compute_labels=True.")
        labeller, _ = self._clusters
        if last.rows_read != stream.rows_read:
            matrix = Matrix.of(stream.newest_small_batch(), stream.encoder)
            last = self._cache.last_batch = LastBatch(matrix, stream.rows_read)
        if last.labels is None or last.labels[0] is not labeller:
            if (data := last.data) is None:
                raise AttributeError(
                    "labels_ must be worked out for the present clusters, and the last batch has "
                    "changed or was not kept. Use predict."
                )
            last.labels = labeller, self._predict(data)
        return last.labels[1]

    @property
    def cluster_centers_(self) -> NDArray[Any]:
        labeller, positions = self._clusters
        return labeller.encoder.decode(labeller.clustering.centers[positions.order])

    @property
    def cluster_ids_(self) -> Ints:
        labeller, positions = self._clusters
        return labeller.ids[positions.order]

    @property
    def medoid_indices_(self) -> Ints:
        labeller, positions = self._clusters
        if (rows := labeller.clustering.medoid_rows) is None:
            raise AttributeError("medoid_indices_ needs a medoid method.")
        return rows[positions.order]

    @property
    def linkage_matrix_(self) -> Floats:
        clustering = self._state.clustering
        if clustering.linkage is None:
            raise AttributeError("linkage_matrix_ needs a hierarchical method.")
        linkage, is_leaf = clustering.linkage.copy(), clustering.entry_labels >= 0
        if is_leaf.sum() == len(linkage) + 1:  # else the entries were condensed first
            leaves = (is_leaf.cumsum() - 1)[self._entry_order][is_leaf[self._entry_order]]
            nodes = np.append(np.argsort(leaves), len(leaves) + np.arange(len(linkage)))
            linkage[:, :2] = np.sort(nodes[linkage[:, :2].astype(np.int64)])
        return linkage

    @property
    def k_choice_(self) -> Choice:
        if (choice := self._state.choice) is None:
            raise AttributeError("k_choice_ needs n_clusters='auto', or a range.")
        return choice

    @property
    def summary_(self) -> Summary:
        order = self._entry_order
        return Summary._make(read_only(array[order]) for array in self._fitted.summarised.summary)

    @property
    def subcluster_centers_(self) -> NDArray[Any]:
        return self._fitted.summarised.encoder.decode(self.summary_.means)

    @property
    def subcluster_weights_(self) -> Floats:
        return self.summary_.weights.copy()

    @property
    def subcluster_labels_(self) -> Ints:
        labeller, positions = self._clusters
        labels = self._state.clustering.entry_labels[self._entry_order]
        return positions.of(labeller.as_ids(labels)).copy()

    @property
    def threshold_(self) -> float:
        tree = self._fitted.summarised.learned.tree
        return float(tree.extents().max()) if tree.threshold is None else tree.threshold

    @property
    def _n_features_out(self) -> int:
        return self._fitted.summarised.summary.size

    def __sklearn_is_fitted__(self) -> bool:
        return "_stream" in vars(self)

    def _adopt(self, stream: Stream, features: Features, last_batch: LastBatch) -> None:
        self._stream, self._features, self._cache = stream, features, _Cache(last_batch)
        self.n_features_in_ = features.width
        self.__dict__.pop("feature_names_in_", None)
        if features.names is not None:
            self.feature_names_in_ = np.array(features.names, object)

    @property
    def _fitted(self) -> Stream:
        if "_stream" not in vars(self):
            check_is_fitted(self)
        stream = self._stream
        if stream.options.n_jobs != self.n_jobs or stream.options.scheduler is not self.scheduler:
            stream.options = replace(stream.options, n_jobs=self.n_jobs, scheduler=self.scheduler)
        return stream

    @property
    def _entry_order(self) -> Ints | slice:
        """Exact entries follow the rows where they are a hierarchy's leaves, as in SciPy."""
        summary = self._fitted.summarised.summary
        is_of_rows = method_named(self.method).hierarchy is not None and summary.is_exact
        return np.argsort(summary.row_numbers) if is_of_rows else slice(None)

    @property
    def _clusters(self) -> tuple[Labeller, Positions]:
        """Every result comes through here, so that positions are handed on from run to run."""
        stream, cache = self._with_current_method(), self._cache
        labeller, positions = stream.labeller, cache.positions
        if positions is None or positions.clusters.ids is not labeller.ids:  # after a full run
            with stream.working():
                positions = Positions(stream.state, positions, cache.are_ids_kept)
            cache.positions, cache.are_ids_kept = positions, True
        return labeller, positions

    @property
    def _state(self) -> State:
        _ = self._clusters
        return self._stream.state

    def _with_current_method(self) -> Stream:
        """The stream, once it has been told of any change to the method's parameters."""
        stream, known, parameters = self._fitted, self._cache.parameters, _method_parameters(self)
        if known is None or not all(map(_is_same, known, parameters)):
            is_foreign = hasattr(self.n_clusters, "fit_predict")
            cluster = ForeignMethod(self.n_clusters) if is_foreign else None
            stream.set_method(self._options(stream), cluster)
            self._cache.parameters, self._cache.are_ids_kept = parameters, False
        return stream

    def _options(self, stream: Stream | None = None) -> Options:
        """The parameters as options. Of a `stream`'s own, only those of the method are replaced."""
        keywords = {name: getattr(self, name) for name in _OPTIONS}
        if not isinstance(self.random_state, numbers.Integral):
            keywords["random_state"] = int(check_random_state(self.random_state).randint(2**31))
        if hasattr(self.n_clusters, "fit_predict"):
            keywords["n_clusters"] = None
        options = Options(**keywords)
        is_settled = method_named(options.method).finds_k or self.distance_threshold is not None
        if is_settled and options.n_clusters == DEFAULT_CLUSTERS:
            options = replace(options, n_clusters=None)
        if stream is not None:
            check_served(options.method, stream.encoder.categories)
            own = options.values_of([*_METHOD_OPTIONS, "refine"])
            options = replace(stream.options, **own)
        if self.refine is None:
            options = with_default_refine(options)
        if lacks_k(options):
            return replace(checked(replace(options, n_clusters=1)), n_clusters=None)
        return checked(options)

    def _predict(self, data: Any) -> Any:
        """For a dask collection, the result is a lazy one."""
        labeller, positions = self._clusters
        if is_collection(data):
            from streamclust.estimator.collections import lazy_labels

            return lazy_labels(partial(positions.predict, labeller), self._features, data)
        rows = data if isinstance(data, Matrix) else self._features.conformed(data)
        with self._stream.working():
            return positions.predict(labeller, rows)


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (
        isinstance(old, numbers.Number | str) and isinstance(new, type(old)) and old == new
    )
