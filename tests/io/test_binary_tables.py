"""Workbooks, Parquet and .npy."""

import datetime
import decimal
import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from gpuclust.io import dataset as datasets
from tests.io.helpers import read, write_numbered

DAY = datetime.datetime(2024, 1, 31)


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file", "=data!C4"])
    sheet = book.create_sheet("data")
    for row in [
        ["Survey"],
        [],
        ["name", "day", "x", "y"],
        ["=1+1", DAY, 1.5, 2],
        ["007", DAY, None, 3],
        ["c", DAY, "4.5", 9],
    ]:
        sheet.append(row)
    sheet["A4"].data_type, sheet["C4"].number_format = "s", "0.000"
    book.save(tmp_path / "in.xlsx")
    return tmp_path / "in.xlsx"


def test_a_workbook_keeps_its_sheets_formats_and_text(workbook, tmp_path):
    dataset, rows = read(workbook)
    assert_array_equal(rows, [[1.5, 2], [np.nan] * 2, [4.5, 9]])
    book = openpyxl.load_workbook(write_numbered(dataset, tmp_path / "out.xlsx"))
    sheet = book["data"]
    assert (book.sheetnames, book["Sheet"]["B1"].value) == (["Sheet", "data"], "=data!C4")
    assert [cell.value for cell in sheet["E"]] == [None, None, "cluster", 0, None, 2]
    assert [cell.value for cell in sheet[4]] == ["=1+1", DAY, 1.5, 2, 0]
    assert (sheet["A4"].data_type, sheet["C4"].number_format) == ("s", "0.000")
    assert "'=1+1,2024-01-31,1.5,2,0" in write_numbered(dataset, tmp_path / "out.csv").read_text("utf-8")
    with pytest.raises(ValueError, match=r"no sheet 'other'. It has Sheet, data"):
        read(workbook, sheet="other")


def test_text_stays_text_in_a_new_workbook(tmp_path):
    (tmp_path / "in.csv").write_text(
        "=name,code,x\n=1+1,007,-1.50\n#N/A,12345678901234567890,2\n\x1b[31m,a,3\n"
    )
    dataset, _ = read(tmp_path / "in.csv", columns=["x"])
    sheet = openpyxl.load_workbook(write_numbered(dataset, tmp_path / "out.xlsx")).active
    assert list(sheet.values)[1:3] == [("=1+1", "007", -1.5, 0), ("#N/A", "12345678901234567890", 2, 1)]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_parquet_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 8 * 7 * 7)
    x = [None if n < 8 else n * n for n in range(50)]
    columns = {"id": range(50), "x": x, "price": [decimal.Decimal("1.10")] * 50, "written": ["2.5"] * 50}
    table = pa.table(columns | {"day": [DAY] * 50, "tags": [[1, 2]] * 50, "name": ["=a"] * 50})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=11)
    dataset, rows = read(tmp_path / "in.parquet")
    expected = [[np.nan] * 3 if value is None else [value, 1.1, 2.5] for value in x]
    assert dataset.features == ["x", "price", "written"]
    assert [len(block) for block in dataset.blocks()] == [7] * 7 + [1]
    assert_array_equal(rows, expected)
    parts = pickle.loads(pickle.dumps(dataset.parts()))
    assert_array_equal(np.ma.concatenate([part() for part in parts]).filled(np.nan), expected)
    written = pq.read_table(write_numbered(dataset, tmp_path / "out.parquet"))
    assert written.drop_columns("cluster").to_pydict() == table.to_pydict()
    assert written["cluster"].to_pylist() == [None if n < 8 else n for n in range(50)]
    assert (
        write_numbered(dataset, tmp_path / "out.csv").read_text("utf-8").splitlines()[-1].endswith(",'=a,49")
    )


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda a: a.astype(">f4"), np.ascontiguousarray])
def test_npy_in_blocks(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 64)
    array = np.arange(60, dtype=np.float32).reshape(20, 3)
    array[4, 1], array[9, 0] = np.nan, -9999
    np.save(tmp_path / "in.npy", layout(array))
    dataset, rows = read(tmp_path / "in.npy", nodata=["-9999"])
    array[[4, 9]] = np.nan
    assert_array_equal(rows, array)
    assert dataset.dtype == np.float32
    labels = np.load(write_numbered(dataset, tmp_path / "out.npy"))
    assert labels.tolist() == [-1 if n in (4, 9) else n for n in range(20)]


def test_npy_image(tmp_path):
    np.save(tmp_path / "in.npy", np.arange(24, dtype=np.uint8).reshape(2, 4, 3))
    dataset, rows = read(tmp_path / "in.npy", columns=["3"])
    assert rows.ravel().tolist() == list(range(2, 24, 3))
    assert np.load(write_numbered(dataset, tmp_path / "out.npy")).tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize(
    "array", [np.array([{}], object), np.zeros((0, 2)), np.zeros(3, complex), np.array(["a"])]
)
def test_npy_that_is_not_a_table(tmp_path, array):
    np.save(tmp_path / "in.npy", array)
    with pytest.raises(ValueError, match=r"in\.npy"):
        read(tmp_path / "in.npy")


@pytest.mark.parametrize("name", ["in.npy", "in.parquet", "in.xlsx"])
@pytest.mark.parametrize("share", [0, 0.05, 0.8])
def test_a_truncated_file(tmp_path, workbook, name, share):
    np.save(tmp_path / "in.npy", np.ones((100, 2)))
    pq.write_table(pa.table({"x": np.ones(100)}), tmp_path / "in.parquet")
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=f"{name} is cut short"):
        read(tmp_path / name)


def saved(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def with_parts(path, change):
    """The workbook after `change` has edited its parts, a dictionary of texts."""
    with zipfile.ZipFile(path) as package:
        parts = {name: package.read(name).decode() for name in package.namelist()}
    change(parts)
    with zipfile.ZipFile(path, "w") as package:
        for name, text in parts.items():
            package.writestr(name, text)
    return parts


@pytest.mark.parametrize("options", [{}, {"exclude": ["y"]}, {"columns": ["x", "twice"]}])
def test_formulas_without_values_are_not_taken_for_an_empty_column(tmp_path, options):
    path = saved(
        tmp_path / "made.xlsx", ["x", "y", "twice"], [1.5, 4, "=A2*2"], [7, 2, "=A3*2"], [3, 9, "=A4*2"]
    )
    with pytest.raises(ValueError, match=r"Cell C2 .* never calculated.*--exclude"):
        read(path, **options)
    assert read(path, exclude=["twice"])[1].tolist() == [[1.5, 4], [7, 2], [3, 9]]


def test_a_total_without_values_is_no_data(tmp_path):
    rows = [["a", 1.5, 4], ["b", 7, 2], ["c", 3, 9], ["Total", "=SUM(B2:B4)", "=SUM(C2:C4)"]]
    assert read(saved(tmp_path / "in.xlsx", ["name", "x", "y"], *rows))[1].tolist() == [
        [1.5, 4],
        [7, 2],
        [3, 9],
    ]


@pytest.mark.parametrize("top", [0, 1, 5])
@pytest.mark.parametrize("beside", [["mean", 4.5], [4.5, 9], ["mean", "=AVERAGE(A:A)"]])
def test_a_calculation_beside_the_table_is_kept_and_not_clustered(tmp_path, top, beside):
    values = np.random.default_rng(0).normal(size=(24, 3)).round(2).tolist()
    rows = [["a", "b", "c"], *values]
    rows[top : top + 2] = [[*row, None, *beside] for row in rows[top : top + 2]]
    dataset, found = read(saved(tmp_path / "in.xlsx", *rows))
    assert (dataset.features, found.tolist()) == (["a", "b", "c"], values)
    sheet = openpyxl.load_workbook(write_numbered(dataset, tmp_path / "out.xlsx")).active
    assert list(sheet.values)[top + 1][4:] == (*beside, top)


def test_a_labelled_workbook_has_every_formula_value_and_part(workbook, tmp_path):
    def calculate(parts):
        sheets = [f"xl/worksheets/sheet{n}.xml" for n in (1, 2)]
        parts[sheets[0]] = re.sub(r"<v ?/>|<v></v>", "<v>1.5</v>", parts[sheets[0]])
        parts[sheets[1]] = parts[sheets[1]].replace("<v>9</v></c>", '<f>3*3</f><v>9</v></c><c r="E6" s="1"/>')
        parts["xl/drawings/drawing1.xml"] = "<shapes/>"

    before = with_parts(workbook, calculate)
    out = write_numbered(read(workbook)[0], tmp_path / "out.xlsx")
    after = with_parts(out, len)
    assert [name for name in before if after[name] != before[name]] == ["xl/worksheets/sheet2.xml"]
    formulas, values = (openpyxl.load_workbook(out, data_only=flag, read_only=True) for flag in (False, True))
    assert (formulas["Sheet"]["B1"].value, values["Sheet"]["B1"].value) == ("=data!C4", 1.5)
    assert (list(formulas["data"].values)[5][3:], list(values["data"].values)[5][3:]) == (("=3*3", 2), (9, 2))


def test_macros_are_not_dropped(workbook, tmp_path):
    dataset, _ = read(workbook.rename(tmp_path / "in.xlsm"))
    assert ".xlsx" not in dataset.suffixes
    assert read(write_numbered(dataset, tmp_path / "out.xlsm"), columns=["cluster"])[1][2] == 2


def test_a_cell_too_long_for_a_workbook_is_refused_before_the_work(tmp_path):
    pd.DataFrame({"x": [1.5, 7, 3], "note": ["a", "b" * 48_000, "c"]}).to_csv(
        tmp_path / "in.csv", index=False
    )
    pq.write_table(pa.table({"e": [[0.5] * 9000, [0.25] * 9000]}), tmp_path / "in.parquet")
    for name in ("in.csv", "in.parquet"):
        with pytest.raises(ValueError, match=r"holds 32,767 characters, and one in row \d has 4[58],000"):
            read(tmp_path / name)[0].check_output(tmp_path / "out.xlsx", 2)


def test_a_new_workbook_changes_no_value(tmp_path):
    columns = {"x": [0.1 + 0.2, 1 / 3, 7.5], "note": ["a\r\nb", "_x0041_", "c"]}
    pq.write_table(pa.table(columns | {"day": [datetime.date(1850, 1, 2)] * 3}), tmp_path / "in.parquet")
    dataset, rows = read(write_numbered(read(tmp_path / "in.parquet")[0], tmp_path / "out.xlsx"))
    assert rows.ravel().tolist() == columns["x"]
    assert dataset.texts([1, 2]).to_numpy().T.tolist() == [columns["note"], ["1850-01-02"] * 3]


def test_parquet_keeps_the_rows_that_are_no_data(tmp_path):
    (tmp_path / "in.csv").write_text("Survey\nname,x\na,1.5\nb,7\nc,3\nTotal,11.5\n")
    written = pq.read_schema(write_numbered(read(tmp_path / "in.csv")[0], tmp_path / "out.parquet"))
    assert json.loads(written.metadata[b"other rows"]) == {"1": ["Survey"], "6": ["Total", "11.5"]}


def test_xls(tmp_path):
    dataset, rows = read(Path(__file__).with_name("survey.xls"))
    assert (dataset.features, rows.tolist()) == (["x", "y"], [[1.5, 2], [7, 4], [3, 9]])
    book = openpyxl.load_workbook(write_numbered(dataset, tmp_path / "out.xlsx"))
    assert (book["about"]["A1"].value, list(book["data"].values)[3]) == ("Made up", (None, "Bob", 7, 4, 1))


def test_ods(tmp_path):
    def cell(value):
        typed = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={typed}><text:p>{value}</text:p></table:table-cell>"

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in ["xy", [1.5, 2], [7, 4]]
    )
    with zipfile.ZipFile(tmp_path / "in.ods", "w") as package:
        package.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        package.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        package.writestr(
            "content.xml", f'<office:body><table:table table:name="a">{rows}</table:table></office:body>'
        )
    dataset, found = read(tmp_path / "in.ods")
    assert (dataset.features, found.tolist()) == (["x", "y"], [[1.5, 2], [7, 4]])


@pytest.mark.parametrize(
    "data",
    [
        "1.5,2,'a, b',2024-01-31,1\n% note\n0,?,c,?,0\n7,0,d,?,0\n",
        "{0 1.5, 1 2, 2 'a, b', 4 1}\n{1 ?}\n{0 7}\n",
    ],
)
def test_arff(tmp_path, data):
    types = {
        "'leaf size'": "REAL",
        "y": "integer",
        "note": "string",
        "day": 'date "yyyy-MM-dd"',
        "class": "{0,1}",
    }
    attributes = "".join(f"@attribute {name}\t{kind}\n" for name, kind in types.items())
    (tmp_path / "in.arff").write_text(f"% Made up\n@RELATION leaves\n{attributes}\n@DATA\n{data}")
    dataset, rows = read(tmp_path / "in.arff")
    assert dataset.features == ["leaf size", "y"]
    assert_array_equal(rows, [[1.5, 2], [np.nan] * 2, [7, 0]])
    written = pd.read_csv(write_numbered(dataset, tmp_path / "out.csv"))
    assert (written["note"][0], written["class"].tolist()) == ("a, b", [1, 0, 0])


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 3), pa.large_list(pa.int16())]
)
def test_vectors_in_parquet(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 8 * 3 * 7)
    vectors = np.arange(60).reshape(20, 3) ** 2
    table = pa.table({"year": [2001, 2020] * 10, "embedding": pa.array(vectors.tolist(), kind)})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=11)
    for options in ({}, {"columns": ["embedding"]}):
        dataset, rows = read(tmp_path / "in.parquet", **options)
        assert_array_equal(rows, vectors)
    assert [(len(block), block.dtype) for block in dataset.blocks()] == [(n, np.float32) for n in (7, 7, 6)]
    assert_array_equal(np.concatenate([part() for part in dataset.parts()]), vectors)
    written = pq.read_table(write_numbered(dataset, tmp_path / "out.parquet"))
    assert written.drop_columns("cluster").to_pydict() == table.to_pydict()


def test_a_pandas_index_in_parquet_is_no_feature(tmp_path):
    pd.DataFrame({"x": [1.5, 7, 3]}, pd.Index([907, 12, 55], name="gene")).to_parquet(tmp_path / "in.parquet")
    dataset, _ = read(tmp_path / "in.parquet")
    assert (dataset.features, dataset.row_names()) == (["x"], ["907", "12", "55"])


def test_a_parquet_column_is_judged_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 8 * 4 * 8)
    columns = {
        "day": [*range(1, 9)] * 3,  # Its first block counts the rows.
        "id": [1.0, 2.0] * 4 + [2.5] * 16,  # An inner diameter.
        "bonus": ["-"] * 8 + ["250"] * 16,
        "mass": ["5 kg"] * 16 + ["500 g"] * 8,
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    assert read(tmp_path / "in.parquet", exclude=["mass"])[0].features == ["day", "id", "bonus"]
    with pytest.raises(ValueError, match=r"Row 17, column 'mass'.*'500 g'"):
        read(tmp_path / "in.parquet")


def test_the_longest_series_may_come_last_in_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 8 * 2 * 4)
    pq.write_table(pa.table({"s": [[1.0, 2.0]] * 11 + [[1.0, 2.0, 3.0]]}), tmp_path / "in.parquet")
    assert read(tmp_path / "in.parquet", cells="series")[1][-1].tolist() == [1, 2, 3]


def test_an_index_in_a_sheet_with_a_margin_is_no_feature(tmp_path):
    pd.DataFrame({"x": [1.5, 7, 3]}, [907, 12, 55]).to_excel(tmp_path / "in.xlsx", startrow=2, startcol=2)
    assert read(tmp_path / "in.xlsx")[0].features == ["x"]
