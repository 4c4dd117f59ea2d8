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
from streamclust.estimator.foreign import with_clusters_of
from streamclust.estimator.inputs import Features
from streamclust.estimator.last_batch import LastBatch
from streamclust.io.opening.collections import is_collection
from streamclust.methods.checks import check_served, checked, lacks_k
from streamclust.methods.registry import method_named
from streamclust.model.stream import Stream
from streamclust.options import STORED_OPTIONS, Options, option_names
from streamclust.options.engine import MethodOptions, RunOptions
from streamclust.passes.label import Labeller
from streamclust.selection.choice import Choice

DEFAULT_CLUSTERS = 3  # as in scikit-learn
_OPTIONS = [*STORED_OPTIONS, *option_names(RunOptions)]
_METHOD_OPTIONS = option_names(MethodOptions)
_method_parameters = attrgetter(*_METHOD_OPTIONS)


@dataclass
class _Cache:
    """What changes when a result is asked for. It is kept apart, since scikit-learn checks that
    asking leaves the estimator's own attributes as they were."""

    last_batch: LastBatch
    parameters: tuple[Any, ...] | None = None  # of the method, as the model was last told them


class Fitted(BaseEstimator):  # type: ignore[misc]
    @property
    def model_(self) -> Model:
        return Model(self._with_current_method().state)

    @property
    def labels_(self) -> Ints:
        stream = self._fitted
        if not self.compute_labels:
            raise AttributeError("labels_ needs compute_labels=True.")
        labeller, last = self._labeller, self._cache.last_batch
        if last.rows_read != stream.rows_read:
            rows = stream.newest_small_batch()
            last = self._cache.last_batch = LastBatch(
                Matrix.of(rows, stream.encoder), stream.rows_read
            )
        is_current = last.labels is not None and last.labels[0] is labeller
        if not is_current and (data := last.data) is not None:
            last.labels = labeller, self._predict(labeller, data)
        if last.labels is None:
            raise AttributeError(
                "labels_ is worked out when it is first read, and the last batch has changed or "
                "was left out of a pickle. Use predict."
            )
        return last.labels[1]

    @property
    def cluster_centers_(self) -> NDArray[Any]:
        labeller = self._labeller
        return labeller.encoder.decode(labeller.clustering.centers)

    @property
    def cluster_ids_(self) -> Ints:
        return self._labeller.ids.copy()

    @property
    def medoid_indices_(self) -> Ints:
        return _present(self._labeller.clustering.medoid_rows, "medoid_indices_", "a medoid")

    @property
    def linkage_matrix_(self) -> Floats:
        return _present(self._labeller.clustering.linkage, "linkage_matrix_", "a hierarchical")

    @property
    def k_choice_(self) -> Choice:
        if (choice := self._with_current_method().state.choice) is None:
            raise AttributeError("k_choice_ needs n_clusters='auto', or a range.")
        return choice

    @property
    def summary_(self) -> Summary:
        return Summary._make(map(read_only, self._fitted.summarised.summary))

    @property
    def subcluster_centers_(self) -> NDArray[Any]:
        return self._fitted.summarised.encoder.decode(self._fitted.summarised.summary.means)

    @property
    def subcluster_weights_(self) -> Floats:
        return self._fitted.summarised.summary.weights.copy()

    @property
    def subcluster_labels_(self) -> Ints:
        state = self._with_current_method().state
        return state.labeller.as_ids(state.clustering.entry_labels).copy()

    @property
    def threshold_(self) -> float:
        tree = self._fitted.summarised.learned.tree
        return float(tree.extents().max()) if tree.threshold is None else tree.threshold

    @property
    def _n_features_out(self) -> int:
        return self._fitted.summarised.summary.size

    def __sklearn_is_fitted__(self) -> bool:
        return "_stream" in vars(self)

    def _adopt(self, stream: Stream, features: Features) -> None:
        self._stream, self._features = stream, features
        self._cache = _Cache(LastBatch(None, stream.rows_read))
        self.n_features_in_ = features.width
        self.__dict__.pop("feature_names_in_", None)
        if features.names is not None:
            self.feature_names_in_ = np.array(features.names, object)

    @property
    def _fitted(self) -> Stream:
        if "_stream" not in vars(self):
            check_is_fitted(self)
        stream = self._stream
        if stream.options.n_jobs != self.n_jobs:
            stream.options = replace(stream.options, n_jobs=self.n_jobs)
        return stream

    @property
    def _labeller(self) -> Labeller:
        return self._with_current_method().labeller

    def _with_current_method(self) -> Stream:
        """The stream, once it has been told of any change to the method's parameters."""
        stream, known, parameters = self._fitted, self._cache.parameters, _method_parameters(self)
        if known is None or not all(map(_is_same, known, parameters)):
            is_foreign = hasattr(self.n_clusters, "fit_predict")
            cluster = partial(with_clusters_of, self.n_clusters) if is_foreign else None
            stream.set_method(self._options(stream), cluster)
            self._cache.parameters = parameters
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
            own = options.values_of([*_METHOD_OPTIONS, "refine", "scheduler"])
            options = replace(stream.options, **own)
        if lacks_k(options):
            return replace(checked(replace(options, n_clusters=1)), n_clusters=None)
        return checked(options)

    def _predict(self, labeller: Labeller, data: Any) -> Any:
        """For a dask collection, the result is a lazy one."""
        if not is_collection(data):
            with self._stream.working():
                return labeller.predict(data)
        from streamclust.estimator.collections import lazy_labels

        return lazy_labels(labeller, self._features, data)


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (
        isinstance(old, numbers.Number | str) and isinstance(new, type(old)) and old == new
    )


def _present(array: NDArray[Any] | None, name: str, kind: str) -> NDArray[Any]:
    if array is None:
        raise AttributeError(f"{name} needs {kind} method.")
    return array.copy()
