"""Transforms, against the same columns prepared with NumPy, SciPy and pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

import streamclust
from streamclust import InputError, OptionError, StreamclustWarning
from streamclust.core.transforms import Transform
from streamclust.kernels.elementary import interpolated, months, on_circle, signed_log, weekdays
from tests.support import same_partition

RNG = np.random.default_rng(0)
GROUPS = RNG.integers(3, size=3000)
HOURS = (np.array([0, 8, 16])[GROUPS] + RNG.normal(0, 0.7, 3000)) % 24  # one spans midnight
ORDERS = pd.DataFrame(
    {
        "spend": np.round(np.exp(np.array([2, 5, 8])[GROUPS] + RNG.normal(0, 0.3, 3000)), 2),
        "at": pd.Timestamp("2024-01-01")
        + pd.to_timedelta(RNG.integers(0, 366, 3000) * 86_400 + (3600 * HOURS).astype(int), "s"),
        "size": RNG.normal(50, 5, 3000),
        "shop": np.array(["a", "b", "c"])[GROUPS],
    }
)
NUMBERS = st.lists(st.floats(-1e140, 1e140) | st.floats(-50, 50), min_size=1, max_size=40)


def points_of(model):
    """Those of an exact summary, in the rows' order."""
    return model.summary.exemplars[np.argsort(model.summary.row_numbers)]


def exact(table, transform, **options):
    table = table.assign(row_key=np.arange(len(table)) * 0.5)
    return streamclust.fit(
        table, 1, columns="row_key", transform=transform, scale="zscore", **options
    )


@given(NUMBERS)
def test_the_kernels_agree_with_numpy(listed):
    values = np.array([*listed, np.nan, np.inf])
    expected = np.sign(listed) * np.log1p(np.abs(listed) / 0.1)
    assert signed_log(values, 0.1)[:-2] == pytest.approx(expected, 1e-13, 1e-15)
    knots = np.unique(np.round(listed[::2], 6))
    levels = np.linspace(0, 1, len(knots))
    found = interpolated(values, knots, levels)
    assert found[:-2] == pytest.approx(np.interp(listed, knots, levels), abs=1e-12)
    angles = 2 * np.pi * np.clip(listed, -1e4, 1e4) / 24
    circle = np.array(on_circle(np.append(np.clip(listed, -1e4, 1e4), values[-2:]), 24))
    assert circle[:, :-2] == pytest.approx(np.array([np.cos(angles), np.sin(angles)]), abs=1e-11)
    assert not np.isfinite([signed_log(values, 1)[-2:], found[-2:], *circle[:, -2:]]).any()


def test_months_and_weekdays_follow_the_calendar():
    days = np.arange("1500-01-01", "2500-01-01", dtype="M8[D]")
    seconds = days.astype(np.int64) * 86_400.0 + 86_399
    assert ((months(seconds, 86_400) - 1) % 12 == days.astype("M8[M]").astype(int) % 12).all()
    assert ((weekdays(seconds, 86_400) % 7 == 0) == np.is_busday(days, "Mon")).all()


def test_each_transform_gives_what_its_name_says():
    times, spend = ORDERS["at"].dt, ORDERS.spend - 100
    model = exact(
        ORDERS.assign(spend=spend, other=spend),
        "spend=log,other=rank,at=days,at=hour,at=weekday,at=month",
    )
    assert model.columns == [
        "row_key",
        "spend",
        "at[days]",
        "at[hour]",
        "at[weekday]",
        "at[month]",
        "other",
    ]
    hours = times.hour + times.minute / 60 + times.second / 3600
    days = (ORDERS["at"] - pd.Timestamp(0)) / pd.Timedelta(1, "D")
    angles = 2 * np.pi * np.array([hours / 24, times.day_of_week / 7, times.month / 12])
    circles = np.stack([np.cos(angles), np.sin(angles)], axis=1).reshape(6, -1)
    expected = np.array([np.sign(spend) * np.log1p(np.abs(spend)), days, *circles])
    points = points_of(model)
    assert points[:, 1:-1] == pytest.approx(expected.T, abs=1e-9)
    assert points[:, -1] == pytest.approx((rankdata(spend) - 0.5) / len(spend), abs=1 / 60)
    back = np.array([spend, days, hours, times.day_of_week, times.month, spend])
    assert model.state.encoder.decode(points)[:, 1:] == pytest.approx(back.T, abs=1e-6)


@pytest.mark.parametrize("method", ["kmeans", "pam", "gmm", "kprototypes"])
def test_a_saved_model_labels_raw_rows_and_speaks_in_their_units(method, tmp_path):
    options = {"transform": {"spend": "log", "at": "hour"}, "exclude": "size", "max_entries": 200}
    streamclust.fit(ORDERS, 3, method=method, model=tmp_path / "m", **options)
    model = streamclust.load(tmp_path / "m")
    labels = model.predict(ORDERS)
    assert same_partition(labels, GROUPS)
    assert model.columns[:2] == ["spend", "at"]
    order = np.argsort(model.centers[:, 0])
    spend, hours = model.centers[order, :2].astype(float).T
    assert spend == pytest.approx(np.exp([2, 5, 8]), 0.15)
    assert (hours + 4) % 24 - 4 == pytest.approx([0, 8, 16], abs=0.3)
    for described, within in ((model.describe(ORDERS), 1e-6), (model.describe(), 0.05)):
        by_group = ORDERS.spend.groupby(GROUPS)
        assert described.means[order, 0] == pytest.approx(by_group.mean(), within)
        assert described.spreads[order, 0] == pytest.approx(by_group.std(ddof=0), 4 * within)
        assert described.spreads[:, 1] == pytest.approx([0.7] * 3, 0.1)
    assert any(
        "at around 08:0" in trait or "at around 07:5" in trait
        for trait in described.traits[order[1]]
    )
    odd = ORDERS.assign(spend=np.where(ORDERS.index == GROUPS.argmax(), 5e6, ORDERS.spend))
    reason = model.outliers(odd, 1).rows[0].columns[0]
    assert (reason.column, reason.value) == ("spend", 5e6)
    model.report(tmp_path / "report.html", ORDERS)


@pytest.mark.parametrize("form", ["csv", "jsonl", "zone", "offsets", "unix ms", "dask"])
def test_times_in_any_form_give_the_same_points(form, tmp_path):
    orders, transform = ORDERS[:300], "at=hour,at=weekday,at=days"
    expected = points_of(exact(orders, transform))
    local = orders["at"].dt.tz_localize("Asia/Tokyo")
    source = {
        "zone": orders.assign(at=local),
        "offsets": orders.assign(at=local.astype(str)),
        "unix ms": orders.assign(at=orders["at"].astype("M8[ms]").astype(np.int64)),
    }.get(form, orders).assign(row_key=np.arange(300) * 0.5)
    path = tmp_path / f"orders.{'jsonl' if form == 'jsonl' else 'csv'}"
    if form == "jsonl":
        source.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        source.to_csv(path, index=False)
    options = {"scheduler": "synchronous"} if form == "dask" else {}
    given = path if form in ("csv", "jsonl", "dask") else source
    model = streamclust.fit(given, 1, columns="row_key", transform=transform, **options)
    assert points_of(model) == pytest.approx(expected, abs=1e-9)


def test_later_times_are_read_on_the_clock_of_the_first():
    local = ORDERS.assign(at=ORDERS["at"].dt.tz_localize("Asia/Tokyo"))
    model = streamclust.fit(local[["at"]], 3, transform="at=hour")
    in_utc = local["at"].dt.tz_convert("UTC")
    for times in (in_utc, in_utc.astype(str), ORDERS["at"]):
        assert same_partition(model.predict(pd.DataFrame({"at": times})), GROUPS)


def test_auto_picks_for_skewed_columns_from_all_rows(tmp_path):
    rng = np.random.default_rng(1)
    columns = {
        "even": rng.normal(size=30_000),
        "amount": np.sort(rng.lognormal(0, 1.5, 30_000)) / 1000,  # its first rows are not skewed
        "score": 100 - rng.lognormal(0, 1, 30_000),
        "typo": np.append(rng.normal(size=29_999), 1e9),
    }
    with pytest.warns(StreamclustWarning, match="1e[+]09 in 'typo'"):
        model = streamclust.fit(pa.table(columns), 4, transform="auto")
    assert [(own.column, own.kind) for own in model.state.layout.transforms] == [
        ("amount", "log"),
        ("score", "rank"),
    ]
    assert 'transform="amount=log,score=rank"' in str(model.notes)
    assert model.scans == 2
    assert model.state.layout.transforms[0].unit < 0.01


def test_a_logarithm_takes_no_scan_and_a_huge_cluster_suggests_it():
    table = pd.DataFrame(np.random.default_rng(2).lognormal(0, 2, (5000, 2)), columns=["a", "b"])
    with pytest.warns(StreamclustWarning, match='One cluster holds.*transform="auto"'):
        streamclust.fit(table, 3)
    model = streamclust.fit(table, 3, transform="a=log,b=log")
    assert (model.scans, model.weights.max() < 3500) == (1, True)


@pytest.mark.parametrize("kind", ["log", "rank"])
def test_codes_and_nulls_are_missing_before_a_transform(kind):
    orders = ORDERS.copy()
    orders.loc[:29, "spend"], orders.loc[30, "spend"], orders.loc[31, "at"] = -999_999, 0, None
    with pytest.warns(StreamclustWarning, match="-999999 in 'spend'"):
        model = streamclust.fit(
            orders, 3, exclude="size", transform=f"spend={kind},at=hour", missing_value="spend=0"
        )
    assert model.to_dict()["missing"] == {"spend": 31, "at": 1}
    assert np.flatnonzero(model.predict(orders) < 0).tolist() == list(range(32))


def test_ingest_and_merge_keep_the_transforms(tmp_path):
    halves, options = (
        (ORDERS[:1500], ORDERS[1500:]),
        {"exclude": "size", "transform": "spend=log,at=hour", "scale": "zscore"},
    )
    first, second = (streamclust.fit(half, 3, **options) for half in halves)
    assert same_partition(streamclust.merge([first, second]).predict(ORDERS), GROUPS)
    odd = halves[1].assign(spend=np.where(halves[1].index % 100, halves[1].spend, 3e6))
    [event, *_] = first.ingest(odd).last_ingest.novelty.events
    assert (event.columns[0].column, event.columns[0].value) == ("spend", pytest.approx(3e6))
    ranked = [streamclust.fit(half, 3, transform="spend=rank") for half in halves]
    with pytest.raises(InputError, match="transform 'spend' differently"):
        streamclust.merge(ranked)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"transform": "spend=sqrt"}, "one of log, rank"),
        ({"transform": "spent=log"}, "spend"),
        ({"transform": "at=log"}, "holds dates or times"),
        ({"transform": "size=days"}, "numbers such as"),
        ({"transform": "shop=hour"}, "expected dates|not a date"),
        ({"transform": "spend=log", "metric": "cosine"}, "cosine"),
        ({"transform": "spend=log", "exclude": "spend"}, "left out"),
    ],
)
def test_a_transform_that_cannot_work_is_refused(options, text):
    with pytest.raises((InputError, OptionError), match=text):
        streamclust.fit(ORDERS.assign(shop="shop 1"), 3, **options)


def test_a_date_in_another_order_is_refused_with_its_row():
    table = pa.table({"at": ["2024-01-31", "NA", "2024-02-01 10:00", "31/01/2024", "2024-03-01"]})
    with pytest.raises(InputError, match=r"row 3.*'31/01/2024' is not a date"):
        streamclust.fit(table, 1, transform="at=days")


def test_centres_are_written_as_people_write_them():
    def text(kind, value):
        return Transform("at", kind, is_time=True).text(value)

    shown = [text("days", 19_753.6), text("hour", 23.999), text("weekday", 6.4), text("month", 0.6)]
    assert shown == ["2024-01-31", "00:00", "Sun", "Jan"]


@pytest.mark.filterwarnings("ignore:(Taking|Found) :streamclust.StreamclustWarning")
def test_wild_values_are_judged_before_a_logarithm_on_all_rows():
    spend = np.random.default_rng(3).lognormal(4, 0.4, 30_000)
    spend[20_000::10], spend[29_999] = -999, 1e9
    table, options = pa.table({"spend": spend}), {"transform": "spend=log"}
    parts = [streamclust.fit(part, 2, **options) for part in (table[:20_000], table[20_000:])]
    for model in (streamclust.fit(table, 2, **options), streamclust.merge(parts)):
        assert model.to_dict()["wild_values"] == [{"column": "spend", "codes": [-999], "strays": 1}]
        assert ((model.predict(table) < 0) == ((spend < 0) | (spend == 1e9))).all()


def test_numbers_that_cannot_be_times_are_refused():
    seconds = 1_700_000_000 + 3607 * np.arange(100)
    model = streamclust.fit(pa.table({"at": np.append(seconds, 0)}), 2, transform="at=hour")
    assert model.to_dict()["missing"] == {"at": 1}
    for others in (seconds * 1000, seconds // 1000):
        with pytest.raises(InputError, match="no Unix time in the model's unit"):
            model.predict(pa.table({"at": others}))
    months = pa.table({"month": [*range(1, 13), 99]})
    with pytest.raises(InputError, match="99 is no month"):
        streamclust.fit(months, 2, transform="month=month")
    assert streamclust.fit(months, 2, transform="month=month", missing_value=99).weights.sum() == 12
    with pytest.raises(InputError, match="dates as digits"):
        streamclust.fit(pa.table({"at": 2024_07_10_00 + np.arange(24)}), 2, transform="at=hour")
