"""Workbooks, Parquet and .npy."""

import datetime
import decimal
import pickle

import numpy as np
import openpyxl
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
    assert "'=1+1,2024-01-31,1.5,2,0" in write_numbered(dataset, tmp_path / "out.csv").read_text()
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
    assert write_numbered(dataset, tmp_path / "out.csv").read_text().splitlines()[-1].endswith(",'=a,49")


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


def test_formulas_without_values_are_not_taken_for_an_empty_column(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "y", "twice"], [1.5, 4, "=A2*2"], [7, 2, "=A3*2"], [3, 9, "=A4*2"]):
        book.active.append(row)
    book.save(tmp_path / "made.xlsx")
    with pytest.raises(ValueError, match=r"Cell C2 .* never calculated.*--exclude"):
        read(tmp_path / "made.xlsx")
    assert read(tmp_path / "made.xlsx", exclude=["twice"])[1].tolist() == [[1.5, 4], [7, 2], [3, 9]]
