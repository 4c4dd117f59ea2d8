"""`Birch`: a `Model` in the form of a scikit-learn estimator."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from streamclust.arrays import Floats, Ints, Rows
from streamclust.core.threads import using_affordable_threads
from streamclust.encoding.encoder import Encoder
from streamclust.encoding.matrix import Matrix
from streamclust.errors import NoRowsError, OptionError
from streamclust.estimator.fitted import DEFAULT_CLUSTERS, Fitted
from streamclust.estimator.inputs import Features, first_batch
from streamclust.estimator.training import LastBatch, TrainingRows
from streamclust.io.opening.collections import is_collection
from streamclust.methods.pairwise import pairwise_distances
from streamclust.methods.registry import method_named
from streamclust.model.stream import Stream
from streamclust.options import Options
from streamclust.options.method_table import METHOD_MODULES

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
    labels_ : each row of the last batch's position in `cluster_centers_`; -1 for noise.
    cluster_centers_ : each cluster's centre. A cluster that goes on keeps its position.
    cluster_ids_ : the id in `model_` of the cluster at each position. A new cluster has a new id.
    subcluster_centers_, subcluster_weights_, subcluster_labels_ : the entries.
    summary_ : the entries in full, as a `Summary`.
    threshold_ : no entry's radius (or diameter) is greater.
    medoid_indices_ : the medoids' row numbers, counted over all batches.
    linkage_matrix_ : a hierarchy in SciPy's form, over the rows if each is an entry by itself.
    model_ : a `Model` of what it has learnt so far, which can be saved, described and reported on.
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
        missing_value: Any = None,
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
        refine: int | None = None,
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
        with _opened(X, sample_weight, options) as rows:
            stream = _new_stream(rows, options)
            (last := rows.add_to(stream)).let_go()
            encoder = stream.summarised.encoder  # which refuses a stream without a usable row
            self._adopt(stream, rows.features, last)
            if options.refine:
                self._with_current_method().refine(partial(rows.scan, encoder))
        if self.compute_labels and not is_collection(X):
            last.labels = self._clusters[0], self._predict(rows.data)
        return self

    def partial_fit(self, X: Any = None, y: None = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. Clustering waits until a result is asked for."""
        stream = self.__dict__.get("_stream")
        if stream is not None and sample_weight is None and stream.small_batches.take(X):
            return self
        if X is None:  # scikit-learn's way to ask for the clusters
            if hasattr(self.n_clusters, "fit_predict") and stream is not None:
                self._cache.parameters = None  # its own parameters may have changed
            _ = self._clusters
        elif stream is None:
            self._partial_fit_first(X, sample_weight)
        elif is_collection(X):
            known = self._features, stream.encoder
            with _opened(X, sample_weight, self._fitted.options, known) as rows:
                self._cache.last_batch = rows.add_to(stream)
        elif len(matrix := Matrix.of(self._features.conformed(X), stream.encoder, sample_weight)):
            fingerprints = self._fitted.add(matrix)
            self._cache.last_batch = LastBatch(matrix, stream.rows_read, fingerprints)
        return self

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> Ints:
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def predict(self, X: Any) -> Any:
        """Each row's position in `cluster_centers_`; -1 for noise. For a dask X, it is lazy."""
        return self._predict(X)

    def transform(self, X: Any) -> Floats:
        """Each row's distance to each of `subcluster_centers_`, as in scikit-learn's Birch."""
        state = self._fitted.summarised
        space, centers = state.space, state.space.projected(self.summary_.means)

        def distances(points: Rows) -> Floats:
            return pairwise_distances(points, centers, space)

        return self._by_row(X, state.encoder, len(centers), distances)

    @available_if(lambda self: _is_mixture(self.method))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """How likely each row is to come from each cluster, in the order of `cluster_centers_`."""
        labeller, positions = self._clusters
        clustering = labeller.clustering
        if clustering.mixture is None:
            raise OptionError("predict_proba needs a number of components, as n_clusters.")
        probabilities = partial(clustering.probabilities, space=labeller.space)
        return self._by_row(X, labeller.encoder, clustering.n_clusters, probabilities)[
            :, positions.order
        ]

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Minus the method's cost on X, so that greater is better."""
        labeller, _ = self._clusters
        clustering, space = labeller.clustering, labeller.space
        matrix = Matrix.of(self._features.conformed(X), labeller.encoder, sample_weight)

        def cost(points: Rows, start: int) -> float:
            labels = clustering.label(points, space)
            costs = clustering.measure(points, labels, space).costs
            costs *= 1 if matrix.weights is None else matrix.weights[start : start + len(points)]
            return float(costs[labels >= 0].sum())

        with self._stream.working():
            return -float(sum(matrix.map(labeller.encoder, cost)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    def _by_row(
        self, X: Any, encoder: Encoder, width: int, function: Callable[[Rows], Floats]
    ) -> Floats:
        matrix = Matrix.of(self._features.conformed(X), encoder.unweighted)
        with self._stream.working():
            parts = matrix.map(encoder, lambda points, _: function(points))
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, width)), *parts])

    def _partial_fit_first(self, X: Any, sample_weight: Any) -> None:
        options = self._options()
        if self.refine or options.missing == "mean":
            raise OptionError("refine and missing='mean' need a second pass, which only fit makes.")
        # The columns are chosen by the first batch that has rows.
        with suppress(NoRowsError), _opened(X, sample_weight, options) as rows:
            stream = _new_stream(rows, options)
            self._adopt(stream, rows.features, rows.add_to(stream))


@contextmanager
def _opened(
    X: Any, sample_weight: Any, options: Options, known: tuple[Features, Encoder] | None = None
) -> Iterator[TrainingRows]:
    """A dask collection must have the `known` columns of earlier batches, if there were any."""
    with using_affordable_threads(options.n_jobs, options):
        if is_collection(X):
            from streamclust.estimator.collections import opened_collection

            with opened_collection(X, sample_weight, options, known) as rows:
                yield rows
        else:
            features, encoder, X = first_batch(X, options)
            yield TrainingRows(features, encoder, Matrix.of(X, encoder, sample_weight))


def _new_stream(rows: TrainingRows, options: Options) -> Stream:
    if isinstance(rows.data, Matrix) and len(rows.data) == 0:
        raise NoRowsError("X has 0 rows; at least one is needed.")
    return Stream.new(rows.encoder, options, rows.features.names is not None, rows.scan)


def _is_mixture(method: Any) -> bool:
    return isinstance(method, str) and method in METHOD_MODULES and method_named(method).is_mixture
