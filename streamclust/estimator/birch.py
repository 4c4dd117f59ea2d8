"""The estimator's parameters and methods."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.metaestimators import available_if

from streamclust.arrays import Floats, Ints
from streamclust.core.threads import using_affordable_threads
from streamclust.engine.categories import no_dask
from streamclust.engine.planning import with_scale
from streamclust.errors import InputError, NoRowsError, OptionError
from streamclust.estimator.fitted import DEFAULT_CLUSTERS, Fitted
from streamclust.estimator.intake import Intake, checked_weights
from streamclust.estimator.stream import Stream
from streamclust.io.opening.collections import is_collection
from streamclust.jobs.cluster import scan_of
from streamclust.methods.pairwise import pairwise_distances
from streamclust.methods.refinement import refined
from streamclust.options import Options
from streamclust.options.engine import MATCHING

_DEFAULT = Options()


class Birch(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, Fitted):  # type: ignore[misc]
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
        n_clusters: Any = DEFAULT_CLUSTERS,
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
        with using_affordable_threads(options.n_jobs, options):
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
                passes = partial(
                    refined, options=options, scan=scan_of(lambda _: stream.blocks(matrix, weights))
                )
                self._refine(passes)
            if self.compute_labels:
                self._memo.labels = (self._result(), self._label(matrix))
        return self

    def partial_fit(self, X: Any = None, y: None = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. Clustering waits until a result is asked for."""
        stream = self.__dict__.get("_stream")
        if stream and stream.takes_tiny and sample_weight is None and stream.tiny.take(X):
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
            with using_affordable_threads(self.n_jobs, stream.options):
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
        with using_affordable_threads(self.n_jobs, stream.options):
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
        with using_affordable_threads(self.n_jobs, stream.options):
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
        with using_affordable_threads(self.n_jobs, stream.options):
            for start, points in stream.checked_points(matrix):
                labels = clustering.label(points, space)
                costs = clustering.measure(points, labels, space).costs
                costs *= 1 if weights is None else weights[start : start + len(points)]
                cost += float(costs[labels >= 0].sum())
        return -cost

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    def _learn_partitions(
        self, data: Any, sample_weight: Any, options: Options, stream: Stream | None
    ) -> Self:
        """Add a dask collection to `stream`, or with none, start afresh."""
        from streamclust.estimator.collections import Partitions

        if options.metric == MATCHING:
            raise no_dask(options)
        parts = Partitions(data, sample_weight, options, stream.intake if stream else None)
        with using_affordable_threads(self.n_jobs, options), parts.connected():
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
                self._refine(parts.refined)
        return self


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
