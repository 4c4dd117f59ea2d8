"""Rules are checked as a reader would use them: from their text, on the table that was given."""

import json
import operator
import re

import numpy as np
import pandas as pd
import pytest

import streamclust
from streamclust.explain.decision_tree import fit_tree
from streamclust.explain.grids import rule_grid
from streamclust.explain.splits import Examples
from streamclust.explain.variables import Variable
from tests.explain.test_commands import FLIGHTS
from tests.support import blobs

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
FORMATS = {"hour": "%H:%M", "weekday": "%a", "month": "%b"}


def holds(condition, frame):
    def column(name):
        name, _, kind = name.removesuffix("]").partition("[")
        return frame[name].dt.strftime(FORMATS[kind]) if kind in FORMATS else frame[name]

    if found := re.fullmatch(r"(\S+) (=|!=|in|not in) (.*)", condition):
        name, sign, listed = found.groups()
        items = listed[1:-1].split(", ") if "in" in sign else [listed]
        values = column(name).fillna("(missing)").astype(str)
        if not name.endswith("[hour]"):
            return values.isin(items) == (sign in ("=", "in"))
        arcs = [item.split(" to ") for item in items]
        return np.any([(values >= a) ^ (values > b) ^ (a > b) for a, b in arcs], axis=0)
    terms = re.split(" ([<>]=?) ", condition)
    read = [
        column(term)
        if term[0].isalpha()
        else pd.Timestamp(term)
        if term.count("-") == 2
        else float(term)
        for term in terms[::2]
    ]
    pairs = zip(terms[1::2], read, read[1:], strict=False)
    return np.all([SIGNS[sign](left, right) for sign, left, right in pairs], axis=0)


def fidelity_as_printed(model, frame, rules, weights=None):
    given = np.full(len(frame), -2)
    for line in rules.text.splitlines():
        label, conditions = line.split(": ", 1)
        meets = np.all([holds(each, frame) for each in conditions.split(" and ")], axis=0)
        assert (given[meets] == -2).all()
        given[meets] = -1 if label == "noise" else int(label.split()[1])
    return np.average(given == model.predict(frame), weights=weights)


@pytest.mark.parametrize("transform", [None, "auto"])
def test_a_dozen_rules_with_round_thresholds_explain_the_flights(transform):
    columns = ["dep_delay", "arr_delay", "air_time", "distance"]
    frame = pd.read_parquet(FLIGHTS, columns=columns).dropna()
    model = streamclust.fit(frame, 5, transform=transform)
    rules = model.describe(frame).rules
    assert len(rules.rules) <= 12
    assert rules.fidelity >= 0.9
    assert rules.fidelity == pytest.approx(fidelity_as_printed(model, frame, rules), abs=0.005)
    assert all(rules.of(cluster) for cluster in range(5))
    assert "." not in rules.text
    assert re.search(r"\d < \w+ <= \d", rules.text)
    assert model.describe(frame, n_jobs=1).rules.to_dict() == rules.to_dict()


@pytest.mark.parametrize("kind", ["hour", "weekday", "month", "days"])
def test_times_and_categories_are_true_as_printed(kind):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "at": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(rng.integers(730 * 288, size=1500) * 5, "min"),
            "kind": rng.choice([*"uvwxyz", None], 1500),
            "price": rng.integers(30, size=1500).astype(np.float32) / 10,
        }
    )
    transform = {"at": [kind, "weekday" if kind == "hour" else "hour"]}
    model = streamclust.fit(
        frame,
        6,
        method="kprototypes",
        transform=transform,
        category_weight=2,
        column_weights={"price": 0.5},
    )
    rules = model.describe(frame).rules
    assert f"at[{kind}]" in rules.text
    assert "kind " in rules.text
    assert rules.is_exact
    assert rules.fidelity == pytest.approx(fidelity_as_printed(model, frame, rules))
    found = json.loads(json.dumps(rules.to_dict(), allow_nan=False))
    assert (found["measured_on"], found["text"]) == ("all rows", rules.text)
    assert all(
        len(rule["conditions"]) == rule["text"].count(" and ") + 1 for rule in found["rules"]
    )


def test_a_night_is_one_rule_and_a_date_is_the_first_of_a_month():
    minutes = np.random.default_rng(0).uniform(-150, 150, 600) + np.arange(600) % 2 * 720
    days = pd.to_timedelta(np.arange(600) % 2 * 70, "D")
    frame = pd.DataFrame(
        {"at": pd.Timestamp("2024-03-10") + days + pd.to_timedelta(minutes, "min")}
    )
    model = streamclust.fit(frame, 2, transform="at=hour")
    [night] = model.describe(frame).rules.of(model.predict(frame)[0])
    start, end = re.fullmatch(r"at in \((\d\d):00 to (\d\d):59\)", night).groups()
    assert start > end
    model = streamclust.fit(frame, 2, transform="at=days")
    assert model.describe(frame).rules.of(model.predict(frame)[0]) == ["at < 2024-04-01"]


def test_the_estimate_holds_for_weighted_sorted_rows_and_a_tiny_cluster_gets_a_rule():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150_000, 6)), columns=list("abcdef")).sort_values("a")
    frame.iloc[-40:, 1] += 60
    frame["w"] = rng.lognormal(frame.c, 1)
    model = streamclust.fit(frame, 8, weight="w", max_entries=500, scale="none")
    rules = model.describe(frame).rules
    assert not rules.is_exact
    assert rules.fidelity == pytest.approx(
        fidelity_as_printed(model, frame, rules, frame.w), abs=0.007
    )
    [tiny] = [rule for rule in rules.rules if rule.cluster == model.predict(frame[-1:])[0]]
    assert (tiny.coverage, tiny.precision) == (1, 1)


@pytest.mark.parametrize("options", [{"method": "hdbscan"}, {"n_clusters": 4, "metric": "cosine"}])
def test_noise_counts_and_cosine_rules_are_about_the_rows_as_given(options):
    rows = blobs(1500)[0]
    rows[::10] = np.random.default_rng(0).uniform(-40, 50, (150, 2))
    frame = pd.DataFrame(rows, columns=["a", "b"])
    model = streamclust.fit(frame, **options)
    rules = model.describe(frame).rules
    assert ("noise: " in rules.text) == ("method" in options)
    assert rules.fidelity == pytest.approx(fidelity_as_printed(model, frame, rules))


@pytest.mark.parametrize("k", [50, 120])
def test_many_clusters(k):
    centers = np.random.default_rng(0).permutation(np.argwhere(np.ones((11, 11))))[:k] * 20.0
    frame = pd.DataFrame(blobs(30 * k, centers)[0], columns=["a", "b"])
    model = streamclust.fit(frame, k)
    described = model.describe(frame)
    rules = described.rules
    assert sum(bool(rules.of(cluster)) for cluster in range(k)) == len(rules.rules) == min(k, 100)
    assert rules.fidelity == pytest.approx(np.sort(described.shares)[-100:].sum())
    assert ("100 largest" in rule_grid(described, rules, np.arange(3)).as_text()) == (k > 100)


def test_one_cluster_and_no_data():
    rows = blobs(100)[0]
    model = streamclust.fit(rows, 1)
    assert model.describe(rows).rules.text == "cluster 0: every row"
    assert model.describe().rules is None


def test_a_class_that_is_nowhere_the_majority_still_gets_its_best_leaf():
    values = np.arange(1000.0) % 10
    classes = np.where(values < 3, 0, 1)
    classes[7:200:10] = 2  # a fifth of the sevens
    examples = Examples([Variable("x", [0])], [0], values[None], classes, np.full(1000, 0.001), 3)
    leaves = [node for node in fit_tree(examples, 12).walk() if not node.children]
    [own] = [leaf for leaf in leaves if leaf.label == 2]
    assert own.counts == pytest.approx([0, 0.08, 0.02])


def test_a_flag_is_named_by_its_value_and_fractions_of_a_week_by_their_remainder():
    flags = pd.DataFrame({"member": [True, False] * 20})
    rules = streamclust.fit(flags, 2, method="kmodes").describe(flags).rules
    assert {rule.text for rule in rules.rules} == {"member = true", "member = false"}
    days = pd.DataFrame({"day": [6.7, 6.9, 3.2, 3.4] * 10})
    model = streamclust.fit(days, 2, transform="day=weekday")
    assert model.describe(days).rules.of(model.predict(days)[0]) == ["day mod 7 > 5"]
