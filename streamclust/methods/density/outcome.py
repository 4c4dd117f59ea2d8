"""From labels with noise to a `Clustering`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.messages.message import Message
from streamclust.methods.means import describe_means


def describe_dense(
    summary: Summary, space: Space, labels: Ints, anchors: Ints, reaches: Floats
) -> Clustering:
    """Labels are any numbers, or -1 for noise. `anchors` are the entries that label new rows."""
    members, numbered = np.flatnonzero(labels >= 0), np.full(len(labels), -1)
    numbered[members] = np.unique(labels[members], return_inverse=True)[1]
    return replace(
        describe_means(summary.take(members), space, numbered[members]),
        entry_labels=numbered,
        cost_is_estimate=not summary.is_exact,
        anchors=np.array(space.projected(summary.means[anchors])),
        anchor_labels=numbered[anchors],
        anchor_reaches=reaches,
    )


def noise_warnings(
    labels: Ints, summary: Summary, advice: Callable[[], Message]
) -> tuple[Message, ...]:
    """A warning if most rows are noise. `advice` is a sentence on what to try."""
    share = float(summary.weights[labels < 0].sum() / summary.weights.sum())
    if share <= 0.5:
        return ()
    template = "{share:.0%} of the rows are noise, and in no cluster. {advice}"
    return (Message(template, kind="mostly-noise", share=share, advice=advice()),)
