"""Let another estimator cluster the entries, as `n_clusters=estimator` asks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.messages.message import Message
from streamclust.methods.means import describe_means
from streamclust.model.ids import Identified, identify
from streamclust.model.state import METHOD_NOTE, State


@dataclass
class ForeignMethod:
    estimator: Any
    clusters: Identified | None = None  # of its last run, whose ids are carried over

    def __call__(self, state: State) -> State:
        name = type(self.estimator).__name__
        before = self.clusters and self.clusters.widened(state.space)
        clustering = _cluster(self.estimator, state.summary, state.space)
        self.clusters = identify(clustering, state.summary, state.space, before)
        text = "The clusters are those of {name}. `ingest` and `recluster` would use {method}."
        listener().note(Message(text, kind=METHOD_NOTE, name=name, method=state.options.method))
        options = replace(state.options, n_clusters=clustering.n_clusters)
        return replace(state, clusters=self.clusters, options=options)


def _cluster(estimator: Any, summary: Summary, space: Space) -> Clustering:
    """It gets the entries' means, and their weights if it takes them."""
    is_weighted = hasattr(estimator, "fit") and has_fit_parameter(estimator, "sample_weight")
    keywords = {"sample_weight": summary.weights.copy()} if is_weighted else {}
    found = np.array(estimator.fit_predict(summary.means * space.scale, **keywords), np.int64)
    if not (clustered := found >= 0).any():
        raise OptionError(f"{type(estimator).__name__} took every entry for noise. Loosen it.")
    _, labels = np.unique(found[clustered], return_inverse=True)
    found[clustered], found[~clustered] = labels, -1
    return replace(
        describe_means(summary.take(clustered), space, labels),
        entry_labels=found,
        anchors=np.array(space.projected(summary.means)),
        anchor_labels=found,
    )
