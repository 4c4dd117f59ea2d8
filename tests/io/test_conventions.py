"""Files as people save them: decimal marks, currencies, headers, totals and dates."""

import numpy as np
import pytest

import streamclust
from streamclust.errors import InputError
from streamclust.io import conventions, shards
from streamclust.io.files import File

pytestmark = pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")

WHOLE = "people\tarea\n" + "900\t2\n800\t3\n" * 150
THOUSANDS = "people\tarea\n" + "47.022\t4\n978\t2\n" * 10
COMMAS = "people\tarea\n" + "47.022\t3,5\n978\t2,5\n" * 10
POINTS = COMMAS.replace(",", ".")


@pytest.fixture(params=["fit", "ingest", "fit on dask", "ingest on dask"])
def means(request, tmp_path_factory, monkeypatch):
    """The mean of each column, by each way of reading a source."""
    monkeypatch.setattr(shards, "MOST_BYTES", 400)

    def means(data, **options):
        options |= {"scheduler": "threads"} if "dask" in request.param else {}
        if "ingest" in request.param:
            streamclust.ingest(path := tmp_path_factory.mktemp("m") / "model", data, 1, **options)
        model = (
            streamclust.fit(data, 1, **options)
            if "fit" in request.param
            else streamclust.load(path)
        )
        return dict(zip(model.columns, model.centers[0], strict=True))

    return means


@pytest.mark.parametrize("texts", [(COMMAS, THOUSANDS), (THOUSANDS, COMMAS)])
def test_files_share_a_decimal_mark(means, save, texts):
    paths = [save(f"{place}.tsv", text) for place, text in enumerate(texts)]
    assert means(paths)["people"] == pytest.approx(24_000)


def test_files_that_each_show_their_mark_keep_it(means, save):
    paths = [save("1.tsv", COMMAS), save("2.tsv", POINTS)]
    assert means(paths)["people"] == pytest.approx((47_022 + 47.022 + 2 * 978) / 4)
    with pytest.raises(InputError, match=r"3\.tsv.*'47\.022' may hold"):
        means([*paths, save("3.tsv", THOUSANDS)])


def test_a_file_beyond_the_sample_cannot_change_the_mark(means, save):
    texts = [f"{THOUSANDS}{place}\t1\n" for place in range(3 * conventions.SAMPLED_FILES)]
    texts[1] = COMMAS
    with pytest.raises(InputError, match=r"/1\.tsv has a decimal comma"):
        means([save(f"{place}.tsv", text) for place, text in enumerate(texts)])


@pytest.mark.parametrize("scheduler", [None, "threads"])
@pytest.mark.parametrize(
    ("text", "looks_at_others"),
    [
        (WHOLE, False),
        (COMMAS, False),
        (WHOLE.replace("\n", "\tat 9:00:00.125\n"), False),
        (THOUSANDS, True),
    ],
    ids=["whole", "commas", "timestamps", "ambiguous"],
)
def test_an_ingest_opens_counted_files_only_for_an_ambiguous_number(
    save, tmp_path, monkeypatch, scheduler, text, looks_at_others
):
    for day in range(2 * conventions.SAMPLED_FILES):
        save(f"days/{day}.tsv", f"{COMMAS}{day}\t1\n")
    streamclust.ingest(model := tmp_path / "model", tmp_path / "days", 1)
    new, opened, open_stored = save("days/new.tsv", text), set(), File.open_stored
    monkeypatch.setattr(File, "open_stored", lambda f: opened.add(f.path) or open_stored(f))
    streamclust.ingest(model, tmp_path / "days", scheduler=scheduler)
    assert (opened != {str(new)}) == looks_at_others


def test_the_last_of_many_files_is_sampled(scan, save):
    paths = [save(f"{n}.tsv", THOUSANDS) for n in range(30)] + [save("30.tsv", COMMAS)]
    assert scan(paths).rows[:, 0].mean() == 24_000


def test_a_mark_below_the_first_lines_counts(means, save):
    path = save("t.tsv", WHOLE + "47.022\t3,5\n" * 100)
    assert means(path)["people"] == pytest.approx((850 * 300 + 47_022 * 100) / 400)


@pytest.mark.parametrize("columns", ["people", "people,area"])
@pytest.mark.parametrize("delimiter", "\t,")
def test_a_late_comma_is_refused_once_points_were_assumed(
    scan, save, small_blocks, columns, delimiter
):
    text = THOUSANDS + "900\t2\n" * 9000 + '1\t"3,5"\n'
    path = save("t.csv", text.replace("\t", delimiter))
    with pytest.raises(InputError, match=r"decimal comma.*decimal="):
        scan(path, columns=columns)
    assert scan(path, columns=columns, decimal=",").rows[0, 0] == 47_022


def test_a_column_of_three_decimals_does_not_follow_another_file(scan, save):
    paths = [save("1.tsv", COMMAS), save("2.tsv", "people\tarea\n" + "49.735\t1\n" * 9)]
    with pytest.raises(InputError, match=r"2\.tsv: '49\.735' may hold"):
        scan(paths)


@pytest.mark.parametrize("name", ["csv", "jsonl"])
@pytest.mark.parametrize("n_files", [1, 2])
def test_currencies_that_differ_late_are_refused(means, save, monkeypatch, name, n_files):
    monkeypatch.setattr(shards, "MOST_BYTES", 40_000)
    parts = np.array_split(["$5"] * 9000 + ["€7"] * 9000, n_files)
    paths = [
        save(f"{n}.{name}", {"price": part, "a": np.ones(len(part))})
        for n, part in enumerate(parts)
    ]
    with pytest.raises(InputError, match=r"'price' mixes currencies"):
        means(paths)
    assert means(paths, exclude="price") == {"a": 1}


@pytest.mark.parametrize("scheduler", [None, "threads"])
@pytest.mark.parametrize("verb", ["fit", "ingest"])
def test_a_model_keeps_to_its_currencies(save, tmp_path, verb, scheduler):
    dollars, more, euros = (
        save(f"{n}.csv", f"price,a\n{symbol}5,{n}\n{symbol}6,7\n") for n, symbol in enumerate("$$€")
    )
    path, options = tmp_path / "model", {"scheduler": scheduler}
    if verb == "fit":
        streamclust.fit(dollars, 1, model=path, **options)
    else:
        streamclust.ingest(path, dollars, 1, **options)
    model = streamclust.load(path)
    for call in (
        lambda: streamclust.ingest(path, [dollars, euros], **options),
        lambda: model.assign(euros, **options),
        lambda: streamclust.merge([path, streamclust.fit(euros, 1)]),
        lambda: streamclust.merge([streamclust.fit({"price": [1], "a": [2]}, 1), path]).assign(
            euros
        ),
    ):
        with pytest.raises(InputError, match=r"'price' mixes currencies"):
            call()
    assert streamclust.ingest(path, more, **options).weights.sum() == 4


@pytest.mark.parametrize("scheduler", [None, "threads"])
def test_a_model_keeps_its_decimal_mark(save, tmp_path, scheduler):
    streamclust.ingest(path := tmp_path / "model", save("1.tsv", COMMAS), 1, scheduler=scheduler)
    model = streamclust.ingest(path, save("2.tsv", THOUSANDS), scheduler=scheduler)
    assert model.centers[0, 0] == pytest.approx(24_000)
    clear = save("3.tsv", THOUSANDS.replace(".", ""))
    assert model.assign(tmp_path / "2.tsv").table == model.assign(clear).table
    points = model.ingest(save("4.csv", THOUSANDS.replace("\t", ",")))
    assert points.centers[0, 0] == pytest.approx((2 * 24_000 + (47.022 + 978) / 2) / 3)


def test_currencies_in_the_first_rows(scan, save):
    path = save("t.csv", "mixed,cost,fee\n$5,$1,2 €\n¥900,2,3 €\n")
    found = scan(path)
    assert (found.rows.tolist(), "mixes currencies" in found.said) == ([[1, 2], [2, 3]], True)
    with pytest.raises(InputError, match=r"'mixed'.*several currencies"):
        scan(path, columns="mixed")


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (" $-   ", 0),
        ("$ -", 0),
        ("-   €", 0),
        (" $  (5.50)", -5.5),
        (" $   7.25 ", 7.25),
        ("12,34,567", 1_234_567),
        ("₹1,23,45,678.5", 12_345_678.5),
    ],
)
def test_accounting_and_indian_numbers(scan, save, cell, value):
    assert scan(save("t.csv", f'a,b\n"1,000.00",1\n"{cell}",2\n')).rows[:, 0].tolist() == [
        1000,
        value,
    ]


@pytest.mark.parametrize("first", ["ann,0,1", "ann,1,0", "ann,7,9", "ann,NA,NA", "ann,,3"])
def test_a_first_row_of_data_is_read(scan, save, first):
    rest = "".join(f"name{n},{n + 0.5},{n % 2}\n" for n in range(49))
    assert len(scan(save("t.csv", f"{first}\n{rest}")).rows) == 50


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n2.5,1\n3.5,0\n",
        "ann,2019,2020\nbob,2001,7.5\n",
        "ann,1,2,3\nbob,2.5,1,7\n",
        "red,small\nblue,small\nred,large\n",
        "ann,unknown\nbob,3\nann,unknown!\ncy,4\nbob,unknown\ndi,5\n",
    ],
)
def test_a_first_row_that_may_be_data_is_refused(scan, save, text):
    with pytest.raises(InputError, match="may be names or data"):
        scan(save("t.csv", text))


@pytest.mark.parametrize("row", ["n{0},{0}.5,{0}.3,{0}.1", "n{0},{0}.5,0.{0},7.1"])
@pytest.mark.parametrize("first", ["sku,10,25,50", "s,400.5,402.5,404.5", "ann,1,2,3"])
def test_numbers_that_may_be_names_or_data_are_refused(scan, save, first, row):
    with pytest.raises(InputError, match="may be names or data"):
        scan(save("t.csv", "\n".join([first, *map(row.format, range(20))])))


@pytest.mark.parametrize(
    ("first", "n_rows"),
    [("id,2021,2022,2023", 20), (",0,1,2", 20), ("s,400,410,420", 20), ("ann,20.5,20.3,20.1", 21)],
)
def test_numbers_that_are_clearly_names_or_data(scan, save, first, n_rows):
    rows = (f"n{n},{n}.5,{n}.3,{n}.1" for n in range(20))
    assert len(scan(save("t.csv", "\n".join([first, *rows]))).rows) == n_rows


SALES = np.random.default_rng(0).integers(10, 400, (60, 2))
TABLE = "name,sales,staff\n" + "".join(f"firm,{a},{b}\n" for a, b in SALES)
SUMS, MEANS = SALES.sum(axis=0), SALES.mean(axis=0)


@pytest.mark.parametrize(
    ("last", "is_data"),
    [
        (f"Total,{SUMS[0]},{SUMS[1]}", False),
        (f"Grand total:,{SUMS[0] + 1},", False),
        (f"Summe,{SUMS[0]},{MEANS[1]:.1f}", False),
        ("Total,219,102", True),
        ("Total,900,80", True),
    ],
)
def test_only_true_totals_are_left_out(means, save, small_blocks, last, is_data):
    rows = [*SALES, list(map(int, last.split(",")[1:]))] if is_data else SALES
    found = means(save("t.csv", f"{TABLE}{last}\n,,\n"))
    assert list(found.values()) == pytest.approx(np.mean(rows, axis=0))


@pytest.mark.parametrize("label", ["Total,", "All,Total", "2024,Grand total"])
@pytest.mark.parametrize("notes", ["", "\nSource: me,,,\n", ',,,\n"Source: A, 2020",,,\nNote,,,'])
def test_totals_with_a_later_label_or_above_notes(save, small_blocks, label, notes):
    table = "".join(f"north,{line}\n" for line in TABLE.splitlines())
    path = save("t.csv", f"{table}{label},{SUMS[0]},{SUMS[1]}\n{notes}")
    model = streamclust.fit(path, 1, missing="mean")
    assert [*model.weights, *model.centers[0]] == pytest.approx([60, *MEANS])


def test_totals_keep_their_row_number_and_can_be_read(scan, save):
    path = save("t.csv", f"{TABLE}Total,{SUMS[0]},{SUMS[1]}\n")
    assert np.flatnonzero(~scan([path, path]).usable).tolist() == [60, 121]
    assert scan(path, filler_rows="keep").rows[-1].tolist() == SUMS.tolist()


def test_totals_that_cannot_be_told_are_refused(scan, save, pipe_in, small_blocks):
    with pytest.raises(InputError, match=r"row 2: .*not all sums.*filler_rows="):
        scan(save("t.csv", "n,a,b,c\nx,1,50,7\ny,2,60,8\nTotal,3,9,90\n"))
    with pytest.raises(InputError, match=r"row 3: .*not all sums"):
        scan(save("t.csv", "n,a\nx,1\ny,2\nSubtotal,3\nTotal,3.5\n"))
    with pytest.raises(InputError, match=r"row 60: .*a pipe"):
        scan(pipe_in(f"{TABLE}Total,1,1\n".encode()))
    assert scan(pipe_in(b"n,a\nx,1\ny,2\nTotal,3\n")).usable.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("name", "first", "is_date"),
    [
        ("order date", 45_294, True),
        ("day", 20_240_103, True),
        ("created_at", 1_704_240_000, True),
        ("timestamp", 1_704_240_000_000, True),
        ("day", 3, False),
        ("salary", 45_294, False),
        ("steps per day", 45_294, False),
        ("lap time", 45_294, False),
    ],
)
def test_numbers_that_count_time_are_dates(scan, save, name, first, is_date):
    path = save("t.csv", {name: [first, first + 5], "a": [0.5, 1.5]})
    assert scan(path).names == (["a"] if is_date else [name, "a"])
    assert scan(path, columns=[name]).rows[0, 0] == first


@pytest.mark.parametrize("secret", ["hush", "hush 7"])
def test_a_model_holds_no_cell_of_an_unused_column(save, tmp_path, secret):
    rows = [f"n,{n},{secret if n % 4 == 3 else n},{secret if n == 9 else 1}" for n in range(40)]
    lines = [f"Title {secret}", "name,a,pin,w", f",m,{secret},-", *rows, f"Total {secret},780,,39"]
    path, stored = save("t.csv", "\n".join(lines)), tmp_path / "model"
    model = streamclust.fit(path, 2, weight="w", bad_numbers="missing", model=stored)
    said = "\n".join(model.warnings)
    assert all(part in said for part in ("'pin' was skipped", "row 10", "units", "holds totals"))
    assert b"hush" not in stored.read_bytes()


@pytest.mark.parametrize(
    "options",
    [{"missing": "mean"}, {"missing": "error", "weight": "staff"}, {"method": "kmodes"}, {}],
)
def test_filler_is_never_clustered_and_lacks_no_value(save, options):
    text = TABLE.replace("staff\n", "staff\n,$,-\n") + f"Total,{SUMS[0]},{SUMS[1]}\n" + ",,\n" * 99
    clean = streamclust.fit(save("clean.csv", TABLE), 1, **options)
    model = streamclust.fit(path := save("t.csv", text), 1, **options)
    assert model.weights == clean.weights
    assert not model.state.learned.counts.missing
    assert not any("missing values" in warning for warning in model.warnings)
    labelled = model.assign(path).table["cluster"].is_valid().to_pylist()
    assert labelled == [False] + [True] * 60 + [False] * 100
