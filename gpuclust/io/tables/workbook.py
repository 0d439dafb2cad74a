"""One sheet of a workbook. calamine reads the values; an .xlsx is labelled in its XML, to lose nothing."""

import html
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gpuclust.extras import require
from gpuclust.io.reading import Reading, select
from gpuclust.io.tables.header import HEAD_ROWS, filled
from gpuclust.io.tables.numbers import kind
from gpuclust.io.tables.sheet import Cells
from gpuclust.io.tables.writers import write_sheets

_ELEMENT = r"(?s)<(?P<prefix>(?:\w+:)?){0}\b(?P<attributes>[^>]*?)(?:/>|>(?P<inner>.*?)</\1{0}>)"
_ROW, _CELL, _FORMULA = (re.compile(_ELEMENT.format(tag)) for tag in ("row", "c", "f"))
#: A value, or the type of a formula whose value is "".
_CALCULATED = re.compile(r'<(\w+:)?(v|is)\b[^>/]*>(?!</)| t="str"')


class WorkbookCells(Cells):
    """The values of the sheet asked for, else of the first with three rows of numbers, else the largest."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self._xml = path, path.suffix.lower() in (".xlsx", ".xlsm")
        calamine = require("python_calamine", "tables", "Reading a workbook")
        try:
            self._book = calamine.load_workbook(path)
            sheets = [s for s in self._book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
            self._titles = [sheet.name for sheet in sheets]
            titles = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
            if reading.sheet is not None:
                titles = [self._titles[select([reading.sheet], self._titles, path.name, "sheet")[0]]]
            self.title = titles[0] if len(titles) == 1 else self._likeliest(titles)
            notes = [f"Read the sheet {self.title!r}; --sheet picks another."] * (len(titles) > 1)
            super().__init__(self._values(self.title), notes)
            if self._xml:
                self._mark_uncalculated()
        except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
            message = f"{path.name} is cut short, damaged, locked or not a workbook: {error}"
            raise ValueError(message) from error

    def _values(self, title: str, n_rows: int | None = None) -> list[list[Any]]:
        sheet = self._book.get_sheet_by_name(title, load_merged_cells=False)
        rows = sheet.to_python(False, n_rows, preserve_errors=True, empty_as_none=True)
        return [[_plain(cell) for cell in row] for row in rows]

    def _likeliest(self, titles: list[str]) -> str:
        for title in titles:
            if sum("number" in map(kind, row) for row in self._values(title, HEAD_ROWS)) > 2:
                return title
        return max(titles, key=lambda title: sum(map(filled, self._values(title))))

    def _sheet(self, package: zipfile.ZipFile) -> tuple[str, str]:
        """The name of the sheet's part of an .xlsx, and its XML."""
        sheets = ElementTree.fromstring(package.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        sheet = next(each for each in sheets if each.get("name") == self.title)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        links = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        part = target[1:] if target.startswith("/") else f"xl/{target}"
        return part, package.read(part).decode()

    def _mark_uncalculated(self) -> None:
        """A script saves formulas without their values, and such a column would pass for an empty one."""
        with zipfile.ZipFile(self.path) as package:
            xml = self._sheet(package)[1]
        rows = ((top, row[0]) for top, row in _numbered(_ROW, xml) if _FORMULA.search(row[0]))
        cells = {(top, left): cell[0] for top, row in rows for left, cell in _numbered(_CELL, row)}
        formulas = {place: found for place, cell in cells.items() if (found := _FORMULA.search(cell))}
        # The sheet reaches as far as its formulas, or a label could replace one that shows nothing.
        height, width = map(
            max, zip((len(self.grid), len(self.grid[0]) if self.grid else 0), *formulas, strict=True)
        )
        self.grid = [
            row + [None] * (width - len(row)) for row in self.grid + [[]] * (height - len(self.grid))
        ]
        for (top, left), formula in formulas.items():
            if not _CALCULATED.search(cells[top, left]):
                text = html.unescape(formula["inner"] or "")
                self.grid[top - 1][left - 1] = f"={text} (cell {_letters(left)}{top}, never calculated)"

    def save(self, path: Path, rows: Iterable[list[Any]]) -> None:
        """A new workbook gets the values of the other sheets too."""
        if path.suffix.lower() != ".xlsx":
            return super().save(path, rows)
        sheets = {title: rows if title == self.title else self._values(title) for title in self._titles}
        return write_sheets(path, sheets)

    def copy(self, path: Path, width: int, added: Iterable[Any]) -> bool:
        """Every other part of the file, and every other cell, is copied as it is."""
        if not self._xml or path.suffix.lower() != self.path.suffix.lower():
            return False
        marks, column = dict(enumerate(added, 1)), max(map(len, self.grid)) + 1
        with zipfile.ZipFile(self.path) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
            part, xml = self._sheet(old)
            xml = re.sub(r"<(\w+:)?dimension\b[^>]*/>", "", xml)  # It is optional, and now too narrow.
            rows = (_labelled(row, top, column, marks.get(top)) for top, row in _numbered(_ROW, xml))
            xml = _ROW.sub(lambda _: next(rows), xml)
            for name in old.namelist():
                new.writestr(name, xml if name == part else old.read(name))
        return True


def _plain(cell: Any) -> Any:
    """An error as its text, such as "#DIV/0!", and a whole number as an integer."""
    whole = isinstance(cell, float) and cell % 1 == 0 and abs(cell) < 1e15
    return int(cell) if whole else getattr(cell, "value", cell)


def _numbered(pattern: re.Pattern[str], xml: str) -> Iterator[tuple[int, re.Match[str]]]:
    """The rows of a sheet or the cells of a row, from 1. One that has no address follows the last."""
    place, column = 0, require("openpyxl.utils", "tables", "Reading a workbook").column_index_from_string
    for match in pattern.finditer(xml):
        given = re.search(r"""\br=["'](?:([A-Z]+)|(\d+))""", match["attributes"])
        place = place + 1 if not given else column(given[1]) if given[1] else int(given[2])
        yield place, match


def _letters(column: int) -> str:
    return require("openpyxl.utils", "tables", "Reading a workbook").get_column_letter(column)


def _labelled(row: re.Match[str], top: int, first: int, marks: Sequence[Any] | None) -> str:
    """A row's XML with `marks` from column `first` on, where it may have empty cells with a format."""
    if not marks or marks[0] == "":
        return row[0]
    x, cells = row["prefix"], {left: cell[0] for left, cell in _numbered(_CELL, row[0])}
    for column, mark in enumerate(marks, first):
        text, value = f' t="inlineStr"><{x}is><{x}t>{mark}</{x}t></{x}is>', f"><{x}v>{mark}</{x}v>"
        cells[column] = f'<{x}c r="{_letters(column)}{top}"{text if isinstance(mark, str) else value}</{x}c>'
    attributes = re.sub(r' spans="[^"]*"', "", row["attributes"])
    return f"<{x}row{attributes}>{''.join(cells[left] for left in sorted(cells))}</{x}row>"
