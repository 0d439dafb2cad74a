"""Text tables as people save them."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.io.reading import distinct
from tests.io.helpers import read, write_numbered

CLEAN = "name,height,income\nAnn Lee,1.72,12345.5\nBob,-1.5,999\nCy,2,45000\nDee,1.25,1200.25\n"
VALUES = [[1.72, 12345.5], [-1.5, 999], [2, 45000], [1.25, 1200.25]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
ALIGNED = """\
name     height    income
Ann Lee    1.72   12345.5
Bob        -1.5       999
Cy            2     45000
Dee        1.25   1200.25
"""
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces around commas": CLEAN.replace(",", " , "),
    "single spaces": CLEAN.replace(",", " ").replace("Ann Lee", '"Ann Lee"'),
    "aligned": ALIGNED,
    "aligned below a title": "Survey of 2024, north field\n\n" + ALIGNED,
    "aligned with decimal commas": ALIGNED.replace(".", ","),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": "".join('"' + line.replace(";", '","') + '"\n' for line in GERMAN.splitlines()),
    "thousands commas": CLEAN.replace("12345.5", '"12,345.5"').replace("45000", '"45,000"'),
    "thousands points": GERMAN.replace("12345", "12.345").replace("45000", "45.000"),
    "thousands spaces": GERMAN.replace("12345", "12\u202f345").replace("45000", "45\xa0000"),
    "money": CLEAN.replace("12345.5", '"$12,345.50"').replace("999", "$999").replace("-1.5", "(1.5)"),
    "other digits and signs": CLEAN.replace("-1.5", "−1.5").replace("999", "９９９").replace("1.25", "125%"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "title": "Survey, north field\n\n" + CLEAN,
    "padded title": "Survey,,\nRows,4,\n,,\n" + CLEAN,
    "title of two lines": '"Survey\nnorth field"\n' + CLEAN,
    "title with an inch mark": 'Pipes of 5" bore\n' + CLEAN,
    "comments": "# made by a logger\n# version 2\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "group names": ",size,money\n" + CLEAN,
    "units": f"{HEADER}\n,m,EUR\n{BODY}",
    "one unit": f"{HEADER}\n-,m,-\n{BODY}",
    "a rule below the header": f"{HEADER}\n---,---,---\n{BODY}",
    "empty rows": "\n" + CLEAN.replace("Bob", "\n,,\n  \nBob") + "\n,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "totals": CLEAN + "Total,3.47,59544.75\n",
    "totals above": f"{HEADER}\nTotal of all,3.47,59544.75\n{BODY}",
    "totals and a footnote": CLEAN + "Total,3.47,59544.75\n\nSource: a survey\n",
    "totals as money": CLEAN + 'Total income,,"$59,545"\n',
    "means and extremes": CLEAN + "Average,0.87,14886\nMin,-1.5,999\nMax,2,45000\n",
    "other money": GERMAN.replace("999", "R$ 999").replace("45000", "45000 EUR"),
    "row names as R writes them": CLEAN.removeprefix("name,"),
    "line break in a name": CLEAN.replace("Ann Lee", '"Ann\nLee, ""A"""'),
    "nul in a name": CLEAN.replace("Bob", "Bob\0"),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "shuffled ids": "".join(
        f"{n},{line}\n" for n, line in zip(["ID", 7, 90, 3, 41], CLEAN.splitlines(), strict=True)
    ),
    "earlier labels": HEADER + ",cluster\n" + BODY.replace("\n", ",1\n"),
}


@pytest.fixture
def table(tmp_path):
    def make(text, encoding="utf-8", name="table.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return make


@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_clean_result(table, tmp_path, form):
    dataset, rows = read(table(FORMS[form]))
    assert (dataset.features, rows.tolist()) == (["height", "income"], VALUES)
    added = distinct([*dataset.columns, "cluster"])[-1]
    for name in ("out.csv", "out.tsv", "out.xlsx", "out.parquet"):
        _, again = read(write_numbered(dataset, tmp_path / name), columns=["height", "income", added])
        assert again.tolist() == [[*row, label] for label, row in enumerate(VALUES)], name


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *((encoding, "Höhe 身高 ✅") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
        ("utf-8", "a−b"),
        ("cp1252", "température °C"),
        ("cp1251", "рост человека"),
        ("gbk", "平均身高"),
        ("big5", "平均體重"),
    ],
)
def test_encodings_are_read_and_kept(table, tmp_path, encoding, name):
    text = f"{name},y\r\n1.5,2\r\n7,4\r\n"
    dataset, rows = read(table(text, encoding))
    assert (dataset.features, rows.tolist()) == ([name, "y"], [[1.5, 2], [7, 4]])
    labelled = f"{name},y,cluster\r\n1.5,2,0\r\n7,4,1\r\n"
    assert write_numbered(dataset, tmp_path / "out.csv").read_bytes() == labelled.encode(encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize("padding", ["", "x", "xx"])
def test_text_far_down_a_long_file(table, encoding, padding):
    text = f"name{padding},x\n" + "a,1.5\n" * 20_000 + "北京市海淀区,2\n" * 9000
    assert read(table(text, encoding))[0].row_names("1")[-1] == "北京市海淀区"


@pytest.mark.parametrize(
    ("text", "features", "values"),
    [
        ("1.5,2\n3,4\n9,1\n", ["column 1", "column 2"], [[1.5, 2], [3, 4], [9, 1]]),
        ("Title\n\n1,5;2\n3;4,5\n", ["column 1", "column 2"], [[1.5, 2], [3, 4.5]]),
        ("  1.5  22\n 10    2.5\n", ["column 1", "column 2"], [[1.5, 22], [10, 2.5]]),
        ("a,1.5\nb,3\nc,8\n", ["column 2"], [[1.5], [3], [8]]),
        (",2\n3,4\n9,1\n", ["column 1", "column 2"], [[np.nan] * 2, [3, 4], [9, 1]]),
        ("# a b\n1.5 2\n3 4\n9 1\n", ["a", "b"], [[1.5, 2], [3, 4], [9, 1]]),
        ("x,y\n1,5\n  \n3,4\n", ["x", "y"], [[1, 5], [3, 4]]),
        ("firm,x\nBP,1.5\nShell,7\nTotal,3\n", ["x"], [[1.5], [7], [3]]),
        ("firm,x\nBP,1.5\nShell,7\nTotal,0\n", ["x"], [[1.5], [7], [0]]),
        ("who,x\nAnn,10\nBob,7\nMax,10\n", ["x"], [[10], [7], [10]]),
        ("grade,x\nGood,9\nAverage,5\nPoor,1\nAverage,5\n", ["x"], [[9], [5], [1], [5]]),
        ("n,x\na,1\nb,5\nNorth Total,6\nc,2\nSouth Total,2\nGrand Total,8\n", ["x"], [[1], [5], [2]]),
        ("x,y\n1,5\n7,2\n3,9\n\nNote: made up\n", ["x", "y"], [[1, 5], [7, 2], [3, 9]]),
        ('tags,x\n"1,2",1.250\nred,4.500\nblue,7.125\n', ["x"], [[1.25], [4.5], [7.125]]),
        ('n,x\na,"1,23,456"\nb, $-  \nc,5元\n', ["x"], [[123456], [0], [5]]),
        ("age,x\n20,1.5\n21,7\n22,3\n", ["age", "x"], [[20, 1.5], [21, 7], [22, 3]]),
        ("body mass\n1.5\n7\n3\n", ["body mass"], [[1.5], [7], [3]]),
        ("x\n1\n2\n3\n", ["x"], [[1], [2], [3]]),
        ("land,2019,2020\na,1.5,2\nb,3,4\n", ["2019", "2020"], [[1.5, 2], [3, 4]]),
        (",0,1\n0,5,2\n1,3,4\n2,9,9\n", ["0", "1"], [[5, 2], [3, 4], [9, 9]]),
        ("0,1\n0.5,2\n3,4\n", ["0", "1"], [[0.5, 2], [3, 4]]),
        ("x,x\n1,5\n3,4\n", ["x", "x_2"], [[1, 5], [3, 4]]),
        ("x,ok\n1,TRUE\n3,false\n5,\n", ["x", "ok"], [[1, 1], [3, 0], [np.nan] * 2]),
        ("x,y\n1,NA\n?,\n3,4\n5\n", ["x", "y"], [[np.nan] * 2, [np.nan] * 2, [3, 4], [np.nan] * 2]),
        (
            "x,y\n0.1234567890123456789,0.00000000000000000012345\n",
            ["x", "y"],
            [[0.1234567890123456789, 1.2345e-19]],
        ),
        (
            "x    y    z\n1.5       3\n2.5  7    4\n0.5  1    9\n",
            ["x", "y", "z"],
            [[np.nan] * 3, [2.5, 7, 4], [0.5, 1, 9]],
        ),
    ],
)
def test_layouts(table, text, features, values):
    dataset, rows = read(table(text))
    assert dataset.features == features
    assert_array_equal(rows, values)


@pytest.mark.parametrize(
    ("text", "message", "options", "values"),
    [
        ('x,y\n"1,200",5\n900,7\n', "'1,200' could have.*--decimal", {"decimal": "."}, [[1200, 5], [900, 7]]),
        ("x;y\n1,200;5\n900;7\n", "'1,200' could have.*--decimal", {"decimal": ","}, [[1.2, 5], [900, 7]]),
        ("x;y\n1.200;5\n900;7\n", "'1.200' could have.*--decimal", {"decimal": ","}, [[1200, 5], [900, 7]]),
        ("x\ty\n1.200\t5\n900\t7\n", "'1.200' could", {"decimal": ","}, [[1200, 5], [900, 7]]),
        ("x\n1,5\n7,25\n", "one column with decimal commas", {"separator": ";"}, [[1.5], [7.25]]),
        ("400,410,420\n3,1,2\n8,9,1\n", "--header-row 1", {"header_row": 1}, [[3, 1, 2], [8, 9, 1]]),
        ("400,410,420\n3,1,2\n", "--header-row 0", {"header_row": 0}, [[400, 410, 420], [3, 1, 2]]),
        (
            "x,y\n1,5\n9,about 7\n4,2\n",
            "Row 3, column 'y'.*'about 7'.*--exclude",
            {"exclude": ["y"]},
            [[1], [9], [4]],
        ),
        ("x,y\n1,inf\n9,7\n", "inf at row 2, 'y'.*--nodata", {"nodata": ["inf"]}, [[np.nan] * 2, [9, 7]]),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(table, text, message, options, values):
    with pytest.raises(ValueError, match=message):
        read(table(text))
    assert_array_equal(read(table(text), **options)[1], values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n1,<0.1\n5,<0.1\n9,<0.1\n2,0.5\n", "Row 2, column 'y'.*'<0.1'"),
        ("name,x\nAnn,1,5\nBob,2,25\n", "Row 2 .* more cells"),
        ("x\n1,5\n7\n2,25\n3,5\n", "one column with decimal commas"),
        ("x,y\n", "no rows of data"),
        ("a,b\nc,d\n", "no column of numbers"),
        ("x\nfoo\n1\n5\n", "Row 2, column 'x'.*'foo'"),
        ("x,y\n1,2\n3,4\n5,6\n7,8,9\n", "Row 5 .* more cells"),
        ("x,y\n" + "1,2\n" * 999 + "7,8,9\n", "Row 1001 .* more cells"),
        ("x,y\n" + "1,2\n" * 999 + '"7,8\n', "row 1001 is never closed"),
        ("x,y\n" + "1,2.5\n" * 300_000 + "7,#DIV/0!\n", "Row 300002, column 'y'"),
        ("x;y\n" + "1;2\n" * 999 + "7;1,234\n", "--decimal"),
        ("x;y\n1,5;2\n3,5;4.5\n7,5;1\n", "Row 3, column 'y'.*--decimal"),
        ("x,y\n1,2\n3,4\x005\n9,1\n", "Row 3, column 'y'"),
        ("x,y\n" + "1,none\n" * 9 + "3,4\n2,8\n5,1.5\n", "Row 2, column 'y'"),
    ],
    ids=lambda value: value[-12:],
)
def test_refusals(table, text, message):
    with pytest.raises(ValueError, match=message):
        read(table(text))


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        *(
            (name, (901, 17, 55), "numbers the rows")
            for name in ("CustomerID", "id_cliente", "Order No.", "")
        ),
        ("Unnamed: 0", (0, 4, 9), "numbers the rows"),
        ("No", (1, 4, 9), "numbers the rows"),
        ("store_id", (901, 901, 901), "codes"),
        ("ZIP code", ("02134", 10001, 94110), "codes"),
        ("when", (20240105, 20231230, 20240105), "dates"),
        ("order date", (44259, 43480, 44772), "dates"),
        ("No", (901, 17, 55), None),
        ("paid", (901, 17, 55), None),
        ("ID", (25, 32, 25), "numbers the rows"),
        ("sales to date", (901, 17, 55), None),
        ("population", (20240105, 19500000, 20240105), None),
    ],
)
def test_numbers_that_measure_nothing_are_no_features(table, name, cells, reason):
    dataset, _ = read(table(f"{name},x\n" + "".join(f"{cell},0.5\n" for cell in cells)))
    assert dataset.features == [name] * (reason is None) + ["x"]
    assert [f"({reason})" in note for note in dataset.notes] == [True] * (reason is not None)


def test_choosing_columns(table):
    path = table('id,a,b,"c,d",2\n1,5,6,7,8\n2,9,9,9,9\n3,1,1,1,1\n')
    assert read(path, header_row=1)[0].notes == ["Left out of the features (numbers the rows): id."]
    for options, features in [
        ({"columns": ["B,id"]}, ["b", "id"]),
        ({"columns": ["c,d", "2"]}, ["c,d", "2"]),
        ({"columns": ["1-3"], "exclude": ["a"]}, ["id", "b"]),
    ]:
        assert read(path, header_row=1, **options)[0].features == features
    with pytest.raises(ValueError, match=r"no column 'e'. It has id, a, b"):
        read(path, header_row=1, columns=["e"])


def test_a_copy_differs_only_by_the_labels(table, tmp_path):
    text = 'Title\r\n\r\nzip;"x";y\r\n007;1,50; 2\r\n\r\n"=a\nb";;3\r\nab;4\r\ncd;1e3;+5'
    labelled = 'Title\r\n\r\nzip;"x";y;cluster\r\n007;1,50; 2;0\r\n\r\n"=a\nb";;3;\r\nab;4;;\r\ncd;1e3;+5;3'
    assert write_numbered(read(table(text))[0], tmp_path / "out.csv").read_bytes() == labelled.encode()


def test_gzip(tmp_path):
    path, packed = tmp_path / "table.csv.gz", gzip.compress(CLEAN.encode())
    path.write_bytes(packed)
    assert read(path)[1].tolist() == VALUES
    path.write_bytes(packed[:-12])
    with pytest.raises(ValueError, match="cut short"):
        read(path)


def test_a_wrong_encoding_is_named(table):
    for encoding in ("utf-8", "klingon"):
        with pytest.raises(ValueError, match=f"as {encoding}.*--encoding"):
            read(table("Höhe\n1\n", "cp1252"), encoding=encoding)
