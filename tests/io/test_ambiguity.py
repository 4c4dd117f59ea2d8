"""Text that could be misread is either read right, or refused with the option that settles it."""

import bz2
import gzip
import json

import numpy as np
import pytest

import streamclust
from streamclust.errors import InputError
from streamclust.io.batches import read_batches
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.opening.sources import open_source
from streamclust.options import Options

BODY = "".join(f"{i}.5,{i % 7}.25,{i % 3}.75\n" for i in range(30))
NAMED = "".join(f"s,{line}\n" for line in BODY.splitlines())


def lines(header, row, n):
    return header + "\n" + "".join(row(i) + "\n" for i in range(n))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("first", [0, 20, 320])
@pytest.mark.parametrize(
    ("delimiter", "opening", "closing"),
    [("\t", '"Hello', 'a 5" disk'), (",", '"', '"'), (",", '"a', '"a'), (",", '"a', "a")],
)
def test_a_stray_quote_loses_no_rows(scan, save, ending, first, delimiter, opening, closing):
    odd = {first: opening, first + 40: closing}
    text = lines("name,x", lambda i: f"{odd.get(i, 'a')},{i}", 500)
    path = save("t.csv", text.replace(",", delimiter).replace("\n", ending))
    with pytest.raises(InputError, match=f'row {first}: .*quote="none"'):
        scan(path)
    found = scan(path, quote="none", keep=["name"])
    assert (found.rows.ravel().tolist(), found.kept["name"][first]) == ([*range(500)], opening)


def test_a_stray_quote_in_the_header(scan, save):
    path = save("t.csv", lines('"name,x', lambda i: f"""{'5" a' if i == 9 else "a"},{i}""", 50))
    with pytest.raises(InputError, match='quote="none"'):
        scan(path)


def test_quoted_lines_that_are_meant(scan, save):
    prose = lines("x,note", lambda i: f'{i},"Dear Ann\nyes, gladly"' if i % 2 else f"{i},a", 9)
    assert len(scan(save("t.csv", prose)).rows) == 9
    path = save("t.csv", 'x,note\n1,a\n2,"b\n3,c"\n4,d\n')
    with pytest.raises(InputError, match='quote="double"'):
        scan(path)
    assert scan(path, quote="double").rows.ravel().tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    ("text", "flag", "options", "last"),
    [
        ("12 200 130\n7 100 255\n", 'delimiter="space"', {"delimiter": "space"}, [7, 100, 255]),
        ("n\n12 200\n7 100\n", 'delimiter=";"', {"delimiter": ";"}, [7100]),
        ("a;b\n49.735;10,12\n50.125;3,5\n", "decimal=", {"decimal": ","}, [50125, 3.5]),
        ("a;b\n" + "1;2\n" * 300 + "1.100;2\n", "row 300.*decimal=", {"decimal": ","}, [1100, 2]),
        ("a;b\n" + "1;2\n" * 300 + "1,100;2\n", "row 300.*decimal=", {"decimal": ","}, [1.1, 2]),
        ("a,b\n£5.2,1\n£6,2\n".encode("cp1252"), "encoding=", {"encoding": "cp1252"}, [6, 2]),
    ],
)
def test_ambiguous_numbers(scan, save, text, flag, options, last):
    with pytest.raises(InputError, match=flag):
        scan(path := save("t.csv", text))
    assert scan(path, **options).rows[-1].tolist() == last


@pytest.mark.parametrize("n_whole", [300, 600_000])
@pytest.mark.parametrize("late", ["1,5", "1.5"])
def test_a_late_decimal_mark(scan, save, n_whole, late):
    path = save("t.csv", "a;b\n" + "1;7\n" * n_whole + f"1;{late}\n1;{late[:2]}125\n" * 200)
    found = scan(path, batch_rows=65_536)
    assert found.rows[n_whole - 1 :, 1].tolist() == [7] + [1.5, 1.125] * 200


@pytest.mark.parametrize("names", ["400,410,420", "0,1,2", "2023,2022,2020"])
def test_a_series_names_the_columns(scan, save, names):
    found = scan(save("t.csv", f"sample,{names}\n{NAMED}"))
    assert (found.names, len(found.rows)) == (names.split(","), 30)


@pytest.mark.parametrize(
    ("top", "flag", "options", "names", "n_rows"),
    [
        ("400,415,470", "header=", {"header": "yes"}, ["400", "415", "470"], 30),
        ("0.5,1.0,1.5", "header=", {"header": "no"}, ["x0", "x1", "x2"], 31),
        ("1.5,n.a.,3.5", "header=", {"header": "no"}, ["x0", "x1", "x2"], 31),
        ("At,Oslo,N\nBy,Kari,K\n\nx,y,z", "skip_rows=3", {"skip_rows": 3}, [*"xyz"], 30),
        ("At,Oslo,N\nBy,Kari,K\nx,y,z", "skip_rows=2", {"skip_rows": 2}, [*"xyz"], 30),
        ("x,y,z\n1,<0.5,2", "'<0.5' is not", {"bad_numbers": "missing"}, [*"xyz"], 31),
    ],
)
def test_ambiguous_first_rows(scan, save, top, flag, options, names, n_rows):
    with pytest.raises(InputError, match=flag):
        scan(path := save("t.csv", f"{top}\n{BODY}"))
    found = scan(path, **options)
    assert (found.names, len(found.rows)) == (names, n_rows)
    assert ("(`bad_numbers`)" in found.said) == ("bad_numbers" in options)


def test_group_names_above_the_header(scan, save):
    assert scan(save("t.csv", f"A,A,B\nx,y,z\n{BODY}")).names == [*"xyz"]


@pytest.mark.parametrize("top", ["x,y,t", "Title\nx,y,t", "x,y,t|u;v"])
@pytest.mark.parametrize("text", ["Mozilla (X11; Linux)", "a|b"])
def test_another_delimiter_in_every_text(scan, save, top, text):
    found = scan(save("t.csv", lines(top, lambda i: f"{i}.5,2,{text}", 40)))
    assert (found.names, found.rows[-1].tolist()) == (["x", "y"], [39.5, 2])


def test_aligned_columns(scan, save, small_blocks):
    text = lines("     n    x    y", lambda i: f'"a  {i}" {i:4} {-i:4} ', 150)
    found = scan(save("t.txt", text), delimiter="space", keep=["n"])
    assert found.rows.tolist() == [[i, -i] for i in range(150)]
    assert found.kept["n"][-1] == "a  149"
    gaps = scan(save("t.txt", "x y z\n1 2 3\n4  6\n7 8 9\n"), delimiter="space")
    assert gaps.missing == [0, 1, 0]


@pytest.mark.parametrize(("pack", "extension"), [(gzip.compress, ".gz"), (bz2.compress, ".bz2")])
def test_compressed_data_under_a_plain_name(scan, save, pack, extension):
    with pytest.raises(InputError, match=f"is compressed. Give it the extension {extension}"):
        scan(save("t.csv", pack(BODY.encode())))


def test_json_keys_that_come_late(scan, save):
    records = [{"x": i} | ({"y": 1.5} if i >= 3000 else {}) for i in range(5000)]
    path = save("t.jsonl", "\n".join(map(json.dumps, records)))
    assert "'y'. Name them in `columns`" in scan(path).said
    options = Options(columns=["x", "y"])
    source = open_source(path, options)
    (batch,) = read_batches(source, choose_columns(source, options), batch_rows=8192)
    assert (np.nansum(batch.rows[:, 1]), source.warnings) == (3000, [])
    options = Options(columns=["x", "z"])
    with pytest.raises(InputError, match="no column 'z'"):
        choose_columns(open_source(path, options), options)


def test_totals_above_many_blocks_of_empty_rows(scan, save, monkeypatch):
    monkeypatch.setattr("streamclust.io.formats.text.BLOCK_BYTES", 1 << 14)
    found = scan(save("t.csv", f"x,y,z\n{BODY}\nTotal,92.5,52.5\n" + ",,\n" * 40_000))
    assert found.usable.sum() == 30
    assert "holds totals" in found.said


@pytest.mark.parametrize("keep", [(), ["x"]])
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_bad_numbers_in_a_column_that_may_be_kept_too(scan, save, name, keep):
    cells = [f"{row}.5" for row in range(30)] + ["12 kg"]
    path = save(name, {"x": cells, "y": [0.5] * 31})
    with pytest.raises(InputError, match=r"row 30.*'12 kg' is not.*bad_numbers="):
        scan(path, keep=keep)
    found = scan(path, keep=keep, bad_numbers="missing")
    assert found.usable.tolist() == [True] * 30 + [False]
    assert found.said.count("(`bad_numbers`)") == 1
    assert found.kept == ({"x": cells} if keep else None)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_numbers_that_only_later_files_have_are_told_of_once(scan, save, tmp_path, suffix):
    first = {"x": [0.5, 1.5], "y": [2.5, 0.5]}
    save(f"1.{suffix}", first)
    save(f"2.{suffix}", first | {"user_id": [1, 2], "town": ["Oslo", "Rome"]})
    assert "lacks" not in scan(tmp_path).said
    for place in (3, 4):
        save(f"{place}.{suffix}", first | {"z": [0.25, 4.0]})
    found = scan(tmp_path)
    assert (found.names, found.said.count("lacks, so they are not used: 'z'")) == (["x", "y"], 1)
    assert "lacks" not in scan(tmp_path, columns=("x", "y")).said


def test_one_warning_about_a_block_does_not_hide_another(scan, save):
    path = save("t.csv", f"x,y,z\n{BODY}1,<0.5,2\nTotal,92.5,54.5\n")
    said = scan(path, bad_numbers="missing").said
    assert ("holds totals" in said, "(`bad_numbers`)" in said) == (True, True)
    records = [
        {"x": "12 kg" if i == 9 else i} | ({"y": 1} if i > 2500 else {}) for i in range(5000)
    ]
    said = scan(save("t.jsonl", "\n".join(map(json.dumps, records))), bad_numbers="missing").said
    assert ("'y'. Name them" in said, "(`bad_numbers`)" in said) == (True, True)


@pytest.mark.parametrize("top", ["Report,,\n,,\n", "Report,,\nBy Kari,,\n"])
def test_a_padded_title_over_no_header_loses_no_columns(scan, save, top):
    with pytest.raises(InputError, match=r"or a title.*header=.no. skip_rows=2"):
        scan(path := save("t.csv", top + BODY))
    assert scan(path, header="no", skip_rows=2).rows.shape == (30, 3)


def test_columns_that_are_asked_for_by_name_are_no_title(save):
    assert streamclust.fit(save("t.csv", f"a,,\n{BODY}"), 2, columns="a").columns == ["a"]


def test_unnamed_index_columns_are_no_title(scan, save):
    assert scan(save("t.csv", f",,z\n{BODY}")).names == ["z"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.csv", "x,v\n" + '1.5,"[0.1, 2]"\n' * 9), ("t.jsonl", '{"x": 1.5, "v": [1, "n/a"]}\n' * 9)],
)
def test_vectors_that_cannot_be_read_are_called_so(scan, save, name, text):
    assert "'v' (lists that are or hold text)" in scan(save(name, text)).said
