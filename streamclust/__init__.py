"""Cluster data larger than memory in one scan.

    model = streamclust.fit("events/*.parquet", n_clusters=8)
    model.assign("events/", "labels.parquet")

Names are imported when they are first used, so that the command line starts quickly and never
loads scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

from streamclust.errors import (
    InputError,
    ModelFileError,
    OptionError,
    OutputError,
    StreamclustError,
    StreamclustWarning,
)

if TYPE_CHECKING:
    from streamclust.api import Model, fit, ingest, inspect, load, merge
    from streamclust.core.summary import Summary
    from streamclust.estimator.birch import Birch
    from streamclust.explain.scoring import scores
    from streamclust.methods.hierarchy.agglomerative import agnes
    from streamclust.methods.hierarchy.diana import diana
    from streamclust.methods.medoids.pam import pam

__version__ = "0.2.0"

_HOMES = {
    **dict.fromkeys(["Model", "fit", "ingest", "inspect", "load", "merge"], "api"),
    "Birch": "estimator.birch",
    "Summary": "core.summary",
    "agnes": "methods.hierarchy.agglomerative",
    "diana": "methods.hierarchy.diana",
    "pam": "methods.medoids.pam",
    "scores": "explain.scoring",
}

__all__ = [
    "Birch",
    "InputError",
    "Model",
    "ModelFileError",
    "OptionError",
    "OutputError",
    "StreamclustError",
    "StreamclustWarning",
    "Summary",
    "agnes",
    "diana",
    "fit",
    "ingest",
    "inspect",
    "load",
    "merge",
    "pam",
    "scores",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
