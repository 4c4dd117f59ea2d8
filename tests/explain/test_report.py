import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import matplotlib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib import pyplot
from matplotlib.path import Path

import streamclust
from streamclust import OptionError, OutputError
from streamclust.core.transforms import Transform
from streamclust.explain.pictures.chart import NOISE, PALETTE
from streamclust.explain.pictures.outlines import core_of
from streamclust.explain.pictures.placing import placed
from streamclust.explain.pictures.units import Units
from tests.support import blobs

matplotlib.use("agg")

NAMES = ["<script>", '"><img src=x onerror=alert(1)>', r"$\frac$ & </style>"]
VALUE = "<script>document.body.remove()</script>"
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self._builder = TreeBuilder()
        self.feed(html)
        self.root = self._builder.close()

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs
        self._builder.start(tag, dict(attrs))
        if tag == "meta":
            self._builder.end(tag)

    def handle_endtag(self, tag):
        self._builder.end(tag)

    def handle_data(self, data):
        self.texts.append(data)
        self._builder.data(data)

    def assert_inert(self):
        assert not {"script", "img", "link", "iframe"} & set(self.tags)
        assert not {"src", "onerror"} & dict(self.attributes).keys()
        own = {f"#{value}" for name, value in self.attributes if name == "id"}
        assert {value for name, value in self.attributes if name == "href"} <= own

    def card(self, id_):
        return self.root.find(f".//article[@id='segment-{id_}']")


def text_of(element):
    return "".join(element.itertext())


def reported(model, tmp_path, *source, **options):
    model.report(tmp_path / "report.html", *source, **options)
    return Page((tmp_path / "report.html").read_text("utf-8"))


def figure_of(card, column):
    return next(own for own in card.iter("figure") if own.find("h4").text == column)


def as_number(text):
    return float(text.replace(",", ""))


@pytest.fixture(scope="module")
def orders():
    """Night owls who spend little, and two kinds of day shopper. Some lack an age."""
    rng = np.random.default_rng(0)
    groups = rng.choice(3, 3000, p=[0.5, 0.3, 0.2])
    hours = np.array([23.7, 9, 15])[groups] + rng.normal(0, 1, 3000)
    days = np.array([0, 200, 500])[groups] + rng.integers(0, 60, 3000)
    columns = {
        "spend": (np.array([5, 100, 4000])[groups] * rng.lognormal(0, 0.4, 3000)).round(2),
        "age": np.where(np.arange(3000) % 100, rng.integers(18, 80, 3000), np.nan),
        "at": pd.Timestamp("2024-01-01") + pd.to_timedelta((hours * 60).round(), "min"),
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        "shop": np.array(["web", "mall", "phone"])[groups],
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def segments(orders):
    model = streamclust.fit(
        orders,
        3,
        columns=["spend", "age", "at", "joined"],
        transform="spend=log,at=hour,joined=days",
        max_entries=400,
    )
    model.rename({0: "Night owls", 1: NAMES[1], 2: "Big spenders"})
    return model


@pytest.fixture(scope="module")
def table():
    rows = blobs(600, 12 * np.eye(3))[0]
    return pa.table({**dict(zip(NAMES, rows.T, strict=True)), "note": [VALUE] * 600})


@pytest.fixture(scope="module")
def model(table):
    return streamclust.fit(table, "2..5", method="agglomerative")


@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on the PATH")
def test_a_browser_shows_the_report_with_names_as_text(tmp_path, table, model):
    model.report(tmp_path / "report.html", table, keep=["note"])
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync "
    flags += "--disable-background-networking --disable-component-update --enable-logging=stderr"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    own = [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    command = [CHROMIUM, *flags.split(), *own, (tmp_path / "report.html").as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    page = Page(done.stdout)
    page.assert_inert()
    assert "CONSOLE" not in done.stderr  # where it would complain of bad SVG or a blocked load
    assert {"<script>", "Map", "Side by side", "Unusual rows", "Dendrogram"} <= set(page.texts)
    assert any(text.startswith(VALUE[:20]) for text in page.texts)
    assert text_of(page.root).count("Rule of thumb") == 3
    assert sum(value.count("h0") for name, value in page.attributes if name == "d") > 600


def test_the_findings_come_first_and_the_warnings_last(tmp_path, orders, segments):
    page = reported(segments, tmp_path, orders)
    page.assert_inert()
    assert [heading.text for heading in page.root.iter("h2")] == [
        "The segments, largest first",
        "Map",
        "Side by side",
        "Unusual rows",
        "How the segments were found",
        "Warnings",
    ]
    text = text_of(page.root.find("body"))
    before, _, after = text.split("30 of 3,000 rows (1.0%) were left out")
    assert "Night owls" not in before + after
    assert not re.search(
        "BIRCH|entry|entries|cluster[ s]|variance", text.split("For the analyst")[0]
    )
    assert "details" not in page.tags  # paper would not show what a fold holds
    for section in page.root.findall(".//section")[:3]:
        assert NAMES[1] in text_of(section)
    labels = page.root.findall(".//span[@class='label']")
    assert {"0Night owls", "2Big spenders"} <= set(map(text_of, labels))


def test_the_top_has_the_title_and_says_which_rows_were_used(tmp_path, orders):
    orders.to_parquet(tmp_path / "orders.parquet")
    model = streamclust.fit(
        tmp_path / "orders.parquet", 2, columns=["spend", "age"], where="shop <> 'web'"
    )
    chosen = orders[orders.shop != "web"]
    body = reported(model, tmp_path).root.find("body")
    assert body.find("h1").text == "2 segments in orders.parquet"
    notice = body.find("p[@class='warning']").text
    assert f"shop <> 'web'. {chosen.age.isna().sum()} of {len(chosen):,} rows" in notice

    page = reported(model, tmp_path, orders, where="age > 70", title=VALUE)
    page.assert_inert()
    assert page.root.find(".//h1").text == page.root.find(".//title").text == VALUE
    assert page.root.find("body/p[@class='warning']").text.strip().endswith("used: age > 70.")
    assert f"for {(orders.age > 70).sum()} rows" in page.root.find("body/p").text


@pytest.mark.parametrize("has_data", [True, False])
def test_a_card_gives_its_rows_own_figures_in_their_own_units(tmp_path, orders, segments, has_data):
    page = reported(segments, tmp_path, orders if has_data else None)
    used = orders.dropna()
    for id_, rows in used.groupby(segments.predict(used)):
        card = page.card(id_)
        assert f"{len(rows) / len(used):.1%} of all, {len(rows):,} rows" in text_of(card)
        words = text_of(figure_of(card, "spend"))
        shown = re.search(r"typically (\S+) \(everyone: (\S+)\).* rows: (\S+) to (\S+)", words)
        exact = [rows.spend.median(), used.spend.median(), *rows.spend.quantile([0.25, 0.75])]
        within = 0.01 if has_data else 0.25
        assert list(map(as_number, shown.groups())) == pytest.approx(exact, within)
        date = pd.Timestamp(figure_of(card, "joined").find("p/b").text)
        assert abs(date - rows.joined.median()).days <= (1 if has_data else 10)
        hour = pd.Timedelta(figure_of(card, "at").find("p/b").text + ":00")
        gap = (rows["at"].median() - pd.Timestamp("2024-01-01") - hour) / pd.Timedelta("1h")
        assert abs(gap - 24 * round(gap / 24)) < (0.03 if has_data else 0.5)

        headings, *lines = ([cell.text for cell in line] for line in card.iter("tr"))
        assert len(lines) == 3
        for line in lines:
            own = rows.loc[[int(line[0].split()[1])]] if has_data else rows
            spend = as_number(line[headings.index("spend")])
            is_same = np.isclose(own.spend, spend, 1e-3) & (
                own.age == int(line[headings.index("age")])
            )
            assert is_same.any()


def test_a_rule_read_from_its_card_finds_the_rows_that_the_card_says(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(1).normal(0, 2000, (2000, 3)), columns=list("abc"))
    model = streamclust.fit(frame, 4)
    page, labels = reported(model, tmp_path, frame), model.predict(frame)
    for id_ in range(4):
        *rules, quality = map(text_of, page.card(id_).find("div[@class='rule']"))
        found = np.zeros(len(frame), bool)
        for rule in rules:
            query = re.sub(
                r"(\w) is over (\S+) but", r"\1 > \2 and \1 is", rule.split(": ")[1][:-1]
            )
            query = re.sub(r", (and )?", " and ", query).replace(",", "")
            found |= frame.eval(query.replace("is over", ">").replace("is at most", "<="))
        shown = [int(part) / 100 for part in re.findall(r"(\d+)%", quality)]
        exact = [found[labels == id_].mean(), (labels[found] == id_).mean()]
        assert shown == pytest.approx(exact, abs=0.0051)


def test_a_histogram_has_the_area_of_the_rows_under_its_own_ticks(tmp_path, orders, segments):
    figure = figure_of(reported(segments, tmp_path, orders).card(1), "spend")
    ticks = {tick.text: float(tick.get("style")[5:-1]) / 100 for tick in figure.find("div")}
    assert ticks["1,000"] - ticks["100"] == pytest.approx(ticks["100"] - ticks["10"], 0.2)
    used = orders.dropna()
    for path, spend in zip(
        figure.iter("path"), [used.spend[segments.predict(used) == 1], used.spend], strict=True
    ):
        tops, ends = np.array(re.findall(r"V(\d+)H(\d+)", path.get("d")), float).T
        areas = np.append(0, np.cumsum((56 - tops) * np.diff(ends, prepend=0)))
        below = np.interp(ticks["100"], np.append(0, ends) / 240, areas / areas[-1])
        assert below == pytest.approx((spend < 100).mean(), abs=0.05)


@pytest.mark.parametrize(
    ("transform", "ends", "texts"),
    [
        (Transform("a", "log"), (0, 2e4), ["0", "10", "100", "1,000", "10,000"]),
        (Transform("a", "log"), (-150, 150), ["-100", "-10", "0", "10", "100"]),
        (Transform("a", "days", True), (18250, 19400), ["2020-01", "2021-01", "2023-01"]),
        (Transform("a", "days", True), (0, 9000), ["1970", "1980", "1990"]),
        (Transform("a", "hour", True), (3, 4), ["00:00", "06:00", "12:00", "18:00"]),
        (Transform("a", "weekday", True), (3, 4), ["Mon", "Sun"]),
        (Transform("a", "rank", knots=(1, 9, 2e3), ranks=(0, 0.5, 1)), (1, 2e3), ["1", "1,000"]),
    ],
)
def test_ticks_are_round_in_the_users_units(transform, ends, texts):
    units = Units(transform)
    ticks = units.axis("", *units.positions(ends)).ticks
    assert set(texts) <= {text for _, text in ticks}
    for position, text in ticks:
        assert units.text(units.values(position)[0]).startswith(text)


@pytest.mark.parametrize("shape", ["blob", "ring", "pair"])
def test_an_outline_surrounds_half_of_the_weight_in_any_shape(shape):
    rng = np.random.default_rng(0)
    turns = np.exp(2j * np.pi * rng.random(2000))
    middles = {"blob": 0 * turns, "ring": turns, "pair": np.sign(turns.real)}[shape]
    points = (
        0.5 + 0.3 * np.column_stack([middles.real, middles.imag]) + rng.normal(0, 0.04, (2000, 2))
    )
    weights = rng.exponential(size=2000)
    peak, paths = core_of(points, weights, 0.5)

    def inside(points):
        return sum(Path(path).contains_points(points) for path in paths) % 2

    assert np.average(inside(points), weights=weights) == pytest.approx(0.5, abs=0.08)
    assert inside([peak, [0.5, 0.5]]).tolist() == [1, shape == "blob"]


def test_labels_of_clusters_in_one_place_cover_neither_each_other_nor_the_dots():
    anchors, sizes = np.full((12, 2), 300.0), np.tile([150.0, 40], (12, 1))
    dots = np.random.default_rng(0).normal(300, 15, (2000, 2))
    middles = placed(anchors, sizes, (840, 600), np.array_split(dots, 12))
    apart = (np.abs(middles[:, None] - middles) >= sizes).any(axis=2)
    assert np.array_equal(apart, ~np.eye(12, dtype=bool))
    assert ((middles >= sizes / 2) & (middles <= (840, 600) - sizes / 2)).all()
    assert (np.abs(dots[:, None] - middles) < sizes / 2).all(axis=2).any(axis=1).mean() < 0.05


def test_a_label_hides_neither_a_tiny_cluster_nor_the_line_to_one():
    anchors, sizes = np.array([[400.0, 300], [420, 300], [440, 300]]), np.tile([150.0, 40], (3, 1))
    middles = placed(anchors, sizes, (840, 600), list(anchors[:, None]))
    lines = np.linspace(anchors, middles, 50)
    hides = (np.abs(lines[:, :, None] - middles) < sizes / 2 - 5).all(axis=3)
    assert not hides[0].any()
    assert np.array_equal(hides.any(axis=0), np.eye(3, dtype=bool))


@pytest.mark.parametrize(
    "vision",  # Machado, Oliveira and Fernandes's matrices, for each missing kind of cone
    [
        np.eye(3),
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ],
)
def test_the_colour_blind_tell_the_first_colours_apart(vision):
    rgb = np.array([list(bytes.fromhex(colour[1:])) for colour in (*PALETTE[:8], NOISE)]) / 255
    seen = (((rgb + 0.055) / 1.055) ** 2.4 @ np.transpose(vision)).clip(0, 1)
    to_xyz = [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]  # over white
    x, y, z = np.cbrt(to_xyz @ seen.T)
    lab = np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])
    assert np.linalg.norm(lab[:, None] - lab, axis=2)[np.triu_indices(9, 1)].min() > 14


@pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
def test_a_far_cluster_does_not_squeeze_the_others_on_the_map():
    rows = np.random.default_rng(0).normal(size=(1000, 3))
    rows[:30, 0] += 60
    axes = streamclust.fit(rows, 3, scale="none").plot().axes[0]
    across = np.sort(np.array(axes.collections[0].get_offsets())[:, 0])
    assert len(across) == 1000
    assert np.ptp(across[:-30]) > np.ptp(axes.get_xlim()) / 2
    assert across[-30] > across[-31] + np.ptp(axes.get_xlim()) / 20
    pyplot.close("all")


@pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
@pytest.mark.parametrize(
    ("shape", "count", "most_bytes"), [((3000, 3), 1000, 6e5), ((200, 768), 4, 1e5)]
)
def test_the_file_stays_small_and_names_every_cluster(tmp_path, shape, count, most_bytes):
    rows = np.random.default_rng(0).normal(size=shape)
    page = reported(streamclust.fit(rows, count, n_init=1, local_search=False), tmp_path)
    assert (tmp_path / "report.html").stat().st_size < most_bytes
    keys = {key.text for key in page.root.findall(".//td/b[@class='key']")}
    assert keys == set(map(str, range(count)))
    assert page.tags.count("article") == min(count, 60)


def test_notebook_displays(table, model):
    for shown in (model, model.describe(), model.outliers(table, keep=["note"])):
        page = Page(shown._repr_html_())
        page.assert_inert()
        assert any("<script>" in text for text in page.texts)
    assert "<script> high" in repr(model.describe())


@pytest.mark.parametrize("method", ["kmodes", "kprototypes"])
def test_categories_are_shown_by_name_and_as_text(tmp_path, method):
    rows, groups = blobs(600, 12 * np.eye(3))
    values = np.array(NAMES)
    columns = {"size": rows[:, 0], "kind": values[groups], VALUE: values[(groups + 1) % 3]}
    model = streamclust.fit(pa.table(columns), 3, method=method)
    columns["kind"] = np.where(np.arange(600) == 7, "<iframe>", columns["kind"])
    model.report(tmp_path / "report.html", pa.table(columns), axes=["kind", VALUE])
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    page.assert_inert()
    assert set(NAMES) <= set(page.texts)  # along the map's axis
    assert any(text.startswith("kind <iframe>, typical ") for text in page.texts)
    assert f"{NAMES[1]} 100% (everyone: {(groups == 1).mean():.0%})" in text_of(page.root)
    Page(model._repr_html_()).assert_inert()

    axes = model.plot(axes=["kind", VALUE]).axes[0]
    ticks = np.array([tick.get_text() for tick in axes.get_xticklabels()])
    drawn = ticks[np.array(axes.collections[0].get_offsets())[:, 0].round().astype(int)]
    shares = model.summary.means[:, model.state.encoder.dimensions.index("kind=<script>")]
    assert (drawn == "<script>").sum() == (shares == 1).sum()
    for kind in ("map", "profiles"):
        model.plot(kind).canvas.draw()
    pyplot.close("all")


def test_figures(model):
    assert len(model.plot("scores").axes) == 4
    by_columns = model.plot(axes=NAMES[1:]).axes[0]
    assert by_columns.get_ylabel() == NAMES[2]
    drawn = np.array(by_columns.collections[0].get_offsets())
    assert np.array_equal(np.sort(drawn, axis=0), np.sort(model.summary.means[:, 1:], axis=0))
    heights = [
        path[:, 1].max() for path in model.plot("dendrogram").axes[0].collections[0].get_segments()
    ]
    assert np.array_equal(np.unique(heights), model.linkage_matrix[-47:, 2])
    model.plot("profiles")
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")
    with pytest.raises(OptionError, match="needs the method optics"):
        model.plot("reachability")


def test_the_map_shows_the_principal_components():
    rows = blobs(500, np.random.default_rng(0).normal(size=(5, 30)) * 4)[0]
    drawn = np.array(streamclust.fit(rows, 5).plot().axes[0].collections[0].get_offsets())
    np.testing.assert_allclose(
        drawn.var(axis=0), np.linalg.eigvalsh(np.cov(rows.T, ddof=0))[:-3:-1]
    )
    pyplot.close("all")


def test_reachability_bars_are_as_wide_as_their_weight():
    model = streamclust.fit(blobs(3000)[0], method="optics", max_entries=300)
    bars = model.plot("reachability").axes[0].collections[0].get_paths()
    widths = [np.ptp(bar.vertices[:, 0]) for bar in bars]
    np.testing.assert_allclose(np.sort(widths), np.sort(model.summary.weights))
    pyplot.close("all")


ROWS = blobs(400)[0]


@pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (np.ones((1, 3)), {"n_clusters": "auto", "method": "agglomerative"}),
        (np.zeros((5, 2)), {"n_clusters": 2, "remove_outliers": True}),
        (np.eye(3), {"n_clusters": "1..3", "method": "pam"}),
        (ROWS[:, :1], {"n_clusters": 2, "method": "gmm"}),
        (ROWS * 1e-100, {"n_clusters": "2..5"}),
        (np.tile(ROWS, 2) * 1e100, {"n_clusters": "2..5", "method": "diana"}),
        (ROWS + 1e9, {"n_clusters": 300, "method": "agglomerative"}),
        (ROWS, {"n_clusters": 4, "method": "agglomerative", "remove_outliers": True}),
        (ROWS, {"n_clusters": 4, "metric": "haversine", "half_life": 50}),
        (pa.table({"a": ["x"] * 9}), {"n_clusters": 1, "method": "kmodes"}),
        (pa.table({"a": ["x", None, "y"] * 9}), {"n_clusters": "2..3", "method": "kmodes"}),
        (ROWS.round().astype(int), {"n_clusters": 4, "method": "kmodes", "max_categories": 2}),
        (ROWS.round().astype(int), {"n_clusters": 4, "method": "kmodes", "remove_outliers": True}),
        (ROWS, {"method": "optics"}),
        (ROWS, {"method": "hdbscan"}),
        (np.concatenate([ROWS, [[1e12, 0]]]), {"method": "dbscan", "eps": 1}),
    ],
)
def test_odd_models_have_a_sound_report(tmp_path, rows, options):
    model = streamclust.fit(rows, **options)
    for source in (None, rows):
        model.report(tmp_path / "report.html", source)
        html = (tmp_path / "report.html").read_text("utf-8")
        assert not re.search(r"\b(nan|inf)\b", html)
        assert Page(html).tags.count("article") == min(len(model.describe().ids), 60)
        assert "svg" in Page(html).tags
        assert max(map(len, re.findall(r"[\d,.]+", html))) < 25
        Page(html).assert_inert()


def test_a_report_replaces_no_data_and_needs_no_matplotlib(tmp_path, model, monkeypatch):
    with pytest.raises(OutputError, match=r"end its name in \.html"):
        model.report(tmp_path / "data.parquet")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "streamclust.explain.pictures.figures", raising=False)
    model.report(tmp_path / "report.html")
    with pytest.raises(ImportError, match=r"streamclust\[plot\]"):
        model.plot()
