"""CSV, TSV and aligned text. chardet decodes, CleverCSV finds the separator, pandas parses."""

import codecs
import csv
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import clevercsv
import pandas as pd

from gpuclust.io.reading import Reading
from gpuclust.io.tables.header import HEAD_ROWS, Row
from gpuclust.io.tables.numbers import MISSING, kind

#: Among all the encodings there are, a short text with one accent is often taken for an obscure one.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ENCODINGS = (*_UNICODE, "cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949")
_SEPARATORS = [",", ";", "\t", "|", " "]
#: Before 3.1, pandas' default parser rounds the last digit wrongly.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}

csv.field_size_limit(2**31 - 1)  # A polygon in WKT is one cell.


class TextCells:
    """The cells of a text file, which may be gzipped."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.name, self.notes = path.name, list[str]()
        zipped = path.suffix.lower() == ".gz"
        self.suffix = Path(path.stem if zipped else path.name).suffix.lower()
        try:
            raw = gzip.decompress(path.read_bytes()) if zipped else path.read_bytes()
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{self.name} is cut short or damaged: {error}") from error
        self._typed = self._parsed = self._as_utf8(raw, reading.encoding)
        self.separator: str | None = reading.separator or self._find_separator()
        self._delimiter = self.separator
        if self.separator == " ":
            self._parsed, self._delimiter = _aligned_to_tabs(list(_lines(self._typed))).encode(), "\t"

    def _as_utf8(self, raw: bytes, asked: str | None) -> bytes:
        found = asked or chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)["encoding"]
        if found is None:
            raise ValueError(f"{self.name} is not text. If it is a table after all, pass --encoding.")
        try:
            self.encoding, text = codecs.lookup(found).name, raw.decode(found)
        except (LookupError, UnicodeError) as error:
            raise ValueError(
                f"Cannot read {self.name} as {found} ({error}). Name its encoding with --encoding."
            ) from error
        if not asked and self.encoding not in _UNICODE and not raw.isascii():
            self.notes.append(f"Read as {self.encoding}; if names look wrong, pass --encoding.")
        self._mark = "\ufeff" * text.startswith("\ufeff")
        return raw if self.encoding == "utf-8" and not self._mark else text.removeprefix("\ufeff").encode()

    def _find_separator(self) -> str:
        lines = [line.rstrip("\r\n") for line in islice(_lines(self._typed), HEAD_ROWS) if line.strip()]
        if lines and (declared := re.fullmatch('"?sep=(.)"?', lines[0])):
            return declared[1]
        lower = lines[len(lines) // 3 :]  # Below any titles.
        sample = "\n".join(lower[: max(3, 20_000 // (len(lower[0]) if lower else 1))]).replace("\0", "")
        dialect = clevercsv.Detector().detect(sample + "\n", delimiters=_SEPARATORS)
        if dialect is None:
            raise ValueError(f"Cannot tell what separates the cells of {self.name}; pass --separator.")
        return dialect.delimiter or ("\t" if self.suffix == ".tsv" else ",")

    def _reader(self) -> Any:
        return csv.reader(_lines(self._parsed), delimiter=str(self._delimiter), skipinitialspace=True)

    def rows(self) -> Iterator[Row]:
        return self._reader()

    def frame(self, first: int, width: int, decimal: str) -> pd.DataFrame:
        reader = self._reader()
        list(islice(reader, first))
        offset = sum(len(line.encode()) for line in islice(_lines(self._parsed), reader.line_num))
        try:
            return self._parse(offset, width, decimal)
        except pd.errors.ParserError as error:
            if (widest := max(map(len, reader))) > width:
                return self.frame(first, widest, decimal)
            opened = re.search(r"EOF inside string starting at row (\d+)", str(error))
            cause = (
                f"the quote that opens in row {first + int(opened[1]) + 1} is never closed"
                if opened
                else error
            )
            raise ValueError(f"{self.name} is cut short or damaged: {cause}.") from error

    def _parse(self, offset: int, width: int, decimal: str) -> pd.DataFrame:
        # pandas would end a cell at a NUL, and so read "1\05" as 1.
        file = io.BytesIO(self._parsed.replace(b"\0", b"\x1a"))
        file.seek(offset)
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore", pd.errors.DtypeWarning
            )  # Numbers beside words are sorted out later.
            return pd.read_csv(
                file,
                sep=self._delimiter,
                decimal=decimal,
                names=range(width),
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=MISSING,
                **_EXACT,
            )

    def copy(self, path: Path, width: int, added: Iterator[Any]) -> bool:
        """The same encoding, quotes, spaces and line ends, so that the rest of the file is unchanged."""
        if path.suffix.lower() != self.suffix:
            return False
        aligned, separator = self.separator == " ", str(self.separator)
        reader, lines, done = self._reader(), _lines(self._typed), 0
        margin = max(len(line.rstrip()) for line in _lines(self._typed)) + 1 if aligned else 0
        with path.open("w", encoding=self.encoding, newline="") as file:
            file.write(self._mark)
            for row in reader:
                text = (
                    next(lines)
                    if reader.line_num == done + 1
                    else "".join(islice(lines, reader.line_num - done))
                )
                done = reader.line_num
                if (mark := next(added, None)) is not None:
                    cells = text.rstrip("\r\n")
                    padded = cells.ljust(margin) if aligned else cells + separator * (width - len(row))
                    text = f"{padded}{separator}{mark}{text[len(cells) :]}"
                file.write(text)
        return True


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _aligned_to_tabs(lines: list[str]) -> str:
    """Space-separated lines as tab-separated ones, line for line.

    Where names have spaces in them or cells are empty, the columns are found from how the lines align.
    """
    rows = [
        next(csv.reader([line.expandtabs().strip()], delimiter=" ", skipinitialspace=True)) for line in lines
    ]
    used = [index for index, row in enumerate(rows) if row]
    counts = [sum(kind(cell) == "number" for cell in rows[index]) for index in used[:HEAD_ROWS]]
    start = next((n for n, count in enumerate(counts) if 2 * count > counts[len(counts) // 2]), 0)
    table = used[max(start - 1, 0) :]  # The line above the first numbers may be the header.
    if len({len(rows[index]) for index in table}) > 1:
        text = "".join(lines[index].expandtabs().rstrip() + "\n" for index in table)
        fixed = pd.read_fwf(
            io.StringIO(text), header=None, dtype=str, na_filter=False, infer_nrows=len(table)
        )
        cells = fixed.to_numpy().tolist()
        # Two numbers in one cell show that the lines are not aligned after all.
        if fixed.shape[1] > 1 and not any(map(_several_numbers, fixed.iloc[1:HEAD_ROWS].to_numpy().flat)):
            for index, row in zip(table, cells, strict=True):
                rows[index] = row
    for index in used[: max(start - 1, 0)]:
        rows[index] = [" ".join(rows[index])]  # A title is one cell.
    result = io.StringIO()
    csv.writer(result, delimiter="\t").writerows(rows)
    return result.getvalue()


def _several_numbers(cell: str) -> bool:
    return sum(kind(part) == "number" for part in cell.split()) > 1
