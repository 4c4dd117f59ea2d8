"""Let another estimator cluster the entries, as `n_clusters=estimator` asks."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.messages.message import Message
from streamclust.methods.means import describe_means
from streamclust.model.ids import identify
from streamclust.model.state import METHOD_NOTE, State


def with_clusters_of(estimator: Any, state: State) -> State:
    """It gets the entries' means, and their weights if it takes them. Its labels are the ids."""
    summary, space, name = state.summary, state.space, type(estimator).__name__
    is_weighted = hasattr(estimator, "fit") and has_fit_parameter(estimator, "sample_weight")
    keywords = {"sample_weight": summary.weights.copy()} if is_weighted else {}
    found = np.array(estimator.fit_predict(summary.means * space.scale, **keywords), np.int64)
    if not (clustered := found >= 0).any():
        raise OptionError(f"{name} took every entry for noise. Loosen it.")
    ids, labels = np.unique(found[clustered], return_inverse=True)
    found[clustered], found[~clustered] = labels, -1
    clustering = replace(
        describe_means(summary.take(clustered), space, labels),
        entry_labels=found,
        anchors=np.array(space.projected(summary.means)),
        anchor_labels=found,
    )
    text = "The clusters are those of {name}. `ingest` and `recluster` would use {method}."
    listener().note(Message(text, kind=METHOD_NOTE, name=name, method=state.options.method))
    clusters = replace(identify(clustering, summary, space), ids=ids, next_id=int(ids[-1]) + 1)
    return replace(state, clusters=clusters, options=replace(state.options, n_clusters=len(ids)))
