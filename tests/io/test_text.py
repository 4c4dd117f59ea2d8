import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyarrow import csv as arrow_csv

from streamclust.errors import InputError, OptionError

CLEAN = "name,a,b\nAnn,1.5,2000\nBo,-3.25,4\nCy,1234.5,6\n"
ROWS = [[1.5, 2000], [-3.25, 4], [1234.5, 6]]
SEMICOLONS = CLEAN.replace(",", ";")
COMMAS = SEMICOLONS.replace(".", ",")

SPELLINGS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": COMMAS,
    "only decimal commas": "a;b\n1,5;2000,0\n-3,25;4,0\n1234,5;6,0\n",
    "quoted decimal commas": 'a,b\n"1,5",2000\n"-3,25",4\n"1234,5",6\n',
    "thousands points": COMMAS.replace("1234", "1.234").replace("2000", "2.000"),
    "thousands spaces": COMMAS.replace("1234", "1\u202f234").replace("2000", "2 000"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("2000", '"2,000"'),
    "money": CLEAN.replace("1.5", "$1.50").replace("-3.25", "($3.25)").replace(",4", ",400%"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "byte-order mark": "\ufeffa,b\n1.5,2000\n-3.25,4\n1234.5,6",
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252 in unused text": CLEAN.replace("Ann", "Zoë").encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted with tabs": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "a line of spaces": CLEAN.replace("Bo", "  \nBo"),
    "empty rows": CLEAN.replace("Bo", ",,\nBo") + ",,\n,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "2024;;\n;;\n" + COMMAS,
    "comments": "# from: x\n# to: y\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "group names": "Who,Values,\n" + CLEAN,
    "totals": CLEAN + "Total,1232.75,2010\n",
    "units": CLEAN.replace("Ann", ",m²,-\nAnn"),
    "inches": CLEAN.replace("Ann", '5" nail').replace("Bo", "it's"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spreadsheet_spellings_read_as_the_clean_file(scan, save, name):
    found = scan(save("t.csv", SPELLINGS[name]))
    assert (found.names, found.rows[found.usable].tolist()) == (["a", "b"], ROWS)


@pytest.mark.parametrize("text", [CLEAN, COMMAS])
def test_no_header(scan, save, text):
    found = scan(save("t.csv", text.partition("\n")[2]))
    assert (found.names, found.rows.tolist()) == (["x1", "x2"], ROWS)
    assert 'header="no"' in found.said


@pytest.mark.parametrize("header", ["0,1", "2019,2020"])
def test_numbers_as_names(scan, save, header):
    found = scan(save("t.csv", f"{header}\n1.5,2.0\n3.0,4.0\n"))
    assert (found.names, found.rows.tolist()) == (header.split(","), [[1.5, 2], [3, 4]])


def test_the_header_of_a_pandas_frame_without_names(scan, save):
    assert scan(save("t.csv", pd.DataFrame(np.eye(2)).to_csv())).names == ["0", "1"]


@pytest.mark.parametrize(
    ("text", "flag", "options", "rows"),
    [
        ("a;b\n1,234;5\n6;7\n", "decimal=", {"decimal": ","}, [[1.234, 5], [6, 7]]),
        ("a;b\n1.234;5\n6;7\n", "decimal=", {"decimal": ","}, [[1234, 5], [6, 7]]),
        ('a,b\n"1,234",5\n6,7\n', "decimal=", {"decimal": "."}, [[1234, 5], [6, 7]]),
        ("a\n1,5\n2,5\n", "delimiter", {"delimiter": ";"}, [[1.5], [2.5]]),
        ("a b\n1 2\n3 4\n", "delimiter", {"delimiter": "space"}, [[1, 2], [3, 4]]),
        ("0,1\n5,2\n", "header=", {"header": False}, [[0, 1], [5, 2]]),
        ("0,1\n5,2\n", "header=", {"header": "yes"}, [[5, 2]]),
        ("# note\n7,2\n3,4\n", "skip_rows", {"skip_rows": 1}, [[7, 2], [3, 4]]),
        ("é,b\n1,2\n".encode("cp1252"), "encoding=", {"encoding": "cp1252"}, [[1, 2]]),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(scan, save, text, flag, options, rows):
    path = save("t.csv", text)
    with pytest.raises(InputError, match=flag):
        scan(path)
    assert scan(path, **options).rows.tolist() == rows


@pytest.mark.parametrize("option", [{"delimiter": "ab"}, {"encoding": "rot13"}, {"header": 2}])
def test_bad_format_options(scan, option):
    with pytest.raises(OptionError, match=f"`{next(iter(option))}` is"):
        scan("t.csv", **option)


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("1\n1,2\n", "row 300: '1' has 1 field; expected 2"),
        ("1,2,3\n", "row 300: '1,2,3' has 3 fields"),
        ('1,"2', "row 300: a quote is never closed"),
        ("12 kg,2\n", "row 300, column 'a': '12 kg' is not a number"),
        ('1,"2,500"\n', "row 300: '2,500' may hold a decimal mark"),
        ('1,"2,5"\n', "has a decimal comma.*decimal="),
    ],
)
def test_a_bad_row_is_named(scan, save, small_blocks, tail, message):
    with pytest.raises(InputError, match=message):
        scan(save("t.csv", "a,b\n" + "1,2\n" * 300 + tail))


@pytest.mark.parametrize("row", [0, 3, 9000])
def test_a_stray_word_is_a_missing_value_and_is_reported(scan, save, row):
    lines = [f"{i % 7},{i % 5}\n" for i in range(9001)]
    lines[row] = "1,oops\n"
    path = save("t.csv", "a,b\n" + "".join(lines))
    found = scan(path, batch_rows=4096)
    assert (found.names, found.missing) == (["a", "b"], [0, 1])
    assert f"row {row:,}, column 'b': found a word" in found.said
    with pytest.raises(InputError, match=f"row {row:,}, column 'b'"):
        scan(path, missing="error")


def test_a_column_with_many_words_is_skipped_with_a_warning(scan, save):
    found = scan(save("t.csv", "a,b\n" + "1,2\n1,3\n1,A/5\n" * 5))
    assert found.names == ["a"]
    assert "t.csv, row 2." in str(found.layout.warnings[0])


@pytest.mark.parametrize(("start", "value"), [("7", 7), ("", np.nan)])
def test_a_first_fraction_after_400_000_rows(scan, save, start, value):
    path = save("t.csv", "a,b\n" + f"1,{start}\n" * 400_000 + "1,1.5\n" * 400_001)
    found = scan(path, batch_rows=65_536)
    assert_array_equal(found.rows[:, 1], np.repeat([value, 1.5], [400_000, 400_001]))


def test_kept_text_stays_text(scan, save):
    path = save("t.csv", "code,a\nNA,1.50\n007,2\n,3\n")
    found = scan(path, keep=["code", "a"])
    assert found.kept == {"code": ["NA", "007", ""], "a": ["1.50", "2", "3"]}
    assert found.rows.tolist() == [[1.5], [2], [3]]
    with pytest.raises(InputError, match="encoding="):
        scan(save("t.csv", "code,a\nZoë,1\n \nx,2\n".encode("cp1252")), keep=["code"])


@pytest.mark.parametrize(
    "gap", ["", "  ", ",,", ",", '"","",""', " , , ", "Di,,", ",,\n\n,\n \n,,"], ids=repr
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_rows_are_numbered_as_pandas_numbers_them(scan, save, small_blocks, gap, ending):
    text = "name,a,b\n" + "".join(f"{gap}\nn,{i}.5,{i}\n" for i in range(50)) + f"{gap}\n"
    path = save("t.csv", text.replace("\n", ending))
    expected = pd.read_csv(path)[["a", "b"]].apply(pd.to_numeric, errors="coerce")
    assert_array_equal(scan(path, columns="a,b").rows, expected)


@pytest.mark.parametrize("gap", ["", '""'])
def test_rows_of_one_column_are_numbered_as_pyarrow_numbers_them(scan, save, gap):
    path = save("t.csv", f"a\n1\n{gap}\n3\n")
    assert_array_equal(scan(path).rows.ravel(), arrow_csv.read_csv(path)["a"].to_numpy())


def test_empty_rows_make_no_column_mostly_empty(scan, save):
    assert scan(save("t.csv", CLEAN + ",,\n" * 9000)).names == ["a", "b"]


def test_total_as_an_ordinary_value_is_kept(scan, save):
    assert len(scan(save("t.csv", "brand,a\nTotal,1\nShell,5\nTotal,3\n")).rows) == 3


@pytest.mark.parametrize("start", ["", 'a,b\n1,2\n3,"'])
def test_an_endless_line_is_refused(scan, save, start):
    with pytest.raises(InputError, match="limit of 16 MB"):
        scan(save("t.csv", start + "x" * (20 << 20)))


@settings(
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    texts=st.lists(st.text('ab,;"\n\r é', max_size=40), min_size=1, max_size=60),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_blocks_never_cut_quoted_text(scan, save, small_blocks, texts, ending, encoding):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("text", "a"), *zip(texts, range(len(texts)), strict=True)])
    found = scan(save("t.csv", text.getvalue().encode(encoding)), keep=["text"])
    assert found.kept["text"] == texts
    assert found.rows.ravel().tolist() == list(range(len(texts)))


def test_json_lines_whose_types_wander(scan, save, small_blocks):
    lines = ['{"a": 1, "b": 2, "at": "2024-01-01", "more": {"x": 1}}'] * 2100
    lines += ['{"b": "2.5", "a": 1.5}', "", '{"a": "oops", "b": Infinity}', '{"a": 1e999}']
    found = scan(save("t.jsonl", "\r\n".join(lines)), keep=["at", "more"], batch_rows=1000)
    assert found.names == ["a", "b"]
    assert found.rows[-4:-2].tolist() == [[1, 2], [1.5, 2.5]]
    assert found.missing == [2, 2]
    assert (found.kept["at"][0], found.kept["more"][0]) == ("2024-01-01", '{"x": 1}')


def test_json_lines_vectors_and_absent_keys(scan, save):
    first = save("1.jsonl", '{"v": [1, 2.5]}\n{"v": null}\n{"v": [3, 4]}\n')
    found = scan([first, save("2.jsonl", '{"w": [1, 2]}\n')])
    assert found.rows[found.usable].tolist() == [[1, 2.5], [3, 4]]
    assert "2.jsonl has a value for 'v'" in found.said


@pytest.mark.parametrize("text", ['[{"a": 1}]', '{"a": 1}\n{"a": 2\n', '{\n"a": 1\n}'])
def test_json_that_is_not_lines(scan, save, text):
    with pytest.raises(InputError, match="one on each line"):
        scan(save("t.json", text))
