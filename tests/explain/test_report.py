import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pyarrow as pa
import pytest
from matplotlib import pyplot

import streamclust
from streamclust import OptionError, OutputError
from tests.support import blobs

matplotlib.use("agg")

NAMES = ["<script>", '"><img src=x onerror=alert(1)>', r"$\frac$ & </style>"]
VALUE = "<script>document.body.remove()</script>"
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)

    def assert_inert(self):
        assert not {"script", "img", "link", "iframe"} & set(self.tags)
        assert not {"src", "href", "onerror"} & self.attributes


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
    assert {"<script>", "Map", "Profiles", "Choosing k", "Dendrogram"} <= set(page.texts)
    assert any(text.startswith(VALUE[:20]) for text in page.texts)
    assert page.tags.count("circle") > 600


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
    assert any(text.endswith(f": {NAMES[1]}, in 100% of the rows") for text in page.texts)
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
        assert Page(html).tags.count("svg") >= 2
        assert max(map(len, re.findall(r"[\d,.]+", html))) < 25


def test_a_report_replaces_no_data_and_needs_no_matplotlib(tmp_path, model, monkeypatch):
    with pytest.raises(OutputError, match=r"end its name in \.html"):
        model.report(tmp_path / "data.parquet")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "streamclust.explain.pictures.figures", raising=False)
    model.report(tmp_path / "report.html")
    with pytest.raises(ImportError, match=r"streamclust\[plot\]"):
        model.plot()
