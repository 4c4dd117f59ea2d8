"""The estimator's public face."""

import numbers
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_random_state

from streamclust.arrays import Floats, Ints, read_only
from streamclust.engine.categories import check_served, no_dask
from streamclust.engine.choice import Choice
from streamclust.engine.phase_two import refined
from streamclust.engine.planning import checked, with_scale
from streamclust.errors import InputError, NoRowsError, OptionError
from streamclust.estimator.intake import Intake, checked_weights
from streamclust.estimator.results import Result, bring_up_to_date
from streamclust.estimator.stream import Stream
from streamclust.io.collections import is_collection
from streamclust.kernels.threads import using_threads
from streamclust.methods import METHODS, lacks_k
from streamclust.methods.pairwise import pairwise_distances
from streamclust.options import STORED_OPTIONS, Options, option_names
from streamclust.options.engine import MATCHING, MethodOptions, RunOptions
from streamclust.summary import Summary

_DEFAULT = Options()
_DEFAULT_CLUSTERS = 3  # as in scikit-learn
_OPTIONS = [*STORED_OPTIONS, *option_names(RunOptions)]
_METHOD_OPTIONS = option_names(MethodOptions)


@dataclass
class _Memo:
    """What has been worked out so far: apart, so that asking leaves the estimator as it was."""

    parameters: list[Any] | None = None
    options: Options = _DEFAULT
    result: Result | None = None
    labels: tuple[Result, Ints] | None = None


class Birch(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """BIRCH with a fixed budget of entries, followed by any of streamclust's methods.

    It replaces `sklearn.cluster.Birch`. Columns are not scaled, and a NaN is an error.

    Parameters
    ----------
    n_clusters : int, range, "auto", estimator or None
        The number of clusters, or several to pick from; or an estimator whose `fit_predict`
        clusters the entries' means; or None, which makes each entry a cluster, unless the method
        finds their number itself.
    compute_labels : bool
        Whether `labels_` is available.

    The others are the command line's options: see `streamclust fit --help`. Those of the method
    can be changed at any time; those that shape the tree take effect at the next `fit`.

    Attributes
    ----------
    labels_ : the cluster id of each row of the last batch; -1 for noise.
    cluster_centers_, cluster_ids_ : each cluster's centre and its id, in the same order.
    subcluster_centers_, subcluster_weights_, subcluster_labels_ : the entries.
    summary_ : the entries in full, as a `Summary`.
    threshold_ : no entry's radius (or diameter) is greater.
    medoid_indices_ : the medoids' row numbers, counted over all batches.
    linkage_matrix_ : a hierarchy in SciPy's form.
    k_choice_ : the k that was picked, the rule, and the scores of each k that was tried.
    """

    def __init__(
        self,
        n_clusters: Any = _DEFAULT_CLUSTERS,
        *,
        method: str = _DEFAULT.method,
        threshold: float | None = None,
        criterion: str = _DEFAULT.criterion,
        branching_factor: int = _DEFAULT.branching_factor,
        max_entries: int | None = None,
        compute_labels: bool = True,
        metric: str = _DEFAULT.metric,
        p: float | None = None,
        scale: str = "none",
        column_weights: Any = None,
        categorical: Any = None,
        category_weight: float | None = None,
        max_categories: int = _DEFAULT.max_categories,
        half_life: float | None = None,
        columns: Any = None,
        exclude: Any = None,
        weight: str | None = None,
        missing: str = "error",
        init: Any = _DEFAULT.init,
        local_search: bool | None = None,
        n_init: int | None = None,
        sample_size: int | None = None,
        max_neighbors: int | None = None,
        linkage: str = _DEFAULT.linkage,
        distance_threshold: float | None = None,
        covariance: str = _DEFAULT.covariance,
        eps: float | None = None,
        min_samples: float | None = None,
        min_cluster_size: float | None = None,
        remove_outliers: bool = _DEFAULT.remove_outliers,
        outlier_factor: float | None = None,
        refine: int = _DEFAULT.refine,
        random_state: Any = _DEFAULT.random_state,
        memory: int | str = _DEFAULT.memory,
        n_jobs: int | None = None,
        scheduler: Any = None,
    ) -> None:
        # scikit-learn wants each parameter in the signature, and stored untouched under its name.
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Learn from X alone, and cluster it."""
        options = self._options()
        if is_collection(X):
            return self._learn_partitions(X, sample_weight, options, None)
        with using_threads(options.n_jobs):
            stream, matrix, weights = _begin(X, sample_weight, options)
            if matrix.shape[0] == 0:
                raise NoRowsError("X has 0 rows; at least one is needed.")
            if options.missing == "mean":
                stream.intake = stream.intake.with_means(matrix, weights)
            stream.add(matrix, weights)
            stream.forget_last_batch()
            _ = stream.tree  # which refuses a stream without a usable row
            self._adopt(stream)
            if options.refine:
                result = self._result()
                clustering = refined(
                    result.clusters.clustering,
                    stream.summary,
                    result.space,
                    options,
                    lambda _: stream.blocks(matrix, weights),
                )
                self._memo.result = replace(
                    result, clusters=replace(result.clusters, clustering=clustering)
                )
            if self.compute_labels:
                self._memo.labels = (self._result(), self._label(matrix))
        return self

    def partial_fit(self, X: Any = None, y: None = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. Clustering waits until a result is asked for."""
        stream = vars(self).get("_stream")
        if stream is not None and sample_weight is None and stream.add_tiny(X):
            return self
        if X is None:  # scikit-learn's way to ask for the clusters
            if hasattr(self.n_clusters, "fit_predict") and stream is not None:
                self._memo.parameters = None  # its own parameters may have changed
            self._result()
            return self
        if stream is None:
            options = self._options()
            if options.refine or options.missing == "mean":
                raise OptionError(
                    "refine and missing='mean' need a second pass, which only fit can make."
                )
            if is_collection(X):
                return self._learn_partitions(X, sample_weight, options, None)
            try:
                stream, matrix, weights = _begin(X, sample_weight, options)
            except NoRowsError:  # the columns are chosen by the first batch that has rows
                return self
        elif is_collection(X):
            options = replace(stream.options, scheduler=self.scheduler, refine=0)
            return self._learn_partitions(X, sample_weight, options, stream)
        else:
            _, matrix, weights = _read(stream.intake, X, sample_weight)
        if matrix.shape[0]:
            with using_threads(self.n_jobs):
                stream.add(matrix, weights)
            if "_stream" not in vars(self):
                self._adopt(stream)
        return self

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> Ints:
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def predict(self, X: Any) -> Ints:
        """Each row's cluster id. For a dask collection, the result is a lazy one."""
        return self._label(X if is_collection(X) else self._fitted.intake.read(X)[1])

    def transform(self, X: Any) -> Floats:
        """Each row's distance to each of `subcluster_centers_`, as in scikit-learn's Birch."""
        stream = self._fitted
        matrix, centers = stream.intake.read(X)[1], stream.space.projected(stream.summary.means)
        with using_threads(self.n_jobs):
            parts = [
                pairwise_distances(points, centers, stream.space)
                for _, points in stream.checked_points(matrix)
            ]
        return (
            parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, len(centers))), *parts])
        )

    @available_if(lambda self: self.method == "gmm")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """How likely each row is to come from each cluster, in the order of `cluster_ids_`."""
        stream, result = self._fitted, self._result()
        clustering, matrix = result.clusters.clustering, stream.intake.read(X)[1]
        if clustering.mixture is None:
            raise OptionError("predict_proba needs a number of components, as n_clusters.")
        with using_threads(self.n_jobs):
            parts = [
                clustering.probabilities(points, result.space)
                for _, points in stream.checked_points(matrix)
            ]
        return np.concatenate([np.empty((0, clustering.n_clusters)), *parts])

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Minus the method's cost on X, so that greater is better."""
        stream, result, cost = self._fitted, self._result(), 0.0
        _, matrix, weights = _read(stream.intake, X, sample_weight)
        clustering, space = result.clusters.clustering, result.space
        with using_threads(self.n_jobs):
            for start, points in stream.checked_points(matrix):
                labels = clustering.label(points, space)
                costs = clustering.measure(points, labels, space).costs
                costs *= 1 if weights is None else weights[start : start + len(points)]
                cost += float(costs[labels >= 0].sum())
        return -cost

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
        with using_threads(self.n_jobs):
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    @property
    def _fitted(self) -> Stream:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._stream

    def _learn_partitions(
        self, data: Any, sample_weight: Any, options: Options, stream: Stream | None
    ) -> Self:
        """Add a dask collection to `stream`, or with none, start afresh."""
        from streamclust.estimator.collections import Partitions

        if options.metric == MATCHING:
            raise no_dask(options)
        parts = Partitions(data, sample_weight, options, stream.intake if stream else None)
        with using_threads(self.n_jobs), parts.connected():
            intake = parts.read_columns()
            if stream is not None:
                stream.add_partitions(parts, data)
                return self
            if options.missing == "mean":
                intake = replace(intake, fill=parts.column_means())
            stream = Stream(intake, with_scale(options, is_table=intake.names is not None))
            stream.add_partitions(parts, data)
            _ = stream.tree  # which refuses a stream without a usable row
            self._adopt(stream)
            if options.refine:
                result = self._result()
                clustering = parts.refined(result.clusters.clustering, stream.summary, result.space)
                clusters = replace(result.clusters, clustering=clustering)
                self._memo.result = replace(result, clusters=clusters)
        return self

    def _adopt(self, stream: Stream) -> None:
        self._stream, self._memo, self.n_features_in_ = stream, _Memo(), stream.intake.width
        self.__dict__.pop("feature_names_in_", None)
        if stream.intake.names is not None:
            self.feature_names_in_ = np.array(stream.intake.names, object)

    def _options(self, shaped_by: Options | None = None) -> Options:
        """The parameters as options; with `shaped_by`, only those of the method replace its own."""
        keywords = {name: getattr(self, name) for name in _OPTIONS}
        is_unset = isinstance(self.n_clusters, int) and self.n_clusters == _DEFAULT_CLUSTERS
        finds_k = self.method in METHODS and METHODS[self.method].finds_k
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
            with using_threads(self.n_jobs):
                memo.result = bring_up_to_date(stream, options, self.n_clusters, memo.result, same)
            memo.parameters, memo.options = parameters, options
        return memo.result

    def _label(self, matrix: Any) -> Ints:
        stream, result, parts = self._fitted, self._result(), []
        if is_collection(matrix):
            from streamclust.estimator.collections import lazy_labels

            return cast(Ints, lazy_labels(self, matrix))
        with using_threads(self.n_jobs):
            for start, rows in stream.intake.slices(matrix, not result.space.is_spherical):
                points = stream.points(matrix, rows, start)
                labels = result.clusters.clustering.label(points, result.space)
                if labels.min() < 0:  # the search doubles as the check of the values
                    stream.refuse_unusable(rows, start)
                parts.append(result.as_ids(labels))
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int64), *parts])


def _begin(data: Any, sample_weight: Any, options: Options) -> tuple[Stream, Any, Floats | None]:
    intake, matrix, weights = _read(Intake.of(data, options), data, sample_weight)
    if intake.width == 0:
        raise InputError("X has no columns.")
    return Stream(intake, with_scale(options, is_table=intake.names is not None)), matrix, weights


def _read(intake: Intake, data: Any, sample_weight: Any) -> tuple[Intake, Any, Floats | None]:
    intake, matrix, weights = intake.read(data, weighted=True)
    if sample_weight is not None:
        given = checked_weights(sample_weight, matrix.shape[0])
        weights = given if weights is None else given * weights
    return intake, matrix, weights


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (
        isinstance(old, numbers.Number | str) and isinstance(new, type(old)) and old == new
    )


def _present(array: NDArray[Any] | None, name: str, kind: str) -> NDArray[Any]:
    if array is None:
        raise AttributeError(f"{name} needs {kind} method.")
    return array.copy()
