"""The plots that a model has, by name."""

from collections.abc import Sequence
from functools import cached_property

from streamclust.errors import OptionError
from streamclust.explain.describe import describe_summary
from streamclust.explain.description import Description
from streamclust.explain.pictures.chart import Chart, Legend
from streamclust.explain.pictures.curves import score_charts
from streamclust.explain.pictures.map import Map, cluster_colours
from streamclust.explain.pictures.plane import plane_of
from streamclust.explain.pictures.profiles import profile_chart
from streamclust.explain.pictures.structure import dendrogram_chart, reachability_chart
from streamclust.model.state import State

_NEEDS = {
    "map": "",
    "profiles": "",
    "scores": "a k that was picked from a range, or by auto",
    "dendrogram": "a hierarchical method",
    "reachability": "the method optics",
}


class Gallery:
    def __init__(self, state: State, axes: Sequence[str] = ()) -> None:
        self._state = state
        self._plane = plane_of(state, axes)
        ids = state.identified.ids.tolist()
        self.legend = Legend(
            [*map(str, ids), "-1"],
            [*(state.identified.names.get(id_, "") for id_ in ids), "In no segment"],
            cluster_colours(state, self._plane),
        )

    @cached_property
    def map(self) -> Map:
        return Map(self._state, self._plane, self.legend)

    @cached_property
    def described(self) -> Description:
        """It may be set to an exact one."""
        return describe_summary(self._state)

    def has(self, kind: str) -> bool:
        clustering = self._state.clustering
        return {
            "map": True,
            "profiles": True,
            "scores": self._state.choice is not None,
            "dendrogram": clustering.linkage is not None,
            "reachability": clustering.ordering is not None,
        }[kind]

    def charts(self, kind: str) -> list[Chart]:
        state = self._state
        if kind not in _NEEDS:
            raise OptionError(f"There is no plot {kind!r}. Choose one of {', '.join(_NEEDS)}.")
        if not self.has(kind):
            raise OptionError(f"The {kind} plot needs {_NEEDS[kind]}.")
        if kind == "scores":
            assert state.choice is not None
            return score_charts(state.choice)
        if kind == "profiles":
            return [profile_chart(self.described)]
        if kind == "map":
            return [self.map.chart()]
        draw = dendrogram_chart if kind == "dendrogram" else reachability_chart
        return [draw(state, self.legend)]
