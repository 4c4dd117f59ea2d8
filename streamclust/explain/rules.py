"""A few rules that say which rows are in which cluster: the leaves of a small decision tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.explain.conditions import Among, Condition, coded
from streamclust.explain.decision_tree import Node, fit_tree
from streamclust.explain.row_sample import RowSample
from streamclust.explain.splits import Examples
from streamclust.explain.variables import Variable
from streamclust.messages.wording import printable

_FEW_RULES, _RULES_PER_CLUSTER = 12, 2  # there are at most so many, whichever is more


class Rule(NamedTuple):
    cluster: int  # its id, or -1 for noise
    conditions: list[Condition]  # all must hold. Each is about another column.
    coverage: float  # the share of the cluster's rows that meet them
    precision: float  # the share of the rows that meet them that are in the cluster

    @property
    def text(self) -> str:
        return printable(" and ".join(map(str, self.conditions))) or "every row"


@dataclass(frozen=True)
class Rules:
    """No row meets two rules. Shares are by weight."""

    rules: list[Rule]  # by cluster, with the one that covers most rows first
    ids: list[int]  # of the clusters
    fidelity: float  # the share of all rows, noise included, that they label as the model does
    is_exact: bool  # the shares were counted on all rows, or else estimated on held-out ones
    n_left_out: int  # the smallest clusters, where there are too many to look for their rules
    n_columns: int  # that the rules could draw on

    def of(self, cluster: int) -> list[str]:
        """The rules of the cluster with this index, which need not be its id."""
        return [rule.text for rule in self.rules if rule.cluster == self.ids[cluster]]

    @property
    def text(self) -> str:
        return "\n".join(
            f"{'noise' if rule.cluster < 0 else f'cluster {rule.cluster}'}: {rule.text}"
            for rule in self.rules
        )

    def to_dict(self) -> dict[str, Any]:
        listed = [
            rule._asdict()
            | {"conditions": [each.to_dict() for each in rule.conditions], "text": rule.text}
            for rule in self.rules
        ]
        return {
            "fidelity": self.fidelity,
            "measured_on": "all rows" if self.is_exact else "held-out rows",
            "clusters_left_out": self.n_left_out,
            "columns_considered": self.n_columns,
            "text": self.text,
            "rules": listed,
        }

    def __repr__(self) -> str:
        return self.text


def find_rules(
    sample: RowSample, weights: Floats, variables: list[Variable], ids: Ints
) -> Rules | None:
    """`weights` are those of all rows in each cluster, and last in noise. None without any rows."""
    if not weights.any():
        return None
    totals = sample.by_stratum(weights)
    grown, tested = sample.halves(totals)
    n_codes, present = [], []
    for column, variable in enumerate(variables):
        both = np.concatenate([grown.table[column], tested.table[column]])
        values, size = coded(variable, both)
        grown.table[column], tested.table[column] = np.split(values, [len(grown.keys)])
        n_codes.append(size)
        present.append(np.isin(np.arange(size), values))
    shares = grown.weights / totals.sum()
    examples = Examples(variables, n_codes, grown.table, grown.strata, shares, len(totals))
    most = max(_FEW_RULES, _RULES_PER_CLUSTER * int(np.count_nonzero(totals)))

    id_of = np.append(ids, -1)[sample.clusters].tolist()
    rules, agreeing = [], 0.0
    for stratum, conditions in _paths(fit_tree(examples, most), {}):
        if stratum == len(id_of):  # the clusters that are left out
            continue
        meets = np.ones(len(tested.keys), bool)
        for column, condition in conditions.items():
            if isinstance(condition, Among):
                conditions[column] = condition.shortest(present[column])
            meets &= conditions[column].holds(tested.table[column])
        met = np.bincount(tested.strata[meets], tested.weights[meets], len(totals))
        coverage, precision = (_share(met[stratum], of) for of in (totals[stratum], met.sum()))
        rules.append(Rule(id_of[stratum], list(conditions.values()), coverage, precision))
        agreeing += met[stratum]
    rules.sort(key=lambda rule: (rule.cluster < 0, rule.cluster, -rule.coverage))
    fidelity, n_left_out = _share(agreeing, totals.sum()), len(weights) - len(id_of)
    return Rules(rules, ids.tolist(), fidelity, sample.is_complete, n_left_out, len(variables))


def _share(part: float, whole: float) -> float:
    """Rounded, so that all of a whole is 1 in whatever order they were summed."""
    return round(float(part / whole), 9) if whole else 0.0


def _paths(node: Node, met: dict[int, Condition]) -> Iterator[tuple[int, dict[int, Condition]]]:
    """Each leaf's label, and by column the conditions on the way to it."""
    if node.split is None or not node.children:
        yield node.label, met
        return
    _, column, sides = node.split
    for child, side in zip(node.children, sides, strict=True):
        yield from _paths(child, met | {column: met[column] & side if column in met else side})
