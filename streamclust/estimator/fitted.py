"""The fitted attributes of `Birch`, each worked out when it is first read."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.core.threads import using_affordable_threads
from streamclust.estimator.results import Result, bring_up_to_date
from streamclust.estimator.stream import Stream
from streamclust.io.opening.collections import is_collection
from streamclust.methods.checks import check_served, checked, lacks_k
from streamclust.methods.registry import method_named
from streamclust.options import STORED_OPTIONS, Options, option_names
from streamclust.options.engine import MethodOptions, RunOptions
from streamclust.options.method_table import METHOD_MODULES
from streamclust.selection.choice import Choice

DEFAULT_CLUSTERS = 3  # as in scikit-learn
_OPTIONS = [*STORED_OPTIONS, *option_names(RunOptions)]
_METHOD_OPTIONS = option_names(MethodOptions)


@dataclass
class _Memo:
    """What has been worked out so far: apart, so that asking leaves the estimator as it was."""

    parameters: list[Any] | None = None
    options: Options = field(default_factory=Options)
    result: Result | None = None
    labels: tuple[Result, Ints] | None = None


class Fitted(BaseEstimator):  # type: ignore[misc]
    @property
    def labels_(self) -> Ints:
        stream = self._fitted
        if not self.compute_labels:
            raise AttributeError("labels_ needs compute_labels=True.")
        result, known = self._result(), self._memo.labels
        if known is None or known[0] is not result:
            if (matrix := stream.last_batch()) is not None:
                known = self._memo.labels = (result, self._label(matrix))
            elif known is None or known[0].rows_seen != stream.rows_seen:
                raise AttributeError(
                    "labels_ is worked out when it is first read, and the last batch has changed "
                    "or was left out of a pickle. Use predict."
                )
        return known[1]

    @property
    def cluster_centers_(self) -> NDArray[Any]:
        result = self._result()
        return result.space.for_users(result.clusters.clustering.centers)

    @property
    def cluster_ids_(self) -> Ints:
        return self._result().clusters.ids.copy()

    @property
    def medoid_indices_(self) -> Ints:
        return _present(
            self._result().clusters.clustering.medoid_rows, "medoid_indices_", "a medoid"
        )

    @property
    def linkage_matrix_(self) -> Floats:
        return _present(
            self._result().clusters.clustering.linkage, "linkage_matrix_", "a hierarchical"
        )

    @property
    def k_choice_(self) -> Choice:
        if (choice := self._result().choice) is None:
            raise AttributeError("k_choice_ needs n_clusters='auto', or a range.")
        return choice

    @property
    def summary_(self) -> Summary:
        with using_affordable_threads(self.n_jobs, self._fitted.options):
            return Summary._make(map(read_only, self._fitted.summary))

    @property
    def subcluster_centers_(self) -> NDArray[Any]:
        return self._fitted.space.for_users(self.summary_.means)

    @property
    def subcluster_weights_(self) -> Floats:
        return self.summary_.weights.copy()

    @property
    def subcluster_labels_(self) -> Ints:
        return self._result().entry_ids(self._fitted)

    @property
    def threshold_(self) -> float:
        tree = self._fitted.tree
        return float(tree.extents().max()) if tree.threshold is None else tree.threshold

    @property
    def _n_features_out(self) -> int:
        return self.summary_.size

    def __sklearn_is_fitted__(self) -> bool:
        return "_stream" in vars(self)

    @property
    def _fitted(self) -> Stream:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._stream

    def _adopt(self, stream: Stream) -> None:
        self._stream, self._memo, self.n_features_in_ = stream, _Memo(), stream.intake.width
        self.__dict__.pop("feature_names_in_", None)
        if stream.intake.names is not None:
            self.feature_names_in_ = np.array(stream.intake.names, object)

    def _options(self, shaped_by: Options | None = None) -> Options:
        """The parameters as options; with `shaped_by`, only those of the method replace its own."""
        keywords = {name: getattr(self, name) for name in _OPTIONS}
        is_unset = isinstance(self.n_clusters, int) and self.n_clusters == DEFAULT_CLUSTERS
        finds_k = self.method in METHOD_MODULES and method_named(self.method).finds_k
        if hasattr(self.n_clusters, "fit_predict") or (
            is_unset and (finds_k or self.distance_threshold is not None)
        ):
            keywords["n_clusters"] = None
        if not isinstance(self.random_state, numbers.Integral):
            keywords["random_state"] = int(check_random_state(self.random_state).randint(2**31))
        options = Options(**keywords)
        if shaped_by is not None:
            check_served(options.method, self._fitted.intake.categories)
            options = replace(
                shaped_by, **options.values_of([*_METHOD_OPTIONS, "refine", "scheduler"])
            )
        if lacks_k(options):
            return replace(checked(replace(options, n_clusters=1)), n_clusters=None)
        return checked(options)

    def _result(self) -> Result:
        stream = self._fitted
        memo, parameters = self._memo, [getattr(self, name) for name in _METHOD_OPTIONS]
        same = memo.parameters is not None and all(map(_is_same, memo.parameters, parameters))
        if memo.result is None or not same or memo.result.rows_seen != stream.rows_seen:
            options = memo.options if same else self._options(stream.options)
            with using_affordable_threads(self.n_jobs, stream.options):
                memo.result = bring_up_to_date(stream, options, self.n_clusters, memo.result, same)
            memo.parameters, memo.options = parameters, options
        return memo.result

    def _refine(self, passes: Callable[[Clustering, Summary, Space], Clustering]) -> None:
        result = self._result()
        clustering = passes(result.clusters.clustering, self._fitted.summary, result.space)
        clusters = replace(result.clusters, clustering=clustering)
        self._memo.result = replace(result, clusters=clusters)

    def _label(self, matrix: Any) -> Ints:
        stream, result, parts = self._fitted, self._result(), []
        if is_collection(matrix):
            from streamclust.estimator.collections import lazy_labels

            return cast(Ints, lazy_labels(self, matrix))
        with using_affordable_threads(self.n_jobs, stream.options):
            for start, rows in stream.intake.slices(matrix, not result.space.is_spherical):
                points = stream.points(matrix, rows, start)
                labels = result.clusters.clustering.label(points, result.space)
                if labels.min() < 0:  # the search doubles as the check of the values
                    stream.refuse_unusable(rows, start)
                parts.append(result.as_ids(labels))
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int64), *parts])


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (
        isinstance(old, numbers.Number | str) and isinstance(new, type(old)) and old == new
    )


def _present(array: NDArray[Any] | None, name: str, kind: str) -> NDArray[Any]:
    if array is None:
        raise AttributeError(f"{name} needs {kind} method.")
    return array.copy()
