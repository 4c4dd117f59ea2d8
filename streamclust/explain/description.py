"""What `describe` finds, and its forms as JSON and as an Arrow table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.arrays import Floats, Ints
from streamclust.core.categories import spelled
from streamclust.explain.distributions import Distributions
from streamclust.explain.moments import wrapped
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


@dataclass(frozen=True)
class Description:
    """The clusters in the order of `ids`, in the data's own units. Noise takes no part."""

    ids: Ints  # (k,)
    names: list[str | None]
    columns: list[str]  # (d,) one such as "colour=red" is 1 for that value, and else 0
    weights: Floats  # (k,)
    means: Floats  # (k, d) NaN for a cluster that none of the given rows is in
    spreads: Floats  # (k, d) standard deviations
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
        if self.distributions is None or not self.distributions.sketches:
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
        between, total, _ = self._analysis
        return between / np.where(total > 0, total, np.inf)

    @property
    def contrasts(self) -> Floats:
        """(k, d) each mean less the overall mean, in the column's standard deviations."""
        return self._analysis[2]

    def profiles(self, most: int) -> list[Profile]:
        """Those of the `most` columns that separate the clusters best, in that order."""
        return [self._profile(*pair) for pair in self.most_separating(most).items()]

    def most_separating(self, most: int) -> dict[int, float]:
        """The separations of the `most` best of `variables`, by their indices and in that order.

        A categorical column's variance is the sum over its indicators, which makes its separation
        Goodman and Kruskal's tau.
        """
        between, total = (values.tolist() for values in self._analysis[:2])
        separations = [
            sum(between[d] for d in own) / (sum(total[d] for d in own) or 1)
            for _, own, *_ in self.variables
        ]
        best = np.argsort(-np.array(separations), kind="stable")[:most]
        return {index: separations[index] for index in best.tolist()}

    @cached_property
    def traits(self) -> list[list[str]]:
        """What sets each cluster apart from the others, such as "dep_delay high"."""
        others = (1 - self.weights / (self.weights.sum() or 1.0))[:, None]  # their share
        gaps = np.zeros_like(self.contrasts)
        np.divide(self.contrasts, others, out=gaps, where=others > 1e-12)
        gaps[:, self._n_numeric :] = gaps[:, self._n_numeric :].clip(0)  # values that it has
        return [self._traits_of(cluster, own) for cluster, own in enumerate(gaps)]

    @property
    def table(self) -> pa.Table:
        """A row for each cluster. `mean` and `spread` are structs with a field for each column."""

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
        }
        from_data = [self._from_data(cluster) for cluster in range(len(self.ids))]
        for name, present in (("examples", self.examples), ("commonest", self.commonest)):
            if present:
                columns[name] = [found[name] for found in from_data]
        return pa.table(columns)

    def to_dict(self) -> dict[str, Any]:
        def listed(values: Floats) -> list[float] | None:
            return None if np.isnan(values[0]) else list(values.tolist())

        shares = self.shares
        clusters = [
            {
                "id": id_,
                "name": self.names[cluster],
                "weight": float(self.weights[cluster]),
                "share": float(shares[cluster]),
                "mean": listed(self.means[cluster]),
                "spread": listed(self.spreads[cluster]),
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
    def _n_numeric(self) -> int:
        return sum(not variable.values for variable in self.variables)

    def _profile(self, index: int, separation: float) -> Profile:
        variable = self.variables[index]
        commonest = variable.commonest(self.means)
        modes = [spelled(variable.values[at]) for at in commonest if variable.values]
        cells = np.arange(len(self.ids)), np.take(variable.dimensions, commonest)
        figures = self.means[cells], self.spreads[cells], self.contrasts[cells]
        return Profile(variable.name, separation, modes, *figures)

    def _traits_of(self, cluster: int, gaps: Floats) -> list[str]:
        def in_words(column: int) -> str:
            if column >= self._n_numeric:
                return f"({self.means[cluster, column]:.0%})"
            if (transform := self.variables[column].transform) and transform.period:
                mean = self.means[cluster, column]
                return f"around {transform.text(mean) or number(mean, 2)}"
            degree = "very " if abs(gaps[column]) >= _STRIKING else ""
            return degree + ("high" if gaps[column] > 0 else "low")

        sizes = np.abs(gaps)
        least = max(_NOTABLE, _WORTH_NAMING * sizes.max())
        strongest = np.argsort(-sizes, kind="stable")[:_MOST_TRAITS]
        return [f"{self.columns[c]} {in_words(c)}" for c in strongest if sizes[c] >= least]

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

    @cached_property
    def _analysis(self) -> tuple[Floats, Floats, Floats]:
        """The variance between the clusters, the total variance and the contrasts."""
        filled = self.weights > 0
        shares = (self.weights[filled] / self.weights.sum())[:, None]
        gaps = self.means[filled] - self.means[filled][:1]  # exactly zero in a constant column
        for column, (*_, transform) in enumerate(self.variables if filled.any() else ()):
            if transform and transform.period:  # measured from the clusters' mean direction
                turns = np.exp(2j * np.pi * gaps[:, column] / transform.period)
                middle = np.angle(shares[:, 0] @ turns) * transform.period / (2 * np.pi)
                gaps[:, column] = wrapped(gaps[:, column] - middle, transform.period)
        gaps -= (shares * gaps).sum(axis=0)
        between = (shares * gaps**2).sum(axis=0)
        total = between + (shares * self.spreads[filled] ** 2).sum(axis=0)
        contrasts = np.zeros_like(self.means)
        contrasts[filled] = gaps / np.sqrt(np.where(total > 0, total, np.inf))
        return between, total, contrasts
