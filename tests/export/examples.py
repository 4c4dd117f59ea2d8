"""Models of every kind that can be exported, each with rows to label that it has not seen."""

import datetime
import re
import zoneinfo
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

import streamclust
from tests.support import as_table, blobs

N_ROWS = 600
HOSTILE = 'a"); drop table t; --'


def spoilt(values, *bad, seed=0):
    """With each bad value in five rows."""
    values = list(values.tolist() if isinstance(values, np.ndarray) else values)
    rows = np.random.default_rng(seed).choice(len(values), 5 * len(bad), replace=False)
    for index, row in enumerate(rows):
        values[row] = bad[index % len(bad)]
    return values


def numbers(seed):
    rng = np.random.default_rng(seed)
    a, b, c = (rng.normal(size=(N_ROWS, 3)) @ [[1, 2, 0], [0, 30, 1], [0, 0, 0.1]]).T
    return pa.table(
        {
            "a": spoilt(a, None, np.nan, np.inf, -np.inf, 1e-300, 0.0, seed=seed),
            HOSTILE: spoilt(b.round().astype(int), None, seed=seed + 1),
            "c": pa.array(c, pa.float32()),
            "flag": rng.random(N_ROWS) < 0.3,
        }
    )


def wild(seed):
    rows = blobs(N_ROWS, seed=seed)[0]
    rows[:20, 0], rows[20:30, 1], rows[40, 0], rows[15, 1], rows[41, 1] = -999, 0.1, 1e7, 1e9, -4e8
    return as_table(rows.astype(np.float32))


def amounts(seed):
    rng = np.random.default_rng(seed)
    spend = rng.lognormal(-3, 2, N_ROWS) * rng.choice([-1, 0, 1, 1], N_ROWS)
    visits = rng.geometric(0.1, N_ROWS).astype(float)
    return pa.table(
        {
            "spend": spoilt(spend, None, np.inf, -7.0, seed=seed),
            "visits": spoilt(visits, None, np.nan, np.inf, 99_999.0, seed=seed + 1),
            "hour": rng.integers(0, 24, N_ROWS),
        }
    )


def instants(seed):
    seconds = np.random.default_rng(seed).integers(-(10**9), 2 * 10**9, N_ROWS)
    seconds[:48] = 1_710_028_800 + 1800 * np.arange(48)  # clocks in New York go forward that day
    return spoilt(seconds, None, seed=seed)


def times(kind):
    def make(seed):
        return pa.table(
            {"at": pa.array(instants(seed), pa.timestamp("s", "UTC")).cast(kind, False)}
        )

    return make


def unix_times(seed):
    return pa.table({"at": [at and 1000 * at for at in instants(seed)]})


def written_times(seed):
    """In several zones and spellings."""
    zones = [zoneinfo.ZoneInfo(name) for name in ("Asia/Kolkata", "America/Lima", "UTC")]
    spellings = [
        lambda at: at.isoformat(),
        lambda at: at.strftime("%Y-%m-%d %H:%M:%S.250%z"),
        lambda at: at.strftime("%Y-%m-%d %H:%M:%S UTC"),
        lambda at: at.strftime("%Y-%m-%dT%H:%MZ"),
        lambda at: at.strftime("%Y-%m-%d %H:%M:%S -03"),
        lambda at: at.strftime(" %Y-%m-%d %H:%M"),
        lambda at: at.strftime("%Y-%m-%d"),
        lambda at: at.strftime("%H:%M:%S"),
    ]
    texts = [
        at and spellings[row % 8](datetime.datetime.fromtimestamp(abs(at), zones[row % 3]))
        for row, at in enumerate(instants(seed))
    ]
    return pa.table({"at": spoilt(texts, "", "NA", "now", seed=seed)})


def dates_with_a_code(seed):
    days = np.random.default_rng(seed).integers(19_000, 19_400, N_ROWS)
    return pa.table({"at": pa.array(spoilt(days, -25_567, -25_567), pa.date32())})


def categories(seed):
    rng = np.random.default_rng(seed)
    words = ["red", "it's", "a\\b", "7", None, "", HOSTILE, f"new in {seed}"]
    return pa.table(
        {
            "amount": spoilt(rng.normal(size=N_ROWS), None, seed=seed),
            "text": [words[at] for at in rng.integers(len(words), size=N_ROWS)],
            "flag": pa.array(rng.random(N_ROWS) < 0.5, mask=rng.random(N_ROWS) < 0.3),
            "answer": rng.choice(["Yes", "No"], N_ROWS),
            "bit": rng.integers(2, size=N_ROWS),
            "code": rng.choice([1.0, 2.5, -30, np.nan, 100 + seed], N_ROWS),
        }
    )


def respelled(seed):
    """The same categories, stored otherwise."""
    table = categories(seed).to_pandas()
    table["answer"] = table["answer"] == "Yes"
    table["flag"] = table["flag"].map({True: " TRUE", False: "no"})
    table["bit"] = table["bit"].astype(float)
    table["code"] = table["code"].map("{:.2f}".format)
    return pa.Table.from_pandas(table)


def ratings(seed):
    """Many rows are equally near two medoids."""
    return as_table(np.random.default_rng(seed).integers(0, 4, (N_ROWS, 11)))


def letters(seed):
    """Most centres have the same number, so many rows are equally near two of them."""
    rng = np.random.default_rng(seed)
    columns = {name: rng.choice([*"abc", f"new in {seed}"], N_ROWS) for name in "pqrstuvw"}
    columns["code"] = pa.array(rng.choice([0.1, 0.2, 3], N_ROWS), pa.float32())
    return pa.table(columns | {"x": 5 * (rng.random(N_ROWS) < 0.1)})


def vectors(seed):
    rows = np.random.default_rng(seed).normal(size=(N_ROWS, 5)).tolist()
    return pa.table({"v": spoilt(rows, None, [0.0] * 5, [1.0, None, 2.0, 0.0, 1e-200], seed=seed)})


def places(seed):
    rng = np.random.default_rng(seed)
    latitudes = spoilt(rng.uniform(-90, 90, N_ROWS), None, 90.0, 0.0, seed=seed)
    longitudes = spoilt(rng.uniform(-180, 360, N_ROWS), np.inf, 0.0, seed=seed + 1)
    return pa.table({"latitude": latitudes, "longitude": longitudes})


NEW_YORK = pa.timestamp("us", "America/New_York")
NUMBERS = {"columns": ["a", HOSTILE, "c", "flag"]}
AMOUNTS = {"transform": {"spend": "log", "visits": "rank", "hour": "hour"}, "missing_value": -7}
TIMES = {"transform": {"at": ["days", "hour", "weekday", "month"]}}
MIXED = {"method": "kprototypes", "categorical": "text,flag,answer,bit,code"}
# The rows to fit, the options, and the rows to label if they are of another kind.
EXAMPLES = {
    "kmeans": (numbers, NUMBERS | {"column_weights": {"c": 3}}),
    "one cluster": (numbers, NUMBERS | {"n_clusters": 1}),
    "mean": (numbers, NUMBERS | {"missing": "mean"}),
    "minkowski": (numbers, NUMBERS | {"method": "pam", "metric": "minkowski", "p": 40}),
    "full": (numbers, NUMBERS | {"method": "gmm", "covariance": "full"}),
    "diagonal": (numbers, NUMBERS | {"method": "gmm", "covariance": "diagonal"}),
    "spherical": (numbers, NUMBERS | {"method": "gmm", "covariance": "spherical"}),
    "wild": (wild, {"missing_value": {"b": 0.1}}),
    "wild and mean": (wild, {"missing_value": {"b": 0.1}, "missing": "mean"}),
    "amounts": (amounts, AMOUNTS),
    "amounts and mean": (amounts, AMOUNTS | {"missing": "mean"}),
    "zone": (times(NEW_YORK), TIMES),
    "other zone": (times(NEW_YORK), TIMES, times(pa.timestamp("ms", "+05:30"))),
    "no zone": (times(pa.timestamp("ns")), TIMES | {"missing": "mean"}),
    "unix times": (unix_times, TIMES),
    "dates": (dates_with_a_code, {"transform": {"at": ["days", "weekday"]}}),
    "written times": (written_times, TIMES | {"scale": "zscore"}),
    "written times in a zone": (times(NEW_YORK), TIMES, written_times),
    "no zone for a model with one": (times(NEW_YORK), TIMES, times(pa.timestamp("s"))),
    "kprototypes": (categories, MIXED | {"column_weights": {"text": 2}}),
    "kmodes": (categories, {"method": "kmodes", "columns": "text,flag,answer,bit,code"}),
    "respelled": (categories, MIXED, respelled),
    "manhattan ties": (ratings, {"method": "pam", "metric": "manhattan", "scale": "minmax"}),
    "euclidean ties": (ratings, {"method": "pam", "scale": "minmax"}),
    "category ties": (letters, MIXED | {"categorical": "code", "category_weight": 0.3}),
    "vectors": (vectors, {"missing": "mean"}),
    "cosine": (vectors, {"metric": "cosine"}),
    "haversine": (places, {"metric": "haversine"}),
}


CONDITIONS = [
    "n / 2 > 3 and word <> 'Ab'",
    "not (x > 0.1) or x is null",
    "single = 0.1 or single > 0.7 or x <> n",
    "n % 3 = -1 or key % 10 = 3 or x % 0.5 > 0.4 or 1 / n > 0.4 or 7 % n = 2",
    "key > 4611686018427387904 and key <> 4611686018427387905",
    "word like 'a%' or word like '_*[%' or word like '%!%' escape '!' or contains(word, '\\')",
    "word ilike 'AB' or upper(trim(word)) in ('IT''S', 'X') or word < 'B' and length(word) > 1",
    "substring(digits, 1, 1) > 5 or digits = '07' or n in (1, 2.5, null) or n = '8'",
    "flag and n between -3 and 5 or flag is null or (n > 7) = flag",
    "coalesce(x, n, 0) > 0.5 or case word when 'Ab' then true when 'ab' then flag end",
    "round(n / 2) = 3 or round(x, 1) = 0.3 or sqrt(x) > 1 or ln(n) < 0.5 or power(x, 0.5) < 0.2",
    "floor(x) = -2 or ceil(x) = 2 or abs(-n) * 2 - 1 = 9 or n is not distinct from null",
    "at >= '2001-02-03' and at < timestamp '2020-01-01 12:00:00' + interval 30 day",
    "at > '2024-03-10T07:00:00Z' or day > at - interval 1 week",
    "year(at) % 4 = 0 and month(at) < 3 or day(at) = 31 or quarter(day) = 4 and year(day) = 2023",
    "hour(at) < 3 or minute(at) = 59 or dayofweek(at) = 0 or isodow(day) = 3",
    "cast(at as time) > '21:30' or cast(at as date) = '2024-03-09' or day in ('2022-01-09')",
]


def varied(seed):
    rng = np.random.default_rng(seed)
    words = ["Ab", "ab", "abc", " x ", "it's", "a*[b", "b*[", "5%", "a\\b", "B\\", "", None]
    columns = {
        "y": rng.normal(size=N_ROWS),
        "x": spoilt(rng.normal(size=N_ROWS), None, np.nan, 0.0, seed=seed),
        "n": spoilt(rng.integers(-9, 10, N_ROWS), None, seed=seed + 1),
        "single": pa.array(rng.integers(10, size=N_ROWS) / 10, pa.float32()),
        "key": 2**62 + rng.integers(-20, 20, N_ROWS),
        "word": [words[at] for at in rng.integers(len(words), size=N_ROWS)],
        "digits": [f"{value:02}" for value in rng.integers(99, size=N_ROWS)],
        "flag": pa.array(rng.random(N_ROWS) < 0.5, mask=rng.random(N_ROWS) < 0.1),
        "at": times(NEW_YORK)(seed)["at"],
        "day": dates_with_a_code(seed)["at"],
    }
    return pa.table(columns)


for number, where in enumerate(CONDITIONS):
    # The model knows the zone only of a time that it clusters.
    zoned = {"transform": {"at": "days"}} if "at" in re.findall(r"\w+", where) else {}
    EXAMPLES[f"where {number}"] = varied, {"columns": "y", "where": where} | zoned


@cache
def example(name):
    """Its ids have gaps, as they do after an ingest has retired some clusters."""
    make, options, *others = EXAMPLES[name]
    state = streamclust.fit(make(1), **{"n_clusters": 7} | options).state
    clusters = replace(state.identified, ids=3 * state.identified.ids + 2, next_id=100)
    return streamclust.Model(replace(state, clusters=clusters)), [make, *others][-1](2)
