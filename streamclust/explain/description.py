"""What `describe` finds, and its forms as JSON and as an Arrow table."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.arrays import Floats, Ints
from streamclust.core.categories import spelled
from streamclust.explain.contrasts import Contrasts
from streamclust.explain.distributions import Distributions
from streamclust.explain.rules import Rules
from streamclust.explain.tally import Common
from streamclust.explain.variables import Variable
from streamclust.messages.notation import Grid, number, share, showing

_MOST_TRAITS = 3
# How far a cluster's mean is from that of all other rows, in the column's standard deviations.
_NOTABLE, _STRIKING = 0.5, 2.5
_WORTH_NAMING = 0.4  # of the cluster's strongest trait
_MOST_CLUSTERS = 40  # in a table


class Example(NamedTuple):
    row: int
    distance: float  # to its cluster's centre
    keep: dict[str, Any]
    values: dict[str, Any]  # in the clustered columns, with dates and times as text


class Profile(NamedTuple):
    """One column of the data, cluster by cluster. The arrays are (k,)."""

    name: str
    separation: float
    modes: list[str]  # each cluster's commonest value; empty for a numeric column
    means: Floats  # with modes, their shares
    spreads: Floats
    contrasts: Floats
    variable: Variable


@dataclass(frozen=True)
class Description:
    """The clusters in the order of `ids`, in the data's own units. Noise takes no part."""

    ids: Ints  # (k,)
    names: list[str | None]
    columns: list[str]  # (d,) one such as "colour=red" is 1 for that value, and else 0
    weights: Floats  # (k,)
    means: Floats  # (k, d) NaN for a cluster that none of the given rows is in
    spreads: Floats  # (k, d) standard deviations
    analysis: Contrasts
    noise_weight: float
    weight_name: str  # "rows", where weights are plain counts
    is_exact: bool
    variables: list[Variable]  # the columns of the data, and which of `columns` stand for each
    # The rest needs the data.
    rows_described: int | None = None
    examples: list[list[Example]] | None = None  # each cluster's rows nearest its centre
    commonest: dict[str, list[list[Common]]] | None = None  # by kept column, then by cluster
    undercounted: tuple[str, ...] = ()  # kept columns with too many values to count exactly
    distributions: Distributions | None = None
    rules: Rules | None = None

    @cached_property
    def quartiles(self) -> Floats | None:
        """(k, d, 3) the first quartile, the median and the third. They need the data.

        They are NaN for categories, and for the less separating columns where there are many.
        """
        if self.distributions is None or not self.distributions.columns:
            return None
        return self.distributions.quartiles(self.variables, len(self.columns))

    def distribution(self, variable: int) -> tuple[Floats, Floats] | None:
        """A histogram of one of `variables`, if it has quartiles: edges, and (k, bins) shares.

        Each cluster's shares add up to 1. The first and last bins also hold what lies beyond them.
        """
        found = self.distributions
        return None if found is None else found.histogram(self.variables[variable])

    @property
    def shares(self) -> Floats:
        """Of all rows, noise included."""
        shares: Floats = self.weights / (self.weights.sum() + self.noise_weight or 1.0)
        return shares

    @property
    def separations(self) -> Floats:
        """(d,) the share of each column's variance that lies between the clusters."""
        between, total = self.analysis[:2]
        return between / np.where(total > 0, total, np.inf)

    @property
    def contrasts(self) -> Floats:
        """(k, d) each mean less the overall mean, in standard deviations, after any transform."""
        return self.analysis.gaps

    def profiles(self, most: int) -> list[Profile]:
        """Those of the `most` columns that separate the clusters best, in that order."""
        return [self._profile(*pair) for pair in self.most_separating(most).items()]

    def most_separating(self, most: int) -> dict[int, float]:
        """The separations of the `most` best of `variables`, by their indices and in that order.

        A categorical column's variance is the sum over its indicators, which makes its separation
        Goodman and Kruskal's tau.
        """
        between, total = (values.tolist() for values in self.analysis[:2])
        separations = [
            sum(between[d] for d in own) / (sum(total[d] for d in own) or 1)
            for _, own, *_ in self.variables
        ]
        best = np.argsort(-np.array(separations), kind="stable")[:most]
        return {index: separations[index] for index in best.tolist()}

    @cached_property
    def traits(self) -> list[list[str]]:
        """What sets each cluster apart from the others, such as "dep_delay high"."""
        return [
            [self.trait(cluster, column) for column in self.notable(cluster)[:_MOST_TRAITS]]
            for cluster in range(len(self.ids))
        ]

    def notable(self, cluster: int) -> Ints:
        """Those of `columns` in which a cluster differs much from the others, the most first."""
        sizes = np.abs(self._gaps[cluster])
        found = np.flatnonzero(sizes >= max(_NOTABLE, _WORTH_NAMING * sizes.max()))
        return found[np.argsort(-sizes[found], kind="stable")]

    def trait(self, cluster: int, column: int) -> str:
        name, mean, gap = (
            self.columns[column],
            self.means[cluster, column],
            self._gaps[cluster, column],
        )
        if column >= self.n_numeric:
            return f"{name} ({mean:.0%})"
        transform = self.variables[column].transform
        if transform and transform.period:
            rough = np.round(2 * mean) / 2 if transform.kind == "hour" else mean
            return f"{name} around {transform.text(rough) or number(rough, 2)}"
        low, high = ("early", "late") if transform and transform.kind == "days" else ("low", "high")
        return f"{name} {'very ' if abs(gap) >= _STRIKING else ''}{high if gap > 0 else low}"

    @property
    def table(self) -> pa.Table:
        """A row for each cluster. `mean` and the like are structs with a field for each column."""

        def by_column(values: Floats) -> pa.Array:
            fields = [pa.array(column, mask=np.isnan(column)) for column in values.T]
            return pa.StructArray.from_arrays(fields, self.columns)

        columns = {
            "cluster": self.ids,
            **({"name": pa.array(self.names, pa.string())} if any(self.names) else {}),
            "weight": self.weights,
            "share": self.shares,
            "traits": pa.array(self.traits, pa.list_(pa.string())),
            "mean": by_column(self.means),
            "spread": by_column(self.spreads),
            **{name: by_column(values) for name, values in self._named_quartiles.items()},
        }
        if rules := self.rules:
            listed = map(rules.of, range(len(self.ids)))
            columns["rules"] = pa.array(listed, pa.list_(pa.string()))
        from_data = [self._from_data(cluster) for cluster in range(len(self.ids))]
        for example in (each for found in from_data for each in found.get("examples", ())):
            values = dict(example["values"])
            for name, *_ in self.variables[self.n_numeric :]:  # whose values may differ in type
                if values.get(name) is not None:
                    values[name] = spelled(values[name])
            example["values"] = values
        for name, present in (("examples", self.examples), ("commonest", self.commonest)):
            if present:
                columns[name] = [found[name] for found in from_data]
        return pa.table(columns)

    def to_dict(self) -> dict[str, Any]:
        def listed(values: Floats) -> list[float | None] | None:
            if np.isnan(values).all():
                return None
            return [None if math.isnan(value) else value for value in values.tolist()]

        shares = self.shares
        clusters = [
            {
                "id": id_,
                "name": self.names[cluster],
                "weight": float(self.weights[cluster]),
                "share": float(shares[cluster]),
                "mean": listed(self.means[cluster]),
                "spread": listed(self.spreads[cluster]),
                **{name: listed(own[cluster]) for name, own in self._named_quartiles.items()},
                "traits": self.traits[cluster],
                **self._from_data(cluster),
            }
            for cluster, id_ in enumerate(self.ids.tolist())
        ]
        return {
            "columns": self.columns,
            "separations": self.separations.tolist(),
            "is_exact": self.is_exact,
            "rows_described": self.rows_described,
            "undercounted": list(self.undercounted),
            "noise": {"weight": self.noise_weight},
            "clusters": clusters,
            **({"rules": self.rules.to_dict()} if self.rules else {}),
        }

    def largest(self, most: int = _MOST_CLUSTERS) -> Ints:
        """The indices of the clusters that are shown, in the order of their ids."""
        return np.sort(np.argsort(-self.weights, kind="stable")[:most])

    def grid(self, shown: Ints | None = None) -> Grid:
        if shown is None:
            shown = self.largest()
        shares = self.shares
        rows = []
        for cluster in shown:
            weight = self.weights[cluster]
            traits = ", ".join(self.traits[cluster]) or ("near the average" if weight else "")
            rows.append((str(self.ids[cluster]), number(weight), share(shares[cluster]), traits))
        if self.noise_weight:
            rows.append(("-1", number(self.noise_weight), share(1 - shares.sum()), "noise"))
        remarks = []
        if len(shown) < len(self.ids):
            remarks.append(showing(f"{len(shown):,} of {len(self.ids):,} clusters"))
        headings = ["cluster", self.weight_name, "share", "set apart by"]
        if not any(self.names):
            return Grid(headings, rows, [3], "Clusters", remarks)
        names = ["name", *(self.names[cluster] or "" for cluster in shown), ""]
        headings, *named = (
            [row[0], name, *row[1:]] for row, name in zip([headings, *rows], names, strict=False)
        )
        return Grid(headings, named, [1, 4], "Clusters", remarks)

    def __repr__(self) -> str:
        return self.grid().as_text()

    def _repr_html_(self) -> str:
        from streamclust.explain.page import fragment, table

        return fragment(table(self.grid()))

    @cached_property
    def n_numeric(self) -> int:
        """The first so many of `columns`, and of `variables`, are numbers."""
        return sum(not variable.values for variable in self.variables)

    @property
    def _named_quartiles(self) -> dict[str, Floats]:
        if self.quartiles is None:
            return {}
        return {name: self.quartiles[..., at] for at, name in enumerate(("q1", "median", "q3"))}

    def _profile(self, index: int, separation: float) -> Profile:
        variable = self.variables[index]
        commonest = variable.commonest(self.means)
        modes = [spelled(variable.values[at]) for at in commonest if variable.values]
        cells = np.arange(len(self.ids)), np.take(variable.dimensions, commonest)
        figures = self.means[cells], self.spreads[cells], self.contrasts[cells]
        return Profile(variable.name, separation, modes, *figures, variable)

    @cached_property
    def _gaps(self) -> Floats:
        """Like `contrasts`, but from the mean of the other clusters' rows, and zero if no trait."""
        others = (1 - self.weights / (self.weights.sum() or 1.0))[:, None]  # their share
        gaps = np.zeros_like(self.contrasts)
        np.divide(
            self.contrasts, others, out=gaps, where=(others > 1e-12) & ~self.analysis.is_spread
        )
        gaps[:, self.n_numeric :] = gaps[:, self.n_numeric :].clip(0)  # values that it has
        return gaps

    def _from_data(self, cluster: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self.examples is not None:
            found["examples"] = [
                {"row": row, "distance": distance, "values": values}
                | ({"keep": keep} if keep else {})
                for row, distance, keep, values in self.examples[cluster]
            ]
        if self.commonest:
            found["commonest"] = {
                name: [common._asdict() for common in by_cluster[cluster]]
                for name, by_cluster in self.commonest.items()
            }
        return found
