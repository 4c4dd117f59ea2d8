"""The questions that a model answers after the fit. Their code loads when one is asked."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamclust.api.calls import Names, column_names, opened_source, running
from streamclust.errors import OptionError, OutputError
from streamclust.io.opening.sources import open_source
from streamclust.io.outputs import PathLike, atomic_output, check_output
from streamclust.io.privacy import privacy_of
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.model.guards import guard_other_output
from streamclust.model.state import State
from streamclust.model.stored_options import labelling_options
from streamclust.options import Options
from streamclust.options.declare import parsed, whole_number
from streamclust.selection.choice import Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from streamclust.explain.description import Description
    from streamclust.explain.outliers import Outliers

_EXAMPLES, _MOST_EXAMPLES = 3, 100
_OUTLIERS, _MOST_OUTLIERS = 20, 10_000


class Answers(ABC):
    """The part of `Model` that explains it."""

    @property
    @abstractmethod
    def state(self) -> State: ...

    def scores(self) -> Scores:
        """The silhouette, Calinski-Harabasz and other scores of the clusters, from the summary."""
        from streamclust.explain.scoring import model_scores

        return model_scores(self.state)

    def describe(
        self,
        source: Any = None,
        *,
        keep: Names = (),
        n_examples: int | None = _EXAMPLES,
        **options: Any,
    ) -> "Description":
        """Each cluster's size, means and spreads, and what sets it apart.

        With a `source`, one scan makes the figures exact, finds the `n_examples` rows nearest each
        centre with their `keep` columns, and counts those columns' commonest values.
        """
        from streamclust.explain.describe import describe_rows, describe_summary

        count = parsed("n_examples", n_examples, whole_number(0, _MOST_EXAMPLES), _EXAMPLES)
        keep = column_names("keep", keep)
        chosen = labelling_options(self.state, options)
        with running(chosen):
            if (opened := _opened(source, keep, chosen)) is None:
                return describe_summary(self.state)
            return describe_rows(self.state, opened, keep, count, chosen)

    def outliers(
        self, source: Any, n: int | None = _OUTLIERS, *, keep: Names = (), **options: Any
    ) -> "Outliers":
        """The `n` rows of `source` that fit their own cluster's shape worst, each with a reason."""
        from streamclust.explain.outliers import find_outliers

        count = parsed("n", n, whole_number(1, _MOST_OUTLIERS), _OUTLIERS)
        keep = column_names("keep", keep)
        chosen = labelling_options(self.state, options)
        with running(chosen):
            opened = open_source(source, chosen)
            return find_outliers(self.state, opened, count, keep, chosen)

    def report(
        self,
        path: PathLike,
        source: Any = None,
        *,
        keep: Names = (),
        axes: Names = (),
        overwrite: bool = False,
        **options: Any,
    ) -> None:
        """Write one HTML file that works offline. `axes` names the two columns of its map.

        With a `source`, one scan makes the figures exact, and adds example rows and outliers.
        """
        from streamclust.explain.report import report

        # Any other name may well be that of a model or of data, which would be lost.
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"A report is a web page, so end its name in .html, unlike {path}.")
        keep = column_names("keep", keep)
        axes = column_names("axes", axes)
        chosen = labelling_options(self.state, options)
        with running(chosen):
            opened = _opened(source, keep, chosen)
            paths = opened.paths if opened else []
            check_output(path, paths)
            guard_other_output(path, opened, overwrite)
            page = report(self.state, opened, keep, axes, chosen)
        with atomic_output(path, self.state.privacy | privacy_of(paths)) as temporary:
            temporary.write_text(page, encoding="utf-8")

    def plot(self, kind: str = "map", *, axes: Names = ()) -> "Figure":
        """A matplotlib figure: the map, profiles, scores, dendrogram or reachability."""
        from streamclust.explain.pictures.gallery import Gallery

        try:
            from streamclust.explain.pictures.figures import figure
        except ModuleNotFoundError as error:
            raise ImportError("Plots need matplotlib: pip install 'streamclust[plot]'") from error
        return figure(Gallery(self.state, column_names("axes", axes)).charts(kind))

    def _repr_html_(self) -> str:
        from streamclust.explain.report import notebook_display

        return notebook_display(self.state)


def _opened(source: Any, keep: Sequence[str], options: Options) -> Source | None:
    if source is None and keep:
        text = "{--keep} shows columns of the data, which a model lacks. Give the data too."
        raise OptionError(Message(text))
    return None if source is None else opened_source(source, options)
