"""The record of how k was chosen, which a model keeps."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Scores:
    """The indices of one partition, in scaled units. One that is undefined is None."""

    k: int
    sse: float  # the sum of squared distances to the clusters' means, also called WCV
    silhouette: float | None
    calinski_harabasz: float | None
    davies_bouldin: float | None
    rmsstd: float | None  # the pooled standard deviation of a column within the clusters
    r_squared: float | None
    bcv: float | None  # the mean distance between two clusters' means
    bcv_wcv: float | None
    smallest_share: float
    estimated: tuple[str, ...]  # the names of those above that are not exact
    bic: float | None = None  # of a mixture
    stability: float | None = None  # where k was chosen: how well resamples agree, up to 1


@dataclass(frozen=True)
class Choice:
    picked: int
    rule: str  # completes "Picked k = 8: ..."
    scores: tuple[Scores, ...]  # by rising k
    weight: float  # of all rows at the time; a model may have grown since

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
